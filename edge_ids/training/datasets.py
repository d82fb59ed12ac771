"""A user's tables, data frames or captures as the rows that `train` learns from."""

from collections.abc import Sequence

from edge_ids.data.labelled import Labelled, split
from edge_ids.data.labels import Labeller
from edge_ids.data.loading import load_tables
from edge_ids.data.opening import as_paths
from edge_ids.data.options import Data, ReadOptions
from edge_ids.harness.evaluation import are_captures
from edge_ids.runtime.columns import Column
from edge_ids.training.captures import load_split


def training_rows(
    data: Data, options: ReadOptions, teacher_columns: Sequence[Column] = ()
) -> tuple[Labelled, Labelled]:
    """Training and validation rows. A student gets its teacher's columns and no others."""
    paths = as_paths(data)
    if are_captures(paths):
        return load_split(paths, options.classes, options.seed, options.window_frames, options.benign)
    labeller = Labeller(options.label, options.benign)
    choices = {name: getattr(options, name) for name in ("keep", "drop", "max_rows", "seed")}
    return split(
        load_tables(paths, options.classes, labeller, taught=teacher_columns, **choices), options.seed
    )
