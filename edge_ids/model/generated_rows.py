"""Rows that resemble a user's and are none of them. They are the only rows that leave a model folder."""

import numpy as np

_GROUPS, _SMALLEST_GROUP = 64, 20
_STEPS = 64  # that each column is cut into
_MOST_ROWS_READ = 16_384


def generate_rows(real: np.ndarray, is_category: np.ndarray, count: int = 2048) -> np.ndarray:
    """Each cell is drawn on its own from a group of similar rows, and is the mean of many values near it."""
    random = np.random.default_rng(0)
    rows = real[random.permutation(len(real))[:_MOST_ROWS_READ]]
    ranks, coarse = np.zeros(rows.shape, np.float32), rows.copy()
    for rank, cells, keeps_values in zip(ranks.T, coarse.T, is_category, strict=True):
        finite = np.isfinite(cells)
        rank[:] = np.searchsorted(np.sort(cells), cells) / len(cells)
        if not keeps_values and finite.any():
            steps = (rank[finite] * min(_STEPS, len(rows) // _SMALLEST_GROUP)).astype(int)
            counts = np.bincount(steps)
            # A step of few cells would show a rare value, so it takes the mean of the nearest full one.
            full = np.flatnonzero(counts >= min(_SMALLEST_GROUP, counts.max()))
            nearest = full[np.abs(np.arange(len(counts))[:, None] - full).argmin(axis=1)][steps]
            cells[finite] = np.bincount(steps, cells[finite])[nearest] / counts[nearest]
    groups = _nearest(ranks, ranks[:_GROUPS])
    sizes = np.bincount(groups)
    groups = _nearest(ranks, ranks[: len(sizes)][sizes >= min(_SMALLEST_GROUP, sizes.max())])
    drawn = np.concatenate([random.permuted(coarse[groups == group], axis=0) for group in np.unique(groups)])
    # A row with nothing in it is always left, even of a table that holds every possible row.
    drawn = np.concatenate([np.full_like(drawn[:1], np.nan), random.permutation(drawn)])
    taken = set(map(bytes, real + np.float32(0)))  # adding zero makes minus zero plain
    return drawn[[not index or bytes(row) not in taken for index, row in enumerate(drawn + np.float32(0))]][
        :count
    ]


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.argmin((centres**2).sum(axis=1) - 2 * points @ centres.T, axis=1)
