"""What a manifest says about an FPGA bundle, and the words that its accelerator takes and returns."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.fixed_point import Format

BITSTREAM = "overlay/edge_ids.bit"
OVERLAY_FILES = (BITSTREAM, "overlay/edge_ids.hwh")

# `attack` is the likeliest attack class whatever the verdict, or 0 for a row that was cut short.
RESULT = np.dtype([("margin", "<i2"), ("verdict", "i1"), ("attack", "u1")])


@dataclass(frozen=True)
class FpgaDetails:
    # "verilog": a compact model's twin, as Verilog and as an hls4ml core. "hls-twin": only the second.
    # "hls": hls4ml's own layers.
    core: str
    outputs: int
    code: Format  # of the inputs that the encoder gives the core
    logit: Format  # of the core's outputs, and of the margin in a result word
    clock_mhz: float
    cycles_per_row: float  # may be rough, since it only sets the driver's time-out


def threshold_word(cut: float, fraction: int) -> int:
    """The integer that a margin with `fraction` bits after the point exceeds just when it is above `cut`."""
    return math.floor(min(max(cut * 2.0**fraction, -(1 << 15) - 1), 1 << 15))


def read_results(results: np.ndarray, fraction: int) -> tuple[np.ndarray, np.ndarray]:
    """Margins and attack classes, in new arrays."""
    return results["margin"] * np.float32(2.0**-fraction), results["attack"].astype(np.intp)


def require_overlay(bundle: Path) -> None:
    for path in (bundle / name for name in OVERLAY_FILES):
        if not path.is_file():
            raise EdgeIdsError(f"{path} is missing. Run build.sh in the bundle on a machine with Vivado")
