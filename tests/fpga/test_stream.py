"""The whole accelerator under Verilator: no row is lost, repeated or hung, whatever the DMA does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_ids.runtime.fpga import MarginScale
from edge_ids.runtime.manifest import Manifest
from edge_ids.targets.fpga.sim.verilator import VerilatedAccelerator, beats_of, compile_accelerator
from edge_ids.targets.fpga.unrolled.twin import LOGIT
from edge_ids.targets.fpga.unrolled.verilog import write_core
from tests.fpga.making import awkward_rows, needs_verilator, random_bins, random_twin

pytestmark = needs_verilator
quick = settings(max_examples=40, deadline=None, derandomize=True)
stalls = st.tuples(st.sampled_from([0, 30, 90]), st.sampled_from([0, 30, 98]))
seeds = st.integers(0, 2**31 - 1)
ALL = 1 << 30  # waits until the streams fall silent, so that a repeated row shows


class Bench:
    def __init__(self, features, outputs, folder):
        random = np.random.default_rng(features)
        encoder = random_bins(features, random, fine=features % 2 == 1)
        twin = random_twin(encoder.values, outputs, random)
        self.encoder, manifest = encoder, Manifest((), encoder, (), 0.5)
        self.shell, self.twin = twin.shell(manifest), twin.backend(manifest)
        self.shell.write_rtl(folder)
        write_core(twin, folder / "core")
        self.accelerator = VerilatedAccelerator(compile_accelerator(folder))

    def rows(self, count, seed):
        return awkward_rows(self.encoder, count, np.random.default_rng(seed))

    def check(self, answers, rows):
        margins, attacks = self.twin.infer(rows)
        assert np.array_equal(answers["result"]["margin"] * LOGIT.step, margins)
        assert np.array_equal(answers["result"]["attack"], attacks)


# The shortest row, where the core holds the stream up; an odd one; and one long enough that it does not.
@pytest.fixture(scope="module", params=[(3, 6), (9, 1), (40, 2)], ids=str)
def bench(request, tmp_path_factory):
    return Bench(*request.param, tmp_path_factory.mktemp("rtl"))


@quick
@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), stalls, seeds)
def test_back_to_back_batches_under_stalls(bench, sizes, stalls_percent, seed):
    rows, ends = bench.rows(sum(sizes), seed), np.cumsum(sizes)
    beats = np.concatenate([beats_of(batch) for batch in np.split(rows, ends[:-1])])
    answers = bench.accelerator.stream(beats, ALL, stalls_percent=stalls_percent, seed=seed)
    bench.check(answers, rows)
    assert np.flatnonzero(answers["last"]).tolist() == (ends - 1).tolist()


def test_batches_of_one(bench):
    rows = bench.rows(50, 0)
    answers = bench.accelerator.stream(np.concatenate([beats_of(row) for row in rows]), ALL)
    bench.check(answers, rows)
    assert answers["last"].all()


def test_many_awkward_rows_equal_the_twin(bench):
    rows = bench.rows(5000, 1)
    bench.check(bench.accelerator.stream(beats_of(rows), len(rows)), rows)


@quick
@given(st.integers(0, 3), st.data(), stalls, seeds)
def test_a_batch_that_ends_inside_a_row_marks_it_and_spares_the_next(
    bench, whole, data, stalls_percent, seed
):
    features = bench.shell.features
    rows = bench.rows(whole + 4, seed)
    short = rows.ravel()[: whole * features + data.draw(st.integers(1, features - 1))]
    beats = np.concatenate([beats_of(short), beats_of(rows[whole + 1 :])])
    answers = bench.accelerator.stream(beats, ALL, stalls_percent=stalls_percent, seed=seed)
    assert np.flatnonzero(answers["last"]).tolist() == [whole, whole + 3]
    assert answers["result"]["attack"][whole] == 0
    bench.check(np.delete(answers, whole), np.delete(rows, whole, axis=0))


@quick
@given(st.integers(1, 55), stalls, seeds)
def test_a_reset_in_mid_stream_leaves_nothing_behind(bench, sent, stalls_percent, seed):
    rows = bench.rows(40, seed)
    bench.accelerator.stream(beats_of(rows)[:sent], 0, stalls_percent=stalls_percent, seed=seed)
    answers = bench.accelerator.stream(beats_of(rows[:5]), ALL, reset_first=True)
    bench.check(answers, rows[:5])


@quick
@given(st.integers(0, 29), st.sampled_from([-1e9, -1e-9, 0, 1e-9, 1e9]))
def test_the_threshold_is_set_at_run_time(bench, row, nudge):
    rows = bench.rows(30, 2)
    margins = bench.twin.infer(rows)[0].astype(np.float64)
    cut = margins[row] + nudge
    results = bench.accelerator.results(rows, MarginScale(LOGIT.step).threshold(cut))
    assert np.array_equal(results["verdict"], margins > cut)


def test_a_long_row_streams_at_the_speed_of_the_port(bench):
    latency, cycles_per_row = bench.accelerator.cycles(bench.rows(21, 3))
    assert bench.shell.pairs <= cycles_per_row < latency
    assert (cycles_per_row == bench.shell.pairs) == (bench.shell.features == 40)
