"""What a model is given: inputs that are each a rising function of one column, and what then mixes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_ids.ir import graph
from edge_ids.runtime.columns import Column
from edge_ids.runtime.curves import Step, curves_of, through
from edge_ids.runtime.encoder import ScaleEncoder

_FLAT = 1e-12  # the slope of a constant input, since an encoder divides by its scales


@dataclass(frozen=True)
class Input:
    column: int
    category: int = -1  # of a one-hot input, which starts as 1 for this value and 0 for all others
    steps: tuple[Step, ...] = ()
    fill: float | None = None  # the raw value that a missing one stands for; by default the median

    def then(self, kind: str, *numbers: float) -> "Input":
        step = Step(kind, tuple(map(float, numbers)))
        if step == Step("scale", (0, 1)):
            return self
        if kind == "scale" and self.steps and self.steps[-1].kind == "scale":
            (offset, factor), (later_offset, later_factor) = self.steps[-1].numbers, step.numbers
            step = Step(kind, (offset + later_offset / factor, factor * later_factor))
            return replace(self, steps=(*self.steps[:-1], step))
        return replace(self, steps=(*self.steps, step))

    def values(self, rows: np.ndarray) -> np.ndarray:
        """float64, and NaN where the cell is missing or infinite."""
        cells = rows[:, self.column]
        if self.category >= 0:
            return through(self.steps, cells == self.category)
        return np.where(np.isfinite(cells), through(self.steps, cells), np.nan)


@dataclass(frozen=True, eq=False)
class Mixing:
    """`inputs @ weights + bias`; or without weights, the inputs divided by their norm."""

    weights: np.ndarray | None = None
    bias: np.ndarray | None = None
    norm: str = "l2"


@dataclass(frozen=True, eq=False)
class Prepared:
    """The model's inputs for one row of a table."""

    inputs: tuple[Input, ...]
    mixings: tuple[Mixing, ...] = ()

    @property
    def width(self) -> int:
        return next((len(m.bias) for m in reversed(self.mixings) if m.bias is not None), len(self.inputs))


@dataclass(frozen=True)
class Windows:
    """How a model's input is laid out over consecutive rows."""

    rows: int = 1
    channels_first: bool = False  # [features, rows], as PyTorch's convolutions take it


def laid_out(columns: Sequence[Column], used: Sequence[int], text: str | None) -> tuple[Input, ...]:
    """The `used` columns, with their text encoded as `--text` says."""
    inputs = [
        Input(position, category)
        for position in used
        for category in (range(len(columns[position].categories or ())) if text != "label" else ()) or (-1,)
    ]
    return tuple(sorted(inputs, key=lambda item: item.category >= 0) if text == "get-dummies" else inputs)


def encoder_of(inputs: Sequence[Input], stand_ins: np.ndarray, window_rows: int = 1) -> ScaleEncoder:
    """`stand_ins` has each column's median, lowest and highest value. Every step of a window is alike."""
    numbers, curves = [], []
    for item in inputs:
        steps, (missing, low, high) = item.steps, stand_ins[item.column]
        offset, scale = 0.0, 1.0
        if item.category >= 0:  # it has two values, and a line passes through any two
            (off, on), steps, missing, low, high = through(steps, np.arange(2)), (), 0, 0, 1
            scale = on - off or _FLAT
            offset = -off / scale
        elif steps and steps[-1].kind == "scale":
            (offset, scale), steps = steps[-1].numbers, steps[:-1]
        numbers.append((offset, scale, missing if item.fill is None else item.fill, low, high))
        curves.append(steps)
    sources = np.arange(window_rows)[:, None] * len(stand_ins) + [item.column for item in inputs]
    offsets, scales, missing, low, high = np.array(numbers * window_rows, np.float32).T.copy()
    hot = np.array([item.category for item in inputs] * window_rows)
    curved = curves_of(curves * window_rows)
    return ScaleEncoder(sources.ravel(), hot, offsets, scales, missing, low, high, curves=curved)


def front_of(prepared: Prepared, windows: Windows) -> graph.Node | None:
    """The layers between the encoder and the model, if it takes any."""
    if not prepared.mixings and not windows.channels_first:
        return None
    steps = (windows.rows,) if windows.rows > 1 else ()
    node: graph.Node = graph.Input("input", [], (*steps, len(prepared.inputs)))
    for number, mixing in enumerate(prepared.mixings, 1):
        name = f"preparation_{number}"
        if mixing.weights is None or mixing.bias is None:
            node = graph.Normalize(name, [node], node.shape, mixing.norm)
        else:
            node = graph.Linear(name, [node], (*steps, len(mixing.bias)), mixing.weights[None], mixing.bias)
    if not windows.channels_first:
        return node
    places = np.arange(np.prod(node.shape)).reshape(node.shape).T
    return graph.Gather("channels_first", [node], places.shape, places)
