"""One harness for every target, on the host and on a board: the same rows through the same call."""

import hashlib
import logging
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.harness.evaluation import quality_of
from edge_ids.harness.machine import describe_machine
from edge_ids.harness.measure import measure
from edge_ids.report.results import Result
from edge_ids.runtime.backend import flags_above, has_pynq
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import Manifest, read_manifest
from edge_ids.runtime.scoring import to_scores
from edge_ids.runtime.stored import SAMPLE, Sample, read_arrays, write_arrays

log = logging.getLogger(__name__)

VALIDATION_ROWS = "validation rows"
GENERATED_ROWS = "generated rows"
_SLOWLY_SIMULATED_ROWS = 2000
_MODEL_FILES = ("model.keras", "model.tflite", "model.onnx")


@dataclass(frozen=True)
class Workload:
    """The rows to measure on. The reference's results are None until it has run on them."""

    origin: str
    rows: np.ndarray
    labels: np.ndarray | None
    reference_margins: np.ndarray | None = None
    reference_classes: np.ndarray | None = None

    @classmethod
    def stored_in(cls, folder: Path, manifest: Manifest) -> "Workload":
        sample = Sample.read(folder / SAMPLE)
        origin = manifest.details.get("sample", GENERATED_ROWS if sample.labels is None else VALIDATION_ROWS)
        return cls(origin, **vars(sample))

    def sample(self, count: int) -> "Workload":
        chosen = np.sort(np.random.default_rng(0).permutation(len(self.rows))[:count])
        arrays: dict[str, Any] = {
            name: a[chosen] for name, a in vars(self).items() if isinstance(a, np.ndarray)
        }
        return replace(self, origin=f"a sample of {self.origin.removeprefix('a sample of ')}", **arrays)

    def write(self, path: Path) -> None:
        write_arrays(path, **{**vars(self), "origin": np.array(self.origin)})

    @classmethod
    def read(cls, path: Path) -> "Workload":
        arrays = read_arrays(path)
        return cls(str(arrays.pop("origin")), arrays.pop("rows"), arrays.pop("labels", None), **arrays)


def run_target(
    folder: Path, workload: Workload, *, emulated: bool = False, profile: bool = False
) -> tuple[Result, Workload]:
    """One entry of results.json; and the workload, which a model folder adds its results to."""
    manifest = read_manifest(folder)
    if _is_slow_to_simulate(manifest) and len(workload.rows) > _SLOWLY_SIMULATED_ROWS:
        log.info("This core's C simulation is slow, so it gets a sample; `edge-ids evaluate` takes all rows")
        sample = workload.sample(_SLOWLY_SIMULATED_ROWS)
        return run_target(folder, sample, emulated=emulated, profile=profile)[0], workload
    log.info("Measuring %s on %s rows", manifest.target, f"{len(workload.rows):,}")
    with tempfile.TemporaryDirectory() as scratch:
        rows_file = Path(scratch) / "rows.npy"
        np.save(rows_file, workload.rows)
        if emulated:  # nothing is timed, and an emulated process cannot start another
            measured = measure(folder, rows_file, emulated, profile)
        else:
            try:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    measured = process.submit(measure, folder, rows_file, emulated, profile).result()
            except BrokenProcessPool:
                raise EdgeIdsError(
                    f"the process that measures {folder} died. Is there enough memory?"
                ) from None
    if manifest.target == "cpu":
        workload = replace(workload, reference_margins=measured.margins, reference_classes=measured.attacks)
    classes = measured.attacks * measured.verdicts
    agreement = class_agreement = None
    if workload.reference_margins is not None:
        reference = flags_above(workload.reference_margins, manifest.cut)
        agreement = float(np.mean(measured.verdicts == reference))
        class_agreement = float(np.mean(classes == workload.reference_classes * reference))
    labels = workload.labels
    result = {
        "target": manifest.target,
        "precision": manifest.details.get(
            "precision", "float32" if manifest.target == "cpu" else "fixed point"
        ),
        "rows": len(workload.rows),
        "data": workload.origin,
        "agreement": agreement,
        "class_agreement": class_agreement,
        "quality": None
        if labels is None
        else quality_of(manifest, labels, classes, to_scores(measured.margins)),
        "model_bytes": next(
            ((folder / name).stat().st_size for name in _MODEL_FILES if name in manifest.files), None
        ),
        **measured.figures,
        "outputs_sha256": _digest(measured.margins),
        "model": _describe_model(manifest),
        "machine": describe_machine(),
        "date": datetime.now(timezone.utc).isoformat(timespec="seconds"),
    }
    return result, workload


def _is_slow_to_simulate(manifest: Manifest) -> bool:
    """hls4ml's own layers simulate at tens of rows a second."""
    return manifest.backend == "fpga" and "twin.npz" not in manifest.files and not has_pynq()


def _digest(margins: np.ndarray) -> str:
    """Equal on two machines exactly when they computed the same bits."""
    return hashlib.sha256(np.ascontiguousarray(margins, "<f4").tobytes()).hexdigest()


def _describe_model(manifest: Manifest) -> dict[str, object]:
    return {
        "digest": manifest.source or manifest.digest,
        "features": len(manifest.columns),
        "classes": len(manifest.classes),
        "threshold": manifest.threshold,
        **{key: manifest.training.get(key) for key in ("arch", "data_set", "validation_fpr", "teacher")},
    }
