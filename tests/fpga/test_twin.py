"""The twin against Keras, and its tuning."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_ids.frontends.keras_reader import read_network
from edge_ids.ir.storing import layer_graph
from edge_ids.model.folder import ModelFolder
from edge_ids.model.framework import keras
from edge_ids.model.reference import CompiledNetwork, load_network
from edge_ids.targets.fpga.digits import expansions, share_out
from edge_ids.targets.fpga.fixed import Format
from edge_ids.targets.fpga.sizing import default_twin, twin_agreement
from edge_ids.targets.fpga.tuning import tune
from edge_ids.targets.fpga.twin import CELL, CODE, HIDDEN, Exact, Twin, float_twin
from tests.fpga.making import BOARD, network_of, random_twin

STEP = 2**-7
quick = settings(max_examples=50, deadline=None, derandomize=True)


def signed_digits(weights):
    """The least count of signed powers of two that make up each weight, from its non-adjacent form."""
    whole = np.abs(np.rint(weights / STEP)).astype(int).ravel().tolist()
    return np.array([((3 * n) ^ n).bit_count() for n in whole])


class Unrounded(Exact):
    def floor(self, values, target):
        return values if target.signed else np.maximum(values, 0)

    def activate(self, values, activation):
        return activation.function(values)


def test_without_rounding_the_twin_is_the_keras_model(model):
    folder, network = ModelFolder(model), load_network(model)
    codes = folder.manifest.encoder.encode(folder.validation.rows)
    twin = float_twin(layer_graph(model), folder.manifest)
    np.testing.assert_allclose(twin.logits(codes, Unrounded()), CompiledNetwork(network)(codes), atol=1e-4)


@pytest.mark.parametrize("change", [{"go_backwards": True}, {"activation": "relu"}])
def test_a_network_that_only_looks_compact_gets_no_twin(model, change):
    def body(rows):
        return keras.layers.Dense(1)(
            keras.layers.LSTM(2, **change)(keras.layers.Conv1D(2, 5, activation="relu")(rows))
        )

    assert float_twin(read_network(network_of(7, body)), ModelFolder(model).manifest) is None


@quick
@given(st.integers(0, 2**32), st.integers(0, 200))
def test_sharing_out_keeps_to_the_budget_and_never_does_worse_with_more(seed, budget):
    random = np.random.default_rng(seed)
    weights, sensitivity = random.normal(size=60) * 2, random.random(60)
    rounded, counts = share_out(weights, sensitivity, STEP, budget)
    assert counts.sum() <= budget
    assert (signed_digits(rounded) <= counts).all()
    assert not (rounded % STEP).any()
    richer, _ = share_out(weights, sensitivity, STEP, budget + 10)
    assert sensitivity @ (richer - weights) ** 2 <= sensitivity @ (rounded - weights) ** 2


@quick
@given(st.floats(-8, 8))
def test_one_digit_is_the_nearest_power_of_two(weight):
    powers = np.concatenate([[0], *(sign * STEP * 2.0 ** np.arange(12) for sign in (1, -1))])
    assert abs(expansions(np.array([weight]), STEP)[1, 0] - weight) == pytest.approx(
        np.abs(powers - weight).min()
    )


@quick
@given(st.floats(1e-6, 1e6), st.integers(8, 24))
def test_a_holding_format_is_the_finest_that_reaches_the_value(largest, bits):
    assert -Format.holding(largest, bits).lowest / 2 <= largest < -Format.holding(largest, bits).lowest


@pytest.mark.parametrize("sign", [1, -1])
def test_the_states_cannot_overflow(sign):
    """The Verilog leaves out their saturation."""

    class Watchful(Exact):
        def floor(self, values, target):
            if target in (CELL, HIDDEN):
                assert target.lowest <= values.min() and values.max() < target.highest + target.step
            return super().floor(values, target)

    twin = random_twin(np.zeros((5, 64)), 1, np.random.default_rng(0))
    saturated = replace(twin, gate_bias=np.repeat([100, 100, sign * 100, 100], 2))
    saturated.logits(np.zeros((1, 5)), Watchful())


def test_tuning_keeps_to_its_budget_and_repeats(model):
    folder = ModelFolder(model)
    start = float_twin(layer_graph(model), folder.manifest)
    twin, again = (tune(folder, start, 150) for _ in range(2))
    assert sum(signed_digits(k).sum() for k in (twin.conv_kernel, twin.gate_kernel, twin.head_kernel)) <= 150
    assert np.array_equal(twin.values, CODE.nearest(twin.values))
    assert twin_agreement(folder.manifest, twin, folder.validation) > 0.97
    for name, array in twin.arrays().items():
        assert np.array_equal(array, again.arrays()[name])


def test_the_default_twin_is_the_bundles(model, bundle):
    assert np.array_equal(default_twin(model, BOARD).gate_kernel, Twin.load(bundle).gate_kernel)
