"""Labelled tables to the rows that a model is trained on."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_ids.data.labelled import Labelled
from edge_ids.data.labels import Labeller
from edge_ids.data.sampling import Reservoir
from edge_ids.data.schemas import recognise
from edge_ids.data.selection import choose_features, describe_columns
from edge_ids.data.sources import table_files
from edge_ids.data.tables import Rows, open_table, read_rows
from edge_ids.runtime.columns import Column, name_key, value_key
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.limits import MAX_CATEGORIES, MAX_CLASSES, require_at_most
from edge_ids.runtime.manifest import BENIGN, BINARY_CLASSES
from edge_ids.runtime.origin import DataOrigin

log = logging.getLogger(__name__)

MAX_ROWS = 400_000
_MAX_CELLS = 32_000_000  # wide tables get fewer rows by default


class Vocabulary:
    """Numbers each text column's categories as they are met."""

    def __init__(self) -> None:
        self._indices: dict[str, dict[str, int]] = defaultdict(dict)
        self.spellings: dict[str, list[str]] = defaultdict(list)

    def index(self, column: Column, text: str) -> float:
        key, indices = value_key(text), self._indices[column.name]
        if key and key not in indices:
            advice = "Leave the column out with --drop"
            require_at_most(len(indices) + 1, MAX_CATEGORIES, f"categories in column {column.name!r}", advice)
            indices[key] = len(indices)
            self.spellings[column.name].append(text.strip())
        return indices.get(key, np.nan)


def reorder_categories(
    column: Column, cells: np.ndarray, names: Sequence[str], order: Sequence[int]
) -> Column:
    """The column with `names` in `order` as its categories. Renumbers `cells` in place."""
    new_index = np.full(len(names) + 1, np.nan, np.float32)
    new_index[list(order)] = np.arange(len(order))
    cells[:] = new_index[np.nan_to_num(cells, nan=len(names)).astype(int)]
    return replace(column, categories=tuple(names[old] for old in order))


def sample_blocks(blocks: Iterable[Rows], limit: int, seed: int) -> tuple[np.ndarray, np.ndarray, int]:
    """At most `limit` rows, their kinds, and how many rows there were."""
    reservoir = Reservoir(limit, seed)
    for rows, kinds in blocks:
        reservoir.add(rows, np.zeros(len(rows), np.int32) if kinds is None else kinds)
    if not reservoir.counts.any():
        raise EdgeIdsError("the data has a header and no rows")
    return *reservoir.sample(), int(reservoir.counts.sum())


def with_progress(blocks: Iterable[Rows]) -> Iterator[Rows]:
    from tqdm import tqdm  # a board has the reader without it

    with tqdm(desc="Reading", unit=" rows", unit_scale=True, leave=False, disable=None, delay=1) as bar:
        for block in blocks:
            yield block
            bar.update(len(block.rows))


def load_tables(
    paths: Sequence[Path],
    classes: str = "binary",
    labeller: Labeller | None = None,
    *,
    keep: Sequence[str] = (),
    drop: Sequence[str] = (),
    max_rows: int | None = None,
    seed: int = 0,
    positions: Sequence[int] | None = None,
    taught: Sequence[Column] = (),
) -> Labelled:
    """`classes` is "binary", "family" or "attack".

    `positions` takes those columns of the first file as they are, for a model that was trained elsewhere.
    `taught` are a teacher's columns, which are kept, and divided as the teacher's are.
    """
    labeller = labeller or Labeller()
    files = table_files(paths)
    first = open_table(files[0])
    schema = recognise(first.header)
    left_out: dict[str, str] = {}
    if positions is None:
        chosen, left_out = choose_features(first, labeller, keep, drop, taught)
        divisors = {name_key(column.name): column.divisor for column in taught}
        found = [
            replace(c, divisor=divisors.get(name_key(c.name), schema.divisor(c.name)))
            for c in describe_columns(first, chosen)
        ]
    else:
        found = list(describe_columns(first, positions))
    vocabulary = Vocabulary()
    blocks = read_rows(files, found, labeller, vocabulary.index)
    limit = max_rows or min(MAX_ROWS, _MAX_CELLS // len(found))
    rows, kinds, rows_read = sample_blocks(with_progress(blocks), limit, seed)
    if len(rows) < rows_read:
        log.info(
            "Sampled %s of %s rows: rare classes are whole, large ones thinned (--max-rows)",
            *(f"{count:,}" for count in (len(rows), rows_read)),
        )
    for position, column in enumerate(found):
        if column.categories == ():
            # The most frequent first, so that the rare ones, which share a bin, are neighbours;
            # or sorted, as scikit-learn and pandas number them.
            names, cells = vocabulary.spellings[column.name], rows[:, position]
            counts = np.bincount(cells[~np.isnan(cells)].astype(int), minlength=len(names))
            order = sorted(range(len(names)), key=lambda old: (-counts[old], value_key(names[old])))
            order = order if positions is None else sorted(order, key=names.__getitem__)
            found[position] = reorder_categories(column, cells, names, order)
    class_names, class_of_kind = _classes(labeller, classes, kinds)
    label_columns = [first.header[position] for position in labeller.positions(first)]
    origin = {
        "data_set": schema.name,
        "files": [file.name for file in files],
        "rows_read": rows_read,
        "left_out": left_out,
        "label": label_columns[0] if labeller.column else None,
        "benign": labeller.benign,
        "attack_labels": labeller.attacks[1:],
    }
    as_live = positions is None and all(c.divisor == schema.divisor(c.name) for c in found)
    window_frames = schema.window_frames if as_live else None
    return Labelled(
        tuple(found), rows, class_of_kind[kinds], class_names, window_frames, DataOrigin.from_json(origin)
    )


def _classes(labeller: Labeller, classes: str, kinds: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    if kinds.all():
        seen = ", ".join(map(repr, labeller.attacks[1:6]))
        wanted = f"the label {labeller.benign!r}" if labeller.benign else "a label that reads as benign"
        raise EdgeIdsError(
            f"no row has {wanted}; the labels include {seen}. Name the benign one with --benign"
        )
    if not kinds.any():
        raise EdgeIdsError("every row is benign, and training needs attacks too")
    by_kind = labeller.families if classes == "family" else labeller.attacks
    names = (BENIGN, *sorted({by_kind[kind] for kind in np.unique(kinds) if kind}, key=value_key))
    if classes == "binary":
        return BINARY_CLASSES, np.minimum(np.arange(len(by_kind)), 1)
    require_at_most(len(names), MAX_CLASSES, "classes", "Use --classes family or binary")
    index = {name: position for position, name in enumerate(names[1:], 1)}
    return names, np.array([0, *(index.get(name, 0) for name in by_kind[1:])])
