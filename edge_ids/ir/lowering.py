"""The graph to a float program."""

import math
from dataclasses import replace
from functools import singledispatchmethod
from typing import Any

import numpy as np

from edge_ids.ir import graph
from edge_ids.ir.folding import fold
from edge_ids.ir.graph import Node, Shape, Window
from edge_ids.ir.ops import FUNCTIONS, KINDS
from edge_ids.ir.program import Loop, Op, Program, Tensor, needed
from edge_ids.runtime.limits import require_at_most

MAX_OPERATIONS = 50_000
MAX_MULTIPLY_ADDS = 200_000_000
_MOST_SPREAD_WEIGHTS = 4_000_000
_LEAST_SIZE = 1e-15  # that a step is divided by


def lower(output: Node, *, dense_first: bool = False) -> Program:
    """`dense_first` makes a convolution of the input dense, so each feature can have its own int8 scale."""
    program = _Lowering(fold(output), dense_first).program
    require_at_most(sum(program.multiply_adds().values()), MAX_MULTIPLY_ADDS, "multiply-adds for one row")
    executed = sum(len(op.loop.ops) * op.inputs[0].shape[0] if op.loop else 1 for op in program.ops)
    require_at_most(executed, MAX_OPERATIONS, "operations for one row")
    return program


def as_dense(op: Op) -> Op:
    """A convolution as one matrix, from the flat input to the flat output."""
    assert op.weights is not None and op.bias is not None
    (steps_in, channels), (steps, filters), window = op.inputs[0].shape, op.output.shape, op.window
    weights = (
        op.weights if op.kind == "conv" else op.weights[:, :, None] * np.eye(channels, dtype=np.int8)[:, None]
    )
    matrix = np.zeros((steps, filters, steps_in, channels), weights.dtype)
    for step, tap in np.ndindex(steps, window.size):
        source = step * window.stride + tap * window.dilation - window.padding[0]
        if 0 <= source < steps_in:
            matrix[step, :, source] = weights[:, tap]
    dense = replace(op, kind="dense", weights=matrix.reshape(steps * filters, -1), window=Window())
    return with_channels(dense, np.tile(np.arange(filters), steps), weights=dense.weights)


def with_channels(op: Op, which: Any, **changes: Any) -> Op:
    """An op with weights, with only these of its output channels."""
    assert op.weights is not None and op.bias is not None
    rescale = op.rescale and replace(
        op.rescale, multipliers=op.rescale.multipliers[which], shifts=op.rescale.shifts[which]
    )
    return replace(
        op, **{"weights": op.weights[which], "bias": op.bias[which], "rescale": rescale, **changes}
    )


