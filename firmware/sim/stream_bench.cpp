// Plays both ends of the DMA around the Verilated accelerator. Requests come on standard input, each
// with its beats; the results that a request brings forth go to standard output.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "Vedge_ids_accelerator.h"
#include "verilated.h"

namespace {

struct Request {
    int32_t beats, threshold;
    int32_t expected;       // results to wait for after the last beat
    int32_t patience;       // clocks without a transfer before giving up
    int32_t source_stalls;  // per cent of clocks
    int32_t sink_stalls;
    int32_t seed, reset_first;
};

struct Beat {
    uint64_t data;
    uint32_t keep, last;
};

struct Result {
    uint32_t word, last;
    uint64_t cycle;  // 1 is the clock in which the request's first beat was taken
};

void tick(Vedge_ids_accelerator &top) {
    top.aclk = 1;
    top.eval();
    top.aclk = 0;
}

// Returns whether TVALID was high before the first clock of the reset.
bool reset(Vedge_ids_accelerator &top) {
    top.aresetn = top.s_axis_tvalid = top.m_axis_tready = top.aclk = 0;
    top.eval();
    const bool was_valid = top.m_axis_tvalid;
    tick(top);
    top.aresetn = 1;
    return was_valid;
}

std::vector<Result> stream(Vedge_ids_accelerator &top, const Request &request, const std::vector<Beat> &beats) {
    std::mt19937_64 random(request.seed);
    auto stalls = [&](int percent) { return percent && int(random() % 100) < percent; };
    std::vector<Result> results;
    size_t sent = 0;
    uint64_t cycle = 0;
    bool offering = false, offered = false;
    Result waiting{};
    top.threshold = request.threshold;
    for (int quiet = 0; quiet < request.patience; quiet++) {
        if (sent == beats.size() && int(results.size()) >= request.expected) break;
        offering = offering || (sent < beats.size() && !stalls(request.source_stalls));
        // Between beats the lines carry noise, which the accelerator must ignore.
        const Beat beat = offering ? beats[sent] : Beat{random(), uint32_t(random() & 255), uint32_t(random() & 1)};
        top.s_axis_tvalid = offering;
        top.s_axis_tdata = beat.data;
        top.s_axis_tkeep = beat.keep;
        top.s_axis_tlast = beat.last;
        top.m_axis_tready = !stalls(request.sink_stalls);
        top.eval();

        if (offering && top.s_axis_tready) {
            sent++;
            offering = false;
            quiet = 0;
        }
        cycle += sent > 0;
        const Result result{top.m_axis_tdata, top.m_axis_tlast, cycle};
        if (offered && (!top.m_axis_tvalid || result.word != waiting.word || result.last != waiting.last)) {
            std::fputs("a result changed while it waited for TREADY\n", stderr);
            std::exit(1);
        }
        offered = top.m_axis_tvalid && !top.m_axis_tready;
        waiting = result;
        if (top.m_axis_tvalid && top.m_axis_tready) {
            results.push_back(result);
            quiet = 0;
        }
        tick(top);
    }
    return results;
}

}  // namespace

double sc_time_stamp() { return 0; }  // Verilator 4 links against it

int main() {
    Verilated::randReset(2);  // nothing may depend on a register that the reset leaves alone
    Verilated::randSeed(1);
    Vedge_ids_accelerator top;
    reset(top);
    for (Request request; std::fread(&request, sizeof request, 1, stdin) == 1;) {
        std::vector<Beat> beats(request.beats);
        if (std::fread(beats.data(), sizeof(Beat), beats.size(), stdin) != beats.size()) return 1;
        if (request.reset_first && reset(top)) {
            std::fputs("TVALID is high during reset\n", stderr);
            return 1;
        }
        const std::vector<Result> results = stream(top, request, beats);
        const uint32_t header[] = {uint32_t(results.size()), top.identity};
        std::fwrite(header, sizeof header, 1, stdout);
        std::fwrite(results.data(), sizeof(Result), results.size(), stdout);
        std::fflush(stdout);
    }
}
