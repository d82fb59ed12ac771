"""From a model's outputs to margins, scores, verdicts and classes.

A row's margin is the logit of its score, and the cut is the threshold as a margin.
"""

from typing import NamedTuple

import numpy as np


class Findings(NamedTuple):
    verdicts: np.ndarray  # 0 or 1
    classes: np.ndarray  # indices into Detector.classes; 0 is benign
    scores: np.ndarray  # from 0 to 1


def read_logits(logits: np.ndarray, head: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's margin, and the index of its likeliest attack class."""
    if logits.shape[1] == 1:
        return logits[:, 0], np.ones(len(logits), np.intp)
    attacks = logits[:, 1:]
    margins = attacks.max(axis=1) - logits[:, 0] if head == "softmax" else logits[:, 0]
    return margins, attacks.argmax(axis=1) + 1


def to_scores(margins: np.ndarray) -> np.ndarray:
    """float64, so that confident rows keep their order."""
    return 1 / (1 + np.exp(-np.maximum(np.asarray(margins, np.float64), -700)))


def flags_above(margins: np.ndarray, cut: float) -> np.ndarray:
    # In float64, which NumPy 1 and 2 treat alike.
    return (np.asarray(margins, np.float64) > cut).view(np.int8)


def classes_at(margins: np.ndarray, attacks: np.ndarray, cut: float) -> np.ndarray:
    """The attack class of each flagged row, and 0 for the others."""
    return attacks * flags_above(margins, cut)


def findings_at(margins: np.ndarray, attacks: np.ndarray, cut: float) -> Findings:
    verdicts = flags_above(margins, cut)
    return Findings(verdicts, attacks * verdicts, to_scores(margins))
