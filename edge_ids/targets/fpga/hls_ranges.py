"""How large each node of a layer graph gets on real rows."""

import numpy as np

from edge_ids.ir import graph
from edge_ids.ir.lowering import lower
from edge_ids.quantize.ranges import inspect

_MOST_ROWS = 4096
_ROWS_AT_ONCE = 512


def measure_peaks(output: graph.Node, inputs: np.ndarray) -> dict[graph.Node, float]:
    """The largest magnitudes. An LSTM's includes its cell state, which shares a type with its output."""
    # Rows with an input's extreme value are always among them, since they tend to drive all that follows.
    extremes = inputs[np.unique(np.abs(inputs).argmax(axis=0))]
    rows = np.concatenate([extremes, inputs[:: max(len(inputs) // _MOST_ROWS, 1)]])
    return {node: _peak(node, rows) for node in graph.walk(output)}


def _peak(node: graph.Node, rows: np.ndarray) -> float:
    program = lower(node)
    if not program.ops:
        return float(np.abs(rows).max())
    tensors = [program.output]
    if isinstance(node, graph.Lstm):
        tensors += [op.output for op in program.ops if op.output.layer == node.name and op.kind == "add"]
    batches = np.array_split(rows, -(-len(rows) // _ROWS_AT_ONCE))
    return max(
        float(np.abs(values).max()) for batch in batches for values in inspect(program, batch, tensors)
    )
