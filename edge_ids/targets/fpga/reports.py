"""One small reader for each report of Vivado and Vitis HLS."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from edge_ids.runtime.errors import EdgeIdsError

_SITES = {"lut": "Slice LUTs", "ff": "Slice Registers", "dsp": "DSPs", "bram36": "Block RAM Tile"}


def read_utilization(path: Path) -> dict[str, float]:
    used = {name: _table_value(path, site) for name, site in _SITES.items()}
    return {name: int(count) if count.is_integer() else count for name, count in used.items()}


def read_power_w(path: Path) -> float:
    return _table_value(path, "Total On-Chip Power (W)")


def read_timing(path: Path) -> dict[str, Any]:
    number = r"(-?\d+\.\d+)"
    # Setup slack and its total, two counts of endpoints, and then hold slack.
    row = _find(
        path,
        rf"Design Timing Summary[-|\s]+WNS\(ns\).*\n[- ]+\n\s*{number}\s+\S+\s+\d+\s+\d+\s+{number}",
        "timing summary",
    )
    met = "All user specified timing constraints are met." in row.string
    return {"setup_slack_ns": float(row[1]), "hold_slack_ns": float(row[2]), "met": met}


def read_hls_cycles(path: Path) -> tuple[int | None, int | None]:
    """The core's worst latency and interval; None where Vitis HLS cannot tell."""
    try:
        summary = ElementTree.parse(path).find("PerformanceEstimates/SummaryOfOverallLatency")
    except ElementTree.ParseError:
        summary = None
    if summary is None:
        raise EdgeIdsError(f"{path.name} has no latency summary that edge-ids can read")
    latency, interval = (summary.findtext(name, "") for name in ("Worst-caseLatency", "Interval-max"))
    return int(latency) if latency.isdigit() else None, int(interval) if interval.isdigit() else None


def _table_value(path: Path, label: str) -> float:
    return float(_find(path, rf"(?m)^\| {re.escape(label)}\*? *\| *(\d[\d.]*)", f"row for {label}")[1])


def _find(path: Path, pattern: str, what: str) -> re.Match[str]:
    match = re.search(pattern, path.read_text(encoding="utf-8", errors="replace"))
    if match is None:
        raise EdgeIdsError(f"{path.name} has no {what} that edge-ids can read")
    return match
