"""Opening a user's tables, data frames and captures as rows for a model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from edge_ids.data.options import Data, ReadOptions
from edge_ids.data.rows import Rows
from edge_ids.runtime.manifest import Manifest

MEASURED_CELLS = 50_000_000
PACKED_CELLS = 4_000_000  # a board holds them in memory


def open_rows(
    data: Data,
    manifest: Manifest,
    options: ReadOptions | None = None,
    labels: Literal["ignored", "optional", "required"] = "ignored",
) -> Iterator[Rows]:
    from edge_ids.data.tables import read_rows
    from edge_ids.harness.evaluation import labelled_blocks

    options = options or ReadOptions()
    if labels == "ignored":
        return (Rows(block.rows) for block in read_rows(as_paths(data), manifest.columns))
    return (
        Rows(*block) for block in labelled_blocks(as_paths(data), manifest, options.label, options.benign)
    )


def sample_rows(
    data: Data, manifest: Manifest, options: ReadOptions | None = None, most_cells: int = MEASURED_CELLS
) -> Rows:
    from edge_ids.harness.workloads import read_workload

    options = options or ReadOptions()
    found = read_workload(as_paths(data), manifest, options.label, options.benign, most_cells)
    return Rows(found.rows, found.labels, found.origin)


def as_paths(data: Data) -> list[Path]:
    return [Path(data)] if isinstance(data, str | Path) else list(map(Path, data))
