"""From a `compact` model to both cores, each checked against the twin bit for bit."""

import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.model.folder import ModelFolder
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.targets.fpga import yosys
from edge_ids.targets.fpga.backend import VerilogBackend, hls_backend, twin_backend
from edge_ids.targets.fpga.board import Board
from edge_ids.targets.fpga.design import Design
from edge_ids.targets.fpga.hls_project import write_project, write_test_data
from edge_ids.targets.fpga.hls_twin import twin_network
from edge_ids.targets.fpga.outcome import Outcome, comparison
from edge_ids.targets.fpga.sizing import Tuner, twin_design, twin_margins
from edge_ids.targets.fpga.tools import COMPILER, VERILATOR, YOSYS
from edge_ids.targets.fpga.twin import Twin
from edge_ids.targets.fpga.verilog import write_core

log = logging.getLogger(__name__)

_LEAST_AGREEMENT, _SAFE_AGREEMENT = 0.975, 0.985
_CHECKED_ROWS = 2000
_TIMED_ROWS = 201  # an even number of gaps, since rows of an odd length take turns


def build(
    model: ModelFolder,
    tuner: Tuner,
    board: Board,
    folder: Path,
    max_luts: int | None,
    min_accuracy: float | None,
) -> Outcome:
    if max_luts is not None:
        YOSYS.require("--max-luts")
        twin = tuner.within(min(max_luts, board.room("lut")), lambda twin: _count_luts(model, twin, folder))
    else:
        twin = tuner.default(board) if min_accuracy is None else tuner.reaching(min_accuracy, board)
    sample = model.validation
    compared = comparison(sample, twin_margins(model.manifest, twin, sample), model.manifest.cut)
    source = "generated" if sample.labels is None else "validation"
    finding = (
        f"The fixed-point twin, which both cores compute, agrees with the CPU reference on "
        f"{compared['agreement']:.2%} of {len(sample.rows):,} {source} rows"
    )
    if compared["agreement"] < _LEAST_AGREEMENT and max_luts is None and min_accuracy is None:
        raise EdgeIdsError(
            f"{finding}, and {_LEAST_AGREEMENT:.1%} is needed. Many rows lie close to the threshold: "
            f"train on more rows, or accept the difference with --max-luts {board.room('lut'):.0f}"
        )
    checks = [f"{finding}."]
    if compared["agreement"] < _SAFE_AGREEMENT:
        checks.append(
            "A design this far from its model can lose much more on other traffic: `evaluate` it there."
        )

    design = _write_rtl(model, twin, folder)
    twin.save(folder)
    asked = {"max_luts": max_luts, "min_accuracy": min_accuracy}
    outcome = Outcome(design, twin_backend(design, twin), {"core": "verilog", **asked, **compared}, checks)
    with ThreadPoolExecutor(1) as pool:  # Yosys takes as long as all the rest
        counting = pool.submit(_count, board, folder) if YOSYS.find() else None
        _check_cores(outcome, twin, sample.rows, board, folder)
        if counting:
            outcome.figures |= counting.result()
        else:
            outcome.unchecked.append(YOSYS.absence("Counting resources"))
    return outcome


def _write_rtl(model: ModelFolder, twin: Twin, folder: Path) -> Design:
    design = twin_design(model.manifest, twin)
    shutil.rmtree(folder / "rtl", ignore_errors=True)
    design.write_rtl(folder / "rtl")
    write_core(twin, folder / "rtl" / "core")
    return design


def _count_luts(model: ModelFolder, twin: Twin, folder: Path) -> float:
    _write_rtl(model, twin, folder)
    luts = float(yosys.measure(folder / "rtl")["lut"])
    log.info("Yosys counts %s LUTs for it", f"{luts:,.0f}")
    return luts


def _count(board: Board, folder: Path) -> dict[str, Any]:
    log.info("Counting resources with Yosys")
    figures = board.judge(yosys.measure(folder / "rtl"))
    if not figures["fits"]:
        raise EdgeIdsError(
            f"the accelerator does not fit: Yosys counts {board.excess(figures)}. Lower --max-luts"
        )
    counted = (
        "These are the encoder, stream logic and Verilog core, without DMA and interconnect. "
        "The hls4ml core's size will differ."
    )
    return {**figures, "basis": "yosys", "counted": counted}


def _check_cores(outcome: Outcome, twin: Twin, sample_rows: np.ndarray, board: Board, folder: Path) -> None:
    design = outcome.design
    rows = np.concatenate([sample_rows[:_CHECKED_ROWS], _stress_rows(sample_rows)])
    reference = twin_backend(design, twin)
    logits = reference.logits(rows)

    log.info("Writing the hls4ml project, and compiling its C simulation")
    write_project(twin_network(twin), design, board, folder / "hls")
    write_test_data(design, rows[:64], logits[:64], folder / "hls")
    if COMPILER.find():
        found = hls_backend(design, folder / "hls").logits(rows)
        outcome.checks.append(_require_equal("The hls4ml C simulation", found, logits))
    else:
        outcome.unchecked.append(COMPILER.absence("Simulating either core"))
        return

    if not VERILATOR.find():
        outcome.unchecked.append(VERILATOR.absence("Checking the Verilog and counting cycles"))
        return
    log.info("Simulating the Verilog with Verilator")
    verilog = VerilogBackend(design, folder / "rtl")
    found, expected = np.column_stack(verilog.infer(rows)), np.column_stack(design.decide(logits))
    outcome.checks.append(_require_equal("The Verilog accelerator", found, expected))
    latency, cycles = verilog.accelerator.cycles(np.resize(rows, (_TIMED_ROWS, design.features)))
    outcome.figures |= {"cycles_basis": "simulated", "cycles_per_row": cycles, "latency_cycles": latency}


def _stress_rows(rows: np.ndarray) -> np.ndarray:
    """Real values in unreal company, and random bits with their NaNs, which reach the saturating cases."""
    random = np.random.default_rng(0)
    shuffled = random.permuted(np.resize(rows, (_CHECKED_ROWS // 2, rows.shape[1])), axis=0)
    return np.concatenate(
        [shuffled, random.integers(1 << 32, size=shuffled.shape, dtype=np.uint32).view(np.float32)]
    )


def _require_equal(what: str, found: np.ndarray, expected: np.ndarray) -> str:
    if wrong := np.count_nonzero((found != expected).any(axis=1)):
        raise EdgeIdsError(f"{what} differs from the fixed-point twin on {wrong:,} of {len(found):,} rows")
    return f"{what} equals the twin bit for bit on {len(found):,} rows."
