"""A network in hls4ml's own terms."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.fixed_point import Format

MOST_STREAM_BITS = 4096  # Vitis HLS refuses a wider stream


class UnsupportedLayerError(EdgeIdsError):
    """hls4ml and Vitis HLS have nothing to build this layer from."""


@dataclass(frozen=True)
class LayerNotes:
    """What an estimate needs to know of a layer."""

    origin: str  # the model's layer that it is part of
    shape_in: tuple[int, ...]
    shape: tuple[int, ...]
    bits: int  # of its results


@dataclass
class Network:
    """A network as hls4ml takes it: its own layers in order, and settings for the model and for each."""

    streamed: bool  # one step a clock from layer to layer; otherwise whole rows
    model_settings: dict[str, Any]
    layers: list[dict[str, Any]] = field(default_factory=list)
    layer_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: dict[str, LayerNotes] = field(default_factory=dict)

    def add(self, kind: str, inputs: list[str], settings: dict[str, Any], **attributes: Any) -> str:
        # hls4ml pastes these into C++, and a graph may come from a stranger's bundle. The name is ours too.
        for key, value in attributes.items():
            if not _is_plain(value):
                raise EdgeIdsError(f"a layer's {key} is neither a number nor a word")
        name = f"{kind.lower()}_{len(self.layers)}"
        self.layers.append(
            {"name": name, "class_name": kind, **({"inputs": inputs} if inputs else {}), **attributes}
        )
        self.layer_settings[name] = settings
        return name

    def layers_in_use(self) -> list[dict[str, Any]]:
        needed = {self.layers[-1]["name"]}
        for layer in reversed(self.layers):
            if layer["name"] in needed:
                needed.update(layer.get("inputs", ()))
        return [layer for layer in self.layers if layer["name"] in needed]


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fi"
    return re.fullmatch(r"[\w.+-]+", str(value), re.ASCII) is not None or hasattr(value, "rounding_mode")


def hls_type(number: Format, rounding: str | None = None) -> str:
    """With a rounding, TRN or RND, the type saturates; without, it must hold every value exactly."""
    modes = f",{rounding},SAT" if rounding else ""
    return f"{'' if number.signed else 'u'}fixed<{number.bits},{number.bits - number.fraction}{modes}>"


def sum_format(inputs: Format, kernel: np.ndarray, bias: np.ndarray, fraction: int) -> Format:
    """Holds inputs @ kernel + bias whatever the inputs are."""
    largest = np.abs(kernel).sum(axis=0) * 2.0**inputs.magnitude_bits + np.abs(bias)
    return Format.with_fraction(1.01 * largest.max(), fraction)
