"""The widths of an hls4ml network, and a NumPy model of its rounding that is quick enough to try them all."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from edge_ids.ir import graph, interpreter
from edge_ids.ir.graph import Node
from edge_ids.ir.lowering import lower
from edge_ids.ir.ops import FUNCTIONS
from edge_ids.runtime.fixed_point import Format
from edge_ids.targets.fpga.hls.network import MOST_STREAM_BITS

WIDEST_WEIGHT = 18  # the narrower port of a DSP slice
HEADROOM = 1.25
_FEWEST_DATA_BITS = 8
_TABLE_SPANS = {"sigmoid": 16, "tanh": 8}  # of hls4ml's tables
_ROWS_AT_ONCE = 512

Peaks = dict[Node, float]
_Rounding = Callable[[Node, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Precision:
    weight_bits: int
    data_bits: int

    @property
    def table_size(self) -> int:
        return 1024 if self.data_bits <= 16 else 4096

    def of_weights(self, weights: np.ndarray) -> Format:
        return Format.holding(max(np.abs(weights).max(), 2**-12), self.weight_bits)

    def of_values(self, peak: float, channels: int) -> Format:
        """A layer with many channels gets fewer bits, so that its stream stays within the limit."""
        bits = min(self.data_bits, max(MOST_STREAM_BITS // channels, _FEWEST_DATA_BITS))
        return Format.holding(max(HEADROOM * peak, 2**-6), bits)

    def of_node(self, node: Node, peaks: Peaks) -> Format:
        # The stream top level gathers a whole row of the input into one word.
        channels = int(np.prod(node.shape)) + 1 if isinstance(node, graph.Input) else node.shape[-1]
        is_flattened = isinstance(node, graph.Reshape) and len(node.shape) == 1
        return self.of_values(peaks[node], 1 if is_flattened else channels)


WIDEST = Precision(WIDEST_WEIGHT, 24)


def narrowest_first(passes: Callable[[Precision], bool]) -> Iterator[Precision]:
    """For each width of weights, the narrowest data that passes."""
    for weight_bits in range(8, WIDEST_WEIGHT, 2):
        options = [Precision(weight_bits, weight_bits + more) for more in (2, 4, 6, 8)]
        if passes(options[-1]):
            yield next(filter(passes, options))


def measure_peaks(output: Node, inputs: np.ndarray) -> Peaks:
    """The largest magnitudes. A recurrent layer's include its states, which share its output's type."""
    peaks = dict.fromkeys(graph.walk(output), 0.0)

    def record(node: Node, values: np.ndarray) -> np.ndarray:
        peaks[node] = max(peaks[node], float(np.abs(values).max()))
        return values

    _evaluate(output, inputs, WIDEST, record)
    return peaks


def rounded_logits(output: Node, inputs: np.ndarray, precision: Precision, peaks: Peaks) -> np.ndarray:
    """Close to the C simulation's. It leaves out the tables of the rarer activations."""
    formats = {node: precision.of_node(node, peaks) for node in peaks}
    return _evaluate(output, inputs, precision, lambda node, values: formats[node].nearest(values))


def _evaluate(output: Node, inputs: np.ndarray, precision: Precision, rounded: _Rounding) -> np.ndarray:
    steps = {node: _step(node, precision, rounded) for node in graph.walk(output)}
    results = []
    for batch in np.array_split(inputs, -(-len(inputs) // _ROWS_AT_ONCE)):
        values: dict[Node, np.ndarray] = {}
        for node, step in steps.items():
            found = step(*([values[source] for source in node.inputs] or [batch]))
            values[node] = rounded(node, found).astype(np.float32).reshape(-1, *node.shape)
        results.append(values[output].reshape(len(batch), -1))
    return np.concatenate(results)


def _step(node: Node, precision: Precision, rounded: _Rounding) -> Callable[..., np.ndarray]:
    match node:
        case graph.Input() | graph.Reshape():
            return lambda values: values
        case graph.Concatenate():
            return lambda *parts: np.concatenate(parts, node.axis + 1)
        case graph.Elementwise():
            return {"add": np.add, "sub": np.subtract, "mul": np.multiply}[node.kind]
        case graph.Lstm() | graph.Gru():
            return lambda steps: _run_recurrent(node, steps, precision, rounded)
        case graph.Activation() if node.kind in _TABLE_SPANS:
            return lambda values: _activated(node.kind, values, precision)
    alone = replace(node, inputs=[graph.Input("input", [], node.inputs[0].shape)])
    if isinstance(alone, graph.Linear):
        alone.weights = precision.of_weights(alone.weights).nearest(alone.weights)
    program = lower(alone)
    return lambda values: interpreter.run(program, values)


def _activated(name: str, values: np.ndarray, precision: Precision) -> np.ndarray:
    if span := _TABLE_SPANS.get(name):
        step = span / precision.table_size
        values = np.trunc(values.clip(-span / 2, span / 2 - step) / step) * step
    return FUNCTIONS[name].formula(values, 0)


def _run_recurrent(
    node: graph.Recurrent, steps: np.ndarray, precision: Precision, rounded: _Rounding
) -> np.ndarray:
    parts = np.split(node.weights, [steps.shape[-1]])
    on_step, on_hidden = (precision.of_weights(part).nearest(part).astype(np.float32) for part in parts)
    gate, activated = (
        partial(_activated, name, precision=precision) for name in (node.gate_activation, node.activation)
    )
    hidden = cell = np.zeros((len(steps), node.shape[-1]), np.float32)
    results = []
    for step in steps.swapaxes(0, 1)[:: -1 if node.reads_backwards else 1]:
        given, recalled = step @ on_step + np.float32(node.bias), hidden @ on_hidden
        if isinstance(node, graph.Gru):
            assert node.state_bias is not None  # hls4ml has no other GRU
            units = node.shape[-1]
            update_gate, reset_gate = np.hsplit(gate((given + recalled)[:, :-units]), 2)
            candidate = activated(given[:, -units:] + reset_gate * (recalled[:, -units:] + node.state_bias))
            result = candidate + update_gate * (hidden - candidate)
        else:
            input_sum, forget_sum, candidate_sum, output_sum = np.hsplit(given + recalled, 4)
            cell = rounded(node, gate(input_sum) * activated(candidate_sum) + gate(forget_sum) * cell).astype(
                np.float32
            )
            result = gate(output_sum) * activated(cell)
        results.append(hidden := rounded(node, result).astype(np.float32))
    return np.stack(results[:: -1 if node.writes_backwards else 1], axis=1) if node.shape[1:] else hidden
