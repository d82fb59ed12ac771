"""The fabric's encoders and decision stage, around a stand-in for an hls4ml core."""

import functools
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.targets.fpga.design import Design
from edge_ids.targets.fpga.encoders import FabricScales
from edge_ids.targets.fpga.fixed import Format
from edge_ids.targets.fpga.twin import CODE, LOGIT
from edge_ids.targets.fpga.verilator import VerilatedAccelerator, beats_of
from tests.fpga.making import STAND_INS, awkward_rows, needs_verilator, random_bins, scale_encoder

SPECIALS = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-45, 3e38, -3e38])


def check_against_the_rtl(design, rows, codes, folder):
    design.write_rtl(folder)
    shutil.copy(STAND_INS / "edge_ids_core.v", folder)
    answers = VerilatedAccelerator(folder).stream(beats_of(rows), len(rows), stalls_percent=(20, 20))[
        "result"
    ]
    checksum = functools.reduce(lambda total, code: total * np.uint32(31) + code, codes.astype(np.uint32).T)
    logits = (codes >> max(design.code.bits - 16, 0))[:, : design.outputs].astype(np.int16)
    logits[:, 0] = (checksum >> 16 ^ checksum).astype(np.int16)
    margins, attacks = design.decide(logits)
    assert np.array_equal(answers["margin"] * LOGIT.step, margins)
    assert np.array_equal(answers["attack"], attacks)


@needs_verilator
@pytest.mark.parametrize(("features", "fine"), [(1, True), (6, False)])
def test_bins_in_the_fabric_are_the_hosts(features, fine, tmp_path):
    random = np.random.default_rng(features)
    encoder = random_bins(features, random, fine=fine)
    rows = awkward_rows(encoder, 3001, random)
    design = Design(encoder, features, features, "gate", CODE, LOGIT)
    assert design.fabric.key_bits == (32 if fine else 16)
    check_against_the_rtl(design, rows, np.int32(encoder.encode(rows) * 32), tmp_path)


@needs_verilator
def test_scaling_in_the_fabric_is_its_model_with_a_softmax_head(tmp_path):
    random = np.random.default_rng(0)
    offsets, scales = np.array([0, 1000, -5e8, 1e-7, 3]), np.array([1, 0.33, 1e-9, 1e7, -2])
    rows = np.float32(offsets + random.standard_cauchy((4000, 5)) / scales)
    rows[:1000] = random.integers(1 << 32, size=(1000, 5), dtype=np.uint32).view(np.float32)
    rows[1000:1100] = random.choice(SPECIALS, (100, 5))
    design = Design(scale_encoder(offsets, scales), 5, 5, "softmax", Format(20, 16), LOGIT)
    check_against_the_rtl(design, rows, design.fabric.codes(rows), tmp_path)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.floats(-1e5, 1e5),
    st.integers(-12, 12),
    st.floats(1, 2),
    st.sampled_from([16, 20, 24]),
    st.integers(0, 2**32),
)
def test_scaling_in_the_fabric_is_the_hosts_to_the_last_bits(spreads_away, exponent, mantissa, bits, seed):
    scale, code = mantissa * 10.0**exponent, Format(bits, bits - 4)
    encoder = scale_encoder([spreads_away / scale], [scale])
    values = (spreads_away + np.random.default_rng(seed).normal(size=50) * 5) / scale
    rows = np.concatenate([np.float32(values), SPECIALS[:6]])[:, None]
    expected = code.integers(encoder.encode(rows))
    # The gain has 17 bits.
    np.testing.assert_allclose(FabricScales(encoder, code, 1).codes(rows), expected, atol=2, rtol=2**-15)


def test_an_offset_beyond_the_fabric_is_refused():
    with pytest.raises(EdgeIdsError, match=r"feature 2 has an offset of 1e\+12"):
        FabricScales(scale_encoder([0, 1e12], [1, 1]), Format(16, 14), 2).memories()
