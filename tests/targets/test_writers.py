import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings

from edge_ids import Detector
from edge_ids.frontends.framework import keras
from edge_ids.frontends.keras_reader import read_network
from edge_ids.ir.interpreter import run
from edge_ids.ir.lowering import lower
from edge_ids.ir.unrolling import unroll
from edge_ids.runtime.backends.litert import start_interpreter
from edge_ids.runtime.columns import Column
from edge_ids.runtime.manifest import Manifest
from edge_ids.targets.onnx.writer import write_onnx
from edge_ids.targets.tflite.model import run_in_litert
from edge_ids.targets.tflite.writer import write_tflite
from edge_ids.training.architectures import build_network, training_call
from edge_ids.training.encoders import fit_scaling
from edge_ids.training.settings import EPOCHS
from tests.ir.programs import quantized
from tests.targets.networks import disturbed, networks


def compare_every_writer(network, dense_first):
    width = network.input_shape[1]
    rows = np.random.default_rng(0).normal(size=(300, width)).astype(np.float32) * np.arange(
        1, width + 1, dtype=np.float32
    )
    encoder = fit_scaling(rows, "standard")
    inputs = encoder.encode(rows)
    expected = np.array(network(inputs[:, :, None], training=False))
    program = lower(read_network(network), dense_first=dense_first)
    for found in (run(program, inputs), run_in_litert(program, encoder, rows)):
        np.testing.assert_allclose(found, expected, atol=2e-4, rtol=1e-4)

    manifest = Manifest(
        tuple(Column(str(i)) for i in range(width)),
        encoder,
        ("benign", "a", "b"),
        0.5,
        "softmax" if expected.shape[1] > 1 else "gate",
    )
    logits, score = onnxruntime.InferenceSession(write_onnx(program, manifest)).run(None, {"rows": rows})
    np.testing.assert_allclose(logits, expected, atol=2e-4, rtol=1e-4)
    margins = expected[:, 0] if expected.shape[1] == 1 else expected[:, 1:].max(axis=1) - expected[:, 0]
    np.testing.assert_allclose(score, 1 / (1 + np.exp(-margins)), atol=2e-4)

    int8 = quantized(program, encoder, rows, cut=0.3)
    grid, codes = int8.logits, run(int8.program, int8.encoder.encode(rows))
    wanted = expected.clip(grid.values(-128), grid.values(127))
    assert np.abs(grid.values(codes) - wanted).mean() < 0.1 * wanted.std(axis=0).mean() + grid.scale
    assert (0.3 / grid.scale + grid.zero) % 1 == pytest.approx(0.5)
    return start_interpreter(write_tflite(unroll(int8.program)), 5)


@settings(max_examples=120)
@given(networks())
def test_every_writer_matches_keras_on_random_graphs(network):
    for dense_first in (False, True):
        interpreter = compare_every_writer(network, dense_first)
        assert {tensor["dtype"] for tensor in interpreter.get_tensor_details()} <= {np.int8, np.int32}


def test_a_sum_that_is_always_zero_does_not_abort_litert():
    rows = keras.Input((4, 1))
    flat = keras.layers.Flatten()(rows)
    negative = keras.layers.Dense(4, bias_initializer=keras.initializers.Constant(-100))(flat)
    dead = keras.layers.ReLU()(keras.layers.Add()([flat, negative]))
    logits = keras.layers.Dense(1)(keras.layers.Concatenate()([dead, flat]))
    assert partitions(compare_every_writer(keras.Model(rows, logits), dense_first=False)) == (1, [])


@pytest.mark.parametrize(("gamma", "batch_norms_left"), [(0.5, 0), (-0.5, 1)])
def test_a_batch_norm_before_a_max_pool_folds_away_unless_it_turns_the_order(gamma, batch_norms_left):
    layers, norm = keras.layers, keras.layers.BatchNormalization()
    body = [layers.Conv1D(4, 3, activation="relu"), norm, layers.MaxPooling1D(), layers.Conv1D(3, 2)]
    network = disturbed(keras.Sequential([keras.Input((12, 1)), *body, layers.LSTM(2), layers.Dense(1)]), 0)
    norm.gamma.assign([1, 2, gamma, 1])
    for dense_first in (False, True):
        compare_every_writer(network, dense_first)
    assert [op.kind for op in lower(read_network(network)).ops].count("depthwise") == batch_norms_left


def partitions(interpreter):
    """The number of XNNPACK partitions, and the ops left outside them."""
    ops = interpreter._get_ops_details()
    delegated = [op for op in ops if op["op_name"] == "DELEGATE"]
    made = {tensor for op in delegated for tensor in op["outputs"]}
    needed = {tensor for op in delegated for tensor in op["inputs"]} | {
        interpreter.get_output_details()[0]["index"]
    }
    return len(delegated), [op["op_name"] for op in ops if set(op["outputs"]) & (needed - made)]


@pytest.mark.parametrize("arch", EPOCHS)
def test_each_architecture_is_one_xnnpack_partition_but_for_attentions_softmax(arch):
    interpreter = compare_every_writer(disturbed(build_network(arch, 20, 2, seed=0), 0), dense_first=False)
    count, outside = partitions(interpreter)
    assert (count, set(outside)) == ((4, {"GATHER", "CONCATENATION"}) if arch == "attention" else (1, set()))


@pytest.mark.parametrize("width", [1, 2, 12])
def test_the_quick_form_for_training_is_the_same_function(width):
    network = disturbed(build_network("compact", width, 4, seed=0), 0)
    rows = np.random.default_rng(0).normal(size=(9, width)).astype(np.float32)
    np.testing.assert_allclose(training_call(network)(rows, True), network(rows[:, :, None]), atol=1e-5)


def test_the_onnx_encoder_matches_ours_on_edges_and_special_values(flow_model, onnx_bundle):
    reference = Detector.load(flow_model, quick=False)
    specials = np.array([np.nan, np.inf, -np.inf, -0.0, 0, 3e38], np.float32)
    random = np.random.default_rng(0)
    pools = [
        np.concatenate([specials, edges, np.nextafter(edges, -np.inf)])
        for edges in reference.manifest.encoder.edges
    ]
    rows = np.column_stack([random.choice(pool, 3000) for pool in pools])
    (score,) = onnxruntime.InferenceSession(onnx_bundle / "model.onnx").run(["score"], {"rows": rows})
    np.testing.assert_allclose(score, reference.scores(rows), atol=1e-5)
