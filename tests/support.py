"""Small generated tables, and ways to run the commands."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from edge_ids.cli.main import cli
from edge_ids.runtime.sealing import files_in

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public data in ../shared/data")

FEATURES = ["duration", "Bytes Out", "proto", "voltage", "rate", "syn"]


def flows(count, seed):
    """A flood is fast. A scan shows only in `voltage`, which has a large offset and a small spread."""
    random = np.random.default_rng(seed)
    label = random.choice(["benign", "flood", "scan"], count, p=[0.6, 0.25, 0.15])
    table = pd.DataFrame(
        {
            "id": np.arange(count),
            "duration": random.lognormal(0, 1, count).round(4),
            "Bytes Out": random.lognormal(7, 1.5, count).round().astype(int),
            "proto": random.choice(["tcp", "udp", "icmp", "télé"], count, p=[0.5, 0.3, 0.15, 0.05]),
            "voltage": (1000 + random.normal(np.where(label == "scan", 2.5, 0.8), 0.25)).round(4),
            "rate": random.lognormal(np.where(label == "flood", 7, 2), 0.8).round(2),
            "syn": random.integers(0, 2, count),
            "label": label,
        }
    )
    table.loc[random.random(count) < 0.02, "duration"] = np.nan
    table.loc[(label == "flood") & (random.random(count) < 0.05), "rate"] = np.inf
    return table


def harming_each_file(folder, harm):
    """Yields each file's name while that file alone is cut, flipped or removed."""
    for name in files_in(folder):
        whole = (folder / name).read_bytes()
        half = len(whole) // 2
        rest = b"" if harm == "cut" else bytes([whole[half] ^ 1]) + whole[half + 1 :]
        (folder / name).write_bytes(whole[:half] + rest)
        if harm == "remove":
            (folder / name).unlink()
        yield name
        (folder / name).write_bytes(whole)


def run(*arguments, exits=0):
    """A command, in this process. Anything but a clean exit with the expected code fails the test."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result


def refusal(*arguments, exits=1):
    """The one message of a command that must fail."""
    errors = [line for line in run(*arguments, exits=exits).stderr.splitlines() if line.startswith("Error:")]
    assert len(errors) == 1
    return errors[0]


def run_apart(*arguments, python=sys.executable, **options):
    command = [str(python), "-m", "edge_ids", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **{"check": True, **options})


def detect(model, *files):
    return pd.read_csv(io.StringIO(run("detect", *files, "--model", model).stdout))
