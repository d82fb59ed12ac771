`timescale 1ns / 1ps

// Logits to {class, verdict, margin}. Logit 0 is the margin itself, or the benign class's logit; the
// others are the attack classes', of which the first of the largest wins.
module edge_ids_decision #(
    parameter OUTPUTS = 1,
    parameter BENIGN_HAS_LOGIT = 0
) (
    input  wire                         clk,
    input  wire                         reset,
    input  wire signed [          16:0] threshold,
    input  wire        [16*OUTPUTS-1:0] logits,
    input  wire                         logits_valid,
    output wire        [          24:0] result,
    output wire                         result_valid
);
  localparam ATTACKS = OUTPUTS > 1 ? OUTPUTS - 1 : 1;
  localparam ROUNDS = $clog2(ATTACKS);
  localparam LEAVES = 1 << ROUNDS;

  // A knock-out tournament in heap order, one round a clock. An entry is {class, logit}.
  wire [24*2*LEAVES-1:24] entries;
  wire [17*(ROUNDS+1)-1:0] waiting;  // {valid, logit 0}, in step with the rounds
  assign waiting[16:0] = {logits_valid, logits[15:0]};

  genvar node;
  generate
    for (node = 0; node < LEAVES; node = node + 1) begin : leaves
      localparam [7:0] CLASS = node + 1;
      if (node + 1 < OUTPUTS) begin : used
        assign entries[24*(LEAVES+node)+:24] = {CLASS, logits[16*(node+1)+:16]};
      end else begin : unused
        assign entries[24*(LEAVES+node)+:24] = {CLASS, 16'h8000};
      end
    end
    for (node = 1; node < LEAVES; node = node + 1) begin : games
      wire [23:0] left = entries[24*(2*node)+:24], right = entries[24*(2*node+1)+:24];
      reg  [23:0] winner;
      always @(posedge clk) winner <= $signed(right[15:0]) > $signed(left[15:0]) ? right : left;
      assign entries[24*node+:24] = winner;
    end
    for (node = 0; node < ROUNDS; node = node + 1) begin : delays
      reg [16:0] delayed;
      always @(posedge clk) delayed <= {waiting[17*node+16] && !reset, waiting[17*node+:16]};
      assign waiting[17*(node+1)+:17] = delayed;
    end
  endgenerate

  wire [15:0] first = waiting[17*ROUNDS+:16], best = entries[24+:16];
  wire [16:0] lead = {best[15], best} - {first[15], first};
  wire [15:0] limited_lead = lead[16] == lead[15] ? lead[15:0] : {lead[16], {15{lead[15]}}};

  wire signed [15:0] margin;
  wire [7:0] attack;
  generate
    if (BENIGN_HAS_LOGIT && OUTPUTS > 1) begin : subtracted
      reg [24:0] delayed;
      always @(posedge clk) delayed <= {waiting[17*ROUNDS+16] && !reset, entries[40+:8], limited_lead};
      assign {result_valid, attack, margin} = delayed;
    end else begin : direct
      assign {result_valid, attack, margin} = {waiting[17*ROUNDS+16], entries[40+:8], first};
    end
  endgenerate

  assign result = {attack, margin > threshold, margin};
endmodule
