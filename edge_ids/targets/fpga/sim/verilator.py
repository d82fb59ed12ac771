"""The whole accelerator under Verilator, clock by clock."""

import shutil
from pathlib import Path

import numpy as np

from edge_ids.assets import FIRMWARE
from edge_ids.model.cache import cached
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.fpga import RESULT
from edge_ids.targets.fpga.shell import TOP
from edge_ids.targets.fpga.sim.process import Simulation
from edge_ids.targets.fpga.tools import VERILATOR, files_under, scratch_copy

# As in stream_bench.cpp.
BEAT = np.dtype([("data", "<u8"), ("keep", "<u4"), ("last", "<u4")])
ANSWER = np.dtype([("result", RESULT), ("last", "<u4"), ("cycle", "<u8")])

_BENCH = FIRMWARE / "sim" / "stream_bench.cpp"
_PROGRAM = "simulation"
_ROWS_AT_ONCE = 4096
_OPTIONS = (
    *("--cc", "--exe", "--build", "--top-module", TOP, "-Icore", "-o", _PROGRAM),
    *("-O3", "--x-assign", "fast", "--x-initial", "unique", "--output-split", "0"),
    *("-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0"),
    # Generated Verilog names lint rules that older releases do not know.
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "-Wfuture-UNUSEDSIGNAL", "-Wfuture-WIDTHTRUNC"),
)


def beats_of(words: np.ndarray) -> np.ndarray:
    """One batch of float32 values, as the DMA sends it."""
    data = np.ascontiguousarray(words, np.float32).tobytes()
    beats = np.zeros(-(-len(data) // 8), BEAT)
    beats["data"] = np.frombuffer(data.ljust(8 * len(beats), b"\xff"), "<u8")
    beats["keep"] = 0xFF
    beats["keep"][-1], beats["last"][-1] = 0x0F if len(data) % 8 else 0xFF, 1
    return beats


def compile_accelerator(rtl: Path) -> Path:
    def build(folder: Path) -> None:
        with scratch_copy(rtl) as scratch:
            shutil.copyfile(_BENCH, scratch / _BENCH.name)
            sources = [path.relative_to(scratch) for path in files_under(scratch, "*.v", "*.cpp")]
            VERILATOR.run([*_OPTIONS, *sources], scratch)
            for path in (scratch / "obj_dir" / _PROGRAM, *scratch.glob("*.mem")):
                shutil.copy(path, folder)

    sources = [_BENCH, *files_under(rtl, "*.v", "*.vh", "*.mem")]
    return cached("verilator", [VERILATOR.version(), *_OPTIONS, *sources], build) / _PROGRAM


class VerilatedAccelerator:
    def __init__(self, program: Path, patience: int = 2000) -> None:
        """After `patience` clocks without a transfer, the streams count as silent."""
        self._simulation, self._patience = Simulation(program), patience

    def stream(
        self,
        beats: np.ndarray,
        expected: int,
        threshold: int = 0,
        *,
        stalls_percent: tuple[int, int] = (0, 0),
        seed: int = 0,
        reset_first: bool = False,
    ) -> np.ndarray:
        """Send the beats, and collect answers until `expected` have come or the streams fall silent."""
        request = [len(beats), threshold, expected, self._patience, *stalls_percent, seed, reset_first]
        with self._simulation.lock:
            self._simulation.send(np.array(request, "<i4").tobytes() + beats.tobytes())
            count, _identity = np.frombuffer(self._simulation.receive(8), "<u4").tolist()
            return np.frombuffer(self._simulation.receive(count * ANSWER.itemsize), ANSWER)

    def results(self, rows: np.ndarray, threshold: int = 0) -> np.ndarray:
        batches = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
        return np.concatenate([self._batch(batch, threshold)["result"] for batch in batches])

    def cycles(self, rows: np.ndarray) -> tuple[int, float]:
        """Clocks from a lone row's first beat to its result, both counted; and clocks a row in a batch."""
        arrivals = self._batch(rows)["cycle"]
        return int(self._batch(rows[:1])["cycle"][0]), float(arrivals[-1] - arrivals[0]) / (len(rows) - 1)

    def _batch(self, rows: np.ndarray, threshold: int = 0) -> np.ndarray:
        answers = self.stream(beats_of(rows), len(rows), threshold)
        if np.flatnonzero(answers["last"]).tolist() != [len(rows) - 1]:
            raise EdgeIdsError(
                f"the simulated accelerator did not end a batch of {len(rows)} rows at its last result"
            )
        return answers
