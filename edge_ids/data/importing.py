"""The table that a model from elsewhere was trained on, with its columns as they stand."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge_ids.data.labelled import Labelled
from edge_ids.data.labels import Labeller
from edge_ids.data.loading import load_tables
from edge_ids.data.opening import as_paths
from edge_ids.data.options import Data, ReadOptions
from edge_ids.data.schemas import recognise
from edge_ids.data.sources import table_files
from edge_ids.data.tables import open_table, read_rows
from edge_ids.runtime.columns import Column, locate


@dataclass(frozen=True)
class ImportedTable:
    data: Labelled  # each attack is a class, and categories are sorted as scikit-learn and pandas sort them
    spellings: tuple[str, ...]  # each class as the files write it
    families: tuple[str, ...]  # each class's family
    suspects: Mapping[str, str]  # columns that `train` would leave out, and why
    all_rows: Callable[[], Iterator[np.ndarray]] | None  # set where `data` is only a sample


def load_for_import(data: Data, options: ReadOptions, features: Sequence[str] = ()) -> ImportedTable:
    """`features` in that order, or else every column but the labels and `options.drop`."""
    paths, labeller = as_paths(data), Labeller(options.label, options.benign)
    table = open_table(table_files(paths)[0])
    named, dropped = (
        locate([Column(name) for name in names], table.header, str(table.path))
        for names in (features, options.drop)
    )
    unused = {*labeller.positions(table), *dropped}
    positions = named or [position for position in range(len(table.header)) if position not in unused]
    found = load_tables(paths, "attack", labeller, positions=positions)
    kinds = [labeller.attacks.index(name) for name in found.classes]
    reasons = {c.name: recognise(table.header).reason_to_leave_out(c.name) for c in found.columns}
    return ImportedTable(
        found,
        tuple(labeller.spellings[kind] for kind in kinds),
        tuple(labeller.families[kind] for kind in kinds),
        {name: why for name, why in reasons.items() if why},
        (lambda: (block.rows for block in read_rows(paths, found.columns)))
        if len(found) < found.origin["rows_read"]
        else None,
    )
