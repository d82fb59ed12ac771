"""The fabric's encoder and decision stage, around a stand-in for an hls4ml core."""

import functools
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_ids.runtime.edges import exact_edges
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.fixed_point import Format
from edge_ids.targets.fpga.encoder import FabricEncoder
from edge_ids.targets.fpga.shell import Shell
from edge_ids.targets.fpga.sim.verilator import VerilatedAccelerator, beats_of, compile_accelerator
from edge_ids.targets.fpga.unrolled.twin import CODE, LOGIT
from tests.fpga.making import STAND_INS, awkward_rows, needs_verilator, random_bins, scale_encoder

WHOLE = Format(8, 0)


def check_against_the_rtl(shell, rows, codes, folder):
    shell.write_rtl(folder)
    shutil.copy(STAND_INS / "edge_ids_core.v", folder)
    accelerator = VerilatedAccelerator(compile_accelerator(folder))
    answers = accelerator.stream(beats_of(rows), len(rows), stalls_percent=(20, 20))["result"]
    checksum = functools.reduce(lambda total, code: total * np.uint32(31) + code, codes.astype(np.uint32).T)
    logits = codes[:, : shell.outputs].astype(np.int16)
    logits[:, 0] = (checksum >> 16 ^ checksum).astype(np.int16)
    margins, attacks = shell.decide(logits)
    assert np.array_equal(answers["margin"] * LOGIT.step, margins)
    assert np.array_equal(answers["attack"], attacks)


def int8_encoder(*arguments):
    return replace(scale_encoder(*arguments), dtype="int8")


def on_the_host(encoder, rows):
    with np.errstate(all="ignore"):
        return encoder.encode(rows)


@needs_verilator
@pytest.mark.parametrize(("features", "fine"), [(1, True), (6, False)])
def test_bins_in_the_fabric_are_the_hosts(features, fine, tmp_path):
    random = np.random.default_rng(features)
    encoder = random_bins(features, random, fine=fine)
    rows, fabric = awkward_rows(encoder, 3001, random), FabricEncoder.of(exact_edges(encoder), features, CODE)
    assert fabric.key_bits == (32 if fine else 16)
    assert np.array_equal(fabric.inputs(rows), encoder.encode(rows))
    check_against_the_rtl(
        Shell(fabric, features, "gate", LOGIT), rows, np.int32(encoder.encode(rows) * 32), tmp_path
    )


@needs_verilator
def test_scaling_in_the_fabric_is_the_hosts_with_a_softmax_head(tmp_path):
    encoder = int8_encoder([0, 1000, -5e8, 1e-7, 3], [1, 33, 1e-7, 1e9, -20])
    edges = exact_edges(encoder)
    rows = awkward_rows(edges, 4000, np.random.default_rng(0))
    shell = Shell(FabricEncoder.of(edges, 5, WHOLE), 5, "softmax", LOGIT)
    check_against_the_rtl(shell, rows, np.int32(on_the_host(encoder, rows)), tmp_path)


@settings(max_examples=40)
@given(
    st.floats(-1e7, 1e7), st.integers(-12, 12), st.floats(1, 2), st.sampled_from([1, -1]), st.integers(1, 9)
)
def test_any_scale_and_any_categories_give_the_hosts_inputs(
    spreads_away, exponent, mantissa, sign, categories
):
    """Column 1 is unused, and column 2 is one-hot."""
    scale, random = sign * mantissa * 10.0**exponent, np.random.default_rng(categories)
    sources, hot = [2] * categories + [0], [*range(categories), -1]
    encoder = int8_encoder(
        [-0.1] * categories + [spreads_away / scale], [200] * categories + [scale], sources, hot
    )
    edges = exact_edges(encoder)
    rows = random.choice(np.float32([*range(-1, 11), -0.0, 0.5, np.nan, np.inf, 1e-45]), (900, 3))
    rows[:, 0] = awkward_rows(edges, 900, random)[:, -1]
    assert np.array_equal(FabricEncoder.of(edges, 3, WHOLE).inputs(rows), on_the_host(encoder, rows))


def test_two_scalings_of_one_column_are_refused():
    with pytest.raises(EdgeIdsError, match="cannot make 2 inputs of feature 1"):
        FabricEncoder.of(exact_edges(int8_encoder([0, 1], [1, 2], [0, 0])), 1, WHOLE)
