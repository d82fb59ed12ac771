"""The fixed-point twin of a `compact` model.

The network is written once, over an `Arithmetic`. NumPy's is the definition; TensorFlow's trains it,
and those of alkaid and hls4ml turn it into the two cores.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from edge_ids.ir import graph
from edge_ids.ir.graph import COMPACT_STEPS
from edge_ids.runtime.edges import exact_edges
from edge_ids.runtime.encoder import BinEncoder
from edge_ids.runtime.fixed_point import Format
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.scoring import to_scores
from edge_ids.runtime.stored import read_arrays, write_arrays
from edge_ids.targets.fpga.encoder import FabricEncoder
from edge_ids.targets.fpga.shell import Shell
from edge_ids.targets.fpga.sim.backends import CoreBackend

TWIN = "twin.npz"
KERNELS = ("conv_kernel", "gate_kernel", "head_kernel")
WEIGHT_FRACTION = 7  # of kernels and biases

CODE = Format(6, 5)
FILTERED = Format(6, 5, signed=False)
# Each step adds less than 1 to the cell state, so a few steps cannot overflow it.
CELL = Format(8, 5)
HIDDEN = Format(7, 6)
LOGIT = Format(16, 8)


@dataclass(frozen=True)
class Activation:
    """A function as a table with one entry for each value of its input format."""

    name: str
    function: Callable[[np.ndarray], np.ndarray]
    source: Format
    result: Format

    @cached_property
    def table(self) -> np.ndarray:
        """From the lowest input up. Inputs are rounded down, so an entry is taken mid-step."""
        middles = self.source.lowest + (np.arange(1 << self.source.bits) + 0.5) * self.source.step
        return self.result.nearest(self.function(middles))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.table[((self.source.floor(values) - self.source.lowest) / self.source.step).astype(int)]


SIGMOID = Activation("sigmoid", to_scores, Format(7, 3), Format(7, 7, signed=False))
TANH = Activation("tanh", np.tanh, Format(7, 4), Format(7, 6))
CELL_TANH = Activation("tanh", np.tanh, CELL, Format(7, 6))
_GATES = (SIGMOID, SIGMOID, TANH, SIGMOID)


class Arithmetic(Protocol):
    """Sums and products are exact; only `floor` and `activate` lose bits."""

    def dense(self, inputs: Any, kernel: Any, bias: Any, *, start: int = 0, parts: int = 1) -> list[Any]:
        """inputs[start : start + len(kernel)] @ kernel + bias, split into equal parts."""

    def floor(self, values: Any, target: Format) -> Any: ...
    def activate(self, values: Any, activation: Activation) -> Any: ...
    def join(self, first: Any, second: Any) -> Any: ...
    def add(self, first: Any, second: Any) -> Any: ...
    def multiply(self, first: Any, second: Any) -> Any: ...


class Exact:
    """The definition. float64 holds every sum and product of these formats without rounding."""

    def dense(self, inputs: Any, kernel: Any, bias: Any, *, start: int = 0, parts: int = 1) -> list[Any]:
        sums = inputs[..., start : start + kernel.shape[0]] @ kernel + bias
        size = kernel.shape[1] // parts
        return [sums[..., part * size : (part + 1) * size] for part in range(parts)]

    def floor(self, values: Any, target: Format) -> Any:
        return target.floor(values)

    def activate(self, values: Any, activation: Activation) -> Any:
        return activation(values)

    def join(self, first: Any, second: Any) -> Any:
        return np.concatenate([first, second], axis=-1)

    def add(self, first: Any, second: Any) -> Any:
        return first + second

    def multiply(self, first: Any, second: Any) -> Any:
        return first * second


@dataclass(frozen=True, eq=False)
class Twin:
    values: Any  # [features, bins]: the encoder's table for this target
    conv_kernel: Any  # [features - COMPACT_STEPS + 1, filters]
    conv_bias: Any
    gate_kernel: Any  # [filters + units, 4 * units], gates in Keras's order
    gate_bias: Any
    head_kernel: Any  # [units, outputs]
    head_bias: Any

    @classmethod
    def load(cls, folder: Path) -> "Twin":
        return cls(**read_arrays(folder / TWIN))

    def save(self, folder: Path) -> None:
        write_arrays(folder / TWIN, **self.arrays())

    def arrays(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def weight_count(self) -> int:
        return sum(getattr(self, name).size for name in KERNELS)

    def encoder(self, manifest: Manifest) -> BinEncoder:
        """The model's bins, with this twin's values."""
        assert isinstance(manifest.encoder, BinEncoder)
        return replace(manifest.encoder, values=self.values.astype(np.float32))

    def shell(self, manifest: Manifest) -> Shell:
        encoder = FabricEncoder.of(exact_edges(self.encoder(manifest)), len(self.values), CODE)
        return Shell(encoder, len(self.head_bias), manifest.head, LOGIT)

    def backend(self, manifest: Manifest) -> CoreBackend:
        def core(codes: np.ndarray) -> np.ndarray:
            return LOGIT.integers(self.logits(codes * CODE.step))

        return CoreBackend(self.shell(manifest), core, "the fixed-point twin in NumPy")

    def convolve(self, arithmetic: Arithmetic, codes: Any, position: int = 0) -> Any:
        (sums,) = arithmetic.dense(codes, self.conv_kernel, self.conv_bias, start=position)
        return arithmetic.floor(sums, FILTERED)  # saturating at zero is the ReLU

    def step(self, arithmetic: Arithmetic, filtered: Any, state: tuple[Any, Any] | None) -> tuple[Any, Any]:
        """One LSTM step, from and to (hidden, cell). No state means zeros."""
        if state is None:
            inputs, kernel = filtered, self.gate_kernel[: self.conv_kernel.shape[1]]
        else:
            inputs, kernel = arithmetic.join(filtered, state[0]), self.gate_kernel
        sums = arithmetic.dense(inputs, kernel, self.gate_bias, parts=4)
        input_gate, forget_gate, candidate, output_gate = map(arithmetic.activate, sums, _GATES)
        cell = arithmetic.multiply(input_gate, candidate)
        if state is not None:
            cell = arithmetic.add(cell, arithmetic.multiply(forget_gate, state[1]))
        cell = arithmetic.floor(cell, CELL)
        hidden = arithmetic.multiply(output_gate, arithmetic.activate(cell, CELL_TANH))
        return arithmetic.floor(hidden, HIDDEN), cell

    def read_out(self, arithmetic: Arithmetic, hidden: Any) -> Any:
        (sums,) = arithmetic.dense(hidden, self.head_kernel, self.head_bias)
        return arithmetic.floor(sums, LOGIT)

    def logits(self, codes: Any, arithmetic: Arithmetic | None = None) -> Any:
        arithmetic = arithmetic or Exact()
        state = self.step(arithmetic, self.convolve(arithmetic, codes), None)
        for position in range(1, COMPACT_STEPS):
            state = self.step(arithmetic, self.convolve(arithmetic, codes, position), state)
        return self.read_out(arithmetic, state[0])


def untuned_twin(output: graph.Node, manifest: Manifest) -> Twin | None:
    """The weights of a `compact` network in a twin's shape; None for any other network."""
    encoder = manifest.encoder
    match list(graph.walk(output)):
        case [
            graph.Input(shape=(features, 1)),
            graph.Linear() as conv,
            graph.Activation(kind="relu"),
            graph.Lstm(
                shape=(_,), activation="tanh", gate_activation="sigmoid", reads_backwards=False
            ) as lstm,
            graph.Linear() as head,
        ] if (
            conv.window == graph.Window(features - COMPACT_STEPS + 1)
            and isinstance(encoder, BinEncoder)
            and manifest.head == "gate"
        ):
            return Twin(
                encoder.values,
                conv.weights[:, 0],
                conv.bias,
                lstm.weights,
                lstm.bias,
                head.weights[0],
                head.bias,
            )
    return None
