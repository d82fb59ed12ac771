"""Any layer graph as hls4ml's own streaming layers, with each layer's type set from its real range."""

import math
from functools import singledispatchmethod
from typing import Any, NamedTuple

import numpy as np

from edge_ids.ir import graph
from edge_ids.ir.graph import Node, Shape, Window
from edge_ids.runtime.fixed_point import Format
from edge_ids.targets.fpga.hls.network import LayerNotes, Network, UnsupportedLayerError, hls_type, sum_format
from edge_ids.targets.fpga.hls.precision import HEADROOM, WIDEST, Peaks, Precision

_PLAIN_ACTIVATIONS = ("tanh", "sigmoid", "relu")
_GELU_STEEPNESS = 1.702


class _Stream(NamedTuple):
    layer: str
    shape: Shape
    format: Format


def _table_type(bits: int, whole_bits: int, *, signed: bool = False) -> Any:
    """hls4ml takes a table's type as an attribute, and ignores it among a layer's precisions."""
    from hls4ml.model.types import FixedPrecisionType

    return FixedPrecisionType(bits, whole_bits, signed, "RND", "SAT")


def require_supported(output: Node) -> None:
    """Refuse a graph that hls4ml cannot express, before anything is measured."""
    LayerWriter(output, dict.fromkeys(graph.walk(output), 1.0), WIDEST)


