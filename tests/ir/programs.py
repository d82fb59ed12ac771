"""Random graphs and their integer models, made without any framework."""

from collections import defaultdict

import numpy as np
from hypothesis import strategies as st

from edge_ids.ir import graph
from edge_ids.ir.graph import Window
from edge_ids.ir.lowering import lower
from edge_ids.ir.ops import FUNCTIONS
from edge_ids.quantize.grids import Grids
from edge_ids.quantize.integers import integer_model
from edge_ids.quantize.ranges import measure_spreads
from edge_ids.runtime.encoder import ScaleEncoder

ACTIVATIONS = [
    *("relu", "relu", "relu", "softmax", "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu"),
    *("sigmoid", "hard_sigmoid", "tanh"),
]


class _Maker:
    def __init__(self, random, widest, activations):
        self.random, self.widest, self.activations, self.count = random, widest, activations, 0

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def size(self):
        return int(self.random.integers(1, self.widest + 1))

    def node(self, kind, inputs, shape, *details):
        self.count += 1
        return kind(f"layer_{self.count}", inputs, shape, *details)

    def weights(self, *shape):
        return self.random.normal(size=shape) * 1.5 / np.sqrt(np.prod(shape[:-1]))

    def window(self, steps, dilations=(1,)):
        size, dilation = int(self.random.integers(1, 5)), self.pick(*dilations)
        reach, stride = (size - 1) * dilation, self.pick(1, 1, 2, 3) if dilation == 1 else 1
        same = max((-(-steps // stride) - 1) * stride + reach + 1 - steps, 0)
        paddings = [
            (same // 2, same - same // 2),
            *[(0, 0)] * (reach < steps),
            *[(reach, 0)] * (len(dilations) > 1),
        ]
        padding = self.pick(*paddings)
        return Window(size, stride, dilation, padding), (steps + sum(padding) - reach - 1) // stride + 1

    def activated(self, x):
        kind = self.pick(None, *self.activations)
        alpha = FUNCTIONS[kind].alpha if kind in FUNCTIONS else 0
        return self.node(graph.Activation, [x], x.shape, kind, alpha) if kind else x

    def linear(self, x, width):
        weights = self.weights(1, x.shape[-1], width)
        return self.node(graph.Linear, [x], (*x.shape[:-1], width), weights, self.weights(9, width)[0])

    def dense(self, x, width=None):
        return self.activated(self.linear(x, width or self.size()))

    def conv(self, x):
        (window, steps), width = self.window(x.shape[0], (1, 1, 2)), self.size()
        details = self.weights(window.size, x.shape[1], width), self.weights(9, width)[0], window
        return self.activated(self.node(graph.Linear, [x], (steps, width), *details))

    def depthwise(self, x):
        (window, steps), width = self.window(x.shape[0], (1, 1, 2)), x.shape[1]
        details = self.weights(window.size, width), self.weights(9, width)[0], window
        return self.node(graph.PerChannel, [x], (steps, width), *details)

    def pool(self, x):
        window, steps = self.window(x.shape[0])
        return self.node(graph.Pool, [x], (steps, x.shape[1]), self.pick("max", "max", "average"), window)

    def lstm(self, x, sequences=True, units=None, backwards=None):
        units, backwards = (
            units or self.size(),
            self.pick(False, False, True) if backwards is None else backwards,
        )
        weights = self.weights(x.shape[1] + units, 4 * units), self.weights(9, 4 * units)[0]
        gate = (
            self.pick("sigmoid", "sigmoid", "hard_sigmoid")
            if "hard_sigmoid" in self.activations
            else "sigmoid"
        )
        shape = (x.shape[0], units) if sequences else (units,)
        return self.node(
            graph.Lstm, [x], shape, *weights, "tanh", gate, backwards, backwards and self.pick(0, 1) == 1
        )

    def joined(self, first, second):
        shape = (*first.shape[:-1], first.shape[-1] + second.shape[-1])
        return self.node(graph.Concatenate, [first, second], shape, len(shape) - 1)

    def bidirectional(self, x):
        return self.joined(self.lstm(x, backwards=False), self.lstm(x, backwards=True))

    def branched(self, x):
        return self.joined(self.dense(x), x)

    def residual(self, x):
        return self.node(graph.Elementwise, [x, self.dense(x, x.shape[-1])], x.shape, self.pick("add", "mul"))

    def reshaped(self, x):
        return self.node(graph.Reshape, [x], x.shape[::-1])

    def flattened(self, x):
        return self.node(graph.Reshape, [x], (x.shape[0] * x.shape[1],))

    def attended(self, x):
        scores = self.flattened(self.linear(x, 1))
        weights = self.node(graph.Activation, [scores], scores.shape, "softmax")
        return self.node(graph.WeightedSum, [weights, x], x.shape[1:])

    def network(self, features):
        x = self.node(graph.Input, [], self.pick((features, 1), (features, 1), (1, features)))
        anywhere = (self.dense, self.branched, self.residual)
        on_steps = (
            self.conv,
            self.conv,
            self.depthwise,
            self.pool,
            self.lstm,
            self.bidirectional,
            self.reshaped,
        )
        for _ in range(self.pick(1, 2, 3, 4)):
            x = self.pick(*on_steps, *anywhere)(x)
        to_a_vector = (self.flattened, lambda x: self.lstm(x, sequences=False))
        x = self.pick(*to_a_vector, *to_a_vector, *[self.attended] * ("softmax" in self.activations))(x)
        for _ in range(self.pick(0, 1, 2)):
            x = self.pick(*anywhere)(x)
        return self.linear(x, self.pick(1, 1, 3))


def random_rows(features, count=300, seed=0):
    return np.float32(np.random.default_rng(seed).normal(size=(count, features)) * np.arange(1, features + 1))


def quantized(program, encoder, rows, cut=0.3):
    """With nothing clipped."""
    spreads, logits = measure_spreads(program, encoder.encode(rows), [0.0])
    return integer_model(
        program, Grids(program, spreads, defaultdict(int), False, logits, cut), spreads, encoder
    )


def random_program(seed, widest=6, activations=ACTIVATIONS):
    """A float program, and its encoder for `random_rows`."""
    random = np.random.default_rng(seed)
    features = int(random.integers(3, 10))
    program = lower(_Maker(random, widest, activations).network(features), dense_first=random.random() < 0.25)
    spreads, zeros = np.arange(1, features + 1, dtype=np.float32), np.zeros(features, np.float32)
    return program, ScaleEncoder(
        np.arange(features), np.full(features, -1), zeros, 1 / spreads, zeros, -spreads, spreads
    )


def random_integer_model(seed, **options):
    program, encoder = random_program(seed, **options)
    return quantized(program, encoder, random_rows(encoder.width))


def integer_models(**options):
    """`widest` is the most channels that a layer has. Give a model `random_rows(model.encoder.width)`."""
    return st.integers(0, 2**31).map(lambda seed: random_integer_model(seed, **options))
