"""The PYNQ driver's own cost beside one copy of the rows: python -m benchmarks.driver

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
from edge_ids.runtime.manifest import BINARY_CLASSES, Manifest

FEATURES = 42
# Enough calls in one timing that the clock's own cost is lost in them.
CALLS = {1: 500, 256: 200, 10_000: 10}


def instant_detector():
    sys.path.insert(0, str(models.ROOT / "tests/fpga/stand_ins"))
    from edge_ids.runtime.backends.pynq import PynqBackend

    columns = tuple(Column(f"f{index}") for index in range(FEATURES))
    details = {"logit": {"fraction": 8}, "clock_mhz": 100, "cycles_per_row": FEATURES // 2}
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


def compare(detector, batch, rounds):
    """Median nanoseconds a row of a copy and of `predict`, and the median of their ratio."""
    rows = np.random.default_rng(0).random((batch, FEATURES), np.float32)
    detector.predict(rows)
    # Into the buffer that the driver fills, since the speed of a copy depends on where its pages lie.
    copied = detector.backend._latest.rows

    def copy(rows):
        copied[...] = rows

    pairs = [
        [1e9 * seconds_a_call(function, rows, CALLS[batch]) / batch for function in (copy, detector.predict)]
        for _ in range(rounds)
    ]
    copy_ns, driver_ns = map(statistics.median, zip(*pairs, strict=True))
    return copy_ns, driver_ns, statistics.median(driver / copy for copy, driver in pairs)


@click.command()
@click.option("--rounds", default=300, show_default=True, type=click.IntRange(1))
def main(rounds):
    detector = instant_detector()
    table = [["Batch", "One copy, ns a row", "Driver, ns a row", "Above one copy", "Above it, µs a call"]]
    for batch in CALLS:
        copy, driver, ratio = compare(detector, batch, rounds)
        extra_us = (ratio - 1) * copy * batch / 1e3
        table.append([f"{batch:,}", number(copy), number(driver), f"{ratio - 1:,.1%}", number(extra_us)])
    print(as_markdown(table))


if __name__ == "__main__":
    main()
