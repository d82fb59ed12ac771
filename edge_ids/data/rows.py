"""The container for a model's input rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Rows:
    rows: np.ndarray  # raw float32 [n, features]
    labels: np.ndarray | None = None  # class indices, where 0 is benign
    origin: str = ""  # where they came from, in words for a report

    def __len__(self) -> int:
        return len(self.rows)
