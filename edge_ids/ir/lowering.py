"""The layer graph to a program: loops unrolled, and as few copies as the layers allow."""

import math
from dataclasses import dataclass, replace
from functools import singledispatchmethod
from typing import Any

import numpy as np

from edge_ids.ir import graph
from edge_ids.ir.folding import fold
from edge_ids.ir.graph import Node, Window
from edge_ids.ir.program import Op, Program, Tensor
from edge_ids.runtime.limits import require_at_most

MAX_OPERATIONS = 50_000
MAX_MULTIPLY_ADDS = 200_000_000

_TAKES_A_CLAMP = ("dense", "conv", "depthwise", "add", "mul")
_FIXED_OUTPUT = ("sigmoid", "tanh", "softmax")  # int8 kernels that dictate their output's scale
_MOST_UNROLLED_WEIGHTS = 4_000_000


@dataclass
class _Value:
    """A node's result, as one tensor or as one for each step. The other form is made when it is asked for."""

    whole: Tensor | None = None
    steps: list[Tensor] | None = None


def lower(output: Node, *, unroll_first: bool = False) -> Program:
    """`unroll_first` makes a convolution of the input dense, so each feature can have its own int8 scale."""
    return _Lowering(fold(output), unroll_first).program


class _Lowering:
    def __init__(self, output: Node, unroll_first: bool) -> None:
        self._unroll_first = unroll_first
        self._uses = graph.consumers(output)
        self._values: dict[Node, _Value] = {}
        self._ops: dict[Tensor, Op] = {}
        for node in self._uses:
            self._layer = node.name
            self._values[node] = self._lower(node)
        needed, ops = {self._flat(output)}, []
        for op in reversed(self._ops.values()):
            if op.output in needed:
                needed.update(op.inputs)
                ops.append(op)
        self.program = Program(self._input, ops[::-1])
        require_at_most(sum(op.multiply_adds for op in ops), MAX_MULTIPLY_ADDS, "multiply-adds for one row")

    def _emit(
        self, kind: str, inputs: list[Tensor], shape: tuple[int, ...] = (), role: str = "", **details: Any
    ) -> Tensor:
        require_at_most(len(self._ops), MAX_OPERATIONS, "operations once the LSTMs are unrolled")
        name = f"{self._layer}/{kind}_{len(self._ops)}"
        output = Tensor(name, self._layer, shape or inputs[0].shape, role or name)
        self._ops[output] = Op(kind, inputs, output, **details)
        return output

    def _reshaped(self, tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
        if tensor.shape != shape and tensor in self._ops and self._ops[tensor].kind == "reshape":
            tensor = self._ops[tensor].inputs[0]
        return tensor if tensor.shape == shape else self._emit("reshape", [tensor], shape)

    def _whole(self, node: Node) -> Tensor:
        value = self._values[node]
        value.whole = value.whole or self._concat(value.steps or [])
        return value.whole

    def _flat(self, node: Node) -> Tensor:
        return self._reshaped(self._whole(node), (math.prod(node.shape),))

    def _image(self, node: Node) -> Tensor:
        return self._reshaped(self._whole(node), _image_shape(node))

    def _steps(self, node: Node) -> list[Tensor]:
        value, (count, width) = self._values[node], node.shape
        if value.steps is None:
            flat = self._flat(node)
            value.steps = [self._part(flat, step * width, width) for step in range(count)]
        return value.steps

    def _part(self, flat: Tensor, start: int, width: int) -> Tensor:
        return flat if flat.size == width else self._emit("slice", [flat], (width,), start=start)

    def _concat(self, parts: list[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        kinds = [self._origin(part) for part in parts]
        if len(set(kinds)) > 1:
            parts = [
                self._emit("requantize", [p]) if k in _FIXED_OUTPUT else p
                for p, k in zip(parts, kinds, strict=True)
            ]
        return self._emit("concat", parts, (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts)))

    def _origin(self, tensor: Tensor) -> str:
        """The kind of op whose values reach `tensor` unchanged."""
        while (op := self._ops.get(tensor)) and op.kind in (
            "reshape",
            "slice",
            "concat",
            "max_pool",
            "average_pool",
        ):
            tensor = op.inputs[0]
        return op.kind if op else "input"

    def _dense(self, source: Tensor, weights: np.ndarray, bias: np.ndarray, role: str = "") -> Tensor:
        matrix = np.ascontiguousarray(weights.T)
        return self._emit("dense", [source], (len(bias),), role, weights=matrix, bias=bias)

    def _scaled(self, source: Tensor, scale: float, shift: float = 0.0) -> Tensor:
        image = source if len(source.shape) == 3 else self._reshaped(source, (1, 1, source.size))
        ones = np.ones(image.shape[-1])
        scaled = self._emit("depthwise", [image], weights=scale * ones[None, None, None], bias=shift * ones)
        return scaled if len(source.shape) == 3 else self._reshaped(scaled, source.shape)

    def _activate(self, source: Tensor, kind: str, alpha: float | None = None, owned: bool = True) -> Tensor:
        """`owned` says that nothing else reads `source`, so its op may be changed."""
        producer = self._ops.get(source)
        if (
            kind in ("relu", "relu6")
            and owned
            and producer
            and producer.kind in _TAKES_A_CLAMP
            and not producer.clamp
        ):
            producer.clamp = kind
            return source
        if kind == "linear":
            return source
        if kind == "silu":
            return self._emit("mul", [source, self._emit("sigmoid", [source])])
        if kind == "hard_sigmoid":
            return self._scaled(self._activate(self._scaled(source, 1, 3), "relu6"), 1 / 6)
        if kind == "selu":
            return self._scaled(self._activate(source, "elu", graph.SELU_ALPHA), graph.SELU_SCALE)
        if kind == "elu" and alpha is not None and alpha != 1:
            below = self._scaled(self._emit("elu", [source]), alpha)
            return self._emit("add", [below, self._scaled(self._emit("relu", [source]), 1 - alpha)])
        return self._emit(kind, [source], alpha=0.2 if alpha is None else alpha)

    @singledispatchmethod
    def _lower(self, node: Node) -> _Value:
        self._input = Tensor("input", node.name, (math.prod(node.shape),), "input")
        return _Value(self._input)

    @_lower.register
    def _linear(self, node: graph.Linear) -> _Value:
        (source,) = node.inputs
        if len(node.shape) == 1:
            return _Value(self._dense(self._flat(source), node.weights[0], node.bias))
        if steps := node.window == Window() and self._values[source].steps:
            return _Value(steps=[self._dense(step, node.weights[0], node.bias) for step in steps])
        covers_the_row = 2 * node.window.size > source.shape[0]
        if covers_the_row or self._should_unroll(node):
            matrix, width = (
                _as_matrix(node.weights, node.window, source.shape[0], node.shape[0]),
                node.shape[1],
            )
            if covers_the_row and self._read_in_steps(node):  # which spares a slice for each
                parts = np.split(matrix, range(width, matrix.shape[1], width), axis=1)
                return _Value(steps=[self._dense(self._flat(source), part, node.bias) for part in parts])
            return _Value(self._dense(self._flat(source), matrix, np.tile(node.bias, node.shape[0])))
        return self._windowed("conv", node, node.weights.transpose(2, 0, 1)[:, None])

    @_lower.register
    def _per_channel(self, node: graph.PerChannel) -> _Value:
        (source,) = node.inputs
        if self._should_unroll(node):
            weights, steps = node.weights[:, :, None] * np.eye(node.shape[-1]), _image_shape(node)[1]
            matrix = _as_matrix(weights, node.window, _image_shape(source)[1], steps)
            return _Value(self._dense(self._flat(source), matrix, np.tile(node.bias, steps)))
        return self._windowed("depthwise", node, node.weights[None, None])

    def _should_unroll(self, node: Node) -> bool:
        (source,) = node.inputs
        is_first = isinstance(source.inputs[0] if isinstance(source, graph.Reshape) else source, graph.Input)
        return (
            self._unroll_first and is_first and math.prod(node.shape + source.shape) <= _MOST_UNROLLED_WEIGHTS
        )

    def _read_in_steps(self, node: Node) -> bool:
        uses = self._uses[node]
        return all(
            isinstance(u, graph.Lstm) or (isinstance(u, graph.Activation) and self._read_in_steps(u))
            for u in uses
        )

    def _windowed(self, kind: str, node: graph.Linear | graph.PerChannel, weights: np.ndarray) -> _Value:
        source, window = self._image(node.inputs[0]), node.window
        total, reach = sum(window.padding), (window.size - 1) * window.dilation
        is_tflites_same = window.stride == 1 and window.padding == (reach // 2, reach - reach // 2)
        if total and not is_tflites_same:
            source = self._emit("pad", [source], (1, source.shape[1] + total, source.shape[2]), window=window)
            window = replace(window, padding=(0, 0))
        return _Value(
            self._emit(kind, [source], _image_shape(node), weights=weights, bias=node.bias, window=window)
        )

    @_lower.register
    def _pool(self, node: graph.Pool) -> _Value:
        return _Value(
            self._emit(
                f"{node.kind}_pool", [self._image(node.inputs[0])], _image_shape(node), window=node.window
            )
        )

    @_lower.register
    def _activation(self, node: graph.Activation) -> _Value:
        (source,) = node.inputs
        owned = len(self._uses[source]) == 1 and isinstance(
            source, graph.Linear | graph.PerChannel | graph.Elementwise
        )
        if steps := self._values[source].steps:
            return _Value(steps=[self._activate(step, node.kind, node.alpha, owned) for step in steps])
        whole = (
            self._image(source) if node.kind == "softmax" and len(node.shape) == 2 else self._whole(source)
        )
        if node.kind == "softmax" and len(node.shape) == 1:
            whole = self._flat(source)
        return _Value(self._activate(whole, node.kind, node.alpha, owned))

    @_lower.register
    def _reshape(self, node: graph.Reshape) -> _Value:
        return _Value(self._whole(node.inputs[0]))  # each reader gives it the shape that it needs

    @_lower.register
    def _concatenate(self, node: graph.Concatenate) -> _Value:
        if node.axis == 0:
            return _Value(self._concat([self._flat(source) for source in node.inputs]))
        if all(self._values[source].steps for source in node.inputs):
            return _Value(
                steps=[
                    self._concat(list(parts)) for parts in zip(*map(self._steps, node.inputs), strict=True)
                ]
            )
        return _Value(self._concat([self._image(source) for source in node.inputs]))

    @_lower.register
    def _elementwise(self, node: graph.Elementwise) -> _Value:
        alike = len({self._whole(source).shape for source in node.inputs}) == 1
        return _Value(
            self._emit(node.kind, [self._whole(s) if alike else self._flat(s) for s in node.inputs])
        )

    @_lower.register
    def _weighted_sum(self, node: graph.WeightedSum) -> _Value:
        weights, steps = node.inputs
        image = self._image(steps)
        column = self._reshaped(self._whole(weights), (1, steps.shape[0], 1))
        weighted, width = self._emit("mul", [image, column]), steps.shape[1]
        ones, window = np.ones((1, 1, *steps.shape)), Window(steps.shape[0])
        return _Value(
            self._emit(
                "depthwise", [weighted], (1, 1, width), weights=ones, bias=np.zeros(width), window=window
            )
        )

    @_lower.register
    def _lstm(self, node: graph.Lstm) -> _Value:
        steps, role = self._steps(node.inputs[0]), f"{node.name}/state_{len(self._ops)}"
        activations = (node.gate_activation, node.gate_activation, node.activation, node.gate_activation)
        gates = list(zip(np.split(node.weights, 4, axis=1), np.split(node.bias, 4), activations, strict=True))
        mergeable = (node.gate_activation, node.activation) == ("sigmoid", "tanh")  # see merging.py
        states: list[Tensor] = []
        cell = None
        for step in reversed(steps) if node.reads_backwards else steps:
            # The first step has no state to read. One product for each gate leaves nothing to slice.
            joined = self._concat([step, states[-1]]) if states else step
            shared = f"{role}/gates_{len(states)}" if mergeable else ""
            admit, forget, candidate, emit = (
                self._activate(self._dense(joined, weights[: joined.size], bias, shared), kind)
                for weights, bias, kind in gates
            )
            admitted = self._emit("mul", [admit, candidate])
            cell = self._emit("add", [self._emit("mul", [forget, cell]), admitted]) if cell else admitted
            states.append(
                self._emit("mul", [emit, self._activate(cell, node.activation, owned=False)], role=role)
            )
        if len(node.shape) == 1:
            return _Value(states[-1])
        return _Value(steps=states[::-1] if node.writes_backwards else states)


def _image_shape(node: Node) -> tuple[int, ...]:
    return (1, 1, *node.shape)[-3:]


def _as_matrix(weights: np.ndarray, window: Window, steps_in: int, steps_out: int) -> np.ndarray:
    """A convolution as one matrix, from the flat input to the flat output."""
    matrix = np.zeros((steps_in, weights.shape[1], steps_out, weights.shape[2]))
    for step in range(steps_out):
        for tap, tap_weights in enumerate(weights):
            source = step * window.stride + tap * window.dilation - window.padding[0]
            if 0 <= source < steps_in:
                matrix[source, :, step] = tap_weights
    return matrix.reshape(steps_in * weights.shape[1], -1)
