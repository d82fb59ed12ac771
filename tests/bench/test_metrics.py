import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from edge_ids.report.metrics import quality


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 9)), max_size=60))
def test_every_figure_matches_scikit_learn(rows):
    truth, predicted, scores = np.array([(0, 1, 5), (1, 0, 4), *rows]).T
    found = quality(truth, predicted, scores / 10, "abcde")
    attack, flagged = truth > 0, predicted > 0
    expected = {
        "accuracy": metrics.accuracy_score(attack, flagged),
        "precision": metrics.precision_score(attack, flagged),
        "recall": metrics.recall_score(attack, flagged),
        "f1": metrics.f1_score(attack, flagged),
        "fpr": 1 - metrics.recall_score(~attack, ~flagged),
        "auc": metrics.roc_auc_score(attack, scores),
        "macro_f1": metrics.f1_score(truth, predicted, average="macro"),
        "class_accuracy": metrics.accuracy_score(truth, predicted),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["confusion"] == metrics.confusion_matrix(truth, predicted, labels=range(5)).tolist()
    curve = np.column_stack(metrics.roc_curve(attack, scores, drop_intermediate=False)[:2])
    assert all(
        np.isclose(curve, point, atol=1e-5).all(axis=1).any()
        for point in zip(*found["roc"].values(), strict=True)
    )


def test_what_the_rows_do_not_define_is_null():
    found = quality(np.zeros(3, int), np.zeros(3, int), np.zeros(3), ["benign", "attack"])
    assert [found[name] for name in ("accuracy", "fpr", "recall", "precision", "auc")] == [
        1,
        0,
        None,
        None,
        None,
    ]
