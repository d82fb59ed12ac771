"""Windows of rows. A stacked row holds a table's row and the rows before it, oldest first."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge_ids.runtime.columns import Column


class Stacker:
    """Takes one table's rows in order, in blocks of any size. Before the first row stand copies of it."""

    def __init__(self, window_rows: int) -> None:
        self._window_rows = window_rows
        self._earlier: np.ndarray | None = None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        count, size = len(rows), self._window_rows
        if size == 1 or not count:
            return rows.reshape(count, size * rows.shape[-1])
        earlier = np.repeat(rows[:1], size - 1, axis=0) if self._earlier is None else self._earlier
        joined = np.concatenate([earlier, rows])
        self._earlier = joined[count:].copy()
        return joined[np.arange(count)[:, None] + np.arange(size)].reshape(count, -1)


def stacked_columns(columns: Sequence[Column], window_rows: int) -> tuple[Column, ...]:
    """`rate[-2]` is the rate two rows earlier. The row that is judged comes last, under its own names."""
    lags = range(1 - window_rows, 0)
    return (*(replace(c, name=f"{c.name}[{lag}]", aliases=()) for lag in lags for c in columns), *columns)
