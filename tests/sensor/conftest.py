import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from edge_ids.cli.main import cli
from edge_ids.traffic.benign import household
from edge_ids.traffic.wire import write_pcap
from edge_ids.training import captures as training_captures
from tests.sensor.namespaces import connected

CAPTURES = Path(__file__).resolve().parents[3] / "shared/data/captures"


@pytest.fixture(scope="session")
def captures():
    if not CAPTURES.is_dir():
        pytest.skip("needs the real captures in ../shared/data/captures")
    return CAPTURES


def limit_rows(monkeypatch, count):
    monkeypatch.setattr(training_captures, "_TRAINING_ROWS", count)
    monkeypatch.setattr(training_captures, "_VALIDATION_ROWS", count // 2)


@pytest.fixture
def few_rows(monkeypatch):
    limit_rows(monkeypatch, 4000)


def succeed(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Trained as a home user would, on benign captures alone; but briefly."""
    root, rng = tmp_path_factory.mktemp("home"), np.random.default_rng(0)
    (root / "benign").mkdir()
    write_pcap(root / "benign/home.pcap", [household(rng, 20_000)], 96)
    with pytest.MonkeyPatch.context() as monkeypatch:
        limit_rows(monkeypatch, 16_000)
        succeed("train", root / "benign", "--epochs", 8, "--out", root / "model")
    return root / "model"


@pytest.fixture(scope="session")
def bundle(model):
    succeed("export", "--target", "rpi4", "--model", model, "--out", model.with_name("rpi4"))
    return model.with_name("rpi4")


@pytest.fixture
def cable(tmp_path):
    if os.geteuid():
        pytest.skip("making network namespaces needs root")
    with connected(tmp_path) as cable:
        yield cable
