`timescale 1ns / 1ps

// Logits, one at a time, to {class, margin}. Logit 0 is the margin itself, or the benign class's logit; the
// others are the attack classes', of which the first of the largest wins.
module edge_ids_running_decision (
    input  wire               clk,
    input  wire               clear,
    input  wire               benign_has_logit,
    input  wire signed [ 7:0] logit,
    input  wire               logit_valid,
    output reg         [ 7:0] attack,
    output reg  signed [15:0] margin             // two clocks after the last logit
);
  reg [7:0] place;
  reg signed [7:0] first, best;
  always @(posedge clk) begin
    if (clear) begin
      place  <= 0;
      attack <= 1;
    end else if (logit_valid) begin
      place <= place + 1'b1;
      if (place == 0) first <= logit;
      else if (place == 1 || logit > best) {best, attack} <= {logit, place};
    end
    margin <= benign_has_logit ? best - first : first;
  end
endmodule
