"""The engine's encoder gives the host's codes."""

import numpy as np
import pytest

from edge_ids.runtime.edges import exact_edges
from edge_ids.runtime.encoder import BinEncoder, ScaleEncoder
from edge_ids.targets.fpga.engine.compiler import compile_program
from tests.engine.programs import Maker

SPECIAL = np.float32([0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1e-45, -1e-45, 3e38, -3e38, 1, 2, 3, 0.5])


def bins(random):
    counts = [0, 1, 2, 18, 19, 20, 63, 63]
    edges = tuple(
        np.sort(random.normal(size=count) * 10.0 ** random.integers(-3, 9)).astype("f") for count in counts
    )
    values = random.integers(-128, 128, (len(counts), 64)).astype(np.int8)
    values[::2].sort()
    return BinEncoder(edges, tuple(int(random.integers(count + 1)) for count in counts), values), len(counts)


def scaling(random):
    """Three scaled columns, one of them falling, and a column of text as four one-hot inputs."""
    sources, hot = np.array([3, 0, 1, 2, 2, 2, 2]), np.array([-1, -1, -1, 0, 1, 2, 3])
    scales = np.float32([0.001, 37.3, -5, 255, 100, 255, 20])
    offsets = np.float32([*(random.normal(size=3) - 128 / scales[:3]), 0, -1, 0, -3])
    stand_ins = np.float32([0.3] * 3 + [0] * 4), np.full(7, -1e30, "f"), np.full(7, 1e30, "f")
    return ScaleEncoder(sources, hot, offsets, scales, *stand_ins, dtype="int8"), 4


@pytest.mark.parametrize("make", [bins, scaling])
@pytest.mark.parametrize("size", ["small", "full"])
def test_each_input_at_and_beside_each_edge(request, size, make):
    rig, (encoder, features) = request.getfixturevalue(size), make(np.random.default_rng(0))
    edges, maker = exact_edges(encoder), Maker(0, (encoder.width,))
    for index, own in enumerate(edges.edges):
        values = np.concatenate([own, np.nextafter(own, -np.inf), np.nextafter(own, np.inf), SPECIAL])
        rows = np.random.default_rng(index).choice(SPECIAL, (len(values), features))
        rows[:, edges.sources[index]] = values
        program = maker.program(maker.add("slice", [maker.input], (1,), start=index))
        rig.engine.load(compile_program(program, edges, features, "gate", rig.sizes).image)
        with np.errstate(all="ignore"):
            assert np.array_equal(rig.engine.results(rows)["margin"], encoder.encode(rows)[:, index])
