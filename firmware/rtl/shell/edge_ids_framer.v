`timescale 1ns / 1ps

// Cuts a batch of rows, packed without gaps, into pairs of features. With an odd feature count every
// second row starts in the upper half of a beat, and each row's last pair is half empty. A row that the
// batch leaves unfinished is padded, so that it still gets a result and the next batch starts afresh.
module edge_ids_framer #(
    parameter PAIR_BITS = 1
) (
    input wire clk,
    input wire reset,
    input wire enable,
    input wire [PAIR_BITS:0] last_feature,  // the count less one; change it only between batches

    input  wire [63:0] beat,
    input  wire        beat_is_whole,
    input  wire        beat_is_last,
    input  wire        beat_valid,
    output wire        beat_ready,

    output wire [         63:0] words,
    output reg  [PAIR_BITS-1:0] pair,
    output wire                 valid,
    output wire                 row_ends,
    output wire                 batch_ends,  // with row_ends
    output wire                 cut_short    // with row_ends
);
  wire odd = !last_feature[0];

  reg [31:0] held;
  reg holding, no_more_beats;

  assign row_ends = pair == last_feature[PAIR_BITS:1];
  wire [1:0] needed = odd && row_ends ? 2'd1 : 2'd2;
  wire takes_beat = !no_more_beats && !(holding && needed == 2'd1);
  wire [1:0] at_hand = {1'b0, holding} + (!takes_beat ? 2'd0 : beat_is_whole ? 2'd2 : 2'd1);
  wire word_left = odd && at_hand > needed;
  wire input_ended = no_more_beats || (takes_beat && beat_is_last);

  assign words = odd && holding ? {beat[31:0], held} : beat;
  assign beat_ready = enable && takes_beat;
  assign valid = enable && (beat_valid || !takes_beat);
  assign batch_ends = row_ends && input_ended && !word_left;
  assign cut_short = at_hand < needed;

  always @(posedge clk) begin
    if (valid) held <= beat[63:32];
    if (reset) begin
      pair <= 0;
      holding <= 1'b0;
      no_more_beats <= 1'b0;
    end else if (valid) begin
      pair <= row_ends ? 0 : pair + 1'b1;
      holding <= word_left;
      no_more_beats <= input_ended && !batch_ends;
    end
  end
endmodule
