"""The margins that a detector gives a user's benign captures and tables."""

import numpy as np

from edge_ids.data.opening import benign_rows
from edge_ids.data.options import Data, ReadOptions
from edge_ids.runtime.detector import Detector


def benign_margins(data: Data, detector: Detector, options: ReadOptions | None = None) -> np.ndarray:
    margins = (detector.infer(rows)[0].copy() for rows in benign_rows(data, detector.manifest, options))
    return np.concatenate([np.zeros(0, np.float32), *margins])
