"""What either route to an accelerator hands back, and the form of fit.json."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edge_ids.runtime.backend import Backend
from edge_ids.runtime.stored import Sample
from edge_ids.targets.fpga.board import RESOURCES, Board
from edge_ids.targets.fpga.design import Design


@dataclass
class Outcome:
    design: Design
    backend: Backend  # scores the check vectors
    figures: dict[str, Any]  # entries of fit.json
    checks: list[str] = field(default_factory=list)  # what was shown, in words
    unchecked: list[str] = field(default_factory=list)  # what could not be, and how to change that


def comparison(sample: Sample, margins: np.ndarray, cut: float) -> dict[str, Any]:
    """The entries of fit.json that set a design's margins for these rows beside the reference's."""
    rates = {"design": sample.rates(margins, cut), "reference": sample.rates(sample.reference_margins, cut)}
    return {
        "agreement": sample.agreement(margins, cut),
        "validation": None if sample.labels is None else rates,
    }


def fit_report(outcome: Outcome, board: Board) -> dict[str, Any]:
    """Every key is always there, and null where nothing measured it."""
    keys = (
        "basis",
        "fits",
        *RESOURCES,
        "margin",
        "cell_delay_ns",
        "cycles_basis",
        "cycles_per_row",
        "latency_cycles",
    )
    fit = {**dict.fromkeys(keys), **outcome.figures}
    cycles, latency = fit["cycles_per_row"], fit["latency_cycles"]
    return fit | {
        "clock_mhz": board.clock_mhz,
        "rows_per_s": round(board.clock_mhz * 1e6 / cycles) if cycles else None,
        "latency_us": latency / board.clock_mhz if latency else None,
        "part": board.part,
        "available": board.resources,
        "reserved": board.reserved,
        "checks": outcome.checks,
        "unchecked": outcome.unchecked,
    }


def describe(fit: dict[str, Any]) -> list[str]:
    lines = []
    if fit["basis"]:
        shares = (
            f"{fit[name]:,g} {words} ({fit[name] / fit['available'][name]:.0%})"
            for name, words in RESOURCES.items()
        )
        verdict = "Fits" if fit["fits"] else "Does not fit"
        if fit["basis"] == "estimated":
            verdict = "Likely to fit" if fit["fits"] else "Not likely to fit"
        beside = (
            "" if fit["fits"] else f" DMA and interconnect are allowed {fit['reserved']['lut']:,} LUTs more."
        )
        lines += [
            f"{verdict} the {fit['part']} (basis: {fit['basis']}): {', '.join(shares)}.{beside}",
            fit["counted"],
        ]
    if fit["cell_delay_ns"]:
        lines.append(
            f"Longest path through cells, before routing: {fit['cell_delay_ns']:.2f} ns (basis: yosys)."
        )
    if fit["cycles_per_row"]:
        lines.append(
            f"At {fit['clock_mhz']:g} MHz (basis: {fit['cycles_basis']}): "
            f"{fit['rows_per_s']:,} rows a second, and a latency of {fit['latency_cycles']:,} cycles."
        )
    if vivado := fit.get("vivado"):
        lines.append(
            f"Timing is met with {vivado['setup_slack_ns']} ns to spare, at "
            f"{vivado['power_w']} W (basis: vivado)."
        )
    if rates := fit["validation"]:
        pairs = (
            f"{words} {rates['design'][name]:.2%} ({rates['reference'][name]:.2%})"
            for name, words in {"accuracy": "accuracy", "recall": "recall", "fpr": "FPR"}.items()
            if rates["design"][name] is not None
        )
        lines.append(f"On validation rows, with the float model's in brackets: {', '.join(pairs)}.")
    return [*lines, *fit["checks"], *(f"Not checked: {text}" for text in fit["unchecked"])]
