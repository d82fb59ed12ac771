"""How a text file lays out its table: CSV with or without titles, ARFF, or a Zeek log."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from edge_ids.data.public_sets import published_header
from edge_ids.runtime.columns import name_key
from edge_ids.runtime.errors import EdgeIdsError, printable

DELIMITERS = ",;\t|"
_HEAD_ROWS = 100
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))""", re.IGNORECASE)
# IoT-23 added its labels to Zeek's last column, with three spaces in place of a tab.
_GLUE, _GLUED_NAMES = "   ", "tunnel_parents   "


class NotATableError(EdgeIdsError):
    """A file holds something else, such as notes."""


@dataclass(frozen=True)
class Layout:
    header: list[str]
    lines_to_data: int
    delimiter: str = ","
    quote: str | None = '"'
    comment: str | None = None  # what a line starts with that is no row
    is_regular: bool = True  # false where the lines look more like prose than like rows
    glue: str | None = None  # what else separates cells

    def reader(self, lines: Iterable[str]) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.delimiter, quotechar=self.quote, quoting=quoting, skipinitialspace=True
        )


def find_layout(name: str, lines: Sequence[str], is_all: bool) -> Layout | None:
    """From a file's first lines. None if it takes more of them, which is never so once `is_all`."""
    first = next((line.strip() for line in lines if line.strip() and not line.startswith("%")), "")
    if first.lower().startswith("@relation"):
        layout = _arff(name, lines)
    elif first.startswith(("#separator", "#fields")):
        layout = _zeek(lines)
    elif first.startswith(('{"', "[{")) or first in ("{", "["):
        raise NotATableError(f"{name} is JSON, not a table. Save it as CSV, or as Zeek's tab-separated log")
    else:
        layout = _delimited(name, lines, is_all)
    if layout is None and is_all:
        raise NotATableError(f"{name} has no header line" if first else f"{name} is empty")
    return layout


def clean_name(cell: str) -> str:
    """Weka's CSV keeps the single quotes of ARFF around each name."""
    name = cell.lstrip("\ufeff").strip()
    return printable(re.sub(r"\s", " ", name[1:-1] if re.fullmatch("'.*'", name) else name))


def _arff(name: str, lines: Sequence[str]) -> Layout | None:
    header = []
    for number, line in enumerate(lines, 1):
        if found := _ATTRIBUTE.match(line):
            header.append(clean_name("".join(found.groups(""))))
        elif line.strip().lower() == "@data" and header:
            rows = "".join(row for row in lines[number:] if not row.startswith("%"))
            if rows.lstrip().startswith("{"):
                raise EdgeIdsError(f"{name} is sparse ARFF. Save it with every cell, as ARFF or CSV")
            return Layout(header, number, quote='"' if '"' in rows and "'" not in rows else "'", comment="%")
    return None


def _zeek(lines: Sequence[str]) -> Layout | None:
    for number, line in enumerate(lines, 1):
        if line.startswith("#fields"):
            delimiter, glue = line[len("#fields") :][:1] or "\t", _GLUE if _GLUED_NAMES in line else None
            names = line.replace(_GLUE, delimiter).rstrip().split(delimiter)[1:]
            has_types = "".join(lines[number : number + 1]).startswith("#types")
            return Layout(list(map(clean_name, names)), number + has_types, delimiter, None, "#", glue=glue)
    return None


def _delimited(name: str, lines: Sequence[str], is_all: bool) -> Layout | None:
    """The delimiter cuts the most lines alike; the header is the first line that fills such a row."""
    glue = _GLUE if any(_GLUED_NAMES in line for line in lines[:_HEAD_ROWS]) else None
    candidates = []
    for delimiter in DELIMITERS:
        rows = _first_rows((line.replace(glue, delimiter) if glue else line for line in lines), delimiter)
        widths = Counter(len(cells) for cells, _, _ in rows if len(cells) > 1)
        count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
        candidates.append((count, width, delimiter, rows))
    count, width, delimiter, rows = max(candidates, key=lambda candidate: candidate[:2])
    start = next((n for n, row in enumerate(rows) if 2 * sum(map(bool, row[0])) > width), None)
    if start is None:
        return None
    (cells, lines_before, lines_to_data), below = rows[start], [row[0] for row in rows[start + 1 :]]
    if header := published_header(cells):
        return Layout(header, lines_before, delimiter)
    if count < 2 and len(rows) < _HEAD_ROWS and not is_all:
        return None
    header = [clean_name(cell) for cell in cells]
    while header and not header[-1]:
        header.pop()
    named: Sequence[int] = range(len(header))
    if _is_numbered(header):  # as pandas saves a table that it read without a header
        index = header[:1] if not header[0] else []
        if below and (known := published_header(below[0][len(index) :])):
            return Layout(index + known, lines_to_data, delimiter)
        named = [position for position in named if not _NUMBER.fullmatch(header[position])]
    if not header or _is_data(cells, below, named):
        raise EdgeIdsError(
            f"{name} has no header line: line {lines_before + 1} holds data. Add a line above it that names "
            "the columns, with the label column as `label`"
        )
    is_regular = 2 * count > len(rows) > 1 and any(_NUMBER.fullmatch(c) for row in below for c in row)
    return Layout(header, lines_to_data, delimiter, is_regular=is_regular, glue=glue)


def _first_rows(lines: Iterable[str], delimiter: str) -> list[tuple[list[str], int, int]]:
    """Rows that are not empty, each with the count of lines before it and up to its end."""
    reader, rows, before = Layout([], 0, delimiter).reader(lines), [], 0
    try:
        for cells in reader:
            if "".join(cells).strip():
                rows.append(([cell.strip() for cell in cells], before, reader.line_num))
            if len(rows) == _HEAD_ROWS:
                break
            before = reader.line_num
    except csv.Error:
        return []
    return rows


def _is_numbered(header: Sequence[str]) -> bool:
    """Whether the names count up from 0 or 1, with at most an index before and labels after."""
    numbers = [name for name in header if _NUMBER.fullmatch(name)]
    counts = ([str(start + n) for n in range(len(numbers))] for start in (0, 1))
    return len(numbers) > 2 and numbers in counts


def _is_data(cells: Sequence[str], below: Sequence[Sequence[str]], positions: Sequence[int]) -> bool:
    """Whether these cells are like those below: numbers above numbers, or words that come again."""
    keys = list(map(name_key, cells))
    if {"label", "class"} & set(keys):
        return False
    others = [row for row in below if len(row) == len(cells) and list(map(name_key, row)) != keys]
    is_number = {p: bool(_NUMBER.fullmatch(cells[p])) for p in positions if cells[p]}
    alike = [is_number[p] or any(row[p] == cells[p] for row in others) for p in is_number]
    numeric = [is_number[p] for p in is_number if any(_NUMBER.fullmatch(row[p]) for row in others)]
    return 2 * sum(alike) > len(alike) or 2 * sum(numeric) > len(numeric)
