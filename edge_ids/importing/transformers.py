"""scikit-learn's fitted transformers, as the records in a saved file, applied to a table's columns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from edge_ids.importing.elementwise import ELEMENTWISE, UnsupportedError, matrix, plain_list, vector
from edge_ids.importing.inputs import Input, Mixing, Prepared
from edge_ids.importing.pickles import Record
from edge_ids.runtime.columns import Column, value_key
from edge_ids.runtime.curves import first_values, through
from edge_ids.runtime.limits import MAX_CATEGORIES, MAX_COLUMNS, require_at_most

_MOST_DEPTH, _MOST_TRANSFORMERS = 16, 4096
_MOST_NUMBERS = 4_000_000  # in all the steps of all inputs, and in all matrices
_MISSING = "nan"  # the category of missing cells, where an encoder has one
_LARGEST_CATEGORY = 1 << 24  # float32 holds whole numbers up to here


class Applier:
    """Applies records to inputs. It gives text columns the categories that their encoders have."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = list(columns)
        self.encoded: set[int] = set()  # text columns that an encoder has numbered
        self._depth = self._applied = self._numbers = 0

    def apply(self, record: Any, given: Prepared) -> Prepared:
        self._applied += 1
        require_at_most(self._applied, _MOST_TRANSFORMERS, "transformers")
        if record is None or isinstance(record, str):  # "passthrough"
            return given
        if record.name not in TRANSFORMERS:
            raise UnsupportedError(f"{record.name} does not transform rows")
        self._depth += 1
        require_at_most(self._depth, _MOST_DEPTH, "pipelines inside each other")
        try:
            method = _METHODS.get(record.name)
            found = method(self, record.state, given) if method else self._each(record, given)
        except KeyError as error:
            raise UnsupportedError(f"its {record.name} is not fitted: it has no {error}") from None
        self._depth -= 1
        require_at_most(max(found.width, len(found.inputs)), MAX_COLUMNS, "inputs")
        if record.name in ELEMENTWISE:
            self._numbers += sum(len(item.steps[-1].numbers) for item in found.inputs if item.steps)
        self._numbers += sum(m.weights.size for m in found.mixings[-1:] if m.weights is not None)
        require_at_most(self._numbers, _MOST_NUMBERS, "numbers in the transformers")
        return found

    def _each(self, record: Record, given: Prepared) -> Prepared:
        if not given.mixings:
            return Prepared(tuple(ELEMENTWISE[record.name](record.state, given.inputs)))
        mixtures = ELEMENTWISE[record.name](record.state, [Input(n) for n in range(given.width)])
        if any(step.kind != "scale" for item in mixtures for step in item.steps):
            raise UnsupportedError(
                f"after PCA or a Normalizer only plain scaling can follow, not {record.name}"
            )
        zeros, ones = np.array([through(item.steps, np.arange(2)) for item in mixtures]).T
        return _linear(given, np.diag(ones - zeros), zeros)

    def _pipeline(self, state: Any, given: Prepared) -> Prepared:
        for _, step in state["steps"]:
            given = self.apply(step, given)
        return given

    def _column_transformer(self, state: Any, given: Prepared) -> Prepared:
        return _side_by_side(
            [self.apply(step, _selected(given, taken)) for step, taken in branches(state, given.width)]
        )

    def _union(self, state: Any, given: Prepared) -> Prepared:
        _refuse_weights(state)
        return _side_by_side([self.apply(s, given) for _, s in state["transformer_list"] if s != "drop"])

    def _pca(self, state: Any, given: Prepared) -> Prepared:
        weights = matrix(state["components_"], columns=given.width).T
        if state.get("whiten"):
            spreads = np.sqrt(vector(state["explained_variance_"], weights.shape[1]))
            weights = weights / spreads.clip(min=np.finfo(float).eps)
        return _linear(given, weights, -vector(state.get("mean_", 0), given.width) @ weights)

    def _normalizer(self, state: Any, given: Prepared) -> Prepared:
        if state["norm"] not in ("l1", "l2", "max"):
            raise ValueError("an unknown norm")
        return replace(given, mixings=(*given.mixings, Mixing(norm=state["norm"])))

    def _variance_threshold(self, state: Any, given: Prepared) -> Prepared:
        is_kept = vector(state["variances_"], given.width) > float(state["threshold"])
        return _selected(given, np.flatnonzero(is_kept).tolist())

    def _k_best(self, state: Any, given: Prepared) -> Prepared:
        scores = vector(state["scores_"], given.width)
        order = np.argsort(np.where(np.isnan(scores), -np.inf, scores), kind="stable")
        return _selected(given, sorted(order[::-1][: None if state["k"] == "all" else state["k"]].tolist()))

    def _imputer(self, state: Any, given: Prepared) -> Prepared:
        if not _is_nan(state["missing_values"]):
            raise UnsupportedError("an imputer must fill NaN, and no other value")
        inputs = []
        for item, value in zip(_unmixed(given), plain_list(state["statistics_"]), strict=True):
            if _is_nan(value):  # it never saw a value in this column, and leaves it out
                continue
            column = self.columns[item.column]
            if item.category >= 0 or item.fill is not None:
                inputs.append(item)
            elif isinstance(value, str):
                self.columns[item.column] = replace(column, fill=value)
                inputs.append(item)
            else:
                inputs.append(replace(item, fill=_raw_value(item, value)))
        return Prepared(tuple(inputs))

    def _one_hot(self, state: Any, given: Prepared) -> Prepared:
        dropped = state.get("drop_idx_")
        left_out = [None] * given.width if dropped is None else plain_list(dropped)
        inputs: list[Input] = []
        for item, categories, skipped in zip(_unmixed(given), _categories(state), left_out, strict=True):
            values = self._as_stored(item, categories)
            if not all(0 <= value < _LARGEST_CATEGORY and value == int(value) for value in values):
                name = self.columns[item.column].name
                raise UnsupportedError(f"the one-hot column {name!r} must hold text, or whole numbers from 0")
            inputs += [Input(item.column, int(value)) for n, value in enumerate(values) if n != skipped]
            require_at_most(len(inputs), MAX_COLUMNS, "inputs")
        return Prepared(tuple(inputs))

    def _ordinal(self, state: Any, given: Prepared) -> Prepared:
        inputs, unknown = [], state.get("unknown_value")
        for item, categories in zip(_unmixed(given), _categories(state), strict=True):
            values = self._as_stored(item, categories)
            if item.column in self.encoded:
                inputs.append(item if _is_nan(unknown) else replace(item, fill=float(unknown)))
            elif (np.diff(values) > 0).all():
                inputs.append(item.then("table", *np.array(values, np.float32), *range(len(values))))
            else:
                raise UnsupportedError("an OrdinalEncoder must have a column's numbers in rising order")
        return Prepared(tuple(inputs))

    def _as_stored(self, item: Input, categories: list[Any]) -> list[float]:
        """The value that a raw row has for each of an encoder's categories."""
        column = self.columns[item.column]
        if item.steps or item.category >= 0:
            raise UnsupportedError(f"the column {column.name!r} is transformed before it is encoded")
        if not any(isinstance(category, str) for category in categories):
            return [float(category) for category in categories]
        if column.categories is None:
            raise UnsupportedError(f"it encodes the text of {column.name!r}, where the data has numbers")
        names = tuple(_MISSING if _is_nan(category) else str(category) for category in categories)
        if len(set(map(value_key, names))) < len(names):
            raise UnsupportedError(f"categories of {column.name!r} differ only in their case or spacing")
        if item.column in self.encoded and names != column.categories:
            raise UnsupportedError(f"the column {column.name!r} is encoded in two ways")
        fill = column.fill or (_MISSING if _MISSING in names else None)
        self.columns[item.column] = replace(column, categories=names, fill=fill)
        self.encoded.add(item.column)
        return list(range(len(names)))


