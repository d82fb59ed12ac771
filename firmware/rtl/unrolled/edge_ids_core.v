`timescale 1ns / 1ps

// The Verilog core. A row takes many clocks to arrive, so one convolution and one LSTM cell serve all
// steps in turn. The arithmetic modules come from alkaid: plain pipelines that never stall.
module edge_ids_core (
    ap_clk,
    ap_rst_n,
    codes_TDATA,
    codes_TVALID,
    codes_TREADY,
    logits_TDATA,
    logits_TVALID,
    logits_TREADY
);
  `include "edge_ids_config.vh"
  `include "edge_ids_core.vh"

  input wire ap_clk, ap_rst_n;
  input wire [63:0] codes_TDATA;
  input wire codes_TVALID;
  output wire codes_TREADY;
  output reg [16*OUTPUTS-1:0] logits_TDATA;
  output wire logits_TVALID;
  input wire logits_TREADY;  // the accelerator holds it high

  localparam PAIRS = (FEATURES + 1) / 2;
  localparam ROW_BITS = 2 * PAIRS * CODE_BITS;
  localparam LATENCY = CONV_CYCLES + STEPS * STEP_CYCLES + HEAD_CYCLES;

  // Bit n is set n clocks after a row was complete. Several rows can be under way.
  reg [LATENCY:0] age;
  reg [PAIR_BITS-1:0] pair;
  reg window_in_use;

  wire row_ends = pair == PAIRS - 1;
  assign codes_TREADY = !(row_ends && window_in_use);
  wire taken = codes_TVALID && codes_TREADY;
  wire row_complete = taken && row_ends;
  assign logits_TVALID = age[LATENCY];

  always @(posedge ap_clk)
    if (!ap_rst_n) begin
      age <= 0;
      pair <= 0;
      window_in_use <= 1'b0;
    end else begin
      age <= {age[LATENCY-1:0], row_complete};
      if (taken) pair <= row_ends ? 0 : pair + 1'b1;
      window_in_use <= row_complete || (window_in_use && !age[(STEPS-1)*STEP_CYCLES-1]);
    end

  reg [ROW_BITS-1:2*CODE_BITS] arriving;
  wire [ROW_BITS-1:0] row = {codes_TDATA[32+:CODE_BITS], codes_TDATA[0+:CODE_BITS], arriving};
  reg [ROW_BITS-1:0] window;
  reg [FILTERED_BITS-1:0] filtered;
  reg [HIDDEN_BITS+CELL_BITS-1:0] state;
  reg [HIDDEN_BITS-1:0] hidden;

  wire [FILTERED_BITS-1:0] next_filtered;
  wire [HIDDEN_BITS+CELL_BITS-1:0] next_state;
  wire [16*OUTPUTS-1:0] next_logits;

  edge_ids_conv conv (
      .clk(ap_clk),
      .model_inp(window[(FEATURES-STEPS+1)*CODE_BITS-1:0]),
      .model_out(next_filtered)
  );
  edge_ids_step step (
      .clk(ap_clk),
      .model_inp({state, filtered}),
      .model_out(next_state)
  );
  edge_ids_head head (
      .clk(ap_clk),
      .model_inp(hidden),
      .model_out(next_logits)
  );

  // The window moves on just in time for its result to meet the state from the step before.
  localparam [LATENCY:0] STEP_ENDS = {(STEPS - 1) {1'b1, {(STEP_CYCLES - 1) {1'b0}}}};
  wire slides = |(age & STEP_ENDS);
  wire carries_state = |(age & (STEP_ENDS << CONV_CYCLES));

  always @(posedge ap_clk) begin
    if (taken) arriving <= row[ROW_BITS-1:2*CODE_BITS];
    if (row_complete || slides) window <= window_in_use ? window >> CODE_BITS : row;
    filtered <= next_filtered;
    state <= carries_state ? next_state : 0;
    hidden <= next_state[HIDDEN_BITS-1:0];
    logits_TDATA <= next_logits;
  end
endmodule
