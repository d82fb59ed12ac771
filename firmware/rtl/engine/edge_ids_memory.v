`timescale 1ns / 1ps

// A block RAM with one port for writing and one for reading. A read takes one clock.
module edge_ids_memory #(
    parameter WIDTH = 1,
    parameter DEPTH = 2
) (
    input  wire                     clk,
    input  wire                     write,
    input  wire [$clog2(DEPTH)-1:0] write_address,
    input  wire [        WIDTH-1:0] written,
    input  wire                     read,
    input  wire [$clog2(DEPTH)-1:0] read_address,
    output reg  [        WIDTH-1:0] word
);
  // No program uses a word that is read in the clock of its writing.
  (* ram_style = "block", no_rw_check *) reg [WIDTH-1:0] words[0:DEPTH-1];
  always @(posedge clk) begin
    if (read) word <= words[read_address];
    if (write) words[write_address] <= written;
  end
endmodule