class LayerWriter:
    """Fills `network`. `code` and `logit` are the formats at its two ends."""

    def __init__(self, output: Node, peaks: Peaks, precision: Precision) -> None:
        self.network = Network(streamed=True, model_settings={"Strategy": "Resource"})
        self._precision = precision
        streams: dict[Node, _Stream] = {}
        for node in graph.walk(output):
            self._origin, self._result = node.name, precision.of_node(node, peaks)
            streams[node] = self._write(node, *(streams[source] for source in node.inputs))
        self.code = next(iter(streams.values())).format
        # Twice the range holds a difference of two logits.
        self.logit = Format.holding(2 * HEADROOM * peaks[output], 16)
        if not isinstance(output, graph.Linear) or len(output.shape) > 1:  # the top level reads one beat
            count = math.prod(output.shape)
            self._linear(self._reshaped(streams[output], (count,)), np.eye(count)[None], np.zeros(count))

    def _add(
        self,
        kind: str,
        inputs: list[_Stream],
        shape: Shape,
        result: Format | None = None,
        types: dict[str, str] | None = None,
        **attributes: Any,
    ) -> _Stream:
        result = result or self._result
        settings = {"Precision": {**(types or {}), "result": hls_type(result, "RND")}}
        layer = self.network.add(
            kind, [stream.layer for stream in inputs], settings, data_format="channels_last", **attributes
        )
        self.network.notes[layer] = LayerNotes(
            self._origin, inputs[0].shape if inputs else shape, shape, result.bits
        )
        return _Stream(layer, shape, result)

    def _weights(
        self, precision: Precision, **arrays: np.ndarray
    ) -> tuple[dict[str, str], dict[str, np.ndarray]]:
        """The types of these arrays, and the arrays rounded to them, under hls4ml's names."""
        # A bias is only added, so a narrow one would save nothing.
        formats = {
            name: (WIDEST if name.endswith("bias") else precision).of_weights(a) for name, a in arrays.items()
        }
        types = {name: hls_type(number) for name, number in formats.items()}
        return types, {f"{name}_data": formats[name].nearest(array) for name, array in arrays.items()}

    def _padded(self, source: _Stream, padding: tuple[int, int]) -> _Stream:
        if not any(padding):
            return source
        (steps, channels), (left, right) = source.shape, padding
        sizes = {
            "in_width": steps,
            "out_width": steps + left + right,
            "n_chan": channels,
            "pad_left": left,
            "pad_right": right,
        }
        return self._add(
            "ZeroPadding1D", [source], (steps + left + right, channels), source.format, {}, **sizes
        )

    def _reshaped(self, source: _Stream, shape: Shape) -> _Stream:
        return self._add("Reshape", [source], shape, source.format, target_shape=list(shape))

    def _linear(
        self,
        source: _Stream,
        weights: np.ndarray,
        bias: np.ndarray,
        stride: int = 1,
        result: Format | None = None,
        precision: Precision = WIDEST,
    ) -> _Stream:
        (taps, channels, filters), result = weights.shape, result or self._result
        # hls4ml rounds each product down to the sum's type, which over many taps would shift the result.
        exact = source.format.fraction + precision.of_weights(weights).fraction
        sums = sum_format(source.format, weights.reshape(-1, filters), bias, exact)
        types, data = self._weights(precision, weight=weights if source.shape[1:] else weights[0], bias=bias)
        types["accum"] = hls_type(sums)
        if len(source.shape) == 1:
            return self._add(
                "Dense", [source], (filters,), result, types, n_in=channels, n_out=filters, **data
            )
        steps = (source.shape[0] - taps) // stride + 1
        sizes = {
            "in_width": source.shape[0],
            "out_width": steps,
            "n_chan": channels,
            "n_filt": filters,
            "filt_width": taps,
        }
        return self._add(
            "Conv1D",
            [source],
            (steps, filters),
            result,
            types,
            stride_width=stride,
            pad_left=0,
            pad_right=0,
            **sizes,
            **data,
        )

    def _scaled(self, source: _Stream, scale: Any, shift: Any, result: Format | None = None) -> _Stream:
        channels = np.ones(source.shape[-1])
        types, data = self._weights(WIDEST, scale=scale * channels, bias=shift * channels)
        sizes = {"n_in": math.prod(source.shape), "n_filt": len(channels) if len(source.shape) > 1 else -1}
        return self._add("BatchNormalization", [source], source.shape, result, types, **sizes, **data)

    def _pooled(self, source: _Stream, kind: str, window: Window) -> _Stream:
        steps, channels = source.shape
        shape = ((steps - window.size) // window.stride + 1, channels)
        sums = Format(source.format.bits + window.size.bit_length() + 2, source.format.fraction + 2)
        sizes = {
            "n_in": steps,
            "n_out": shape[0],
            "n_filt": channels,
            "pool_width": window.size,
            "stride_width": window.stride,
        }
        return self._add(
            f"{kind}Pooling1D",
            [source],
            shape,
            source.format,
            {"accum": hls_type(sums)},
            pad_left=0,
            pad_right=0,
            **sizes,
        )

    def _steps_mixed(self, source: _Stream, matrix: np.ndarray) -> _Stream:
        """Each step of the result is a weighted sum of the source's steps: `matrix` is [source, result]."""

        across, zeros = self._transposed(source), np.zeros(matrix.shape[1])
        return self._transposed(self._linear(across, matrix[None], zeros, result=source.format))

    def _transposed(self, source: _Stream) -> _Stream:
        return self._add("Transpose", [source], source.shape[::-1], source.format, perm=[1, 0])

    def _reversed(self, source: _Stream) -> _Stream:
        return self._steps_mixed(source, np.eye(source.shape[0])[::-1]) if source.shape[0] > 1 else source

    def _activated(
        self,
        source: _Stream,
        name: str,
        result: Format | None = None,
        kind: str = "Activation",
        **attributes: Any,
    ) -> _Stream:
        types = {"param": "fixed<18,4,RND,SAT>"}
        return self._add(
            kind,
            [source],
            source.shape,
            result,
            types,
            activation=name,
            table_size=self._precision.table_size,
            table_t=_table_type(18, 2, signed=True),
            **attributes,
        )

    @singledispatchmethod
    def _write(self, node: Node, *sources: _Stream) -> _Stream:
        what = {graph.Normalize: "normalization", graph.SimpleRnn: "simple RNN"}.get(type(node), "attention")
        raise UnsupportedLayerError(f"hls4ml has no layer for the {what} in {node.name!r}")

    @_write.register
    def _input(self, node: graph.Input) -> _Stream:
        return self._add("InputLayer", [], node.shape, input_shape=list(node.shape))

    @_write.register
    def _convolution(self, node: graph.Linear, source: _Stream) -> _Stream:
        return self._windowed(source, node.weights, node.bias, node.window, self._precision)

    def _windowed(
        self, source: _Stream, weights: np.ndarray, bias: np.ndarray, window: Window, precision: Precision
    ) -> _Stream:
        # hls4ml has no dilation; zeros between the taps do the same.
        spread = np.zeros(((window.size - 1) * window.dilation + 1, *weights.shape[1:]))
        spread[:: window.dilation] = weights
        return self._linear(
            self._padded(source, window.padding), spread, bias, window.stride, None, precision
        )

    @_write.register
    def _per_channel(self, node: graph.PerChannel, source: _Stream) -> _Stream:
        window, weights = node.window, node.weights
        if window != Window(window.size, window.stride) or (weights != weights[0]).any():
            # A depthwise convolution is an ordinary one with no weights between different channels.
            return self._windowed(
                source, weights[:, None] * np.eye(node.shape[-1]), node.bias, window, WIDEST
            )
        if window != Window():
            source = self._pooled(source, "Average", window)
        scale = weights.sum(axis=0)
        is_plain = np.allclose(scale, 1) and not node.bias.any()
        return source if is_plain else self._scaled(source, scale, node.bias)

    @_write.register
    def _pool(self, node: graph.Pool, source: _Stream) -> _Stream:
        window = node.window
        if not any(window.padding):
            return self._pooled(source, node.kind.title(), window)
        steps = np.arange(source.shape[0])
        if node.kind == "max":
            # Repeating the steps at the ends leaves every maximum as it is.
            repeated = steps[:, None] == np.pad(steps, window.padding, "edge")
            return self._pooled(self._steps_mixed(source, repeated.astype(float)), "Max", window)
        offsets = steps[:, None] + window.padding[0] - np.arange(node.shape[0]) * window.stride
        covered = (offsets >= 0) & (offsets < window.size)
        return self._steps_mixed(source, covered / covered.sum(axis=0))

    @_write.register
    def _activation(self, node: graph.Activation, source: _Stream) -> _Stream:
        unit, wider = (
            self._precision.of_values(1, node.shape[-1]),
            Format(source.format.bits + 1, source.format.fraction),
        )
        match node.kind:
            case "leaky_relu":
                return self._activated(source, "LeakyReLU", kind="LeakyReLU", activ_param=node.alpha)
            case "elu":
                return self._activated(source, "ELU", kind="ELU", activ_param=node.alpha)
            case "selu":
                curve = self._activated(source, "ELU", kind="ELU", activ_param=graph.SELU_ALPHA)
                return self._scaled(curve, graph.SELU_SCALE, 0)
            case "hard_sigmoid":
                return self._activated(source, "hard_sigmoid", kind="HardActivation", slope=1 / 6, shift=0.5)
            case "relu6":
                return self._scaled(
                    self._activated(source, "hard_sigmoid", unit, "HardActivation", slope=1 / 6, shift=0.0),
                    6,
                    0,
                )
            case "silu" | "gelu":
                # x * sigmoid(1.702 x) is within 0.021 of GELU; the verdicts are checked afterwards.
                gate = source if node.kind == "silu" else self._scaled(source, _GELU_STEEPNESS, 0, wider)
                return self._add(
                    "Merge", [source, self._activated(gate, "sigmoid", unit)], node.shape, op="multiply"
                )
            case "softmax":
                return self._softmax(source)
        if node.kind not in _PLAIN_ACTIVATIONS:
            kind = "mask" if node.kind == "differs" else node.kind
            raise UnsupportedLayerError(f"hls4ml has no layer for the {kind} in {node.name!r}")
        return self._activated(source, node.kind)

    def _softmax(self, source: _Stream) -> _Stream:
        # The tables are indexed by these types' bits. Left to itself, hls4ml spreads them far too wide.
        sum_bits = source.shape[-1].bit_length()
        sizes = {
            "inp_norm_t": (12, 4),
            "inv_inp_t": (12, sum_bits),
            "exp_table_t": (18, 1),
            "inv_table_t": (18, 1),
        }
        tables = {name: _table_type(*size) for name, size in sizes.items()}
        types = {"accum": f"ufixed<{17 + sum_bits},{sum_bits}>"}
        return self._add(
            "Softmax",
            [source],
            source.shape,
            None,
            types,
            activation="softmax",
            axis=-1,
            implementation="stable",
            table_size=4096,
            **tables,
        )

    @_write.register
    def _reshape(self, node: graph.Reshape, source: _Stream) -> _Stream:
        return self._reshaped(source, node.shape)

    @_write.register
    def _gather(self, node: graph.Gather, source: _Stream) -> _Stream:
        size, channels = math.prod(source.shape), source.shape[-1]
        own, places = np.arange(size).reshape(-1, channels), node.places.ravel()
        if source.shape != own.shape:
            source = self._reshaped(source, own.shape)
        steps = places[::channels] // channels
        if np.array_equal(places, own.T.ravel()):
            result = self._transposed(source)
        elif np.array_equal(places, own[steps].ravel()):
            result = self._steps_mixed(source, np.eye(len(own))[:, steps])
        else:
            raise UnsupportedLayerError(f"hls4ml has no layer for the rearrangement after {node.name!r}")
        return result if result.shape == node.shape else self._reshaped(result, node.shape)

    @_write.register
    def _concatenate(self, node: graph.Concatenate, joined: _Stream, *others: _Stream) -> _Stream:
        for other in others:
            shape = tuple(
                a + b if axis == node.axis else a
                for axis, (a, b) in enumerate(zip(joined.shape, other.shape, strict=True))
            )
            joined = self._add(
                "Concatenate", [joined, other], shape, op=f"concatenate{len(shape)}d", axis=node.axis + 1
            )
        return joined

    @_write.register
    def _elementwise(self, node: graph.Elementwise, first: _Stream, second: _Stream) -> _Stream:
        if second.shape != first.shape:
            channels = node.shape[-1]
            second = self._linear(second, np.ones((1, 1, channels)), np.zeros(channels), result=second.format)
        operation = {"add": "add", "sub": "subtract", "mul": "multiply"}[node.kind]
        return self._add("Merge", [first, second], node.shape, op=operation)

    @_write.register
    def _recurrent(self, node: graph.Lstm | graph.Gru, source: _Stream) -> _Stream:
        kind, biases = type(node).__name__.upper(), {"bias": node.bias}
        if isinstance(node, graph.Gru):
            if node.state_bias is None:
                raise UnsupportedLayerError(f"hls4ml's GRU needs reset_after, which {node.name!r} lacks")
            biases["recurrent_bias"] = np.pad(node.state_bias, (2 * node.shape[-1], 0))
        for name in (node.activation, node.gate_activation):
            if name not in _PLAIN_ACTIVATIONS:
                raise UnsupportedLayerError(f"hls4ml's {kind} cannot use {name}, as {node.name!r} does")
        source = self._reversed(source) if node.reads_backwards else source
        steps, channels = source.shape
        widest = max(source.format, self._result, key=lambda number: number.magnitude_bits)
        kernels = {"weight": node.weights[:channels], "recurrent_weight": node.weights[channels:]}
        types, data = self._weights(self._precision, **kernels, **biases)
        finest = max(self._precision.of_weights(kernel).fraction for kernel in kernels.values())
        exact = max(source.format.fraction, self._result.fraction) + finest
        # The gates' values share the type of the sums, so it must hold 1.
        sums = sum_format(widest, node.weights, np.abs(list(biases.values())).sum(0) + 1, exact)
        types = {"recurrent_bias": "fixed<2,1>", **types, "accum": hls_type(sums)}
        activations = {
            "activation": node.activation,
            "recurrent_activation": node.gate_activation,
            "table_size": self._precision.table_size,
            "table_t": _table_type(18, 2, signed=True),
        }
        sizes = {
            "n_timesteps": steps,
            "n_in": channels,
            "n_out": node.shape[-1],
            "return_sequences": len(node.shape) > 1,
        }
        states = self._add(
            kind, [source], node.shape, None, types, return_state=False, **sizes, **activations, **data
        )
        return self._reversed(states) if node.writes_backwards and len(node.shape) > 1 else states
