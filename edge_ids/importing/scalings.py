"""The scalings that can be named, fitted on the user's data as scikit-learn fits them."""

import json
import warnings
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from edge_ids.data.sampling import Reservoir
from edge_ids.importing.inputs import Input
from edge_ids.runtime.errors import EdgeIdsError

FITTED = ("minmax", "standard", "robust", "maxabs")
_BLOCK_ROWS = 8192
_QUARTILE_CELLS = 32_000_000


class Statistics:
    """Of the finite values of some inputs, from one pass over the rows."""

    def __init__(self, inputs: Iterable[Input], blocks: Iterable[np.ndarray], columns: int) -> None:
        self._places = {item: place for place, item in enumerate(dict.fromkeys(inputs))}
        self._extremes, self._moments = MinMaxScaler(), StandardScaler()
        self._sample = Reservoir(_QUARTILE_CELLS // columns, 0)
        self._quartiles = cache(self._find_quartiles)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a column of NaN alone
            for block in blocks if self._places else ():
                self._sample.add(block, np.zeros(len(block), np.int32))
                for start in range(0, len(block), _BLOCK_ROWS):
                    rows = np.asfortranarray(block[start : start + _BLOCK_ROWS])
                    values = np.array([item.values(rows) for item in self._places]).T
                    self._moments.partial_fit(values)
                    # Its partial_fit would keep the NaN of a block that has no value in some column.
                    known = (
                        [self._extremes.data_min_, self._extremes.data_max_]
                        if hasattr(self._extremes, "min_")
                        else []
                    )
                    self._extremes.fit(np.vstack([values, *known]))

    def scaled(self, item: Input, scaling: str) -> Input:
        place, extremes = self._places[item], self._extremes
        low, high = extremes.data_min_[place], extremes.data_max_[place]
        match scaling:
            case "minmax":
                offset, divisor = low, 1 / extremes.scale_[place]
            case "standard":
                offset, divisor = self._moments.mean_[place], self._moments.scale_[place]
            case "maxabs":
                offset, divisor = 0, max(-low, high)
            case _:
                first, offset, third = self._quartiles(item)
                divisor = third - first
        return item.then("scale", np.nan_to_num(offset), 1 / (np.nan_to_num(divisor) or 1))

    def _find_quartiles(self, item: Input) -> np.ndarray:
        values = item.values(self._rows)
        return (
            np.percentile(values[~np.isnan(values)], [25, 50, 75])
            if not np.isnan(values).all()
            else np.zeros(3)
        )

    @cached_property
    def _rows(self) -> np.ndarray:
        return self._sample.sample()[0]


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
