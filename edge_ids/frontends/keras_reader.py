"""A Keras model to the layer graph. A new kind of layer is one function here."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from edge_ids.ir import graph
from edge_ids.ir.graph import Node, Shape, Window
from edge_ids.ir.ops import FUNCTIONS
from edge_ids.runtime.errors import EdgeIdsError

# Keras' names for them are ours too: each but softmax is a row of ir.ops.FUNCTIONS.
ACTIVATIONS = (
    *("relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu"),
    *("sigmoid", "hard_sigmoid", "tanh", "softmax"),
)

Reader = Callable[..., Node]  # of the layer, its input nodes and the shape of its output
READERS: dict[str, Reader] = {}


def read_network(network: Any) -> Node:
    """The output node of a functional or sequential model with one input and one output."""
    shape = tuple(network.inputs[0].shape[1:])
    if len(shape) not in (1, 2) or not all(shape):
        raise EdgeIdsError(
            f"the model takes inputs {['n', *shape]}; it must take [n, F], [n, F, 1] "
            "or [n, 1, F] with a fixed F"
        )
    return _read_model(network, [graph.Input("input", [], shape)], ())


def unsupported(layer_name: str, what: str) -> EdgeIdsError:
    layers = ", ".join(name for name in sorted(READERS) if name not in ("Functional", "Sequential"))
    return EdgeIdsError(
        f"layer {layer_name!r} is not supported: {what}. Supported layers: {layers}. "
        f"Supported activations: {', '.join(ACTIVATIONS)}"
    )


def _reads(*class_names: str) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(class_names, reader))
        return reader

    return register


@_reads("Functional", "Sequential")
def _read_model(model: Any, inputs: list[Node], _shape: Shape) -> Node:
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        raise EdgeIdsError(
            f"the model has {len(model.inputs)} inputs and {len(model.outputs)} outputs; it "
            "must have one of each"
        )
    nodes = {id(model.inputs[0]): inputs[0]}

    def read(tensor: Any) -> Node:
        if id(tensor) not in nodes:
            layer, call_index, _ = tensor._keras_history
            call, kind = layer._inbound_nodes[call_index], type(layer).__name__
            sources, shape = [read(source) for source in call.input_tensors], tuple(tensor.shape[1:])
            if kind not in READERS:
                raise unsupported(layer.name, f"it is a {kind}")
            if len(shape) not in (1, 2) or not all(shape):
                raise unsupported(
                    layer.name, f"its rows have the shape {list(shape)}, not [channels] or [steps, channels]"
                )
            if getattr(layer, "data_format", "channels_last") != "channels_last":
                raise unsupported(layer.name, "it has its channels first")
            if call.arguments.kwargs.get("training"):
                raise unsupported(layer.name, "it is called with training=True, so its results vary")
            nodes[id(tensor)] = READERS[kind](layer, sources, shape)
        return nodes[id(tensor)]

    return read(model.outputs[0])


def _array(variable: Any, default: float = 0.0, size: int = 0) -> np.ndarray:
    return np.full(size, default) if variable is None else variable.numpy().astype(np.float64)


def _activation_name(layer: Any, function: Any) -> str:
    name: str = getattr(function, "__name__", type(function).__name__)
    if name not in (*ACTIVATIONS, "linear"):
        raise unsupported(layer.name, f"its activation is {name}")
    return name


def _activated(layer: Any, node: Node) -> Node:
    if type(layer.activation).__name__ in READERS:  # a layer, such as LeakyReLU(), given as the activation
        return READERS[type(layer.activation).__name__](layer.activation, [node], node.shape)
    name = _activation_name(layer, layer.activation)
    return (
        node
        if name == "linear"
        else graph.Activation(
            layer.name, [node], node.shape, name, FUNCTIONS[name].alpha if name in FUNCTIONS else 0
        )
    )


def _window(layer: Any, size: int, dilation: int, steps_in: int, steps_out: int) -> Window:
    stride, span = layer.strides[0], (size - 1) * dilation + 1
    total = max((steps_out - 1) * stride + span - steps_in, 0)
    padding = {"valid": (0, 0), "causal": (span - 1, 0), "same": (total // 2, total - total // 2)}[
        layer.padding
    ]
    return Window(size, stride, dilation, padding)


@_reads("Dense")
def _dense(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    weights, bias = _array(layer.kernel)[None], _array(layer.bias, size=shape[-1])
    return _activated(layer, graph.Linear(layer.name, inputs, shape, weights, bias))


@_reads("Conv1D")
def _convolution(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    if layer.groups != 1:
        raise unsupported(layer.name, "it is a grouped convolution")
    window = _window(layer, layer.kernel_size[0], layer.dilation_rate[0], inputs[0].shape[0], shape[0])
    weights, bias = _array(layer.kernel), _array(layer.bias, size=shape[-1])
    return _activated(layer, graph.Linear(layer.name, inputs, shape, weights, bias, window))


@_reads("ZeroPadding1D")
def _padding(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    same, window = np.eye(shape[-1])[None], Window(padding=tuple(layer.padding))
    return graph.Linear(layer.name, inputs, shape, same, np.zeros(shape[-1]), window)


@_reads("BatchNormalization")
def _batch_norm(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    if layer.axis not in (-1, len(shape)):
        raise unsupported(layer.name, "it does not normalise the last axis")
    scale = _array(layer.gamma, 1, shape[-1]) / np.sqrt(_array(layer.moving_variance) + layer.epsilon)
    shift = _array(layer.beta, 0, shape[-1]) - scale * _array(layer.moving_mean)
    return graph.PerChannel(layer.name, inputs, shape, scale[None], shift)


def _pooled(layer: Any, inputs: list[Node], shape: Shape, window: Window) -> Node:
    kind = "max" if "Max" in type(layer).__name__ else "average"
    if window == Window():
        return inputs[0]
    if kind == "max" or any(window.padding):
        return graph.Pool(layer.name, inputs, shape, kind, window)
    weights = np.full((window.size, shape[-1]), 1 / window.size)
    return graph.PerChannel(layer.name, inputs, shape, weights, np.zeros(shape[-1]), window)


@_reads("MaxPooling1D", "AveragePooling1D")
def _pooling(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    return _pooled(layer, inputs, shape, _window(layer, layer.pool_size[0], 1, inputs[0].shape[0], shape[0]))


@_reads("GlobalMaxPooling1D", "GlobalAveragePooling1D")
def _global_pooling(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    return _reshape(layer, [_pooled(layer, inputs, (1, shape[-1]), Window(inputs[0].shape[0]))], shape)


@_reads("Reshape", "Flatten")
def _reshape(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    source = inputs[0].inputs[0] if isinstance(inputs[0], graph.Reshape) else inputs[0]
    return source if source.shape == shape else graph.Reshape(layer.name, [source], shape)


@_reads("Dropout", "SpatialDropout1D", "GaussianNoise", "GaussianDropout", "AlphaDropout", "Identity")
def _training_only(_layer: Any, inputs: list[Node], _shape: Shape) -> Node:
    return inputs[0]


@_reads("Activation")
def _activation(layer: Any, inputs: list[Node], _shape: Shape) -> Node:
    return _activated(layer, inputs[0])


@_reads("ReLU", "LeakyReLU")
def _rectifier(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    slope, ceiling = float(layer.negative_slope), getattr(layer, "max_value", None)
    if getattr(layer, "threshold", 0) or ceiling not in (None, 6) or (ceiling and slope):
        raise unsupported(layer.name, "it has a threshold, or a maximum other than 6")
    return graph.Activation(
        layer.name, inputs, shape, "leaky_relu" if slope else "relu6" if ceiling else "relu", slope
    )


@_reads("ELU")
def _elu(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    return graph.Activation(layer.name, inputs, shape, "elu", float(layer.alpha))


@_reads("Softmax")
def _softmax(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    if layer.axis not in (-1, len(shape)):
        raise unsupported(layer.name, "it does not act on the last axis")
    return graph.Activation(layer.name, inputs, shape, "softmax")


@_reads("Concatenate")
def _concatenate(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    return graph.Concatenate(layer.name, inputs, shape, layer.axis % (len(shape) + 1) - 1)


def _combined(name: str, kind: str, inputs: list[Node]) -> Node:
    if len({node.shape for node in inputs}) > 1:
        raise unsupported(name, "its inputs differ in shape")
    return reduce(lambda left, right: graph.Elementwise(name, [left, right], left.shape, kind), inputs)


@_reads("Add", "Multiply")
def _elementwise(layer: Any, inputs: list[Node], _shape: Shape) -> Node:
    return _combined(layer.name, "add" if type(layer).__name__ == "Add" else "mul", inputs)


@_reads("Dot")
def _dot(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    if (
        layer.normalize
        or set(np.atleast_1d(layer.axes)) != {1}
        or [len(node.shape) for node in inputs] != [1, 2]
    ):
        raise unsupported(layer.name, "only a Dot of [steps] weights and [steps, channels] over the steps is")
    return graph.WeightedSum(layer.name, inputs, shape)


@_reads("LSTM")
def _lstm(layer: Any, inputs: list[Node], shape: Shape, writes_backwards: bool = False) -> Node:
    if type(layer).__name__ != "LSTM":
        raise unsupported(layer.name, f"it is a {type(layer).__name__}")
    if layer.stateful or layer.return_state or len(inputs) > 1:
        raise unsupported(
            layer.name, "it takes, returns or keeps a state, and a row's verdict must stand alone"
        )
    cell = layer.cell
    weights = np.concatenate([_array(cell.kernel), _array(cell.recurrent_kernel)])
    activations = (
        _activation_name(layer, function) for function in (cell.activation, cell.recurrent_activation)
    )
    bias = _array(cell.bias, size=4 * layer.units)
    activation, gate_activation = activations
    shape = (*shape[:-1], layer.units)
    return graph.Lstm(
        layer.name,
        inputs,
        shape,
        weights,
        bias,
        activation,
        gate_activation,
        layer.go_backwards,
        writes_backwards,
    )


@_reads("Bidirectional")
def _bidirectional(layer: Any, inputs: list[Node], shape: Shape) -> Node:
    both = [
        _lstm(layer.forward_layer, inputs, shape),
        _lstm(layer.backward_layer, inputs, shape, writes_backwards=True),
    ]
    if layer.merge_mode == "concat":
        return graph.Concatenate(layer.name, both, shape, len(shape) - 1)
    if layer.merge_mode is None:
        raise unsupported(layer.name, "it does not merge its two directions")
    merged = _combined(layer.name, "mul" if layer.merge_mode == "mul" else "add", both)
    if layer.merge_mode != "ave":
        return merged
    return graph.PerChannel(layer.name, [merged], shape, np.full((1, shape[-1]), 0.5), np.zeros(shape[-1]))
