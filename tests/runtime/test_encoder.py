import bisect
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from edge_ids.importing.inputs import Input
from edge_ids.importing.scalings import Statistics
from edge_ids.runtime.columns import Column
from edge_ids.runtime.encoder import MAX_BINS, encoder_from_json
from edge_ids.training.encoders import fit_bins, fit_scaling

ANY_FLOAT = st.floats(width=32, allow_nan=False) | st.sampled_from([math.nan, -math.nan, -0.0])


def numbers(count):
    return [Column(f"f{index}") for index in range(count)]


def plain_bin(encoder, feature, value):
    if math.isnan(value):
        return encoder.missing_bins[feature]
    return bisect.bisect_right(encoder.edges[feature].tolist(), value)


@given(
    arrays(np.float32, (40, 2), elements=ANY_FLOAT),
    arrays(np.float32, (20, 2), elements=ANY_FLOAT),
    st.sampled_from([0, 1000, -1e6]),
)
def test_bins_are_plain_comparisons(training, rows, offset):
    training = np.column_stack([training[:, 0], offset + np.linspace(0, 3, 40)]).astype(np.float32)
    encoder = encoder_from_json(fit_bins(numbers(2), training).to_json())
    edges = np.concatenate(encoder.edges)
    near_edges = np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
    rows = np.concatenate([rows, training, np.column_stack([near_edges, near_edges])])
    expected = [[plain_bin(encoder, f, value) for f, value in enumerate(row)] for row in rows.tolist()]
    assert encoder.bins(rows).tolist() == expected
    assert np.array_equal(encoder.encode(rows), encoder.values[[0, 1], expected])
    assert np.isfinite(edges).all() and (np.abs(edges) >= np.finfo(np.float32).tiny).all()


def test_a_large_offset_with_a_small_spread_keeps_its_bins():
    rows = np.random.default_rng(0).uniform(1000, 1003, (5000, 1)).astype(np.float32)
    assert len(np.unique(fit_bins(numbers(1), rows).bins(rows))) >= MAX_BINS - 2


def test_a_value_that_fills_most_rows_leaves_the_other_bins_to_the_rest():
    rows = np.append(np.zeros(9000), np.random.default_rng(0).lognormal(size=1000)).astype(np.float32)[
        :, None
    ]
    bins = fit_bins(numbers(1), rows).bins(rows)[:, 0]
    assert set(bins[:9000]) == {0} and bins[9000:].min() == 1 and len(set(bins)) > 55


def test_rare_and_unknown_categories_share_a_bin():
    rows = np.repeat([0, 1, 2, 3], [50, 30, 2, 1]).astype(np.float32)[:, None]
    encoder = fit_bins([Column("proto", tuple("abcd"))], rows)
    assert encoder.bins(np.array([[0], [1], [2], [3], [np.nan]]))[:, 0].tolist() == [0, 1, 2, 2, 2]


@pytest.mark.parametrize(("scaling", "scaler"), [("minmax", MinMaxScaler), ("standard", StandardScaler)])
def test_scaling_in_blocks_matches_one_fit(scaling, scaler):
    rows = np.random.default_rng(0).lognormal(size=(3000, 3)).astype(np.float32)
    rows[:, 2] = 7
    rows[:1000, 1] = np.nan  # so the first block has no value there
    statistics = Statistics(inputs := [Input(0), Input(1), Input(2)], np.split(rows, 3), 3)
    in_blocks = np.column_stack([statistics.scaled(item, scaling).values(rows) for item in inputs])
    for found in (in_blocks, fit_scaling(rows, scaling).encode(rows)):
        assert np.allclose(found[1000:], scaler().fit_transform(rows)[1000:], atol=1e-4)


def test_scaling_gives_missing_and_infinite_values_a_place():
    encoder = fit_scaling(np.array([[0], [1], [4], [np.inf]], np.float32), "minmax")
    assert encoder.encode(np.array([[np.nan], [np.inf], [-np.inf]]))[:, 0].tolist() == [0.25, 1, 0]
