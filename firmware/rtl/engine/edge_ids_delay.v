`timescale 1ns / 1ps

// What went in CYCLES clocks ago.
module edge_ids_delay #(
    parameter WIDTH  = 1,
    parameter CYCLES = 1
) (
    input  wire             clk,
    input  wire [WIDTH-1:0] in,
    output wire [WIDTH-1:0] out
);
  genvar stage;
  generate
    for (stage = 0; stage <= CYCLES; stage = stage + 1) begin : stages
      wire [WIDTH-1:0] value;
      if (stage == 0) begin : first
        assign value = in;
      end else begin : later
        reg [WIDTH-1:0] held;
        always @(posedge clk) held <= stages[stage-1].value;
        assign value = held;
      end
    end
  endgenerate
  assign out = stages[CYCLES].value;
endmodule
