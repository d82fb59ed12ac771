"""The scalings that can be named, fitted on the user's data as scikit-learn fits them."""

import json
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from edge_ids.data.sampling import Reservoir
from edge_ids.importing.inputs import Input
from edge_ids.runtime.errors import EdgeIdsError

FITTED = ("minmax", "standard", "robust", "maxabs")
_QUARTILE_CELLS = 32_000_000


class Statistics:
    """Of the finite values of some inputs, from one pass over the rows."""

    def __init__(self, inputs: Iterable[Input], blocks: Iterable[np.ndarray], columns: int) -> None:
        # For each block in which an input has values: their count, mean, variance, lowest and highest.
        self._parts: dict[Input, list[tuple[float, ...]]] = {item: [] for item in inputs}
        self._sample = Reservoir(_QUARTILE_CELLS // columns, 0)
        self._quartiles = cache(self._find_quartiles)
        for block in map(np.asfortranarray, blocks if self._parts else ()):
            self._sample.add(block, np.zeros(len(block), np.int32))
            for item, parts in self._parts.items():
                if len(values := _present(item, block)):
                    parts.append((len(values), values.mean(), values.var(), values.min(), values.max()))

    def scaled(self, item: Input, scaling: str) -> Input:
        if not self._parts[item]:
            return item
        counts, means, variances, lows, highs = np.array(self._parts[item]).T
        low, high = lows.min(), highs.max()
        match scaling:
            case "minmax":
                offset, divisor = low, high - low
            case "standard":
                offset = np.average(means, weights=counts)
                variance = np.average(variances + (means - offset) ** 2, weights=counts)
                divisor = np.sqrt(variance) * (high > low)  # rounding can leave a constant some variance
            case "maxabs":
                offset, divisor = 0, max(-low, high)
            case _:
                first, offset, third = self._quartiles(item)
                divisor = third - first
        return item.then("scale", offset, 1 / (divisor or 1))

    def _find_quartiles(self, item: Input) -> np.ndarray:
        values = _present(item, self._rows)
        return np.percentile(values, [25, 50, 75]) if len(values) else np.zeros(3)

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.asfortranarray(self._sample.sample()[0])


def _present(item: Input, rows: np.ndarray) -> np.ndarray:
    values = item.values(rows)
    return values[~np.isnan(values)]


def scaled_by_file(inputs: Sequence[Input], path: Path) -> list[Input]:
    """A negative scale is allowed here, since this step is the last, which an encoder holds as it is."""
    width = len(inputs)
    expected = f'{path} must hold {{"offsets": [...], "scales": [...]}}, each {width} numbers, and no scale 0'
    try:
        content = json.loads(path.read_bytes())
        numbers = np.array([content["offsets"], content["scales"]], np.float32)
    except (ValueError, KeyError, TypeError):
        raise EdgeIdsError(expected) from None
    if numbers.shape != (2, width) or not np.isfinite(numbers).all() or not numbers[1].all():
        raise EdgeIdsError(expected)
    return [
        item.then("scale", offset, 1 / scale) for item, offset, scale in zip(inputs, *numbers, strict=True)
    ]
