"""What `classify` costs through the PYNQ driver: python -m benchmarks.driver

The DMA is a stand-in that completes at once, so neither the fabric's time nor pynq's own is counted.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from benchmarks import models
from edge_ids import Detector
from edge_ids.report.tables import as_markdown, number
from edge_ids.runtime.columns import Column
from edge_ids.runtime.fixed_point import Format
from edge_ids.runtime.fpga import FpgaDetails
from edge_ids.runtime.manifest import BINARY_CLASSES, Manifest

FEATURES = 42
# Enough calls in one timing that the clock's own cost is lost in them.
CALLS = {1: 500, 256: 200, 10_000: 10}


def instant_detector():
    sys.path.insert(0, str(models.ROOT / "tests/fpga/stand_ins"))
    from edge_ids.runtime.backends.pynq import PynqBackend

    columns = tuple(Column(f"f{index}") for index in range(FEATURES))
    details = FpgaDetails("verilog", 1, Format(6, 5), Format(16, 8), 100, FEATURES // 2)
    # The encoder is in the fabric, so the driver needs none.
    manifest = Manifest(columns, None, BINARY_CLASSES, 0.5, details=details)
    with tempfile.TemporaryDirectory() as scratch:
        bitstream = Path(scratch, "edge_ids.bit")
        bitstream.write_text("{}")
        return Detector(manifest, PynqBackend(bitstream, manifest))


def seconds_a_call(function, rows, calls):
    function(rows)  # to warm the caches
    start = time.thread_time()
    for _ in range(calls):
        function(rows)
    return (time.thread_time() - start) / calls


@click.command()
@click.option("--rounds", default=50, show_default=True, type=click.IntRange(1))
def main(rounds):
    detector = instant_detector()
    table = [["Batch", "µs a call", "ns a row"]]
    for batch, calls in CALLS.items():
        rows = np.random.default_rng(0).random((batch, FEATURES), np.float32)
        seconds = statistics.median(seconds_a_call(detector.classify, rows, calls) for _ in range(rounds))
        table.append([f"{batch:,}", number(1e6 * seconds), number(1e9 * seconds / batch)])
    print(as_markdown(table))


if __name__ == "__main__":
    main()
