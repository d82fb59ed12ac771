"""A model's input columns, and how named data is matched to them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from edge_ids.runtime.errors import EdgeIdsError, printable

_SPACING = re.compile(r"[\s_]+")
_WHOLE_DECIMAL = re.compile(r"^(-?\d+)[.,]0+$")
_BYTES = re.compile(r"^b'(.*)'$")  # SciPy reads ARFF's text as bytes, and copies were saved so
_NAMES_SHOWN = 8
_MISSING = (
    *("", "nan", "na", "n/a", "<na>", "nat", "null", "none", "?"),
    *("-", "--", "\u2013", "\u2014", "(empty)"),  # Zeek's, and people's dashes
    *("#n/a", "#div/0!", "#num!", "#value!", "#ref!"),  # spreadsheets'
)
# What a cell of a number column may hold besides digits, in lower case, and the number that it stands for.
NUMBER_WORDS = {**dict.fromkeys(_MISSING, "nan"), "∞": "inf", "-∞": "-inf", "true": "1", "false": "0"}


def is_missing(text: str) -> bool:
    return text.strip().lower() in _MISSING


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """What two spellings of one column name have in common."""
    return printable(_SPACING.sub("", unicodedata.normalize("NFKC", name).casefold()))


def name_words(name: str) -> list[str]:
    """`flowStart_ms` is flow, start and ms."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def value_key(value: object) -> str:
    """What two spellings of one category or label have in common: `TCP ` is `tcp`, and `1.0` is `1`."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    return _WHOLE_DECIMAL.sub(r"\1", _BYTES.sub(r"\1", text))


@dataclass(frozen=True)
class Column:
    name: str
    categories: tuple[str, ...] | None = None  # set for a text column
    aliases: tuple[str, ...] = ()  # its names in other releases of the data set
    divisor: str | None = None  # a column by which named data is divided, such as a window's size
    fill: str | None = None  # the category that a missing cell stands for

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {value_key(category): index for index, category in enumerate(self.categories or ())}

    def category_index(self, value: object) -> float:
        key = value_key(value)
        if self.fill is not None and key not in self._indices and is_missing(key):
            key = value_key(self.fill)
        return self._indices.get(key, self._indices.get(key.removesuffix("."), np.nan))


def source_columns(columns: Sequence[Column]) -> list[Column]:
    """The columns that named data must have: the features, then their divisors."""
    divisors = dict.fromkeys(column.divisor for column in columns if column.divisor)
    return [*columns, *(Column(name) for name in divisors)]


def locate(columns: Sequence[Column], header: Sequence[str], where: str) -> list[int]:
    """The position in `header` of each column. Where a name stands twice, the first counts."""
    positions: dict[str, int] = {}
    for position, name in enumerate(header):
        positions.setdefault(name_key(str(name)), position)
    found, missing = [], []
    for column in columns:
        for name in (column.name, *column.aliases):
            if name_key(name) in positions:
                found.append(positions[name_key(name)])
                break
        else:
            missing.append(column.name)
    if missing:
        shown = ", ".join(missing[:_NAMES_SHOWN]) + (", ..." if len(missing) > _NAMES_SHOWN else "")
        hint = ". Is the model from another data set?" if 2 * len(missing) > len(columns) else ""
        raise EdgeIdsError(
            f"{where} lacks {len(missing)} of the {len(columns)} columns needed: {shown}{hint}"
        )
    return found


def frame_rows(columns: Sequence[Column], frame: Any) -> np.ndarray:
    """Raw float32 rows from a pandas or Polars data frame."""
    header = list(frame.columns)
    sources = source_columns(columns)
    positions = locate(sources, header, "the data frame")
    cells = [frame[header[position]].to_numpy() for position in positions]
    return assemble_rows(
        columns, [_as_numbers(source, values) for source, values in zip(sources, cells, strict=True)]
    )


def assemble_rows(columns: Sequence[Column], numbers: Sequence[np.ndarray]) -> np.ndarray:
    """Raw float32 rows from one array for each of `source_columns(columns)`."""
    divisors = {source.name: values for source, values in zip(source_columns(columns), numbers, strict=True)}
    by_column = np.empty((len(columns), len(numbers[0])), np.float32)
    with np.errstate(all="ignore"):  # too large for float32 is infinite, and 0/0 is missing
        for target, column, values in zip(by_column, columns, numbers, strict=False):
            target[:] = values / divisors[column.divisor] if column.divisor else values
    return np.ascontiguousarray(by_column.T)


def _as_numbers(column: Column, values: np.ndarray) -> np.ndarray:
    if values.ndim > 1:  # pandas gives every column of that name
        values = values[:, 0]
    if column.categories is not None:
        items = values.tolist()
        indices = {item: column.category_index("" if item is None else item) for item in set(items)}
        return np.fromiter(map(indices.__getitem__, items), np.float32, len(items))
    if values.dtype.kind in "fiub":
        return values
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    try:
        texts = [str(item).strip().lower() for item in values.tolist()]
        numbers = {text: _number(NUMBER_WORDS.get(text, text)) for text in set(texts)}
        return np.fromiter(map(numbers.__getitem__, texts), np.float64, len(texts))
    except (TypeError, ValueError) as error:
        raise EdgeIdsError(f"column {column.name!r} must hold numbers: {error}") from None


def _number(text: str) -> float:
    return int(text, 16) if text.startswith("0x") else float(text)
