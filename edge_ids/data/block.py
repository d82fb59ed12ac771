"""What every kind of table offers its readers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from edge_ids.data.cells import NumberReader
from edge_ids.data.public_sets import recognise
from edge_ids.data.schemas import Schema
from edge_ids.data.sources import Source
from edge_ids.runtime.errors import EdgeIdsError


class Table(ABC):
    name: str  # for messages
    header: list[str]
    numbers: NumberReader
    unit = "line"  # what a place in it is counted in
    is_pipe = False
    source: Source | None = None  # held, since a piped archive's temporary file lasts as long as this
    unreadable: Mapping[int, str] = {}  # position -> what a column holds, if neither numbers nor text

    @cached_property
    def schema(self) -> Schema:
        return recognise(self.header)

    @abstractmethod
    def preview(self) -> pl.DataFrame:
        """The first rows, as text."""

    @abstractmethod
    def blocks(self, wanted: Mapping[int, bool], skipped: Counter[str]) -> Iterator["Block"]:
        """All rows. `wanted` maps a column's position to whether it must stay text. A block may be empty."""


@dataclass(frozen=True)
class Block:
    """Some consecutive rows. The frame's columns are named by their position in the header."""

    table: Table
    frame: pl.DataFrame
    lines: np.ndarray
    ends_abruptly: bool = False  # the file stops in its last row, with no line end

    def __len__(self) -> int:
        return len(self.frame)

    def place(self, row: int, column: str | int) -> str:
        table = self.table
        return f"{table.name}, {table.unit} {self.lines[row]}, column {table.header[int(column)]!r}"

    def with_numbers(self, positions: Sequence[int], skipped: Counter[str]) -> "Block":
        """The block with these columns parsed, where they are still text."""
        unread = [str(p) for p in positions if self.frame[str(p)].dtype == pl.String]
        if not unread:
            return self
        strays = skipped if self.table.schema.has_stray_cells else None
        numbers = self.table.numbers.read(self.frame.select(unread), self.place, strays)
        return replace(self, frame=self.frame.with_columns(numbers))

    def numbers(self, position: int) -> np.ndarray:
        return self.frame[str(position)].to_numpy()

    def distinct(self, position: int) -> tuple[list[str], np.ndarray]:
        """A text column's distinct cells in the order that they come, and which one each row has."""
        cells = self.frame[str(position)].fill_null("")
        texts = cells.unique(maintain_order=True)
        return texts.to_list(), cells.cast(pl.Enum(texts)).to_physical().to_numpy()

    def translate(self, position: int, meaning: Callable[[str], float]) -> np.ndarray:
        """`meaning` of each cell of a text column, worked out once for each distinct text."""
        texts, which = self.distinct(position)
        if broken := next((text for text in texts if "\ufffd" in text), None):
            raise EdgeIdsError(
                f"{self.place(int(np.argmax(which == texts.index(broken))), position)}: {broken[:60]!r} is "
                "not valid text. Name the file's encoding, as in --encoding cp1252"
            )
        return np.array([meaning(text) for text in texts], np.float32)[which]