class _Lowering:
    def __init__(self, output: Node, dense_first: bool) -> None:
        self._dense_first = dense_first
        self._uses = graph.consumers(output)
        self._ops: list[Op] = []  # of the loop that is being written, or else of the program
        self._producers: dict[Tensor, Op] = {}
        tensors: dict[Node, Tensor] = {}
        for node in self._uses:
            self._layer = node.name
            inputs = [self._reshaped(tensors[source], source.shape) for source in node.inputs]
            tensors[node] = self._lower(node, *inputs)
        self.program = Program(self._input, needed(self._ops, tensors[output]))

    def _add(self, kind: str, inputs: list[Tensor], shape: Shape = (), **details: Any) -> Tensor:
        output = Tensor(f"{self._layer}/{kind}_{len(self._producers)}", self._layer, shape or inputs[0].shape)
        self._producers[output] = Op(kind, inputs, output, **details)
        self._ops.append(self._producers[output])
        return output

    def _reshaped(self, tensor: Tensor, shape: Shape) -> Tensor:
        if (op := self._producers.get(tensor)) and op.kind == "reshape":
            tensor = op.inputs[0]
        return tensor if tensor.shape == shape else self._add("reshape", [tensor], shape)

    def _dense(self, source: Tensor, weights: np.ndarray, bias: np.ndarray) -> Tensor:
        return self._add("dense", [source], (len(bias),), weights=np.ascontiguousarray(weights.T), bias=bias)

    def _depthwise(self, source: Tensor, shape: Shape, weights: Any, window: Window, bias: Any = 0) -> Tensor:
        """`weights` broadcast to [taps, channels]."""
        source = self._reshaped(source, _as_steps(source.shape))
        ones = np.ones((window.size, shape[-1]))
        details = {"weights": (ones * weights).T.copy(), "bias": ones[0] * bias, "window": window}
        return self._add("depthwise", [source], _as_steps(shape), **details)

    def _concat(self, parts: list[Tensor]) -> Tensor:
        # The parts share a grid, so one whose grid is dictated is first copied onto a free one.
        grids = [self._dictated_grid(part) for part in parts]
        for index, (part, grid) in enumerate(zip(parts, grids, strict=True)):
            if grid and len(set(grids)) > 1:
                parts[index] = self._reshaped(self._depthwise(part, part.shape, 1, Window()), part.shape)
        return self._add("concat", parts, (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts)))

    def _dictated_grid(self, tensor: Tensor) -> Any:
        while (op := self._producers.get(tensor)) and KINDS[op.kind].keeps_grid:
            tensor = op.inputs[0]
        return FUNCTIONS[op.function].grid if op and op.function else None

    def _activated(
        self, source: Tensor, function: str, alpha: float | None = None, owned: bool = True
    ) -> Tensor:
        """`owned` says that nothing else reads `source`, so its op may be changed."""
        op = self._producers.get(source)
        if function in ("relu", "relu6") and owned and op and KINDS[op.kind].rescales and not op.clamp:
            op.clamp = function
            return source
        if function == "linear":
            return source
        if function == "softmax":
            return self._softmax(source)
        return self._add(
            "table", [source], function=function, alpha=FUNCTIONS[function].alpha if alpha is None else alpha
        )

    def _largest(self, steps: Tensor) -> Tensor:
        """Of each step's channels."""
        count, channels = steps.shape
        column = self._reshaped(steps, (steps.size, 1))
        return self._add("max_pool", [column], (count, 1), window=Window(channels, channels))

    def _sums(self, steps: Tensor, weight: float = 1.0) -> Tensor:
        """Of each step's channels."""
        count, channels = steps.shape
        return self._add(
            "conv", [steps], (count, 1), weights=np.full((1, 1, channels), weight), bias=np.zeros(1)
        )

    def _softmax(self, source: Tensor) -> Tensor:
        steps = self._reshaped(source, _as_steps(source.shape))
        powers = self._activated(self._add("sub", [steps, self._largest(steps)]), "exp")
        shares = self._add("mul", [powers, self._activated(self._sums(powers), "reciprocal")])
        return self._reshaped(shares, source.shape)

    def _maybe_dense(self, tensor: Tensor, node: Node) -> Tensor:
        (source,) = node.inputs
        is_first = isinstance(source.inputs[0] if isinstance(source, graph.Reshape) else source, graph.Input)
        if self._dense_first and is_first and math.prod(node.shape + source.shape) <= _MOST_SPREAD_WEIGHTS:
            self._ops[-1] = self._producers[tensor] = as_dense(self._ops[-1])
        return tensor

    @singledispatchmethod
    def _lower(self, node: Node, *_inputs: Tensor) -> Tensor:
        self._input = Tensor("input", node.name, node.shape)
        return self._input

    @_lower.register
    def _linear(self, node: graph.Linear, source: Tensor) -> Tensor:
        if len(node.shape) == 1:
            return self._dense(source, node.weights[0], node.bias)
        weights = np.ascontiguousarray(node.weights.transpose(2, 0, 1))
        result = self._add("conv", [source], node.shape, weights=weights, bias=node.bias, window=node.window)
        return self._maybe_dense(result, node)

    @_lower.register
    def _per_channel(self, node: graph.PerChannel, source: Tensor) -> Tensor:
        return self._maybe_dense(
            self._depthwise(source, node.shape, node.weights, node.window, node.bias), node
        )

    @_lower.register
    def _pool(self, node: graph.Pool, source: Tensor) -> Tensor:
        window = node.window
        if node.kind == "max":
            return self._add("max_pool", [source], node.shape, window=window)
        means = self._depthwise(source, node.shape, 1 / window.size, window)
        # Padding takes no part in an average, so the steps at the ends are scaled up.
        starts = np.arange(node.shape[0]) * window.stride - window.padding[0]
        counts = np.minimum(starts + window.size, source.shape[0]) - np.maximum(starts, 0)
        flat = self._reshaped(means, (1, means.size))
        return self._depthwise(flat, flat.shape, np.repeat(window.size / counts, node.shape[1]), Window())

    @_lower.register
    def _activation(self, node: graph.Activation, source: Tensor) -> Tensor:
        (origin,) = node.inputs
        owned = len(self._uses[origin]) == 1
        return self._activated(source, node.kind, node.alpha, owned and not isinstance(origin, graph.Reshape))

    @_lower.register
    def _reshape(self, node: graph.Reshape, source: Tensor) -> Tensor:
        return source  # each reader gives it the shape that it needs

    @_lower.register
    def _concatenate(self, node: graph.Concatenate, *parts: Tensor) -> Tensor:
        return self._concat([part if node.axis else self._reshaped(part, (part.size,)) for part in parts])

    @_lower.register
    def _elementwise(self, node: graph.Elementwise, first: Tensor, second: Tensor) -> Tensor:
        return self._add(node.kind, [first, second])

    @_lower.register
    def _weighted_sum(self, node: graph.WeightedSum, weights: Tensor, steps: Tensor) -> Tensor:
        weighted = self._add("mul", [steps, self._reshaped(weights, (weights.size, 1))])
        return self._depthwise(weighted, node.shape, 1, Window(weights.size))

    @_lower.register
    def _normalize(self, node: graph.Normalize, source: Tensor) -> Tensor:
        steps = self._reshaped(source, _as_steps(source.shape))
        if node.kind == "layer":
            steps = self._add("sub", [steps, self._sums(steps, 1 / node.shape[-1])])
        if node.kind in ("l1", "max"):
            sizes = self._activated(steps, "abs")
            size = self._sums(sizes) if node.kind == "l1" else self._largest(sizes)
            factors = self._activated(size, "inverse", _LEAST_SIZE)
        else:
            weight = 1 / node.shape[-1] if node.kind == "layer" else 1
            squares = self._sums(self._add("mul", [steps, steps]), weight)
            factors = self._activated(squares, "inverse_root", node.epsilon or _LEAST_SIZE**2)
        return self._add("mul", [steps, factors])

    @_lower.register
    def _lstm(self, node: graph.Lstm, steps: Tensor) -> Tensor:
        outer_ops, self._ops = self._ops, []
        name = f"{node.name}/{len(self._producers)}"
        step = Tensor(f"{name}/step", node.name, steps.shape[1:])
        hidden, cell = (Tensor(f"{name}/{part}", node.name, node.shape[-1:]) for part in ("hidden", "cell"))
        joined = self._concat([step, hidden])
        # One product for each gate leaves nothing to slice.
        sums = [
            self._dense(joined, *part)
            for part in zip(np.hsplit(node.weights, 4), np.split(node.bias, 4), strict=True)
        ]
        if (node.gate_activation, node.activation) == ("sigmoid", "tanh"):
            for tensor in sums:
                tensor.group = f"{name}/gates"  # so that a target may merge the four products
        functions = (node.gate_activation, node.gate_activation, node.activation, node.gate_activation)
        input_gate, forget_gate, candidate, output_gate = map(self._activated, sums, functions)
        written = self._add("mul", [input_gate, candidate])
        next_cell = self._add("add", [self._add("mul", [forget_gate, cell]), written])
        written.group = next_cell.group = f"{name}/cell"  # so that the first step needs no sum
        next_hidden = self._add(
            "mul", [output_gate, self._activated(next_cell, node.activation, owned=False)]
        )
        states = {hidden: next_hidden, cell: next_cell}
        loop = Loop(step, states, self._ops, next_hidden, node.reads_backwards, node.writes_backwards)
        self._ops = outer_ops
        return self._add("loop", [steps], node.shape, loop=loop)


def _as_steps(shape: Shape) -> Shape:
    return (1, *shape)[-2:]
