"""The reader's former calls, for `train`, `import` and the benchmarks until they use the present ones."""

from dataclasses import replace
from typing import Any

from edge_ids.data.labels import Labeller
from edge_ids.data.loading import load_tables, read_features
from edge_ids.data.options import ReadOptions
from edge_ids.data.selection import Survey
from edge_ids.data.sources import find_sources
from edge_ids.data.tables import tables_of


def load(
    paths: Any, classes: str, labeller: Any, positions: Any = None, taught: Any = (), **given: Any
) -> Any:
    labeller = labeller or Labeller(ReadOptions())
    options = replace(labeller.options, classes=classes, **given)
    if positions is None:
        return load_tables(paths, options, taught)
    tables = tables_of(find_sources(paths))
    survey = Survey(tables[0])
    holds_text = {position: survey.is_text(position) for position in positions}
    data = read_features(
        tables, survey, labeller, options, holds_text, lambda *_: True, sorted_categories=True
    )
    labeller.spellings = dict(enumerate(labeller.spellings))
    return data.data
