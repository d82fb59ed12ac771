"""A user's tables, data frames or captures as the rows that `train` learns from."""

from collections.abc import Sequence

from edge_ids.data.block import Table
from edge_ids.data.labelled import Labelled, split
from edge_ids.data.labels import Labeller, NoLabelError
from edge_ids.data.loading import load_tables
from edge_ids.data.options import Data, ReadOptions
from edge_ids.data.sources import find_sources, report_skipped
from edge_ids.data.tables import open_tables
from edge_ids.runtime.columns import Column
from edge_ids.runtime.errors import UsageError
from edge_ids.training.captures import load_split


def training_rows(
    data: Data, options: ReadOptions, teacher_columns: Sequence[Column] = ()
) -> tuple[Labelled, Labelled]:
    """Training and validation rows. A student gets its teacher's columns and no others."""
    sources = find_sources(data)
    captures, others = [s for s in sources if s.is_capture], [s for s in sources if not s.is_capture]
    if not captures:
        return split(load_tables(sources, options, teacher_columns), options.seed)
    tables = open_tables(others, options.encoding)
    if any(not source.depth for source in others) or any(_has_labels(table, options) for table in tables):
        raise UsageError(
            f"the data has tables, such as {(tables or others)[0].name}, and captures, such as "
            f"{captures[0].name}. A model learns from one kind: name the files of that kind"
        )
    report_skipped([table.name for table in tables], "a table without labels, among captures")
    return load_split(captures, options, teacher_columns)


def _has_labels(table: Table, options: ReadOptions) -> bool:
    try:
        Labeller(options).positions(table)
    except NoLabelError:
        return False
    return True
