"""The engine's streams: stalls, resets, and a change of model between batches."""

import numpy as np
import pytest

from edge_ids.runtime.fpga import LOADS_IMAGE
from edge_ids.targets.fpga.sim.verilator import beats_of
from tests.engine.programs import Maker, random_program
from tests.engine.rig import expected, pairs, rows_for


def dense_program(inputs):
    maker = Maker(inputs, (inputs,))
    return maker.program(maker.dense(maker.dense(maker.input, 9), 4))


@pytest.mark.parametrize("stalls", [(60, 0), (0, 99), (90, 90)])
def test_models_take_turns_whatever_the_stalls(small, stalls):
    for seed in range(12):
        program = random_program(seed) if seed % 2 else dense_program(seed // 2 + 1)
        small.engine.load(small.compile(program).image, stalls)
        rows = rows_for(program, 45)
        beats = np.concatenate([beats_of(rows[:1]), beats_of(rows[1:40]), beats_of(rows[40:])])
        answers = small.engine.stream(beats, len(rows), threshold=seed - 6, stalls_percent=stalls, seed=seed)
        assert pairs(answers["result"]) == expected(program, rows)
        assert np.array_equal(answers["result"]["verdict"], answers["result"]["margin"] > seed - 6)
        assert np.flatnonzero(answers["last"]).tolist() == [0, 39, 44]


def test_a_row_that_is_cut_short_gets_class_0_and_harms_no_other(small):
    small.load(program := dense_program(5))
    rows = rows_for(program, 3)
    answers = small.engine.stream(np.concatenate([beats_of(rows.ravel()[:-2]), beats_of(rows)]), 6)
    assert answers["result"]["attack"][2] == 0
    assert pairs(np.delete(answers["result"], 2)) == expected(program, rows[[0, 1, 0, 1, 2]])


def answer_without_a_model(rig, rows, **options):
    answers = rig.engine.stream(beats_of(rows), 1, **options)
    return answers["result"].view("<u4").tolist(), answers["last"].tolist()


@pytest.mark.parametrize("may_unroll", [True, False])
def test_a_reset_at_any_moment_forgets_the_model_and_nothing_lingers(small, may_unroll):
    programs = [program for program in map(random_program, range(90)) if any(op.loop for op in program.ops)]
    for turn, program in enumerate(programs):
        small.load(program, may_unroll=may_unroll)
        rows = rows_for(program)
        # Sending ends while the engine is still at work, at a moment that the stalls decide.
        beats = beats_of(rows)[: -1 - turn % 2]
        small.engine.stream(beats, 0, stalls_percent=(90 + turn % 10, 0), seed=turn)
        assert answer_without_a_model(small, rows, reset_first=True) == ([0], [1])
        small.load(program, may_unroll=may_unroll)
        assert small.results(rows) == expected(program, rows)


def test_half_an_image_is_no_model(small):
    image = np.frombuffer(small.load(program := dense_program(4)).image, "<f4")
    rows = rows_for(program)
    small.engine.stream(beats_of(image[: len(image) // 4 * 2]), 1, LOADS_IMAGE)
    assert answer_without_a_model(small, rows) == ([0], [1])
    small.load(program)
    assert small.results(rows) == expected(program, rows)
