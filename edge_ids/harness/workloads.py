"""A user's files as rows to measure on."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge_ids.data.labels import NoLabelError
from edge_ids.data.loading import sample_blocks, with_progress
from edge_ids.data.tables import Rows, read_rows
from edge_ids.harness.evaluation import labelled_blocks
from edge_ids.harness.run import Workload
from edge_ids.runtime.manifest import Manifest

log = logging.getLogger(__name__)

MEASURED_CELLS = 50_000_000
PACKED_CELLS = 4_000_000  # a board holds them in memory


def read_workload(
    paths: Sequence[Path],
    manifest: Manifest,
    label: str | None,
    benign: str | None,
    most_cells: int = MEASURED_CELLS,
) -> Workload:
    """All rows, or past `most_cells` a uniform sample, since accuracy depends on the mix of classes."""
    try:
        blocks = labelled_blocks(paths, manifest, label, benign)
        # The label rides along as a last column, so that the sample is not drawn class by class.
        tables, labelled = (Rows(np.column_stack(block), None) for block in blocks), True
    except NoLabelError:
        if label:
            raise
        tables, labelled = (block for block in read_rows(paths, manifest.columns)), False
    cells, _, total = sample_blocks(with_progress(tables), most_cells // len(manifest.columns), seed=0)
    origin = ", ".join(path.name for path in paths)
    if len(cells) < total:
        log.info(
            "Using a random %s of %s rows; `edge-ids evaluate` scores them all",
            f"{len(cells):,}",
            f"{total:,}",
        )
        origin = f"a sample of {origin}"
    rows = np.ascontiguousarray(cells[:, : len(manifest.columns)], np.float32)
    return Workload(origin, rows, cells[:, -1].astype(np.int16) if labelled else None)
