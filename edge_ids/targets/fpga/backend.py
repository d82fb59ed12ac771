"""An FPGA bundle on a machine without the board. The time that it takes is never the FPGA's."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from edge_ids.runtime.backend import Backend, flags_above
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.pynq_results import read_results, threshold_word
from edge_ids.targets.fpga.design import Design
from edge_ids.targets.fpga.hls_project import HlsSimulation
from edge_ids.targets.fpga.tools import VERILATOR
from edge_ids.targets.fpga.twin import TWIN, Twin
from edge_ids.targets.fpga.verilator import VerilatedAccelerator

_ROWS_AT_ONCE = 16384


class VerilogBackend(Backend):
    basis = "simulated"

    def __init__(self, design: Design, rtl: Path) -> None:
        self.accelerator = VerilatedAccelerator(rtl)
        self._rtl = rtl
        self.runtime = f"the whole accelerator under {VERILATOR.version()}"
        self._fraction = design.logit.fraction

    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return read_results(self._results(rows, 0), self._fraction)

    def flag(self, rows: np.ndarray, cut: float) -> np.ndarray:
        return self.infer_and_flag(rows, cut)[2]

    def infer_and_flag(self, rows: np.ndarray, cut: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        results = self._results(rows, threshold_word(cut, self._fraction))
        return *read_results(results, self._fraction), results["verdict"].copy()

    def _results(self, rows: np.ndarray, threshold: int) -> np.ndarray:
        """A long run is shared among one simulation for each core."""
        parts = np.array_split(rows, min(os.cpu_count() or 1, 1 + len(rows) // _ROWS_AT_ONCE))
        accelerators = [self.accelerator, *(VerilatedAccelerator(self._rtl) for _ in parts[1:])]
        with ThreadPoolExecutor(len(parts)) as threads:
            shares = threads.map(lambda one, part: one.results(part, threshold), accelerators, parts)
            return np.concatenate(list(shares))


class CoreBackend(Backend):
    """A model of the core, between NumPy's models of the encoder and the decision stage."""

    def __init__(self, design: Design, logits: Callable[[np.ndarray], np.ndarray], runtime: str) -> None:
        self._design, self._logits, self.runtime = design, logits, runtime

    def logits(self, rows: np.ndarray) -> np.ndarray:
        batches = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
        return np.concatenate([self._logits(self._design.fabric.codes(batch)) for batch in batches])

    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._design.decide(self.logits(rows))

    def infer_and_flag(self, rows: np.ndarray, cut: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        margins, attacks = self.infer(rows)
        return margins, attacks, flags_above(margins, cut)


def twin_backend(design: Design, twin: Twin) -> CoreBackend:
    def logits(codes: np.ndarray) -> np.ndarray:
        return design.logit.integers(twin.logits(codes * design.code.step))

    return CoreBackend(design, logits, "the fixed-point twin in NumPy")


def hls_backend(design: Design, folder: Path) -> CoreBackend:
    return CoreBackend(design, HlsSimulation(folder, design.outputs).logits, "the hls4ml C simulation")


def open_backend(folder: Path, manifest: Manifest) -> Backend:
    design = Design.of_bundle(manifest)
    if TWIN not in manifest.files:
        return hls_backend(design, folder / "hls")
    return (
        VerilogBackend(design, folder / "rtl")
        if VERILATOR.find()
        else twin_backend(design, Twin.load(folder))
    )
