"""Models other than `compact`, through hls4ml's own layers, against Keras."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest

from edge_ids import Detector
from edge_ids.frontends.keras_reader import read_network
from edge_ids.harness import run as harness
from edge_ids.ir.folding import fold
from edge_ids.model.framework import keras
from edge_ids.runtime.errors import EdgeIdsError, UsageError
from edge_ids.runtime.manifest import read_manifest
from edge_ids.targets.fpga.estimate import fit_to
from edge_ids.targets.fpga.hls_layers import LayerWriter
from edge_ids.targets.fpga.hls_ranges import measure_peaks
from edge_ids.targets.fpga.synth import synthesize
from edge_ids.training.architectures import build_network
from tests.fpga.making import BOARD, PROFILE, network_of, scale_encoder, write_model

layers = keras.layers
INPUTS = 10


def chain(tensor, *steps):
    for step in steps:
        tensor = step(tensor)
    return tensor


def normalised():
    spread = keras.initializers.RandomUniform(0.5, 1.5)
    return layers.BatchNormalization(beta_initializer="random_normal", moving_variance_initializer=spread)


def like_the_papers(rows):
    summary = chain(
        rows,
        layers.Conv1D(4, 3, padding="same", activation="relu"),
        normalised(),
        layers.AveragePooling1D(2),
        layers.Conv1D(4, 2, padding="causal", dilation_rate=2),
        layers.MaxPooling1D(2),
        layers.Flatten(),
        layers.Dense(4, activation="tanh"),
    )
    states = chain(summary, layers.Reshape((4, 1)), layers.LSTM(3, return_sequences=True), layers.LSTM(3))
    heads = [layers.Dense(3, activation="softmax")(summary), layers.Dense(2, activation="sigmoid")(states)]
    return layers.Dense(4)(layers.Concatenate()(heads))


def like_an_import(rows):
    steps = chain(rows, layers.Conv1D(3, 3, strides=2, padding="same"), layers.LeakyReLU(0.1))
    steps = layers.Add()([steps, layers.Dense(3, activation="elu")(steps)])
    pooled = [kind(3, 2, padding="same")(steps) for kind in (layers.MaxPooling1D, layers.AveragePooling1D)]
    both_ways = chain(
        layers.Concatenate()(pooled), layers.Bidirectional(layers.LSTM(2, return_sequences=True))
    )
    joined = layers.Concatenate()([layers.GlobalAveragePooling1D()(both_ways), layers.Flatten()(steps)])
    kinds = ("selu", "silu", "relu6", "hard_sigmoid")
    return chain(
        joined,
        *(layers.Dense(4, activation=kind) for kind in kinds),
        layers.Dense(3),
        layers.Activation("tanh"),
    )


def model_of(body, folder, head="gate"):
    """Column 1 is a category, one-hot over three inputs; column 0 has a large offset."""
    random = np.random.default_rng(0)
    sources, hot = [0, 1, 1, 1, *range(2, 8)], [-1, 0, 1, 2, *[-1] * 6]
    encoder = scale_encoder([1000, *[0.5] * (INPUTS - 1)], [0.7, *[1.5] * (INPUTS - 1)], sources, hot)
    rows = random.normal(size=(1200, 8))
    rows[:, 0] += 1000
    rows[:, 1] = random.choice([0, 1, 2, 3, np.nan], len(rows))
    rows[::50, 2:5] = np.nan, np.inf, -np.inf
    return write_model(folder, network_of(INPUTS, body), encoder, rows, head), np.float32(rows)


@pytest.mark.parametrize(("body", "head"), [(like_the_papers, "gate"), (like_an_import, "softmax")])
def test_the_c_simulation_follows_keras(body, head, tmp_path):
    model, rows = model_of(body, tmp_path / "model", head)
    synthesize(model, PROFILE, tmp_path / "bundle")
    (margins, attacks), (wanted, wanted_attacks) = (
        Detector.load(f).infer(rows) for f in (tmp_path / "bundle", model)
    )
    assert np.abs(margins - wanted).max() < 0.25 * wanted.std()
    assert np.mean(attacks == wanted_attacks) > 0.97
    fit = json.loads((tmp_path / "bundle/fit.json").read_bytes())
    assert (fit["basis"], fit["fits"], fit["cycles_per_row"], fit["rows_per_s"]) == (
        "estimated",
        True,
        None,
        None,
    )
    assert fit["agreement"] >= 0.98
    assert fit["costliest_layer"] in fit["layers"]


def test_a_model_that_is_not_likely_to_fit_is_told_so_first_and_gets_its_project(
    tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("edge_ids"), "propagate", True)
    model, _ = model_of(lambda rows: layers.Dense(1)(layers.Flatten()(rows)), tmp_path / "my model")
    tiny = replace(PROFILE, settings={**PROFILE.settings, "resources": {**BOARD.resources, "lut": 6000}})
    with caplog.at_level(logging.INFO, "edge_ids"):
        synthesize(model, tiny, tmp_path / "bundle")
    first = next(record.getMessage() for record in caplog.records if record.name.startswith("edge_ids"))
    assert first.startswith("This model is not likely to fit")
    assert f"edge-ids train DATA --teacher '{model}'" in first
    assert json.loads((tmp_path / "bundle/fit.json").read_bytes())["fits"] is False
    assert (tmp_path / "bundle/hls/firmware/edge_ids_network.cpp").exists()
    with pytest.raises(UsageError, match="--max-luts needs a compact model"):
        synthesize(model, PROFILE, tmp_path / "other", max_luts=5000)


def test_bench_gives_the_slow_simulation_a_sample_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "_SLOWLY_SIMULATED_ROWS", 100)
    model, _ = model_of(lambda rows: layers.Dense(1)(layers.Flatten()(rows)), tmp_path / "model")
    synthesize(model, PROFILE, tmp_path / "bundle")
    whole = harness.Workload.stored_in(model, read_manifest(model))
    result, passed_on = harness.run_target(tmp_path / "bundle", whole)
    assert (result["rows"], result["data"], len(passed_on.rows)) == (100, "a sample of validation rows", 1200)
    assert result["agreement"] >= 0.98 and result["quality"]["rows"] == 100


def test_attention_is_refused_with_the_way_forward(tmp_path):
    def body(rows):
        return layers.Dense(1)(layers.Dot(axes=1, name="focus")([layers.Flatten()(rows), rows]))

    with pytest.raises(EdgeIdsError, match=r"attention in 'focus'.*--teacher"):
        synthesize(model_of(body, tmp_path / "model")[0], PROFILE, tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


def test_reuse_factors_keep_the_stacked_model_within_the_dsp_slices():
    output = fold(read_network(build_network("stacked", 42, 2, 0)))
    peaks = measure_peaks(output, np.random.default_rng(0).random((20, 42), np.float32))
    fit = fit_to(LayerWriter(output, peaks, 16).network, BOARD)
    assert 3 * 64 < fit["dsp"] <= BOARD.resources["dsp"]
    assert fit["costliest_layer"] == "lstm"
