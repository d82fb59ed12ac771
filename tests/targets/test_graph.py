"""The graph that a model folder stores: checked once against Keras, and all that later commands need."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from edge_ids import Detector, EdgeIdsError
from edge_ids.model.folder import ModelFolder
from edge_ids.model.graph_check import check_graph
from tests.support import ROOT, detect, flows, run_apart

TABLE = flows(500, seed=3)


def test_the_graph_follows_keras(flow_classes_model):
    graph, reference = Detector.load(flow_classes_model), Detector.load(flow_classes_model, quick=False)
    assert "Keras" in reference.backend.runtime and "Keras" not in graph.backend.runtime
    found, expected = graph.classify(TABLE), reference.classify(TABLE)
    assert np.array_equal(found.classes, expected.classes)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)


def test_a_graph_that_is_not_the_networks_is_refused(flow_model):
    model = ModelFolder(flow_model)
    check_graph(model.graph, model.manifest, model.validation)
    with pytest.raises(EdgeIdsError, match=r"misread the network.*another score"):
        check_graph(replace(model.graph, bias=model.graph.bias + 0.1), model.manifest, model.validation)


def test_on_a_new_machine_no_command_starts_tensorflow(workshop, flow_model, tmp_path):
    model, environment = (
        shutil.copytree(flow_model, tmp_path / "model"),
        {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")},
    )
    script = "from edge_ids.cli.main import cli; import sys; cli(standalone_mode=False); "
    script += "sys.exit('keras' in sys.modules)"
    for words in (
        *([command, workshop / "train.csv"] for command in ("detect", "evaluate", "calibrate")),
        ["export", "--out", tmp_path / "pi"],
    ):
        command = [sys.executable, "-c", script, *words, "--model", model]
        assert subprocess.run(command, capture_output=True, env=environment).returncode == 0, words


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small file system needs root")
def test_a_full_cache_disk_stops_nothing_and_leaves_nothing(tmp_path):
    stored = ROOT / "tests/stored/format-1"  # whose graph must be read into the cache
    expected = detect(stored / "model", stored / "rows.csv").to_csv(index=False, float_format="%.6f")
    for name in ("cache", "scratch"):
        (tmp_path / name).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "none", tmp_path / "cache"], check=True)
    try:
        env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "TMPDIR": str(tmp_path / "scratch")}
        assert (
            run_apart("detect", stored / "rows.csv", "--model", stored / "model", env=env).stdout == expected
        )
    finally:
        subprocess.run(["umount", "--lazy", tmp_path / "cache"], check=True)
    assert not list(tmp_path.glob("scratch/edge-ids-*"))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_scores_a_model_folder_and_is_told_that_keras_cannot(flow_model):
    graph, keras = Detector.load(flow_model), Detector.load(flow_model, quick=False)
    rows, context = ModelFolder(flow_model).validation.rows, multiprocessing.get_context("fork")
    answers = context.Queue()

    def child():
        answers.put([detector.predict(rows) for detector in (graph, Detector.load(flow_model))])
        with pytest.raises(EdgeIdsError) as refusal:
            keras.predict(rows)
        answers.put(str(refusal.value))

    (process := context.Process(target=child)).start()
    try:
        assert all(np.array_equal(found, keras.predict(rows)) for found in answers.get(timeout=60))
        assert "was forked" in answers.get(timeout=60)
    finally:
        process.kill()
