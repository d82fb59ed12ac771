"""Rising functions of one value, such as a logarithm or a quantile transform, that come before scaling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

LARGEST = float(np.finfo(np.float32).max)
LEAST_POSITIVE = 1e-30  # what a logarithm or a power takes in place of zero and less


@dataclass(frozen=True)
class Step:
    """One function, in float64. Its kind, and then its numbers:

    scale      offset, factor: (x - offset) * factor, where the factor is positive
    clip       low, high
    above      threshold: 1 above it, else 0
    box-cox    shift, power: ((x + shift) ** power - 1) / power, which for the power 0 is the logarithm
    yeo-johnson  power: Box-Cox of 1 + x, mirrored for negative values
    table      rising knots, then as many values: straight lines between them, and flat beyond
    edges      the least float32 that reaches each int8 code. It stands alone, and only in an int8 encoder
    """

    kind: str
    numbers: tuple[float, ...]

    @cached_property
    def table(self) -> np.ndarray:
        return np.reshape(self.numbers, (2, -1))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        first, last = self.numbers[0], self.numbers[-1]
        match self.kind:
            case "scale":
                return (values - first) * last
            case "clip":
                return np.clip(values, first, last)
            case "above":
                return np.where(values > first, 1.0, 0.0)
            case "box-cox":
                return _box_cox(np.maximum(values + first, LEAST_POSITIVE), last)
            case "yeo-johnson":
                sizes = 1 + np.abs(values)
                return np.where(values >= 0, _box_cox(sizes, first), -_box_cox(sizes, 2 - first))
        return np.interp(values, *self.table)


@dataclass(frozen=True)
class Curve:
    """The steps that some of an encoder's inputs go through. An input has one curve at most."""

    inputs: tuple[int, ...]
    steps: tuple[Step, ...]


def through(steps: Sequence[Step], values: np.ndarray) -> np.ndarray:
    values = np.asarray(values, np.float64)
    with np.errstate(over="ignore"):
        for step in steps:
            values = step(values)
    return np.clip(values, -LARGEST, LARGEST)


def curves_of(steps_by_input: Sequence[tuple[Step, ...]]) -> tuple[Curve, ...]:
    """Inputs that have the same steps share one curve."""
    sharing: dict[tuple[Step, ...], list[int]] = {}
    for index, steps in enumerate(steps_by_input):
        sharing.setdefault(steps, []).append(index)
    return tuple(Curve(tuple(inputs), steps) for steps, inputs in sharing.items() if steps)


def first_values(is_reached: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The least float32 at which each of an array of conditions holds, by bisection; infinity for never."""
    infinity = int(np.float32(np.inf).view(np.int32))
    below, reached = np.full(shape, -infinity), np.full(shape, infinity)
    with np.errstate(all="ignore"):
        while (is_open := reached - below > 1).any():
            middle = (below + reached) // 2
            holds = is_reached(_float_of(middle))
            below, reached = np.where(holds, below, middle), np.where(holds & is_open, middle, reached)
    return _float_of(reached)


def _float_of(ranks: np.ndarray) -> np.ndarray:
    """Floats by their rank among all float32 values. Rank 0 is minus zero, which equals zero."""
    return (np.abs(ranks) | (ranks <= 0).astype(np.int64) << 31).astype(np.uint32).view(np.float32)


def _box_cox(values: np.ndarray, power: float) -> np.ndarray:
    return np.expm1(power * np.log(values)) / power if power else np.log(values)
