"""The driver on AMD's own pynq releases, under a board's Python."""

import os
import shutil
import struct
import subprocess

import pytest

from edge_ids.targets.fpga.sim.verilator import compile_accelerator
from tests.fpga.making import STAND_INS, needs_verilator
from tests.support import ROOT

TOOLS = ROOT / ".tools"
# A .bit file's header, and then its last field: a length and that many bytes.
BITSTREAM = struct.pack(">h9sh", 9, b"", 1) + b"e" + struct.pack(">i4s", 4, b"")


@needs_verilator
@pytest.mark.parametrize("version", ["3.0.1", "3.1.2", "4.0.0"])
def test_the_bundle_passes_its_self_test_at_its_own_clock(version, bundle_copy, tmp_path):
    check_self_test(version, bundle_copy, tmp_path)


def check_self_test(version, bundle_copy, tmp_path):
    release = TOOLS / f"pynq/pynq-{version}"
    if not release.exists():
        pytest.skip("needs pynq: run scripts/setup-tools.sh --tests")
    (bundle_copy / "overlay").mkdir()
    (bundle_copy / "overlay/edge_ids.bit").write_bytes(BITSTREAM)
    shutil.copy(STAND_INS / "system.hwh", bundle_copy / "overlay/edge_ids.hwh")
    # pynq keeps the fabric's state among its own files.
    release = shutil.copytree(release, tmp_path / "release")
    path = [release, TOOLS / "pynq/common", STAND_INS, bundle_copy / "edge-ids.pyz"]
    command = [TOOLS / "pynq-python/bin/python", "-m", "zynq", compile_accelerator(bundle_copy / "rtl")]
    done = subprocess.run(
        [*command, "self-test"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert f"check vectors match on the FPGA, through pynq {version}" in done.stdout
    assert "Downloaded at 100 MHz" in done.stderr
