"""What a manifest says about an FPGA bundle."""

from dataclasses import dataclass

from edge_ids.runtime.fixed_point import Format


@dataclass(frozen=True)
class FpgaDetails:
    core: str  # "verilog": the unrolled twin of a compact model. "hls": hls4ml's own layers.
    outputs: int
    code: Format  # of the inputs that the encoder gives the core
    logit: Format  # of the core's outputs, and of the margin in a result word
    clock_mhz: float
    cycles_per_row: float  # may be rough, since it only sets the driver's time-out
