"""What a `Detector` needs from the thing that runs its model, and where each such thing lives."""

import importlib
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np

from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import Manifest

# Each module has `open_backend(folder, manifest) -> Backend`, and is imported on first use.
_MODULES = {
    "keras": "edge_ids.model.reference",
    "keras-quick": "edge_ids.targets.tflite.quick",
    "litert": "edge_ids.runtime.litert",
    "onnx": "edge_ids.targets.onnx.backend",
    "fpga-simulation": "edge_ids.targets.fpga.backend",
    "pynq": "edge_ids.runtime.pynq",
}


class Backend(ABC):
    """Takes C-contiguous float32 rows, at least one. Safe to call from several threads."""

    basis = "host"  # of the figures measured through it
    runtime = ""  # the software that runs the model, with its version
    check_tolerance: float | None = None  # replaces the manifest's, for a runtime that rounds differently

    @abstractmethod
    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's margin and likeliest attack class, as `scoring.read_logits` defines them."""

    def flag(self, rows: np.ndarray, cut: float) -> np.ndarray:
        """int8: 1 where the margin is above `cut`. Override it where verdicts alone come cheaper."""
        return flags_above(self.infer(rows)[0], cut)

    def infer_and_flag(self, rows: np.ndarray, cut: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Override it where one slow run gives both."""
        return *self.infer(rows), self.flag(rows, cut)

    def row_flagger(self, cut: float) -> Callable[[np.ndarray], np.ndarray]:
        """`flag` for one row with any strides. Override it where Python's own overhead counts."""
        return lambda row: self.flag(np.ascontiguousarray(row), cut)


def flags_above(margins: np.ndarray, cut: float) -> np.ndarray:
    # In float64, which NumPy 1 and 2 treat alike.
    return (np.asarray(margins, np.float64) > cut).view(np.int8)


def has_pynq() -> bool:
    return importlib.util.find_spec("pynq") is not None


def open_backend(folder: Path, manifest: Manifest, quick: bool = False) -> Backend:
    name = "keras-quick" if quick and manifest.backend == "keras" else manifest.backend
    if name == "fpga":
        name = "pynq" if has_pynq() else "fpga-simulation"
    try:
        module = importlib.import_module(_MODULES[name])
    except ModuleNotFoundError as error:
        raise EdgeIdsError(
            f"{folder} runs on the {name} backend, which is not installed here ({error})"
        ) from None
    backend: Backend = module.open_backend(folder, manifest)
    return backend
