"""The rows that every target of one run is measured on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.data.rows import Rows
from edge_ids.report.results import rows_name
from edge_ids.runtime.manifest import read_manifest
from edge_ids.runtime.stored import SAMPLE, Sample, read_arrays, write_arrays


@dataclass(frozen=True)
class Workload(Rows):
    expected: np.ndarray | None = None  # the reference's class for each row, and 0 where it passes the row

    @classmethod
    def stored_in(cls, folder: Path) -> "Workload":
        manifest, sample = read_manifest(folder), Sample.read(folder / SAMPLE)
        return cls(sample.rows, sample.labels, rows_name(manifest, sample), sample.findings(manifest.cut))

    def sample(self, count: int) -> "Workload":
        chosen = np.sort(np.random.default_rng(0).permutation(len(self))[:count])
        arrays: dict[str, Any] = {
            name: a[chosen] for name, a in vars(self).items() if isinstance(a, np.ndarray)
        }
        return replace(self, origin=f"a sample of {self.origin.removeprefix('a sample of ')}", **arrays)

    def write(self, path: Path) -> None:
        write_arrays(path, True, **{**vars(self), "origin": np.array(self.origin)})

    @classmethod
    def read(cls, path: Path) -> "Workload":
        arrays = read_arrays(path)
        return cls(arrays["rows"], arrays.get("labels"), str(arrays["origin"]), arrays.get("expected"))
