"""A new threshold from a user's own benign traffic, and what it costs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_ids.runtime.detector import Detector
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import read_manifest, write_calibration
from edge_ids.runtime.scoring import to_scores
from edge_ids.runtime.stored import SAMPLE, read_arrays
from edge_ids.runtime.threshold import best_threshold, rate_cap

MIN_ROWS = 100
MIN_RECALL = 0.05  # below this, no attack could gather the evidence for an alert


@dataclass(frozen=True)
class Setting:
    threshold: float
    fpr: float  # on the user's rows
    recall: float  # on the attack rows stored with the model
    stored_fpr: float  # on the other rows stored with it


@dataclass(frozen=True)
class Calibration:
    rows: int
    before: Setting
    after: Setting
    attack_rows: int
    generated: bool  # the stored rows have no labels; those that the model flags as built stand in


def calibrate(folder: Path, detector: Detector, margins: np.ndarray, max_fpr: float) -> Calibration:
    """Write calibration.json for the benign rows that gave `margins`, or refuse and change nothing."""
    needed = max(MIN_ROWS, round(1 / max_fpr) if max_fpr else 0)
    if len(margins) < needed:
        raise EdgeIdsError(
            f"{len(margins):,} benign rows are too few for a false-positive rate of {max_fpr:g}: "
            f"give {needed:,} or more"
        )
    attacks, others, generated = _stored_margins(folder, detector)
    if not len(attacks):
        raise EdgeIdsError(
            f"{folder} holds no attack rows, so the cost of a new threshold cannot be measured"
        )
    before, after = (
        Setting(threshold, *(_share_above(to_scores(m), threshold) for m in (margins, attacks, others)))
        for threshold in (detector.threshold, best_threshold(margins, attacks, max_fpr))
    )
    if (
        after.recall < MIN_RECALL
        or after.recall <= after.fpr
        or after.fpr > rate_cap(len(margins), max_fpr) + 1e-9
    ):
        raise EdgeIdsError(
            f"to flag only {max_fpr:.2%} of these rows, the threshold would detect next to nothing "
            "of the model's attack rows, so it is unchanged. Either they hold "
            "an attack, or the model does not suit this network: train on it with `edge-ids train`"
        )
    notes = {"rows": len(margins), "max_fpr": max_fpr, "recall": after.recall}
    write_calibration(folder, detector.manifest, after.threshold, notes)
    return Calibration(len(margins), before, after, len(attacks), generated)


def _stored_margins(folder: Path, detector: Detector) -> tuple[np.ndarray, np.ndarray, bool]:
    """Those of the attacks and of the other rows that the model came with, and whether they are generated."""
    sample = read_arrays(folder / SAMPLE)
    if "attack_margins" in sample:
        return sample["attack_margins"], sample["benign_margins"], False
    margins, generated = detector.infer(sample["rows"])[0], "labels" not in sample
    is_attack = margins > read_manifest(folder, calibrated=False).cut if generated else sample["labels"] > 0
    return margins[is_attack], margins[~is_attack], generated


def _share_above(scores: np.ndarray, threshold: float) -> float:
    return int(np.count_nonzero(scores > threshold)) / max(len(scores), 1)
