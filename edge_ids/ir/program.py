"""A straight line of primitive operations: what the TFLite and ONNX writers both take."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from edge_ids.ir.graph import Window


@dataclass(eq=False)
class Tensor:
    name: str
    layer: str
    shape: tuple[int, ...]  # of one row: (channels,), or (1, steps, channels) as 2-D kernels want it
    role: str  # tensors with one role share a quantization, so that an LSTM's steps share weights

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Op:
    """Weights: dense [out, in], conv [out, 1, window, in], depthwise [1, 1, window, channels]."""

    kind: str
    inputs: list[Tensor]
    output: Tensor
    weights: np.ndarray | None = None
    bias: np.ndarray | None = None
    window: Window = field(default_factory=Window)
    clamp: str | None = None  # "relu" or "relu6", applied to the result
    start: int = 0  # for slice
    alpha: float = 0.0  # for leaky_relu

    @property
    def multiply_adds(self) -> int:
        if self.weights is not None:
            return self.weights.size * self.output.size // self.output.shape[-1]
        return self.output.size if self.kind == "mul" else 0


@dataclass
class Program:
    input: Tensor
    ops: list[Op]

    @property
    def output(self) -> Tensor:
        return self.ops[-1].output

    @property
    def tensors(self) -> list[Tensor]:
        return [self.input, *(op.output for op in self.ops)]

    def with_op(self, index: int, op: Op) -> "Program":
        return Program(self.input, [*self.ops[:index], op, *self.ops[index + 1 :]])

    def consumers(self) -> dict[Tensor, list[Op]]:
        found = defaultdict(list)
        for op in self.ops:
            for tensor in op.inputs:
                found[tensor].append(op)
        return found

    def multiply_adds(self) -> dict[str, int]:
        """For one row, by layer."""
        counts: dict[str, int] = defaultdict(int)
        for op in self.ops:
            counts[op.output.layer] += op.multiply_adds
        return {layer: count for layer, count in counts.items() if count}
