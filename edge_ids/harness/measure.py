"""Measuring one model folder or bundle, in a process of its own."""

import json
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_ids.harness import machine
from edge_ids.runtime.detector import Detector

BATCH_ROWS = 256
_ALL_CORES_BATCH_ROWS = 4096  # threads need longer calls, to spend their time outside Python
_TIMED_ROWS = 8192
_SECONDS = 1.0  # for each figure
_MOST_CALLS = 20_000

_NO_SPEED: dict[str, Any] = dict.fromkeys(
    (
        "latency_us",
        "rows_per_s",
        "rows_per_s_all_cores",
        "batch_rows",
        "load_s",
        "peak_memory_mb",
        "throttled",
    )
)


class Measured(NamedTuple):
    figures: dict[str, Any]
    verdicts: np.ndarray
    attacks: np.ndarray  # the likeliest attack class, whatever the verdict
    margins: np.ndarray


def measure(folder: Path, rows_file: Path, emulated: bool, profile: bool) -> Measured:
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")  # as for every target
    before, start = machine.read_condition(), time.perf_counter()
    detector = Detector.load(folder)
    load_s = time.perf_counter() - start
    rows = np.load(rows_file, mmap_mode="r")
    backend, manifest = detector.backend, detector.manifest
    on_a_pi = manifest.backend == "litert" and machine.is_raspberry_pi()
    figures = {"basis": "device" if on_a_pi else backend.basis, "runtime": backend.runtime, **_NO_SPEED}
    fit = json.loads((folder / "fit.json").read_bytes()) if "fit.json" in manifest.files else None
    if emulated:
        figures["basis"] = "emulated"
    elif fit and backend.basis != "device":
        figures.update(_simulated_speed(fit))
    else:
        timed = np.resize(rows[:_TIMED_ROWS], (_TIMED_ROWS, rows.shape[1]))
        figures.update(_speed(detector, timed), load_s=load_s, peak_memory_mb=machine.peak_memory_mb())
        if manifest.backend == "litert":
            figures.update(_litert_figures(detector, folder, timed, profile))
        after = machine.read_condition()
        figures.update(
            condition={"before": before, "after": after}, throttled=machine.was_throttled(before, after)
        )
    if fit:
        figures["fit"] = fit
    if profile:
        figures["multiply_adds"] = manifest.details.get("multiply_adds")
    # The verdicts come from `flag`, which is what was timed.
    margins, attacks, verdicts = backend.infer_and_flag(np.asarray(rows), manifest.cut)
    return Measured(figures, verdicts, attacks, margins)


def _simulated_speed(fit: dict[str, Any]) -> dict[str, Any]:
    """From counted cycles alone: the time that a simulation takes says nothing about an FPGA."""
    if not fit.get("cycles_per_row"):
        return {}
    return {
        "basis": "simulated",
        "latency_us": dict.fromkeys(("p50", "p90", "p99"), fit["latency_cycles"] / fit["clock_mhz"]),
        "rows_per_s": 1e6 * fit["clock_mhz"] / fit["cycles_per_row"],
    }


def _call_times(
    call: Callable[[Any], object], arguments: Sequence[Any], seconds: float = _SECONDS
) -> list[float]:
    """Seconds for each call, over changing arguments, after a warm-up."""
    clock = time.perf_counter
    times: list[float] = []
    for share in (0.1, 1.0):
        times.clear()
        deadline = clock() + share * seconds
        for argument in cycle(arguments):
            start = clock()
            call(argument)
            end = clock()
            times.append(end - start)
            if end > deadline or len(times) == _MOST_CALLS:
                break
    return times


def _batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _rows_per_s(detector: Detector, rows: np.ndarray) -> float:
    return BATCH_ROWS / statistics.median(_call_times(detector.predict, _batches(rows, BATCH_ROWS)))


def _speed(detector: Detector, rows: np.ndarray) -> dict[str, Any]:
    latencies = np.percentile(_call_times(detector.predict, _batches(rows, 1)), (50, 90, 99))
    cores, batches = os.cpu_count() or 1, _batches(rows, _ALL_CORES_BATCH_ROWS)

    def work(deadline: float) -> int:
        done = 0
        while not done or time.perf_counter() < deadline:
            done += len(detector.predict(batches[done // _ALL_CORES_BATCH_ROWS % len(batches)]))
        return done

    with ThreadPoolExecutor(cores) as threads:
        for seconds in (0.1 * _SECONDS, _SECONDS):  # the first round warms up
            start = time.perf_counter()
            all_cores = sum(threads.map(work, [start + seconds] * cores)) / (time.perf_counter() - start)
    return {
        "latency_us": dict(zip(("p50", "p90", "p99"), (1e6 * latencies).tolist(), strict=True)),
        "rows_per_s": _rows_per_s(detector, rows),
        "rows_per_s_all_cores": all_cores,
        "batch_rows": BATCH_ROWS,
    }


def _litert_figures(detector: Detector, folder: Path, rows: np.ndarray, profile: bool) -> dict[str, Any]:
    from edge_ids.runtime.litert import FLOAT_TWIN, LiteRtBackend

    figures: dict[str, Any] = {}
    if (folder / FLOAT_TWIN).is_dir():
        figures["float32_rows_per_s"] = _rows_per_s(Detector.load(folder / FLOAT_TWIN), rows)
    backend = detector.backend
    if profile and isinstance(backend, LiteRtBackend):

        def us_per_row(count: int) -> dict[str, float]:
            session = backend.new_session(count)
            stages = {
                "encode": lambda batch: session.encode(batch, session.inputs),
                "invoke": lambda _: session.invoke(),
                "predict": detector.predict,
            }
            batches = _batches(rows, session.size)
            times = {
                name: statistics.median(_call_times(call, batches, _SECONDS / 3))
                for name, call in stages.items()
            }
            return {"batch_rows": session.size, **{name: 1e6 * t / session.size for name, t in times.items()}}

        figures["us_per_row"] = [us_per_row(1), us_per_row(BATCH_ROWS)]
    return figures
