"""The graph: a model's layers and float weights, free of any framework or target."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
MASKED_SCORE = -1e9  # what attention gives a step that it must not see
COMPACT_STEPS = 3  # of the LSTM in the `compact` architecture

Shape = tuple[int, ...]  # of one row: (channels,) or (steps, channels)


@dataclass(eq=False)
class Node:
    name: str  # of the layer that it came from
    inputs: list["Node"]
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Input(Node):
    pass


@dataclass(frozen=True)
class Window:
    size: int = 1
    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] = (0, 0)

    def same_padding(self, steps: int) -> tuple[int, int]:
        """What Keras and TFLite call "same"."""
        total = max((steps - 1) // self.stride * self.stride + (self.size - 1) * self.dilation + 1 - steps, 0)
        return total // 2, total - total // 2

    def steps_from(self, steps: int) -> int:
        """The length of the result."""
        return (steps + sum(self.padding) - (self.size - 1) * self.dilation - 1) // self.stride + 1


@dataclass(eq=False)
class Linear(Node):
    """A convolution. A dense layer is one with a window of a single step."""

    weights: np.ndarray  # [window, inputs, outputs]
    bias: np.ndarray
    window: Window = Window()


@dataclass(eq=False)
class PerChannel(Node):
    """A convolution that keeps channels apart: batch norm, and average pooling without padding."""

    weights: np.ndarray  # [window, channels]
    bias: np.ndarray
    window: Window = Window()


@dataclass(eq=False)
class Pool(Node):
    """Padding takes no part in the maximum or the average."""

    kind: str  # "max" or "average"
    window: Window


@dataclass(eq=False)
class Activation(Node):
    kind: str
    alpha: float = 0.0  # leaky_relu's slope, and elu's floor


@dataclass(eq=False)
class Reshape(Node):
    pass


@dataclass(eq=False)
class Gather(Node):
    """A transpose, a slice or a repetition."""

    places: np.ndarray  # of each value, in the input's flat row


@dataclass(eq=False)
class Concatenate(Node):
    axis: int  # of the row's shape


@dataclass(eq=False)
class Elementwise(Node):
    kind: str  # "add", "sub" or "mul". The second input has the first's shape, or that with one channel.


@dataclass(eq=False)
class MatrixProduct(Node):
    """Of its two inputs, as in attention between steps."""

    transposed: bool  # the second one is


@dataclass(eq=False)
class WeightedSum(Node):
    """Attention: the steps of the second input, summed with the weights in the first."""


@dataclass(eq=False)
class Normalize(Node):
    """Divides each step by a measure of its size. A step of zeros stays as it is."""

    kind: str  # "l1", "l2" or "max"; or "layer", which takes the mean away and divides by the deviation
    epsilon: float = 0.0  # added to a layer's variance


@dataclass(eq=False)
class Recurrent(Node):
    """Gives every step's result, or the last one if its shape is (units,).

    A second input is a mask, [steps, 1]. A step where it is 0 leaves the states as they were.
    """

    weights: np.ndarray  # [inputs + units, gates * units]
    bias: np.ndarray
    activation: str
    gate_activation: str
    reads_backwards: bool
    writes_backwards: bool  # the sequence that it returns is reversed, to line up with the input
    zeroes_masked: bool = False  # a masked step's result is zero, and not the one before


@dataclass(eq=False)
class Lstm(Recurrent):
    """The gates are input, forget, candidate and output."""


@dataclass(eq=False)
class Gru(Recurrent):
    """The gates are update, reset and candidate."""

    # If set, the reset gate acts after the state's product with its weights, and this is that product's bias.
    state_bias: np.ndarray | None = None

    def resetting_after(self, input_bias: np.ndarray, state_bias: np.ndarray) -> "Gru":
        """From the two biases that frameworks keep, each for all three gates."""
        gates = 2 * self.shape[-1]
        bias = np.concatenate([input_bias[:gates] + state_bias[:gates], input_bias[gates:]])
        return replace(self, bias=bias, state_bias=state_bias[gates:].copy())


@dataclass(eq=False)
class SimpleRnn(Recurrent):
    pass


def walk(output: Node) -> Iterator[Node]:
    """Every node that `output` needs, each after its inputs."""
    done: set[Node] = set()
    pending = [output]
    while pending:
        waiting = [node for node in pending[-1].inputs if node not in done]
        if waiting:
            pending += waiting
        elif (node := pending.pop()) not in done:
            done.add(node)
            yield node


def consumers(output: Node) -> dict[Node, list[Node]]:
    found: dict[Node, list[Node]] = {node: [] for node in walk(output)}
    for node in found:
        for source in node.inputs:
            found[source].append(node)
    return found


def reading(output: Node, source: Node) -> Node:
    """A copy of the graph that reads `source` in place of its input."""
    copies: dict[Node, Node] = {}
    for node in walk(output):
        if isinstance(node, Input):
            copies[node] = source if source.shape == node.shape else Reshape(node.name, [source], node.shape)
        else:
            copies[node] = replace(node, inputs=[copies[earlier] for earlier in node.inputs])
    return copies[output]
