"""A user's files as rows to measure on."""

from edge_ids.data.opening import MEASURED_CELLS, PACKED_CELLS, sample_rows
from edge_ids.data.options import Data, ReadOptions
from edge_ids.harness.run import Workload
from edge_ids.runtime.manifest import Manifest

__all__ = ["PACKED_CELLS", "read_workload"]


def read_workload(
    data: Data, manifest: Manifest, label: str | None, benign: str | None, most_cells: int = MEASURED_CELLS
) -> Workload:
    found = sample_rows(data, manifest, ReadOptions(label, benign), most_cells)
    return Workload(found.origin, found.rows, found.labels)
