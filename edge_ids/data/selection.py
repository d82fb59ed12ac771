"""Which columns of a table become features."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from edge_ids.data import leaks
from edge_ids.data.block import Block, Table
from edge_ids.data.public_sets import OTHER_TABLE
from edge_ids.runtime.columns import Column, is_missing, locate, name_key

log = logging.getLogger(__name__)

THE_LABEL = "the label"
_ROWS_TO_JUDGE_TEXT = 50


class Survey:
    """What a table's header and first rows show about its columns."""

    def __init__(self, table: Table) -> None:
        self.table, self.header, self.schema = table, table.header, table.schema
        cells = table.preview()
        self._first = Block(table, cells, np.arange(len(cells)))
        self.holds_text = table.numbers.holds_text(cells)
        self._numbers = table.numbers.read_loosely(cells)

    def find(self, names: Sequence[str]) -> list[int]:
        columns = [Column(name, aliases=self.schema.spellings(name)) for name in names]
        return locate(columns, self.header, self.table.name)

    def first_numbers(self, position: int) -> np.ndarray:
        return self._numbers[str(position)].to_numpy()

    def is_text(self, position: int) -> bool | None:
        """None if the first rows do not tell."""
        if self.schema.lists_as_text(self.header[position]):
            return True
        all_others_are_numbers = not self.schema.has_other_text and self.schema.has_stray_cells
        return False if all_others_are_numbers else self.holds_text[position]

    def reason_to_leave_out(self, position: int) -> str | None:
        """What can be said before the rows are read."""
        name = self.header[position]
        why = self.table.unreadable.get(position) or leaks.reason_by_name(name)
        why = why or self.schema.reason_to_leave_out(name)
        if why or not self.is_text(position) or self.schema.lists_as_text(name):
            return why
        texts, which = self._first.distinct(position)
        cells = np.array([np.nan if is_missing(t) else leaks.mark_of(t) or n for n, t in enumerate(texts)])
        if why := leaks.reason_by_marks(cells[which]):
            return why
        if not self.schema.has_other_text:
            return f"text, unlike in {self.schema.name}"
        if len(which) >= _ROWS_TO_JUDGE_TEXT and 2 * len(texts) > len(which):
            return "text that differs from row to row"
        return None

    def reason_in_sample(self, column: Column, cells: np.ndarray, is_attack: np.ndarray) -> str | None:
        """What shows once a column's categories and the rows' labels are known."""
        if self.schema.lists_as_text(column.name) or column.name in self.schema.header:
            return None
        is_one_word = len(column.categories or ()) == 1 and not np.isnan(cells).any()
        if is_one_word and self.schema is OTHER_TABLE and len(cells) >= _ROWS_TO_JUDGE_TEXT:
            return "the same text in every row"
        return leaks.ANOTHER_LABEL if leaks.spells_the_label(column, cells, is_attack) else None

    def choose(self, labels: Sequence[int], keep: Sequence[str], drop: Sequence[str]) -> dict[int, str]:
        """The columns that are no features, by position, and why."""
        kept, dropped = self.find(keep), self.find(drop)
        firsts = {name_key(name): position for position, name in reversed(list(enumerate(self.header)))}

        def reason(position: int) -> str | None:
            if position in labels:
                return THE_LABEL
            if firsts[name_key(self.header[position])] != position:
                return "the name stands twice"
            if position in dropped or position in kept:
                return "--drop" if position in dropped else None
            return self.reason_to_leave_out(position)

        return {position: why for position in range(len(self.header)) if (why := reason(position))}


def report_choice(data_set: str, features: int, left_out: Mapping[str, str]) -> None:
    by_reason = defaultdict(list)
    for name, why in left_out.items():
        by_reason[why].append(name or "(no name)")
    log.info("Data: %s, %d features", data_set, features)
    listed = "; ".join(f"{', '.join(names)} ({why})" for why, names in by_reason.items())
    log.info("Left out: %s", listed or "nothing")
