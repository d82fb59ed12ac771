"""Trees that a network has to justify itself against, at scikit-learn's defaults."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from edge_ids.data.labelled import Labelled
from edge_ids.training.encoders import fit_scaling

BASELINES = {
    "decision tree": DecisionTreeClassifier,
    "random forest": lambda random_state: RandomForestClassifier(random_state=random_state, n_jobs=-1),
}


def run_baseline(name: str, training: Labelled, rows: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Fit on `training`; return the class and the attack score of each of `rows`."""
    finite = fit_scaling(training.rows, "none")  # scikit-learn refuses infinity
    trees = BASELINES[name](random_state=seed).fit(finite.encode(training.rows), training.labels)
    probabilities = trees.predict_proba(finite.encode(rows))
    return trees.classes_[probabilities.argmax(axis=1)], 1 - probabilities[:, 0]
