// The stream top level of the hls4ml core: pairs of codes in, all of a row's logits out in one beat.
// Its pipelines are flushable (flp), or the last rows of a batch would wait in them for the next batch.

#include "edge_ids_core.h"

#include "firmware/edge_ids_network.h"

static void gather(hls::stream<code_pair_t> &codes, hls::stream<row_t> &rows) {
    row_t row = 0;
    for (int pair = 0; pair < PAIRS; pair++) {
#pragma HLS PIPELINE II = 1 style = flp
        const code_pair_t both = codes.read();
        row >>= 2 * CODE_BITS;
        row(ROW_BITS - CODE_BITS - 1, ROW_BITS - 2 * CODE_BITS) = both(CODE_BITS - 1, 0);
        row(ROW_BITS - 1, ROW_BITS - CODE_BITS) = both(32 + CODE_BITS - 1, 32);
        if (pair == PAIRS - 1) rows.write(row);
    }
}

static code_t input_of(const row_t &row, int input) {
#pragma HLS INLINE
    ap_int<CODE_BITS> bits = row(CODE_BITS * SOURCES[input] + CODE_BITS - 1, CODE_BITS * SOURCES[input]);
    // A one-hot input tests its column's code for one category.
    if (CATEGORY_CODES[input]) bits = bits == CATEGORY_CODES[input] ? ON_CODES[input] : OFF_CODES[input];
    code_t code;
    code.range() = bits;
    return code;
}

template <class Outputs> static logits_t packed(const Outputs &outputs) {
#pragma HLS INLINE
    logits_t logits;
    for (int output = 0; output < OUTPUTS; output++) {
#pragma HLS UNROLL
        logit_t logit = outputs[output];
        logits(16 * output + 15, 16 * output) = logit.range();
    }
    return logits;
}

#if STREAMED

static void feed(hls::stream<row_t> &rows, hls::stream<network_input_t> &inputs) {
    const row_t row = rows.read();
    for (int step = 0; step < INPUTS / int(network_input_t::size); step++) {
#pragma HLS PIPELINE II = 1 style = flp
        network_input_t channels;
        for (int channel = 0; channel < int(network_input_t::size); channel++)
            channels[channel] = input_of(row, step * network_input_t::size + channel);
        inputs.write(channels);
    }
}

static void drain(hls::stream<network_output_t> &outputs, hls::stream<logits_t> &logits) {
    logits.write(packed(outputs.read()));
}

#else

static void score(hls::stream<row_t> &rows, hls::stream<logits_t> &logits) {
#pragma HLS PIPELINE II = PAIRS style = flp
    network_input_t inputs[INPUTS];
    network_output_t outputs[OUTPUTS];
#pragma HLS ARRAY_PARTITION variable = inputs complete
#pragma HLS ARRAY_PARTITION variable = outputs complete
    const row_t row = rows.read();
    for (int input = 0; input < INPUTS; input++) inputs[input] = input_of(row, input);
    edge_ids_network(inputs, outputs);
    logits.write(packed(outputs));
}

#endif

void edge_ids_core(hls::stream<code_pair_t> &codes, hls::stream<logits_t> &logits) {
#pragma HLS INTERFACE axis port = codes
#pragma HLS INTERFACE axis port = logits
#pragma HLS INTERFACE ap_ctrl_none port = return
#pragma HLS DATAFLOW
    hls::stream<row_t> rows("rows");
    gather(codes, rows);
#if STREAMED
    hls::stream<network_input_t> inputs("inputs");
    hls::stream<network_output_t> outputs("outputs");
    feed(rows, inputs);
    edge_ids_network(inputs, outputs);
    drain(outputs, logits);
#else
    score(rows, logits);
#endif
}