_METHODS: dict[str, Callable[[Applier, Any, Prepared], Prepared]] = {
    "Pipeline": Applier._pipeline,
    "ColumnTransformer": Applier._column_transformer,
    "FeatureUnion": Applier._union,
    **dict.fromkeys(("PCA", "IncrementalPCA", "TruncatedSVD"), Applier._pca),
    "Normalizer": Applier._normalizer,
    "VarianceThreshold": Applier._variance_threshold,
    "SelectKBest": Applier._k_best,
    "SimpleImputer": Applier._imputer,
    "OneHotEncoder": Applier._one_hot,
    "OrdinalEncoder": Applier._ordinal,
}
TRANSFORMERS = (*ELEMENTWISE, *_METHODS)


def branches(state: Any, width: int) -> list[tuple[Any, list[int]]]:
    """A ColumnTransformer's fitted parts, each with the positions of its columns."""
    _refuse_weights(state)
    found = []
    require_at_most(len(state["transformers_"]), _MOST_TRANSFORMERS, "transformers")
    for name, step, taken in state["transformers_"]:
        if isinstance(step, str) and step == "drop":
            continue
        if not isinstance(name, str):
            raise ValueError("a name is no text")
        taken = state.get("_transformer_to_input_indices", {}).get(name, taken)  # in newer releases
        if isinstance(taken, Record) and taken.name == "slice":
            taken = list(range(width)[slice(*taken.arguments)])
        items = plain_list([taken] if isinstance(taken, str | int) else taken)
        if items and isinstance(items[0], bool):
            items = np.flatnonzero(items).tolist()
        if items and isinstance(items[0], str):
            positions = {name: position for position, name in enumerate(names_in(state))}
            items = [positions[item] for item in items]
        if items:
            found.append((step, [range(width)[item] for item in items]))
    return found


