"""Random integer programs, made op by op, so that they hold what no layer lowers to yet."""

import math

import numpy as np

from edge_ids.ir.graph import Window
from edge_ids.ir.ops import Grid
from edge_ids.ir.program import Loop, Op, Program, Rescale, Tensor, needed
from edge_ids.runtime.edges import Edges

_SPREAD = 60  # of the codes that each op aims for, so that some are clamped and most are not


def counting_edges(inputs):
    """An encoder that gives a whole number as its own code."""
    codes = np.tile(np.arange(-128, 128, dtype=np.int8), (inputs, 1))
    return Edges(np.arange(inputs), (np.arange(-127, 128, dtype=np.float32),) * inputs, (0,) * inputs, codes)


class Maker:
    def __init__(self, seed, input_shape=None):
        self.random = np.random.default_rng(seed)
        self.grids, self.ops = {}, []
        self.input = self.tensor(input_shape or (self.some(1, 12), self.some(1, 3)))

    def program(self, output):
        return Program(self.input, needed(self.ops, output), self.grids)

    def some(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, items):
        return items[self.some(0, len(items) - 1)]

    def tensor(self, shape):
        tensor = Tensor(f"t{len(self.grids)}", f"layer{len(self.grids) // 4}", shape)
        self.grids[tensor] = Grid(1.0, self.some(-30, 30) if self.some(0, 9) else self.pick([-128, 127]))
        return tensor

    def add(self, kind, inputs, shape, **details):
        self.ops.append(Op(kind, inputs, self.tensor(shape), **details))
        return self.ops[-1].output

    def reshape(self, source, shape):
        return self.add("reshape", [source], shape)

    def rescale(self, factors, bits, shared_shift=False):
        shifts = bits - np.frexp(factors.max(keepdims=True) if shared_shift else factors)[1].astype(np.int64)
        limits = (-128, 127) if self.some(0, 2) else (self.some(-128, -20), self.some(20, 127))
        return Rescale(np.ldexp(factors, shifts).astype(np.int64), shifts, *limits)

    def weighted(self, kind, source, shape, weights, **details):
        count = len(weights)
        norms = np.linalg.norm(weights.reshape(count, -1).astype(float), axis=1) + 1
        bias = (self.random.normal(size=count) * norms * _SPREAD / 4).astype(np.int32)
        rescale = self.rescale(np.maximum(self.random.uniform(0.5, 1.2, count) / norms, 2.0**-16), 15)
        return self.add(kind, [source], shape, weights=weights, bias=bias, rescale=rescale, **details)

    def weights(self, *shape):
        return self.random.integers(-127, 128, shape).astype(np.int8)

    def dense(self, source, outputs=None):
        weights = self.weights(outputs or self.some(1, 70), source.size)
        if not outputs and not self.some(0, 2):  # a band, as the dense form of a convolution has
            rows, columns = np.ogrid[: len(weights), : source.size]
            weights *= np.abs(rows // self.pick([4, 16, 24]) * self.some(1, 5) - columns) < self.some(1, 6)
        return self.weighted("dense", source, (len(weights),), weights)

    def windowed(self, source):
        steps, channels = (1, *source.shape)[-2:]
        source = self.reshape(source, (steps, channels))
        size, stride, dilation = self.some(1, 4), self.some(1, 2), self.some(1, 2)
        reach = (size - 1) * dilation + 1
        before = self.some(0, reach - 1)
        window = Window(size, stride, dilation, (before, max(self.some(0, 1), reach - steps - before)))
        steps = (steps + sum(window.padding) - reach) // stride + 1
        kind = self.pick(["conv", "conv", "depthwise", "average", "max_pool"])
        if kind == "max_pool":
            return self.add(kind, [source], (steps, channels), window=window)
        if kind == "conv":
            weights = self.weights(self.some(1, 40), size, channels)
        else:
            weights = self.weights(channels, size if kind == "depthwise" else 1) * np.ones(size, np.int8)
            kind = "depthwise"
        return self.weighted(kind, source, (steps, len(weights)), weights, window=window)

    def elementwise(self, first, second, kind=None):
        kind = kind or self.pick(["add", "sub", "mul"])
        if kind == "mul":
            rescale = self.rescale(self.random.uniform(0.5, 1.5, 1) / _SPREAD, 24)
        else:
            rescale = self.rescale(self.random.uniform(0.3, 1, 2), 21, shared_shift=True)
        return self.add(kind, [first, second], first.shape, rescale=rescale)

    def table(self, source):
        results = np.random.default_rng(self.some(0, 2)).integers(-128, 128, 256).astype(np.int8)
        return self.add("table", [source], source.shape, table=results)

    def shaped_like(self, shape, tensors):
        fitting = [tensor for tensor in tensors if tensor.size == math.prod(shape)]
        source = (
            self.pick(fitting)
            if fitting and self.some(0, 3)
            else self.dense(self.pick(tensors), math.prod(shape))
        )
        return self.reshape(source, shape)

    def grow(self, tensors, may_loop):
        """One more op, which mostly reads the newest tensor."""
        source = tensors[-1] if self.some(0, 3) else self.pick(tensors)
        small = [tensor for tensor in tensors if tensor.size <= 100]
        kind = self.pick(["dense", "window", "window", "two", "two", "table", "slice", "concat", "loop"])
        if kind == "window":
            return self.windowed(source)
        if kind == "two" and source.size <= 100:
            shape = source.shape if self.some(0, 2) else (*source.shape[:-1], 1)
            return self.elementwise(source, self.shaped_like(shape, small))
        if kind == "slice" or source.size > 300:
            size = self.some(1, min(source.size, 100))
            return self.add("slice", [source], (size,), start=self.some(0, source.size - size))
        if kind == "concat" and len(source.shape) == 2:
            parts = [source, self.pick([source, self.shaped_like((source.shape[0], self.some(1, 3)), small)])]
            return self.add(kind, parts, (source.shape[0], sum(part.shape[1] for part in parts)))
        if kind == "concat":
            parts = [
                self.reshape(part, (part.size,)) for part in (source, self.pick(small), self.pick(small))
            ]
            return self.add(kind, parts, (sum(part.size for part in parts),))
        if kind == "loop" and may_loop:
            return self.loop(
                source if len(source.shape) == 2 else self.shaped_like((self.some(1, 5), 3), small)
            )
        return self.dense(source) if kind == "dense" else self.table(source)

    def loop(self, source):
        outer_ops, self.ops = self.ops, []
        step, states = (
            self.tensor(source.shape[1:]),
            [self.tensor((self.some(1, 20),)) for _ in range(self.some(1, 2))],
        )
        joined = self.add("concat", [step, states[0]], (step.size + states[0].size,))
        tensors = [step, *states, joined, self.dense(joined)]
        for _ in range(self.some(0, 5)):
            tensors.append(self.grow(tensors, may_loop=False))
        partners = {state: self.shaped_like(state.shape, tensors) for state in states}
        result = self.reshape(
            chosen := self.pick([tensors[-1], tensors[-1], *partners.values()]), (chosen.size,)
        )
        ops, self.ops = needed(self.ops, result, *partners.values()), outer_ops
        loop = Loop(step, partners, ops, result, bool(self.some(0, 1)), bool(self.some(0, 1)))
        shape = (
            self.pick([(source.shape[0], result.size), result.shape]) if result.size <= 70 else result.shape
        )
        return self.add("loop", [source], shape, loop=loop)


def random_program(seed):
    """It ends in a few logits that each depend on every code before them."""
    maker = Maker(seed)
    tensors = [maker.input]
    for _ in range(maker.some(1, 9)):
        tensors.append(maker.grow(tensors, may_loop=True))
    last = tensors[-1]
    if last.size > 300:
        last = maker.add("slice", [last], (300,), start=last.size - 300)
    # A table of noise turns a wrong code into a change that the last layer cannot round away.
    return maker.program(maker.dense(maker.table(last), maker.some(1, 5)))
