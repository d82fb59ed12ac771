"""A model's quality on labelled files, and the rows of those files in the model's own terms."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.data.schemas import class_key
from edge_ids.report.metrics import quality
from edge_ids.runtime.detector import Detector
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import BINARY_CLASSES, Manifest

log = logging.getLogger(__name__)

OTHER_ATTACK = "other attack"


def are_captures(paths: Sequence[Path]) -> bool:
    """Whether the paths hold packet captures, not tables."""
    from edge_ids.data.sources import TABLE_ENDINGS, expand
    from edge_ids.sensor.capture import is_capture

    files = [
        file
        for path in expand(paths)
        for file in (path.rglob("*") if path.is_dir() else [path])
        if file.is_file()
    ]
    return any(is_capture(file) for file in files if not file.name.lower().endswith(TABLE_ENDINGS))


def scored_classes(manifest: Manifest) -> list[str]:
    """The model's classes, and one more for attacks that a multi-class model has no name for."""
    return [*manifest.classes, *([] if manifest.classes == BINARY_CLASSES else [OTHER_ATTACK])]


def labelled_blocks(
    paths: Sequence[Path], manifest: Manifest, label: str | None = None, benign: str | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Raw rows, and their classes as indices into `scored_classes`."""
    trained = manifest.training
    usual_benign = benign or trained.get("benign")
    blocks: Iterable[tuple[np.ndarray, np.ndarray]]
    if are_captures(paths):
        from edge_ids.training.captures import load_labelled

        windows = load_labelled(paths, manifest, usual_benign)
        unlisted = windows.origin["attack_labels"]
        blocks = [(windows.rows, _class_indices(manifest, windows.classes, windows.classes)[windows.labels])]
    else:
        from edge_ids.data.labels import Labeller
        from edge_ids.data.tables import read_rows

        labeller = Labeller(label, usual_benign, trained.get("label"))
        unlisted = labeller.unlisted
        blocks = (
            (rows, _class_indices(manifest, labeller.attacks, labeller.families)[kinds])
            for rows, kinds in read_rows(paths, manifest.columns, labeller)
        )
    if benign or "attack_labels" not in trained:
        return iter(blocks)
    return _unless_benign_is_misread(blocks, unlisted, trained["attack_labels"])


def _unless_benign_is_misread(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], unlisted: Sequence[str], trained: Sequence[str]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Among rows that all read as attacks, a new label may be the user's word for benign.

    `unlisted` grows as the blocks are read.
    """
    has_benign = False
    for rows, classes in blocks:
        has_benign |= not classes.all()
        yield rows, classes
    known = set(map(class_key, (*trained, *BINARY_CLASSES, "1", "true")))
    if not has_benign and (strange := [label for label in unlisted if class_key(label) not in known]):
        raise EdgeIdsError(
            f"no label reads as benign, and training had no {', '.join(map(repr, strange[:5]))}. Name the "
            "benign one with --benign; if all are attacks, give --benign benign"
        )


def _class_indices(manifest: Manifest, attacks: Sequence[str], families: Sequence[str]) -> np.ndarray:
    known = {class_key(name): index for index, name in enumerate(manifest.classes) if index}
    other = len(scored_classes(manifest)) - 1
    pairs = list(zip(attacks, families, strict=True))[1:]
    return np.array(
        [0, *(known.get(class_key(attack), known.get(class_key(family), other)) for attack, family in pairs)],
        np.int16,
    )


def quality_of(
    manifest: Manifest, truth: np.ndarray, predicted: np.ndarray, scores: np.ndarray
) -> dict[str, Any]:
    return quality(
        truth, predicted, scores, scored_classes(manifest)[: max(len(manifest.classes), int(truth.max()) + 1)]
    )


def evaluate(detector: Detector, blocks: Iterator[tuple[np.ndarray, np.ndarray]]) -> dict[str, Any]:
    """Holds a few bytes for each row, and no row."""
    parts = []
    for rows, truth in blocks:
        findings = detector.classify(rows)
        parts.append((truth, findings.classes.astype(np.int16), findings.scores))
    if not parts:
        raise EdgeIdsError("the data has a header and no rows")
    truth, predicted, scores = map(np.concatenate, zip(*parts, strict=True))
    return quality_of(detector.manifest, truth, predicted, scores)
