"""The scikit-learn transformers that treat each column on its own, as steps of the inputs."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr

from edge_ids.importing.inputs import Input
from edge_ids.importing.pickles import Record
from edge_ids.runtime.curves import LARGEST
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.limits import MAX_CATEGORIES, require_at_most

Inputs = Sequence[Input]

FUNCTIONS = ("log", "log1p", "log2", "log10", "sqrt")  # NumPy's, in a FunctionTransformer
_ROUNDING = 2.0**-22  # a raw value is float32, so one this near a knot is that knot
_FURTHEST_DEVIATION = 5.199337582605575  # scikit-learn's normal quantiles end at a chance of 1e-7
_NORMAL_KNOTS = 1201  # which keep the inverse of the normal distribution within 5e-5


class UnsupportedError(EdgeIdsError):
    """A saved transformer does something that no bundle can. The caller adds the file's name."""


def plain_list(items: Any) -> list[Any]:
    """A flat list of texts and numbers, from a list, an array or a pandas index."""
    if isinstance(items, Record):
        items = items.arguments[1]["data"] if items.name == "_new_Index" else items.state["data"]
    require_at_most(len(items), MAX_CATEGORIES, "names or categories in one list")
    if isinstance(items, np.ndarray):
        items = items.tolist()
    if not isinstance(items, list | tuple) or not all(
        isinstance(i, str | bytes | int | float | None) for i in items
    ):
        raise ValueError("a list holds more than texts and numbers")
    return [item.decode() if isinstance(item, bytes) else item for item in items]


def vector(value: Any, count: int) -> np.ndarray:
    if isinstance(value, int | float):
        return np.full(count, float(value))
    return matrix(value, count)


def matrix(value: Any, columns: int) -> np.ndarray:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        raise ValueError("an array holds no numbers")
    if value.shape[-1] != columns:
        raise UnsupportedError(f"it was fitted on {value.shape[-1]} columns, and is given {columns}")
    return value.astype(np.float64)


def _scaled(inputs: Inputs, offsets: Any, divisors: Any) -> list[Input]:
    """A scaler has None for what it does not do, and NaN for a column in which it saw no value."""
    offsets = np.nan_to_num(vector(0 if offsets is None else offsets, len(inputs)))
    divisors = np.nan_to_num(vector(1 if divisors is None else divisors, len(inputs)), nan=1)
    if not (divisors > 0).all():
        raise ValueError("a scale is not positive")
    return [i.then("scale", offset, 1 / d) for i, offset, d in zip(inputs, offsets, divisors, strict=True)]


def _clipped(state: Any, inputs: Inputs, low: float, high: float) -> Inputs:
    return [item.then("clip", low, high) for item in inputs] if state.get("clip") else inputs


def _standard(state: Any, inputs: Inputs) -> Inputs:
    means = state["mean_"] if state["with_mean"] else None
    return _scaled(inputs, means, state["scale_"] if state["with_std"] else None)


def _min_max(state: Any, inputs: Inputs) -> Inputs:
    factors, shifts = vector(state["scale_"], len(inputs)), vector(state["min_"], len(inputs))
    return _clipped(state, _scaled(inputs, -shifts / factors, 1 / factors), *state["feature_range"])


def _robust(state: Any, inputs: Inputs) -> Inputs:
    centres = state["center_"] if state["with_centering"] else None
    return _scaled(inputs, centres, state["scale_"] if state["with_scaling"] else None)


def _max_abs(state: Any, inputs: Inputs) -> Inputs:
    return _clipped(state, _scaled(inputs, None, state["scale_"]), -1, 1)


def _binarizer(state: Any, inputs: Inputs) -> Inputs:
    threshold = float(state["threshold"])
    rounded = max(threshold, float(np.float32(threshold)))  # a cell that equals it is not above it
    return [item.then("above", threshold if item.steps else rounded) for item in inputs]


def _power(state: Any, inputs: Inputs) -> Inputs:
    pairs = zip(inputs, vector(state["lambdas_"], len(inputs)), strict=True)
    is_box_cox = state["method"] == "box-cox"
    inputs = [
        i.then("box-cox", 0, power) if is_box_cox else i.then("yeo-johnson", power) for i, power in pairs
    ]
    return _standard(state["_scaler"].state, inputs) if state["standardize"] else inputs


def _quantiles(state: Any, inputs: Inputs) -> Inputs:
    quantiles = matrix(state["quantiles_"], len(inputs))
    ranks = vector(state["references_"], len(quantiles))
    inputs = [i.then("table", *_knots(q, ranks)) for i, q in zip(inputs, quantiles.T, strict=True)]
    if state["output_distribution"] == "uniform":
        return inputs
    deviations = np.linspace(-_FURTHEST_DEVIATION, _FURTHEST_DEVIATION, _NORMAL_KNOTS)
    return [item.then("table", *ndtr(deviations), *deviations) for item in inputs]


def _knots(quantiles: np.ndarray, ranks: np.ndarray) -> Iterable[float]:
    """A value that fills many quantiles has their middle rank, with a jump on each side of it."""
    values, firsts, counts = np.unique(np.nan_to_num(quantiles), return_index=True, return_counts=True)
    below, above = ranks[firsts], ranks[firsts + counts - 1]
    middles = (below + above) / 2
    middles[-1], middles[0] = 1, 0
    near = np.maximum(np.abs(values) * _ROUNDING, 1e-30)
    knots = values[:, None] + near[:, None] * [-1, -0.5, 0.5, 1]
    heights = np.column_stack([below, middles, middles, above])
    is_jump = np.repeat(counts[:, None] > 1, 4, axis=1)
    is_jump[[0, -1], 1:3] = True  # a normal output is steepest at the ends
    knots[:, 1] = np.where(is_jump[:, 1], knots[:, 1], values)
    is_kept = is_jump | (np.arange(4) == 1)
    knots, heights = knots[is_kept], heights[is_kept]
    is_rising = knots > np.append(-np.inf, np.maximum.accumulate(knots)[:-1])
    return *knots[is_rising], *heights[is_rising]


def _function(state: Any, inputs: Inputs) -> Inputs:
    if state["func"] is None:
        return inputs
    if (name := state["func"].name) not in FUNCTIONS or state.get("kw_args"):
        raise UnsupportedError(f"a FunctionTransformer's function must be NumPy's {', '.join(FUNCTIONS)}")
    if name == "sqrt":
        return [item.then("box-cox", 0, 0.5).then("scale", -2, 0.5) for item in inputs]
    factor = 1 / math.log({"log2": 2, "log10": 10}.get(name, math.e))
    return [item.then("box-cox", name == "log1p", 0).then("scale", 0, factor) for item in inputs]


def logarithm(item: Input, kind: str) -> Input:
    """ "log1p" is that of 1 + x. "log" is that of x, and 0 below 1, as people patch the logarithm of 0."""
    return (
        item.then("box-cox", 1, 0) if kind == "log1p" else item.then("clip", 1, LARGEST).then("box-cox", 0, 0)
    )


ELEMENTWISE: dict[str, Callable[[Any, Inputs], Inputs]] = {
    "StandardScaler": _standard,
    "MinMaxScaler": _min_max,
    "RobustScaler": _robust,
    "MaxAbsScaler": _max_abs,
    "Binarizer": _binarizer,
    "PowerTransformer": _power,
    "QuantileTransformer": _quantiles,
    "FunctionTransformer": _function,
}
