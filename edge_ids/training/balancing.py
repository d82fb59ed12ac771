"""The second paper's preprocessing. Apply it to training rows only, after the split."""

from dataclasses import replace

import numpy as np

from edge_ids.data.labelled import Labelled
from edge_ids.runtime.errors import EdgeIdsError

_NEIGHBOURS = 5
_MOST_ROWS_AFTER_SMOTE = 1_000_000


def interpolate_missing(data: Labelled) -> Labelled:
    """Fill each missing number linearly from the rows before and after it."""
    rows = data.rows.copy()
    for column, cells in zip(data.columns, rows.T, strict=True):
        known, missing = np.flatnonzero(np.isfinite(cells)), np.flatnonzero(np.isnan(cells))
        if column.categories is None and len(known):
            cells[missing] = np.interp(missing, known, cells[known])
    return replace(data, rows=rows)


def class_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each row, such that every class weighs the same and the mean is 1."""
    counts = np.bincount(labels)
    return (len(labels) / np.count_nonzero(counts) / counts[labels]).astype(np.float32)


def smote(data: Labelled, seed: int) -> Labelled:
    """The rows, followed by synthetic ones that bring each class up to the largest."""
    from imblearn.over_sampling import SMOTE, SMOTENC  # slow to import

    is_category = np.array([column.categories is not None for column in data.columns])
    if is_category.all():
        raise EdgeIdsError("SMOTE needs at least one column of numbers; use --balance class-weights")
    # Neighbours are found on a common scale. An unknown category is one more category.
    finite = np.ma.masked_invalid(data.rows.astype(np.float64))
    low = np.where(is_category, 0, finite.min(axis=0).filled(0))
    spread = np.where(is_category, 1, np.maximum(finite.max(axis=0).filled(0) - low, 1e-30))
    scaled = np.nan_to_num((data.rows - low) / spread, nan=np.nan, posinf=1, neginf=0)
    scaled = np.where(
        np.isnan(scaled),
        np.where(is_category, -1, np.ma.median((finite - low) / spread, axis=0).filled(0)),
        scaled,
    )

    counts = np.bincount(data.labels)
    goal = min(counts.max(), _MOST_ROWS_AFTER_SMOTE // len(counts))
    rows, labels = [data.rows], [data.labels]
    # One class at a time, so that a class of three rows limits only its own number of neighbours.
    for label in map(int, np.flatnonzero((counts > 1) & (counts < goal))):
        members = np.append(np.flatnonzero(data.labels == label), np.argmax(data.labels != label))
        options = {
            "sampling_strategy": {label: goal},
            "k_neighbors": min(_NEIGHBOURS, counts[label] - 1),
            "random_state": seed,
        }
        sampler = (
            SMOTENC(np.flatnonzero(is_category).tolist(), **options)
            if is_category.any()
            else SMOTE(**options)
        )
        made = sampler.fit_resample(scaled[members], data.labels[members])[0][len(members) :]
        rows.append(np.where(is_category & (made < 0), np.nan, made * spread + low).astype(np.float32))
        labels.append(np.full(len(made), label))
    return replace(data, rows=np.concatenate(rows), labels=np.concatenate(labels))
