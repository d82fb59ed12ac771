// Test bench of the stream top level.
//
// Given a file of codes and a file of logits, as text with one row a line, it fails on any difference.
// Given nothing, it answers each row of int32 codes on standard input with int16 logits.

#include <cstdint>
#include <cstdio>
#include <fstream>

#include "edge_ids_core.h"

static void run(const int32_t (&row)[2 * PAIRS], int16_t (&found)[OUTPUTS]) {
    hls::stream<code_pair_t> codes("codes");
    hls::stream<logits_t> logits("logits");
    for (int pair = 0; pair < PAIRS; pair++)
        codes.write(uint64_t(uint32_t(row[2 * pair + 1])) << 32 | uint32_t(row[2 * pair]));
    edge_ids_core(codes, logits);
    const logits_t packed = logits.read();
    for (int output = 0; output < OUTPUTS; output++) found[output] = packed(16 * output + 15, 16 * output).to_uint();
}

int main(int count, char **paths) {
    int32_t row[2 * PAIRS];
    int16_t found[OUTPUTS];
    if (count < 3) {
        while (std::fread(row, sizeof row, 1, stdin) == 1) {
            run(row, found);
            std::fwrite(found, sizeof found, 1, stdout);
            std::fflush(stdout);
        }
        return 0;
    }
    std::ifstream codes(paths[1]), logits(paths[2]);
    int rows = 0, wrong = 0;
    for (; codes >> row[0]; rows++) {
        for (int column = 1; column < 2 * PAIRS; column++) codes >> row[column];
        run(row, found);
        for (int output = 0, expected; output < OUTPUTS; output++) wrong += !(logits >> expected) || expected != found[output];
    }
    std::printf("%d rows, %d wrong logits\n", rows, wrong);
    return wrong || !rows;
}
