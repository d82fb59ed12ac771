"""A model's quality on labelled rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from edge_ids.data.opening import scored_classes
from edge_ids.data.rows import Rows
from edge_ids.report.metrics import quality
from edge_ids.runtime.detector import Detector
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import Manifest


def quality_of(
    manifest: Manifest, truth: np.ndarray, predicted: np.ndarray, scores: np.ndarray
) -> dict[str, Any]:
    return quality(
        truth, predicted, scores, scored_classes(manifest)[: max(len(manifest.classes), int(truth.max()) + 1)]
    )


def evaluate(detector: Detector, blocks: Iterable[Rows]) -> dict[str, Any]:
    """Holds a few bytes for each row, and no row."""
    parts = []
    for block in blocks:
        findings = detector.classify(block.rows)
        parts.append((block.labels, findings.classes.astype(np.int16), findings.scores))
    if not parts:
        raise EdgeIdsError("the data has a header and no labelled rows")
    truth, predicted, scores = map(np.concatenate, zip(*parts, strict=True))
    return quality_of(detector.manifest, truth, predicted, scores)
