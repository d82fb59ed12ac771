"""Parquet files and data frames, read block by block."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from edge_ids.data.block import Block, Table
from edge_ids.data.cells import NumberReader
from edge_ids.data.layouts import clean_name
from edge_ids.data.public_sets import published_header
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.limits import MAX_COLUMNS, require_at_most

_BLOCK_CELLS = 1 << 23
_PREVIEW_ROWS = 4096


class FrameTable(Table):
    unit = "row"

    def __init__(self, name: str, table: pl.LazyFrame, names: Sequence[Any] | None = None) -> None:
        self.name = name
        with _reading(name):
            types = table.collect_schema()
        require_at_most(len(types), MAX_COLUMNS, f"columns in {name}")
        self.header = [clean_name(str(name)) for name in (types.names() if names is None else names)]
        self.unreadable = {
            position: f"holds {dtype.base_type()} values"
            for position, dtype in enumerate(types.dtypes())
            if dtype.is_nested() or dtype in (pl.Binary, pl.Object)
        }
        self._table = table.select(
            (pl.lit(None, pl.String) if p in self.unreadable else _plain(pl.nth(p), dtype)).alias(str(p))
            for p, dtype in enumerate(types.dtypes())
        )
        self._holds_numbers = [t.is_numeric() or t in (pl.Boolean, pl.Duration) for t in types.dtypes()]
        self.numbers = NumberReader(".")
        if self.header == list(map(str, range(len(types)))) and len(first := self.preview()):
            self.header = published_header([cell or "" for cell in first.row(0)]) or self.header

    @classmethod
    def of_parquet(cls, name: str, path: Path) -> "FrameTable":
        return cls(name, pl.scan_parquet(path, glob=False, hive_partitioning=False))

    @classmethod
    def of_frame(cls, name: str, frame: Any) -> "FrameTable":
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            return cls(name, frame.lazy())
        if not hasattr(frame, "iloc"):
            raise EdgeIdsError(f"a data frame must be of pandas or Polars, not a {type(frame).__name__}")
        # Column by column, which needs no pyarrow and allows a name to stand twice.
        columns = {str(p): _from_pandas(frame.iloc[:, p]) for p in range(frame.shape[1])}
        return cls(name, pl.DataFrame(columns).lazy(), list(frame.columns))

    def preview(self) -> pl.DataFrame:
        with _reading(self.name):
            return self._table.head(_PREVIEW_ROWS).cast(pl.String).collect()

    def blocks(self, wanted: Mapping[int, bool], skipped: Counter[str]) -> Iterator[Block]:
        for position in wanted.keys() & self.unreadable.keys():
            raise EdgeIdsError(
                f"{self.name}: column {self.header[position]!r} {self.unreadable[position]}, "
                "not numbers or text"
            )
        table = self._table.select(
            pl.col(str(p)).cast(pl.Float64 if self._holds_numbers[p] and not is_text else pl.String)
            for p, is_text in wanted.items()
        )
        start, step = 0, _BLOCK_CELLS // len(wanted)
        with _reading(self.name):
            while len(frame := table.slice(start, step).collect()):
                yield Block(self, frame, np.arange(len(frame)) + start + 1)
                start += step


def _plain(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    return column.fill_nan(None) if dtype.is_float() else column


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "fiub":
        is_plain = isinstance(column.dtype, np.dtype)
        return pl.Series(column.to_numpy() if is_plain else column.to_numpy(np.float64, na_value=np.nan))
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pl.Series([None if is_missing else _text(cell) for cell, is_missing in cells], dtype=pl.String)


def _text(cell: Any) -> str:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        kind = "a table" if name == "the data frame" else "Parquet"
        raise EdgeIdsError(f"{name} cannot be read as {kind}: {str(error).splitlines()[0]}") from None
