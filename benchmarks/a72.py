"""Instruction counts on an emulated Cortex-A72. Instructions are not cycles."""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.models import ROOT
from edge_ids.model.cache import cached
from edge_ids.remote.emulator import EmulatedPi
from edge_ids.targets.profile import all_profiles

QEMU = "qemu-execve-aarch64"  # conda-forge's build, which loads plugins


def count_instructions(jobs):
    """For each job of `routes.run_between_markers`, the instructions for one row."""
    qemu = shutil.which(QEMU) or sys.exit(
        f"A72 counts need {QEMU} from conda-forge on PATH; or pass --no-a72"
    )
    source, peer = Path(__file__).with_name("count_instructions.c"), f"onnxruntime=={version('onnxruntime')}"

    def build(folder):
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", folder / "count.so"], check=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*pip, "--platform=manylinux_2_28_aarch64", "--target", folder, peer], check=True)

    tools = cached("a72-tools", [source, peer], build)
    pi = EmulatedPi(all_profiles()["rpi4"], qemu=[qemu, "-plugin", str(tools / "count.so")])
    paths = [str(ROOT), str(tools)]
    start = f"import sys; sys.path += {paths}; import benchmarks.routes as r; r.run_jobs(sys.argv[1])"
    answer = pi.python("-c", start, json.dumps(jobs))
    totals = [int(total) for total in re.findall(r"^instructions (\d+)", answer.stderr, re.MULTILINE)]
    if answer.returncode or len(totals) != 2 * len(jobs):
        sys.exit(f"the emulated Pi failed (exit {answer.returncode}): {answer.stderr[-1000:]}")
    return [
        (end - begin) / job["calls"] / job["count"]
        for job, begin, end in zip(jobs, totals[::2], totals[1::2], strict=True)
    ]
