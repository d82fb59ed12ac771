"""Labelled rows in memory, and how they are split."""

from dataclasses import dataclass, field, replace

import numpy as np

from edge_ids.runtime.columns import Column
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.origin import DataOrigin

VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Labelled:
    columns: tuple[Column, ...]
    rows: np.ndarray  # raw float32 [n, len(columns)]
    labels: np.ndarray  # indices into classes
    classes: tuple[str, ...]  # benign first
    window_frames: int | None = None  # set when the features can be computed from packets
    origin: DataOrigin = field(default_factory=DataOrigin)

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, which: np.ndarray) -> "Labelled":
        return replace(self, rows=self.rows[which], labels=self.labels[which])


def equal_row_groups(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each group of equal rows, and each row's group."""
    canonical = np.where(np.isnan(rows), np.float32("nan"), rows + np.float32(0))  # one NaN, one zero
    records = np.ascontiguousarray(canonical).view(f"V{canonical.itemsize * rows.shape[1]}").ravel()
    _, firsts, groups = np.unique(records, return_index=True, return_inverse=True)
    return firsts, groups


def split(data: Labelled, seed: int, share: float = VALIDATION_SHARE) -> tuple[Labelled, Labelled]:
    """Training and validation rows, class by class. Equal rows stay on one side; a tiny class only trains."""
    firsts, groups = equal_row_groups(data.rows)
    held_out = np.zeros(len(firsts), bool)
    random = np.random.default_rng(seed)
    for label in range(len(data.classes)):
        members = random.permutation(np.flatnonzero(data.labels[firsts] == label))
        held_out[members[: int(share * len(members))]] = True
    training, validation = data.select(~held_out[groups]), data.select(held_out[groups])
    if not (validation.labels == 0).any() or not training.labels.any():
        benign = np.count_nonzero(data.labels[firsts] == 0)
        raise EdgeIdsError(
            f"too few distinct rows: {benign} benign and {len(firsts) - benign} attacks. "
            f"Setting a threshold takes at least {round(1 / share)} benign rows, and training one attack"
        )
    return training, validation