def names_in(state: Any) -> list[str]:
    """The names of the columns that it was fitted on, under the attribute of any release."""
    known = (state.get(key) for key in ("feature_names_in_", "_feature_names_in", "_df_columns"))
    return next(([str(name) for name in plain_list(names)] for names in known if names is not None), [])


def _categories(state: Any) -> list[list[Any]]:
    if any(rare is not None for rare in state.get("_infrequent_indices", ())):
        raise UnsupportedError("an encoder that joins infrequent categories is not supported")
    require_at_most(len(state["categories_"]), MAX_COLUMNS, "encoded columns")
    require_at_most(sum(map(len, state["categories_"])), 10 * MAX_CATEGORIES, "categories")
    return [plain_list(categories) for categories in state["categories_"]]


def _refuse_weights(state: Any) -> None:
    if state.get("transformer_weights"):
        raise UnsupportedError("transformer_weights are not supported")


def _is_nan(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _raw_value(item: Input, value: float) -> float:
    """The cell that the input's steps turn into `value`."""
    if any(step.kind not in ("scale", "box-cox", "yeo-johnson") for step in item.steps):
        raise UnsupportedError("an imputer must come before clipping, binarising and quantiles")
    return (
        float(first_values(lambda cells: through(item.steps, cells) >= value, (1,))[0])
        if item.steps
        else value
    )


def _unmixed(given: Prepared) -> tuple[Input, ...]:
    if given.mixings:
        raise UnsupportedError("imputing and encoding must come before PCA or a Normalizer")
    return given.inputs


def _linear(given: Prepared, weights: np.ndarray, bias: np.ndarray) -> Prepared:
    earlier = given.mixings
    if earlier and (last := earlier[-1]).weights is not None and last.bias is not None:
        earlier, weights, bias = earlier[:-1], last.weights @ weights, last.bias @ weights + bias
    return Prepared(given.inputs, (*earlier, Mixing(weights, bias)))


def _selected(given: Prepared, taken: Sequence[int]) -> Prepared:
    if given.mixings:
        return _linear(given, np.eye(given.width)[:, taken], np.zeros(len(taken)))
    return Prepared(tuple(given.inputs[position] for position in taken))


def _side_by_side(parts: Sequence[Prepared]) -> Prepared:
    require_at_most(sum(len(part.inputs) for part in parts), MAX_COLUMNS, "inputs")
    if len(parts) == 1:
        return parts[0]
    inputs = tuple(item for part in parts for item in part.inputs)
    if not any(part.mixings for part in parts):
        return Prepared(inputs)
    if any(mixing.weights is None for part in parts for mixing in part.mixings):
        raise UnsupportedError("a Normalizer must take all of the columns")
    blocks: list[Any] = [_linear(p, np.eye(p.width), np.zeros(p.width)).mixings[0] for p in parts]
    weights, bias = block_diag(*(b.weights for b in blocks)), np.concatenate([b.bias for b in blocks])
    return Prepared(inputs, (Mixing(weights, bias),))
