"""The twin against Keras, and its tuning."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_ids import Detector
from edge_ids.frontends.framework import keras
from edge_ids.frontends.keras_reader import read_network
from edge_ids.model.folder import ModelFolder
from edge_ids.runtime.fixed_point import Format
from edge_ids.targets.fpga.unrolled.digits import expansions, share_out
from edge_ids.targets.fpga.unrolled.sizing import compare_twin
from edge_ids.targets.fpga.unrolled.tuning import tune
from edge_ids.targets.fpga.unrolled.twin import CELL, CODE, HIDDEN, Exact, untuned_twin
from tests.fpga.making import network_of, random_twin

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
    folder, network = ModelFolder(model), keras.models.load_model(model / "model.keras")
    codes = folder.manifest.encoder.encode(folder.validation.rows)
    twin = untuned_twin(folder.graph, folder.manifest)
    np.testing.assert_allclose(twin.logits(codes, Unrounded()), network(codes[..., None]), atol=1e-4)


@pytest.mark.parametrize("change", [{"go_backwards": True}, {"activation": "relu"}])
def test_a_network_that_only_looks_compact_gets_no_twin(model, change):
    def body(rows):
        return keras.layers.Dense(1)(
            keras.layers.LSTM(2, **change)(keras.layers.Conv1D(2, 5, activation="relu")(rows))
        )

    assert untuned_twin(read_network(network_of(7, body)), ModelFolder(model).manifest) is None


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
    start = untuned_twin(folder.graph, folder.manifest)
    twin, again = (tune(folder, start, 150) for _ in range(2))
    assert sum(signed_digits(k).sum() for k in (twin.conv_kernel, twin.gate_kernel, twin.head_kernel)) <= 150
    assert np.array_equal(twin.values, CODE.nearest(twin.values))
    assert compare_twin(twin, folder.manifest, folder.validation).agreement.share > 0.97
    for name, array in twin.arrays().items():
        assert np.array_equal(array, again.arrays()[name])


def integer_margin(weights, codes):
    """The twin once more, in Python's integers. Weights count in 128ths and codes in 32nds."""

    def dense(inputs, name, fraction):
        kernel, bias = (np.rint(weights[f"{name}_{part}"] * 128).astype(int) for part in ("kernel", "bias"))
        return (np.array(inputs) @ kernel + (bias << fraction)).tolist()

    def clip(value, bits):
        return min(max(value, -(1 << bits - 1)), (1 << bits - 1) - 1)

    def sigmoid(total):  # from 13 bits after the point, to 7
        return min(round(128 / (1 + math.exp(-(clip(total >> 10, 7) + 0.5) / 8))), 127)

    def tanh(index, steps):  # to 6 bits after the point
        return min(round(64 * math.tanh((index + 0.5) / steps)), 63)

    units = len(weights["head_kernel"])
    hidden, cell = [0] * units, [0] * units
    for start in range(3):
        filtered = [
            min(max(total >> 7, 0), 63) for total in dense(codes[start:][: len(codes) - 2], "conv", 5)
        ]
        sums = dense([2 * value for value in filtered] + hidden, "gate", 6)
        for unit in range(units):
            input_sum, forget_sum, candidate_sum, output_sum = sums[unit::units]
            written = sigmoid(input_sum) * tanh(clip(candidate_sum >> 9, 7), 16)
            cell[unit] = written + 2 * sigmoid(forget_sum) * cell[unit] >> 8
            hidden[unit] = sigmoid(output_sum) * tanh(cell[unit], 32) >> 7
    return (dense(hidden, "head", 6)[0] >> 5) / 256


def test_the_bundle_computes_its_twin_file_in_plain_integers(model, bundle):
    rows, detector = ModelFolder(model).validation.rows[:200], Detector.load(bundle)
    with np.load(bundle / "twin.npz") as file:
        weights = dict(file)
    bins = [
        np.searchsorted(edges, cells, "right")
        for edges, cells in zip(detector.manifest.encoder.edges, rows.T, strict=True)
    ]
    codes = np.rint(32 * np.take_along_axis(weights["values"], np.array(bins), 1)).astype(int).T
    assert detector.infer(rows)[0].tolist() == [integer_margin(weights, row) for row in codes]
