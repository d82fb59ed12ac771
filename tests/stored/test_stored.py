"""What a release wrote must open in every later one. Never write these files again."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge_ids import Detector
from edge_ids.runtime.manifest import read_manifest, write_calibration
from tests.support import run

STORED = Path(__file__).with_name("format-1")


def test_a_model_folder_of_format_1_scores_as_it_did_and_exports(tmp_path):
    rows = pd.read_csv(STORED / "rows.csv")
    _, classes, scores = (detector := Detector.load(STORED / "model")).classify(rows)
    assert scores == pytest.approx(rows.score, abs=1e-4)
    assert np.array(detector.classes)[classes].tolist() == rows["class"].tolist()
    run("export", "--model", STORED / "model", "--out", tmp_path / "pi")
    assert np.array_equal(Detector.load(tmp_path / "pi").classify(rows).classes, classes)


@pytest.mark.parametrize("kind", ["pi", "fpga"])
def test_a_bundle_of_format_1_gives_its_verdicts_and_is_measured(tmp_path, kind):
    shutil.unpack_archive(STORED / f"{kind}.tar.xz", bundle := tmp_path / kind)
    rows, detector = pd.read_csv(STORED / "rows.csv"), Detector.load(bundle)
    assert np.array(detector.classes)[detector.classify(rows).classes].tolist() == rows["class"].tolist()
    with np.load(bundle / "check.npz") as recorded:
        assert detector.scores(recorded["rows"]) == pytest.approx(recorded["scores"], abs=1e-9)
    run("bench", bundle, "--out", tmp_path / "report")
    (result,) = json.loads((tmp_path / "report/results.json").read_text())["results"]
    assert result["agreement"] >= 0.99 and result["quality"]["accuracy"] > 0.95 and result["rows_per_s"]


def test_a_calibration_from_today_is_read_by_the_program_in_a_format_1_bundle(tmp_path):
    shutil.unpack_archive(STORED / "pi.tar.xz", tmp_path)
    write_calibration(tmp_path, read_manifest(tmp_path), 0.25, {})
    script = "import sys; sys.path.insert(0, 'edge-ids.pyz'); import edge_ids; "
    script += "print('.pyz' in edge_ids.__file__, edge_ids.Detector.load('.').threshold)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "True 0.25\n"


def test_results_of_format_1_merge_whole(tmp_path):
    run("report", STORED / "results.json", "--out", tmp_path / "out")
    before, after = (
        json.loads((f / "results.json").read_text())["results"] for f in (STORED, tmp_path / "out")
    )
    assert after == before and len(before) == 3
    assert "pynq-z2 (simulated)" in (tmp_path / "out/report.html").read_text()
