"""A model's encoder as ONNX nodes, so that the file takes raw rows."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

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
    if (encoder.hot >= 0).any():
        rows = node("Gather", rows, encoder.sources, axis=1)
        matches = node("Cast", node("Equal", rows, encoder.hot.astype(float)), to=TensorProto.FLOAT)
        rows = node("Where", encoder.hot >= 0, matches, rows)
    rows = node("Where", node("IsNaN", rows), encoder.missing, rows)
    rows = node("Where", node("IsInf", rows, detect_negative=0), encoder.high, rows)
    rows = node("Where", node("IsInf", rows), encoder.low, rows)
    return node("Mul", node("Sub", rows, encoder.offsets), encoder.scales)
