"""Teachers: what `compact` learns from besides the labels."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from edge_ids.data.labelled import Labelled
from edge_ids.data.sampling import Reservoir
from edge_ids.runtime.columns import Column, locate
from edge_ids.runtime.detector import Detector
from edge_ids.runtime.encoder import MAX_BINS, BinEncoder
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.scoring import to_scores

# Raw rows to the probability of each class, benign first.
Teacher = Callable[[np.ndarray], np.ndarray]

_TREES = 1500  # in all, for naming the attack: each round adds one for each class
_FOREST_CELLS = 300_000  # rows times classes, which is what its memory grows with
_ROWS_FOR_LARGE_TREES = 30_000  # on fewer, they learn the rows by heart


def tree_teacher(training: Labelled, encoder: BinEncoder, weights: np.ndarray | None, seed: int) -> Teacher:
    """Trees on the encoder's bins: boosted ones detect, and with a forest they name the attack."""
    bins, is_attack = encoder.bins(training.rows), training.labels > 0
    categorical = [column.categories is not None for column in training.columns]

    def fit(rows: np.ndarray | slice, labels: np.ndarray, rounds: int, rate: float, leaves: int) -> Any:
        return HistGradientBoostingClassifier(
            max_iter=rounds,
            learning_rate=rate,
            max_features=0.3,
            max_leaf_nodes=leaves,
            max_bins=MAX_BINS,
            l2_regularization=1.0,
            min_samples_leaf=min(20, max(1, len(bins) // 200)),
            categorical_features=categorical,
            early_stopping=False,
            random_state=seed,
        ).fit(bins[rows], labels[rows], sample_weight=None if weights is None else weights[rows])

    rounds, leaves = (200, 63) if len(bins) >= _ROWS_FOR_LARGE_TREES else (400, 15)
    detecting = fit(slice(None), is_attack, rounds, 0.05, leaves)
    attacks = np.unique(training.labels[is_attack])
    namers = []
    if len(attacks) > 1:
        rounds = int(np.clip(_TREES // len(attacks), 10, 60))
        namers = [
            fit(is_attack, training.labels, rounds, 0.12, 31),
            _forest(bins[is_attack], training.labels[is_attack], seed),
        ]

    def teach(rows: np.ndarray) -> np.ndarray:
        bins = encoder.bins(rows)
        probabilities = np.zeros((len(rows), len(training.classes)), np.float32)
        probabilities[:, 0], attack = detecting.predict_proba(bins).T
        names = sum(trees.predict_proba(bins) / len(namers) for trees in namers) if namers else 1
        probabilities[:, attacks] = attack[:, None] * names
        return probabilities

    return teach


def _forest(bins: np.ndarray, labels: np.ndarray, seed: int) -> Any:
    """Boosting alone is too sure of itself where a class has few rows."""
    reservoir = Reservoir(_FOREST_CELLS // int(labels.max()), seed)
    reservoir.add(bins, labels)
    return ExtraTreesClassifier(random_state=seed).fit(*reservoir.sample())


def model_teacher(folder: Path, training: Labelled) -> Teacher:
    """Any trained model or bundle as the teacher."""
    detector = Detector.load(folder, quick=True)
    names_attacks = len(training.classes) > 2
    if names_attacks and detector.manifest.classes != training.classes:
        raise EdgeIdsError(
            f"the teacher's classes ({', '.join(detector.classes)}) are not the data's "
            f"({', '.join(training.classes)}). Choose the --classes that it was trained with"
        )

    def teach(rows: np.ndarray) -> np.ndarray:
        margins, attacks = detector.infer(in_terms_of(detector.manifest.columns, training.columns, rows))
        probabilities = np.zeros((len(rows), len(training.classes)), np.float32)
        probabilities[np.arange(len(rows)), attacks if names_attacks else 1] = to_scores(margins)
        probabilities[:, 0] = to_scores(-margins)
        return probabilities

    return teach


def in_terms_of(theirs: Sequence[Column], ours: Sequence[Column], rows: np.ndarray) -> np.ndarray:
    """Our rows with a teacher's columns and its numbering of categories."""
    positions = locate(theirs, [column.name for column in ours], "the data, as the teacher's input,")
    rows = rows[:, positions]
    for position, column, cells in zip(positions, theirs, rows.T, strict=True):
        if categories := ours[position].categories:
            indices = np.array([*map(column.category_index, categories), np.nan], np.float32)
            cells[:] = indices[np.nan_to_num(cells, nan=len(categories)).astype(int)]
    return rows
