"""Taking a bundle through Vitis HLS and Vivado, to a bitstream."""

import logging
import shutil
from pathlib import Path
from typing import Any

from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.targets.fpga import reports
from edge_ids.targets.fpga.board import Board
from edge_ids.targets.fpga.tools import VITIS, VIVADO, scratch_copy

log = logging.getLogger(__name__)


def require_tools(core: str) -> None:
    for tool in (VITIS, VIVADO) if core == "hls" else (VIVADO,):
        tool.require("--build")


def build(bundle: Path, core: str, board: Board, earlier: dict[str, Any]) -> dict[str, Any]:
    """Add overlay/ to the bundle. Returns the entries of fit.json that replace the `earlier` ones."""
    with scratch_copy(bundle) as scratch:
        if core == "hls":
            log.info("Running Vitis HLS")
            VITIS.run(["--mode", "hls", "--tcl", "build_core.tcl"], scratch / "hls")
        log.info("Running Vivado, which can take half an hour")
        VIVADO.run(["-mode", "batch", "-source", "vivado/build.tcl", "-tclargs", core], scratch)
        overlay = Path(shutil.copytree(scratch / "overlay", bundle / "overlay"))

    timing = reports.read_timing(overlay / "timing.rpt")
    if not timing.pop("met"):
        raise EdgeIdsError(
            f"the design fails timing at {board.clock_mhz:g} MHz, with a slack of "
            f"{timing['setup_slack_ns']} ns"
        )
    figures = board.judge(reports.read_utilization(overlay / "utilization.rpt"), whole_design=True)
    figures |= {
        "basis": "vivado",
        "core": core,
        "counted": f"These are the whole routed design with the {core} core, DMA and interconnect included.",
        "vivado": {**timing, "power_w": reports.read_power_w(overlay / "power.rpt")},
        "before_build": {
            key: earlier.get(key) for key in (*figures, "basis", "core", "cycles_per_row", "latency_cycles")
        },
    }
    if core == "hls":
        # What was measured on the Verilog core says nothing of this one.
        latency, interval = reports.read_hls_cycles(overlay / "csynth.xml")
        known = latency is not None and interval is not None
        figures["counted"] += " The cycles are that core's alone; encoder and decision add to its latency."
        figures |= {"cell_delay_ns": None, "cycles_basis": "vivado" if known else None}
        figures |= {
            "latency_cycles": latency if known else None,
            "cycles_per_row": interval if known else None,
        }
    return figures
