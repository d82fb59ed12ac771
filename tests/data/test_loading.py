import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_ids.data.labelled import Labelled, split
from edge_ids.data.loading import load_tables
from edge_ids.data.options import ReadOptions
from edge_ids.data.sampling import Reservoir
from edge_ids.runtime.columns import Column
from edge_ids.training.balancing import class_weights, interpolate_missing, smote
from tests.support import flows


@given(st.integers(0, 1000))
def test_equal_rows_never_straddle_the_split(seed):
    random = np.random.default_rng(seed)
    rows = random.choice([0.0, -0.0, 1, 2, np.nan, -np.nan], (600, 4)).astype(np.float32)
    data = Labelled((Column("x"),) * 4, rows, random.integers(0, 2, 600), ("benign", "attack"))
    training, validation = split(data, seed)
    sides = [set(map(tuple, np.nan_to_num(part.rows, nan=9).tolist())) for part in (training, validation)]
    assert not sides[0] & sides[1] and len(training) + len(validation) == 600 and len(validation) > 40


@given(st.lists(st.integers(1, 3000), min_size=2, max_size=6), st.integers(200, 2000))
def test_sampling_fills_the_limit_and_keeps_rare_kinds_whole(counts, limit):
    kinds = np.repeat(np.arange(len(counts)), counts)
    reservoir = Reservoir(limit, 0)
    for block in np.array_split(np.arange(len(kinds)), min(7, len(kinds))):
        reservoir.add(block, kinds[block])
    rows, kept = reservoir.sample()
    assert min(limit, len(kinds)) - len(counts) <= len(rows) <= limit
    assert np.array_equal(kinds[rows], kept) and (np.diff(rows) > 0).all()
    assert (np.bincount(kept) >= np.minimum(counts, limit // 2 // len(counts))).all()


def test_sampling_favours_no_part_of_the_stream():
    reservoir = Reservoir(2000, 0)
    for block in np.split(np.arange(100_000), 100):
        reservoir.add(block, np.zeros(1000, int))
    assert np.histogram(reservoir.sample()[0], 4, (0, 100_000))[0] == pytest.approx([500] * 4, rel=0.15)


def test_interpolation_matches_pandas():
    data = load_tables(flows(400, 0), ReadOptions())
    expected = pd.Series(data.rows[:, 0]).interpolate(limit_direction="both")
    assert np.isnan(data.rows[:, 0]).any() and np.allclose(interpolate_missing(data).rows[:, 0], expected)


def test_smote_balances_within_each_class_and_keeps_categories_whole():
    table = flows(400, 0)
    table.loc[:2, ["label", "proto"]] = "three rows", "icmp"
    data = load_tables(table, ReadOptions(classes="attack"))
    balanced = smote(data, 0)
    made, labels = balanced.rows[len(data) :], balanced.labels[len(data) :]
    assert len(set(np.bincount(balanced.labels))) == 1
    np.testing.assert_array_equal(balanced.rows[: len(data)], data.rows)
    assert set(made[:, 2]) <= {0, 1, 2, 3} and set(made[labels == 3, 2]) == {data.rows[0, 2]}
    assert (
        data.rows[:3, 3].min() - 1e-3
        <= made[labels == 3, 3].min()
        < made[labels == 3, 3].max()
        <= data.rows[:3, 3].max() + 1e-3
    )


def test_class_weights_match_scikit_learn():
    from sklearn.utils.class_weight import compute_sample_weight

    labels = np.repeat([0, 1, 2], [70, 25, 5])
    assert np.allclose(class_weights(labels), compute_sample_weight("balanced", labels))
