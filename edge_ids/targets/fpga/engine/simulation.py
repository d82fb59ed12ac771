"""The engine under Verilator."""

import tempfile
from pathlib import Path

import numpy as np

from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.fpga import LOADS_IMAGE, image_checksum
from edge_ids.targets.fpga.engine.compiler import MOST_CYCLES
from edge_ids.targets.fpga.engine.machine import Sizes
from edge_ids.targets.fpga.engine.sources import write_rtl
from edge_ids.targets.fpga.sim.verilator import VerilatedAccelerator, beats_of, compile_accelerator


class VerilatedEngine(VerilatedAccelerator):
    def __init__(self, sizes: Sizes, patience: int = MOST_CYCLES) -> None:
        with tempfile.TemporaryDirectory(prefix="edge-ids-") as scratch:
            write_rtl(Path(scratch, "rtl"), sizes)
            super().__init__(compile_accelerator(Path(scratch, "rtl")), patience)

    def load(self, image: bytes, stalls_percent: tuple[int, int] = (0, 0)) -> int:
        """Returns the clocks that it took."""
        answers = self.stream(
            beats_of(np.frombuffer(image, "<f4")), 1, LOADS_IMAGE, stalls_percent=stalls_percent
        )
        if answers["result"].view("<u4").tolist() != [image_checksum(image)]:
            raise EdgeIdsError("the simulated engine did not take the model's image")
        return int(answers["cycle"][0])
