"""An FPGA bundle on a machine without the board. The time that it takes is never the FPGA's."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from edge_ids.runtime.backend import Backend
from edge_ids.runtime.fpga import MarginScale
from edge_ids.targets.fpga.shell import Shell
from edge_ids.targets.fpga.sim.verilator import VerilatedAccelerator, compile_accelerator
from edge_ids.targets.fpga.tools import VERILATOR

_ROWS_AT_ONCE = 16384


class VerilogBackend(Backend):
    basis = "simulated"

    def __init__(self, shell: Shell, rtl: Path) -> None:
        self._program = compile_accelerator(rtl)
        self._margin = MarginScale(shell.logit.step)
        self.accelerator = VerilatedAccelerator(self._program)
        self.runtime = f"the whole accelerator under {VERILATOR.version()}"

    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A long run is shared among one simulation for each core.
        parts = np.array_split(rows, min(os.cpu_count() or 1, 1 + len(rows) // _ROWS_AT_ONCE))
        accelerators = [self.accelerator, *(VerilatedAccelerator(self._program) for _ in parts[1:])]
        with ThreadPoolExecutor(len(parts)) as threads:
            results = np.concatenate(list(threads.map(VerilatedAccelerator.results, accelerators, parts)))
        return self._margin.read(results)


class CoreBackend(Backend):
    """A model of the core, between NumPy's models of the encoder and the decision stage."""

    def __init__(self, shell: Shell, core: Callable[[np.ndarray], np.ndarray], runtime: str) -> None:
        self._shell, self._core, self.runtime = shell, core, runtime

    def logits(self, rows: np.ndarray) -> np.ndarray:
        batches = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
        return np.concatenate([self._core(self._shell.encoder.codes(batch)) for batch in batches])

    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._shell.decide(self.logits(rows))
