"""What Yosys makes of the accelerator on a 7-series part: its cells, and its longest path through them."""

import json
import re
from pathlib import Path
from typing import Any

from edge_ids.model.cache import cached
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.targets.fpga.design import TOP
from edge_ids.targets.fpga.tools import YOSYS, files_under, scratch_copy

_SCRIPT = f"""
synth_xilinx -top {TOP} -family xc7 -flatten -noiopad -noclkbuf -abc9
tee -q -o cells.json stat -json
read_verilog -lib -specify -overwrite +/xilinx/cells_sim.v
tee -q -o timing.txt sta
"""
# What each kind of cell takes. Inverters, shift registers and small memories all sit in LUTs.
_COSTS = {
    r"LUT[1-6]|INV|SRL16E|SRLC32E|RAM(32|64)X1S": ("lut", 1),
    r"RAM(32|64)X1D": ("lut", 2),
    r"RAM(32|64)M|RAM128X1D": ("lut", 4),
    r"FD[RSCP]E": ("ff", 1),
    r"DSP48E1": ("dsp", 1),
    r"RAMB18E1": ("bram36", 0.5),
    r"RAMB36E1": ("bram36", 1),
    r"CARRY4|MUXF[78]|\$scopeinfo": ("lut", 0),
}


def measure(rtl: Path) -> dict[str, Any]:
    def build(folder: Path) -> None:
        with scratch_copy(rtl) as scratch:
            sources = " ".join(path.relative_to(scratch).as_posix() for path in files_under(scratch, "*.v"))
            (scratch / "measure.ys").write_text(
                f"read_verilog -defer -I. -Icore {sources}{_SCRIPT}", encoding="utf-8"
            )
            YOSYS.run(["-q", "-s", "measure.ys"], scratch)
            for name in ("cells.json", "timing.txt"):
                (folder / name).write_bytes((scratch / name).read_bytes())

    folder = cached("yosys", [YOSYS.version(), _SCRIPT, *files_under(rtl, "*.v", "*.vh", "*.mem")], build)
    cells = json.loads((folder / "cells.json").read_bytes())["design"]["num_cells_by_type"]
    arrival_ps = re.search(
        r"Latest arrival time in .* is (\d+)", (folder / "timing.txt").read_text(encoding="utf-8")
    )
    return {**count_resources(cells), "cell_delay_ns": int(arrival_ps[1]) / 1000 if arrival_ps else None}


def count_resources(cells: dict[str, int]) -> dict[str, float]:
    totals: dict[str, float] = {"lut": 0, "ff": 0, "dsp": 0, "bram36": 0}
    for kind, count in cells.items():
        cost = next((cost for pattern, cost in _COSTS.items() if re.fullmatch(pattern, kind)), None)
        if cost is None:
            raise EdgeIdsError(f"Yosys used {count} cells of kind {kind}, whose size edge-ids does not know")
        totals[cost[0]] += cost[1] * count
    return totals
