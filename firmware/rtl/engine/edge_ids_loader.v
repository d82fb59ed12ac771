`timescale 1ns / 1ps
`include "edge_ids_config.vh"

// Takes a model's image apart. An image is a series of records, each of which fills one memory from its
// first word on: a header beat, then the words, each with its most significant beat first.
module edge_ids_loader (
    input wire clk,
    input wire reset,

    input wire [63:0] beat,
    input wire        beat_is_last,
    input wire        beat_taken,

    output reg [ `MEMORIES-1:0] writes,    // a bit for each memory
    output reg [          15:0] address,
    output reg [`LOAD_BITS-1:0] word,
    output reg [          31:0] checksum
);
  reg [`MEMORIES-1:0] memory;
  reg [7:0] last_beat, beats_left;
  reg [15:0] last_word, next_address;
  reg in_record, in_image;

  always @(posedge clk) begin
    writes  <= 0;
    address <= next_address;
    if (beat_taken) begin
      word <= {word[`LOAD_BITS-65:0], beat};
      checksum <= (in_image ? checksum : 32'd0) + beat[31:0] + beat[63:32];
      in_image <= !beat_is_last;
      if (!in_record) begin
        memory <= 1 << beat[`HEADER_MEMORY];
        last_beat <= beat[`HEADER_LAST_BEAT];
        beats_left <= beat[`HEADER_LAST_BEAT];
        last_word <= beat[`HEADER_LAST_WORD];
        next_address <= 0;
        in_record <= 1'b1;
      end else if (beats_left != 0) begin
        beats_left <= beats_left - 1'b1;
      end else begin
        writes <= memory;
        beats_left <= last_beat;
        next_address <= next_address + 1'b1;
        in_record <= next_address != last_word;
      end
      if (beat_is_last) in_record <= 1'b0;
    end
    if (reset) begin
      writes <= 0;
      in_record <= 1'b0;
      in_image <= 1'b0;
    end
  end
endmodule
