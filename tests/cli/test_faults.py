"""Each writing command under a kill, a full disk, a read-only folder and a rival."""

import os
import random
import shutil
import subprocess
import sys
import time

import pytest

from edge_ids import Detector
from edge_ids.frontends.framework import keras
from edge_ids.report.results import read_results
from edge_ids.runtime.sealing import files_in
from tests.support import ROOT, refusal, run

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small file system needs root")
COMMANDS = ["train", "import", "export", "synth", "bench", "report"]


@pytest.fixture(scope="module")
def commands(workshop, flow_model, pi_bundle, tmp_path_factory):
    """Each command's words, and an earlier output of its kind."""
    mine = tmp_path_factory.mktemp("mine") / "mine.keras"
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]).save(mine)
    data, stated = workshop / "test.csv", ["--features", "rate,syn", "--scaling", "minmax"]
    report = mine.with_name("report")
    run("report", ROOT / "tests/stored/format-1/results.json", "--out", report)
    return {
        "train": (["train", data, "--epochs", 1], flow_model),
        "import": (["import", mine, "--data", data, *stated], flow_model),
        "export": (["export", "--model", flow_model], pi_bundle),
        "synth": (["synth", "--target", "pynq-z2"], pi_bundle),
        "bench": (["bench", pi_bundle], report),
        "report": (["report", report], report),
    }


def start(*words):
    command = [sys.executable, "-m", "edge_ids", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0)


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


def opens(folder):
    if (folder / "results.json").exists():
        return bool(read_results(folder)) and "</html>" in (folder / "report.html").read_text()
    return bool(Detector.load(folder).features)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_kill_leaves_a_whole_output(commands, tmp_path, name):
    words, earlier = commands[name]
    out, dice = shutil.copytree(earlier, tmp_path / "my résultats"), random.Random(name)
    for begun in (".edge-ids-draft-*", ".edge-ids-draft-*/*/*"):  # its workspace, then its first file
        stale = set(tmp_path.glob(begun))
        with start(*words, "--out", out) as process:
            while process.poll() is None and not set(tmp_path.glob(begun)) - stale:
                time.sleep(0.002)
            time.sleep(dice.uniform(0, 0.05))
            if process.poll() is None:
                os.killpg(process.pid, 9)
        assert process.returncode in (0, -9) and opens(out)
    assert len(list(tmp_path.glob(".edge-ids-draft-*"))) <= 1  # each run clears what the last one left


def test_two_commands_at_once_both_succeed(commands, tmp_path):
    rivals = [
        start(*commands["export"][0], "--target", pi, "--out", tmp_path / "pi") for pi in ("rpi4", "rpi5")
    ]
    assert [process.wait() for process in rivals] == [0, 0]
    assert opens(tmp_path / "pi") and os.listdir(tmp_path) == ["pi"]  # noqa: PTH208


@pytest.fixture
def disk(tmp_path):
    """A small file system, and a function that sets its options again."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", tmp_path], check=True)
    yield lambda options: subprocess.run(["mount", "-o", f"remount,{options}", tmp_path], check=True)
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@needs_root
@pytest.mark.parametrize("name", COMMANDS)
def test_a_full_or_read_only_disk_is_named_and_nothing_is_lost(commands, disk, tmp_path, name):
    words, earlier = commands[name]
    out = shutil.copytree(earlier, tmp_path / "out")
    disk(f"size={shutil.disk_usage(tmp_path).used + 4096}")
    assert "No space left on device" in refusal(*words, "--out", out)
    disk("ro")
    assert "Read-only file system" in refusal(*words, "--out", out)
    assert contents(out) == contents(earlier) and os.listdir(tmp_path) == ["out"]  # noqa: PTH208


@needs_root
def test_calibrating_on_a_full_disk_keeps_the_earlier_threshold(workshop, pi_bundle, disk, tmp_path):
    bundle = shutil.copytree(pi_bundle, tmp_path / "pi")
    run("calibrate", workshop / "train.csv", "--model", bundle, "--max-fpr", 0.05)
    before = contents(bundle)
    disk(f"size={shutil.disk_usage(tmp_path).used}")
    assert "No space left on device" in refusal("calibrate", workshop / "train.csv", "--model", bundle)
    assert contents(bundle) == before
