"""A source's graph on every target, against what its own framework gives."""

import numpy as np
import onnxruntime

from edge_ids.ir.interpreter import run
from edge_ids.ir.lowering import lower
from edge_ids.runtime.columns import Column
from edge_ids.runtime.encoder import ScaleEncoder
from edge_ids.runtime.manifest import Manifest
from edge_ids.targets.onnx.writer import write_onnx
from edge_ids.targets.tflite.model import run_in_litert
from tests.ir.programs import quantized


def random_inputs(shape, count=200):
    return np.random.default_rng(0).normal(size=(count, *shape)).astype(np.float32)


def unchanged(width):
    zeros, ones = np.zeros(width, np.float32), np.ones(width, np.float32)
    return ScaleEncoder(np.arange(width), np.full(width, -1), zeros, ones, zeros, -ones, ones)


def compare_every_target(graph, inputs, expected):
    """Returns the integer model."""
    rows, expected = inputs.reshape(len(inputs), -1), np.reshape(expected, (len(inputs), -1))
    program, encoder = lower(graph), unchanged(rows.shape[1])
    manifest = Manifest(
        tuple(Column(str(n)) for n in range(encoder.width)), encoder, ("benign", "attack"), 0.5
    )
    in_onnx = onnxruntime.InferenceSession(write_onnx(program, manifest)).run(["logits"], {"rows": rows})[0]
    for found in (run(program, rows), run_in_litert(program, encoder, rows), in_onnx):
        np.testing.assert_allclose(found, expected, atol=2e-4, rtol=2e-4)

    int8 = quantized(program, encoder, rows)
    grid, codes = int8.logits, run(int8.program, int8.encoder.encode(rows))
    wanted = expected.clip(grid.values(-128), grid.values(127))
    for found in (codes, run_in_litert(int8.program, int8.encoder, rows)):
        assert np.abs(grid.values(found) - wanted).mean() < 0.1 * wanted.std(axis=0).mean() + grid.scale
    return int8
