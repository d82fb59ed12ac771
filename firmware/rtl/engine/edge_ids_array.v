`timescale 1ns / 1ps
`include "edge_ids_config.vh"

// INPUTS x OUTPUTS multiply-adds a clock. One multiplier makes two products, since two outputs' weights fit
// 17 bits apart in its wide operand. Four multipliers form a chain, whose sums just fit those 17 bits.
//
// A chain takes a clock for each link, so the weights come in four columns, each a clock after the one
// before. Column 0 comes a clock before the codes, and the sums six clocks after them.
module edge_ids_array (
    input  wire                              clk,
    input  wire [             8*`INPUTS-1:0] codes,
    input  wire [       4*`COLUMN_BITS-1:0] weights,
    output wire [`OUTPUTS*`PARTIAL_BITS-1:0] sums
);
  localparam CHAINS = `INPUTS / 4;
  // Keeps the lower sum positive, so that it borrows nothing from the upper. The bias takes it off again.
  localparam signed [33:0] SEED = 1 << 16;

  genvar place, pair, chain, link;
  generate
    for (place = 0; place < `INPUTS; place = place + 1) begin : inputs
      wire signed [7:0] code;
      edge_ids_delay #(8, place % 4) skew (clk, codes[8*place+:8], code);
    end

    for (pair = 0; pair < `OUTPUTS / 2; pair = pair + 1) begin : pairs
      for (chain = 0; chain < CHAINS; chain = chain + 1) begin : chains
        for (link = 0; link < 4; link = link + 1) begin : links
          // Where the lower weight is negative, the compiler has taken 1 from the upper.
          wire [15:0] two = weights[link*`COLUMN_BITS+8*(chain*`OUTPUTS+2*pair)+:16];
          reg signed [24:0] both;
          reg signed [32:0] product;
          reg signed [33:0] sum;
          always @(posedge clk) begin
            both <= {two[15:8], {9{two[7]}}, two[7:0]};
            product <= both * inputs[4*chain+link].code;
          end
          if (link == 0) begin : first
            always @(posedge clk) sum <= product + SEED;
          end else begin : later
            always @(posedge clk) sum <= product + links[link-1].sum;
          end
        end

        wire [`PARTIAL_BITS-1:0] own_lower = links[3].sum[16:0], own_upper = $signed(links[3].sum[33:17]);
        wire [`PARTIAL_BITS-1:0] lower, upper;
        if (chain == 0) begin : first
          assign {lower, upper} = {own_lower, own_upper};
        end else begin : later
          assign {lower, upper} = {own_lower + chains[chain-1].lower, own_upper + chains[chain-1].upper};
        end
      end

      reg [`PARTIAL_BITS-1:0] lower, upper;
      always @(posedge clk) {lower, upper} <= {chains[CHAINS-1].lower, chains[CHAINS-1].upper};
      assign sums[2*pair*`PARTIAL_BITS+:2*`PARTIAL_BITS] = {upper, lower};
    end
  endgenerate
endmodule
