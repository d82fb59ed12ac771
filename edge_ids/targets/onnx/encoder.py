"""A model's encoder as ONNX nodes, so that the file takes raw rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from edge_ids.runtime.curves import LARGEST, LEAST_POSITIVE, Step
from edge_ids.runtime.encoder import MAX_BINS, BinEncoder, ScaleEncoder
from edge_ids.runtime.manifest import Manifest

# Writes an operator, on values' names and on constants, and returns the name of its result.
NodeWriter = Callable[..., str]


def row_shape(manifest: Manifest) -> tuple[int, ...]:
    """Of the file's input, after the batch."""
    return (len(manifest.columns),)


def write_encoder(node: NodeWriter, rows: str, manifest: Manifest) -> str:
    """The name of the network's inputs, [n, inputs]."""
    encoder = manifest.encoder
    return _bins(node, rows, encoder) if isinstance(encoder, BinEncoder) else _scaled(node, rows, encoder)


def _bins(node: NodeWriter, rows: str, encoder: BinEncoder) -> str:
    """A binary search of all features at once. A feature's slot b holds the edge that opens bin b."""
    edges = np.full((encoder.width, MAX_BINS), np.nan, np.float32)  # no value is at or above NaN
    for row, its_edges in zip(edges, encoder.edges, strict=True):
        row[1 : len(its_edges) + 1] = its_edges
    starts = MAX_BINS * np.arange(encoder.width, dtype=np.int32)[None]

    def look_up(table: np.ndarray, slots: str) -> str:
        # GatherElements on one flat row is several times as fast as Gather.
        found = node("GatherElements", table.reshape(1, -1), node("Reshape", slots, [1, -1]), axis=1)
        return node("Reshape", found, [-1, encoder.width])

    slots = node("Identity", starts)
    for step in MAX_BINS >> np.arange(1, MAX_BINS.bit_length(), dtype=np.int32):
        passed = node("GreaterOrEqual", rows, look_up(np.roll(edges, -step), slots))
        slots = node(
            "Add",
            slots,
            node("Mul", node("Cast", passed, to=TensorProto.INT32), np.int32(step)),
        )
    missing = node("Cast", node("IsNaN", rows), to=TensorProto.INT32)  # these stayed in bin 0
    slots = node("Add", slots, node("Mul", missing, np.array(encoder.missing_bins, np.int32)))
    return look_up(encoder.values, slots)


def _scaled(node: NodeWriter, rows: str, encoder: ScaleEncoder) -> str:
    if encoder.selects:
        rows = node("Gather", rows, encoder.sources, axis=1)
        matches = node("Cast", node("Equal", rows, encoder.hot.astype(float)), to=TensorProto.FLOAT)
        rows = node("Where", encoder.hot >= 0, matches, rows)
    rows = node("Where", node("IsNaN", rows), encoder.missing, rows)
    rows = node("Where", node("IsInf", rows, detect_negative=0), encoder.high, rows)
    rows = node("Where", node("IsInf", rows), encoder.low, rows)
    if encoder.curves:
        rows = _curved(node, rows, encoder)
    return node("Mul", node("Sub", rows, encoder.offsets), encoder.scales)


def _curved(node: NodeWriter, rows: str, encoder: ScaleEncoder) -> str:
    """Each curve's results are appended to the row, and then picked in place of its inputs."""
    parts, places, count = [rows], np.arange(encoder.width), encoder.width
    for curve in encoder.curves:
        values = node("Cast", node("Gather", rows, curve.inputs, axis=1), to=TensorProto.DOUBLE)
        for step in (*curve.steps, Step("clip", (-LARGEST, LARGEST))):
            values = _step(node, values, step)
        parts.append(node("Cast", values, to=TensorProto.FLOAT))
        places[list(curve.inputs)] = count + np.arange(len(curve.inputs))
        count += len(curve.inputs)
    return node("Gather", node("Concat", *parts, axis=1), places, axis=1)


def _step(node: NodeWriter, values: str, step: Step) -> str:
    def double(numbers: Any) -> str:
        return node("Constant", value=numpy_helper.from_array(np.asarray(numbers, np.float64)))

    def box_cox(positive: str, power: float) -> str:
        if abs(power) < 1e-8:  # ONNX has no expm1, and this is nearer than what rounding would leave
            return node("Log", positive)
        return node("Div", node("Sub", node("Pow", positive, double(power)), double(1)), double(power))

    first, last = step.numbers[0], step.numbers[-1]
    match step.kind:
        case "scale":
            return node("Mul", node("Sub", values, double(first)), double(last))
        case "clip":
            return node("Clip", values, double(first), double(last))
        case "above":
            return node("Cast", node("Greater", values, double(first)), to=TensorProto.DOUBLE)
        case "box-cox":
            return box_cox(node("Max", node("Add", values, double(first)), double(LEAST_POSITIVE)), last)
        case "yeo-johnson":
            sizes = node("Add", node("Abs", values), double(1))
            below = node("Neg", box_cox(sizes, 2 - first))
            return node("Where", node("Less", values, double(0)), below, box_cox(sizes, first))
    knots, heights = step.table
    values, levels = node("Clip", values, double(knots[0]), double(knots[-1])), len(knots).bit_length()
    # A binary search for the last knot at or below each value.
    padded = double(np.append(knots, np.full((1 << levels) - len(knots), np.inf)))
    slots = node("Identity", np.int64(0))
    for stride in 1 << np.arange(levels)[::-1]:
        further = node("Add", slots, stride)
        slots = node("Where", node("Less", values, node("Gather", padded, further)), slots, further)
    slopes = double(np.append(np.diff(heights) / np.diff(knots), 0))
    rise = node("Mul", node("Sub", values, node("Gather", padded, slots)), node("Gather", slopes, slots))
    return node("Add", node("Gather", double(heights), slots), rise)
