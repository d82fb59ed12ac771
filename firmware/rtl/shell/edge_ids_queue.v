`timescale 1ns / 1ps

// A first-in, first-out queue of 16 entries. The user must not push when it is full, or pop when empty.
module edge_ids_queue #(
    parameter WIDTH = 1
) (
    input  wire             clk,
    input  wire             reset,
    input  wire             push,
    input  wire [WIDTH-1:0] pushed,
    input  wire             pop,
    output wire [WIDTH-1:0] oldest,
    output wire             filled,
    output wire             full
);
  reg [WIDTH-1:0] entries[0:15];
  reg [3:0] head, tail;
  reg [4:0] count;

  assign oldest = entries[head];
  assign filled = count != 0;
  assign full   = count[4];

  always @(posedge clk) begin
    if (push) entries[tail] <= pushed;
    if (reset) begin
      head  <= 0;
      tail  <= 0;
      count <= 0;
    end else begin
      if (push) tail <= tail + 1'b1;
      if (pop) head <= head + 1'b1;
      if (push != pop) count <= push ? count + 1'b1 : count - 1'b1;
    end
  end
endmodule
