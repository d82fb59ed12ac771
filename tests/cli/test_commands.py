import json
import select
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from edge_ids import Detector
from edge_ids.runtime.publish import files_in
from tests.support import detect, flows, refusal, run


def test_help_imports_nothing_heavy():
    script = "import sys; from edge_ids.cli.main import cli; "
    script += "cli(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "train" in loaded and not {"numpy", "tensorflow", "polars", "sklearn", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("fixture", ["flow_model", "pi_bundle", "onnx_bundle"])
def test_detect_and_evaluate_on_a_model_and_each_bundle(request, workshop, fixture):
    model, table = request.getfixturevalue(fixture), pd.read_csv(workshop / "test.csv")
    lines = detect(model, workshop / "test.csv", workshop / "test.csv")
    verdicts, _, scores = Detector.load(model).classify(pd.concat([table, table]))
    assert list(lines) == ["row", "verdict", "class", "score"] and lines.row.tolist() == list(range(1200))
    assert np.array_equal(lines.verdict, verdicts) and np.allclose(lines.score, scores, atol=2e-6)
    assert np.array_equal(lines["class"], np.where(verdicts, "attack", "benign"))
    result = run("evaluate", workshop / "test.csv", "--model", model, "--json")
    assert json.loads(result.stdout)["accuracy"] == np.mean(verdicts[:600] == (table.label != "benign"))
    assert f"Model: {model}" in result.stderr


def test_evaluate_counts_an_attack_that_the_model_has_no_name_for(flow_classes_model, tmp_path):
    table = flows(300, seed=8)
    table.loc[:9, "label"] = "worm"
    table.assign(label=table.label.str.upper()).to_csv(tmp_path / "t.csv", index=False)
    result = run(
        "evaluate", tmp_path / "t.csv", "--model", flow_classes_model, "--json", "--plots", tmp_path / "plots"
    )
    quality = json.loads(result.stdout)
    assert quality["macro_f1"] == pytest.approx(
        f1_score(table.label, detect(flow_classes_model, tmp_path / "t.csv")["class"], average="macro")
    )
    assert quality["per_class"][-1]["rows"] == 10 and len(files_in(tmp_path / "plots")) == 3


def test_another_word_for_benign_is_not_scored_as_an_attack(pi_bundle, tmp_path):
    table, words = flows(300, seed=8), ("evaluate", tmp_path / "t.csv", "--model", pi_bundle, "--json")
    table.replace({"benign": "legit"}).to_csv(tmp_path / "t.csv", index=False)
    assert "training had no 'legit'" in refusal(*words)
    assert json.loads(run(*words, "--benign", "legit").stdout)["accuracy"] > 0.95
    table[table.label != "benign"].to_csv(tmp_path / "t.csv", index=False)
    assert json.loads(run(*words).stdout)["attack_share"] == 1
    table.assign(label="worm").to_csv(tmp_path / "t.csv", index=False)
    assert json.loads(run(*words, "--benign", "benign").stdout)["attack_share"] == 1


def test_class_names_stay_text_in_csv(tmp_path):
    flows(600, seed=0).replace({"flood": "=1+1", "scan": 'a,"b"'}).to_csv(tmp_path / "t.csv", index=False)
    run("train", tmp_path / "t.csv", "--classes", "attack", "--epochs", 3, "--out", tmp_path / "m")
    assert set(detect(tmp_path / "m", tmp_path / "t.csv")["class"]) == {"benign", "'=1+1", 'a,"b"'}


@pytest.mark.parametrize("command", ["detect", "evaluate"])
def test_bad_input_gets_one_message_and_no_output(command, workshop, pi_bundle, tmp_path):
    pd.read_csv(workshop / "test.csv").drop(columns=["syn", "rate"]).to_csv(tmp_path / "few.csv", index=False)
    assert "none.csv does not exist" in refusal(command, tmp_path / "none.csv", "--model", pi_bundle)
    assert "has no manifest.json" in refusal(command, workshop / "test.csv", "--model", tmp_path)
    both = (command, workshop / "test.csv", tmp_path / "few.csv", "--model", pi_bundle)
    assert "few.csv lacks 2 of the 6 columns needed: rate, syn" in refusal(*both)
    assert run(*both, exits=1).stdout == ""


def test_detect_answers_a_pipe_as_its_rows_arrive(workshop, pi_bundle):
    header, *lines = (workshop / "test.csv").read_bytes().splitlines(keepends=True)
    expected = run("detect", workshop / "test.csv", "--model", pi_bundle).stdout_bytes.splitlines(True)
    command = [sys.executable, "-m", "edge_ids", "detect", "-", "--model", pi_bundle]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            for sent, answers in (
                (header + lines[0] + lines[1][:9], expected[:2]),
                (lines[1][9:], expected[2:3]),
            ):
                process.stdin.write(sent)
                for answer in answers:
                    assert (
                        select.select([process.stdout], [], [], 60)[0] and process.stdout.readline() == answer
                    )
        finally:
            process.terminate()
        assert process.wait(10) == 143


def test_a_benign_label_that_no_row_has_is_refused(workshop, pi_bundle):
    words = ("evaluate", workshop / "test.csv", "--model", pi_bundle, "--benign", "nosuch")
    assert "no row has the label 'nosuch'" in refusal(*words)


def test_targets_lists_every_profile():
    assert {"onnx:", "rpi4:", "rpi5:", "pynq-z2:"} <= set(run("targets").stdout.split())
