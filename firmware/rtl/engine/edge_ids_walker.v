`timescale 1ns / 1ps
`include "edge_ids_config.vh"

// An address for each clock, from three nested loops. Each turn of the outer loop begins with a pause.
// A new walk may start in the last clock of the one before.
module edge_ids_walker (
    input wire clk,
    input wire reset,

    input wire                     start,
    input wire [`PATTERN_BITS-1:0] pattern,
    input wire [`ADDRESS_BITS-1:0] origin,
    input wire [`ADDRESS_BITS-1:0] middle_stride,  // these two are taken from the clock after `start` on
    input wire [`ADDRESS_BITS-1:0] inner_stride,

    output reg  [`PATTERN_BITS-1:0] walked,        // the pattern
    output reg  [`ADDRESS_BITS-1:0] address,
    output wire                     valid,
    output reg                      inner_starts,
    output wire                     inner_ends,
    output wire                     middle_ends
);
  reg [`ADDRESS_BITS-1:0] outer_left, middle_left, inner_left, outer_origin, middle_origin;
  reg [`PAUSE_BITS-1:0] pause_left;
  reg active;

  assign valid = active && pause_left == 0;
  assign inner_ends = valid && inner_left == 0;
  assign middle_ends = inner_ends && middle_left == 0;

  wire [`ADDRESS_BITS-1:0] next_outer = outer_origin + walked[`PATTERN_OUTER_STRIDE];
  wire [`ADDRESS_BITS-1:0] next_middle = middle_origin + middle_stride;

  always @(posedge clk) begin
    if (start) begin
      walked <= pattern;
      {address, middle_origin, outer_origin} <= {3{origin}};
      outer_left <= pattern[`PATTERN_OUTER_LAST];
      middle_left <= pattern[`PATTERN_MIDDLE_LAST];
      inner_left <= pattern[`PATTERN_INNER_LAST];
      pause_left <= pattern[`PATTERN_PAUSE];
      active <= 1'b1;
    end else if (middle_ends) begin
      {address, middle_origin, outer_origin} <= {3{next_outer}};
      outer_left <= outer_left - 1'b1;
      middle_left <= walked[`PATTERN_MIDDLE_LAST];
      inner_left <= walked[`PATTERN_INNER_LAST];
      pause_left <= walked[`PATTERN_PAUSE];
      active <= outer_left != 0;
    end else if (inner_ends) begin
      {address, middle_origin} <= {2{next_middle}};
      middle_left <= middle_left - 1'b1;
      inner_left <= walked[`PATTERN_INNER_LAST];
    end else if (valid) begin
      address <= address + inner_stride;
      inner_left <= inner_left - 1'b1;
    end else if (active) begin
      pause_left <= pause_left - 1'b1;
    end
    inner_starts <= start || inner_ends || !valid;
    if (reset) active <= 1'b0;
  end
endmodule
