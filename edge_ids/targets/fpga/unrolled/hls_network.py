"""The twin as hls4ml layers, with types that lose bits only where the twin does."""

from typing import Any, NamedTuple

import numpy as np

from edge_ids.runtime.fixed_point import Format
from edge_ids.targets.fpga.hls.network import Network, hls_type, sum_format
from edge_ids.targets.fpga.unrolled.twin import CODE, WEIGHT_FRACTION, Activation, Twin


class _Vector(NamedTuple):
    layer: str
    size: int
    format: Format


class _Layers:
    def __init__(self, network: Network) -> None:
        self._network = network

    def dense(self, inputs: Any, kernel: Any, bias: Any, *, start: int = 0, parts: int = 1) -> list[Any]:
        # hls4ml has no layer that slices a vector: zeros pick the window, and each part is a layer.
        padded = np.pad(kernel, ((start, inputs.size - start - len(kernel)), (0, 0)))
        return [
            self._dense(inputs, *part)
            for part in zip(np.hsplit(padded, parts), np.split(bias, parts), strict=True)
        ]

    def _dense(self, inputs: _Vector, kernel: np.ndarray, bias: np.ndarray) -> _Vector:
        sums = sum_format(inputs.format, kernel, bias, inputs.format.fraction + WEIGHT_FRACTION)
        weights, biases = (
            Format.with_fraction(np.abs(array).max(), WEIGHT_FRACTION) for array in (kernel, bias)
        )
        types = {"accum": sums, "weight": weights, "bias": biases}
        return self._layer(
            "Dense",
            [inputs],
            len(bias),
            sums,
            types,
            n_in=inputs.size,
            n_out=len(bias),
            weight_data=kernel,
            bias_data=bias,
        )

    def floor(self, values: Any, target: Format) -> Any:
        # The twin never uses a value both before and after rounding it.
        self._network.layer_settings[values.layer]["Precision"]["result"] = hls_type(target, "TRN")
        return values._replace(format=target)

    def activate(self, values: Any, activation: Activation) -> Any:
        # hls4ml indexes by the raw bits, so negative inputs come last.
        table, result = np.roll(activation.table, len(activation.table) // 2), activation.result
        index = self.floor(values, activation.source)
        return self._layer(
            "UnaryLUT",
            [index],
            values.size,
            result,
            {"table": result},
            activation="unary_lut",
            table_data=table,
        )

    def join(self, first: Any, second: Any) -> Any:
        both = self._sum_format(first, second)
        return self._layer(
            "Concatenate", [first, second], first.size + second.size, both, {}, op="concatenate1d", axis=-1
        )

    def add(self, first: Any, second: Any) -> Any:
        return self._layer(
            "Merge", [first, second], first.size, self._sum_format(first, second), {}, op="add"
        )

    def multiply(self, first: Any, second: Any) -> Any:
        product = Format(
            first.format.bits + second.format.bits, first.format.fraction + second.format.fraction
        )
        return self._layer("Merge", [first, second], first.size, product, {}, op="multiply")

    def _sum_format(self, first: _Vector, second: _Vector) -> Format:
        fraction = max(first.format.fraction, second.format.fraction)
        return Format(2 + max(first.format.magnitude_bits, second.format.magnitude_bits) + fraction, fraction)

    def _layer(
        self,
        kind: str,
        inputs: list[_Vector],
        size: int,
        result: Format,
        types: dict[str, Format],
        **attributes: Any,
    ) -> _Vector:
        precision = {name: hls_type(number) for name, number in {**types, "result": result}.items()}
        layer = self._network.add(
            kind, [vector.layer for vector in inputs], {"Precision": precision}, **attributes
        )
        return _Vector(layer, size, result)


def twin_network(twin: Twin) -> Network:
    network = Network(streamed=False, model_settings={"Strategy": "Latency"})
    features = len(twin.values)
    codes = network.add("InputLayer", [], {"Precision": {"result": hls_type(CODE)}}, input_shape=[features])
    twin.logits(_Vector(codes, features, CODE), _Layers(network))
    return network
