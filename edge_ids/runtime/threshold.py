"""Choosing a threshold, for `train` and for `calibrate`."""

import numpy as np

from edge_ids.runtime.scoring import to_scores

_MARGIN_LIMIT = 30.0  # keeps a threshold strictly between 0 and 1
_ROUNDING = 1e-4  # margins closer than this cannot be told apart on every target
_ABOVE_ALL = 0.5


def rate_cap(benign_rows: int, max_fpr: float) -> float:
    """`max_fpr`, or the least rate above zero that so few rows can show."""
    return max(max_fpr, 1 / benign_rows) if max_fpr else 0.0


def best_threshold(benign_margins: np.ndarray, attack_margins: np.ndarray, max_fpr: float) -> float:
    """The threshold with the largest recall less false-positive rate, of those within `rate_cap`."""
    benign, attacks = (
        np.sort(np.asarray(margins, np.float64)) for margins in (benign_margins, attack_margins)
    )
    allowed = min(int(rate_cap(len(benign), max_fpr) * len(benign) + 1e-9), len(benign) - 1)
    # The best one lies just above some benign row. The highest come first, and win a tie.
    floors = benign[::-1][: allowed + 1]
    passed, missed = (np.searchsorted(margins, floors + _ROUNDING, "right") for margins in (benign, attacks))
    floor = floors[np.argmax(passed * len(attacks) - missed * len(benign))]
    # Midway to the next row, so that rounding on a target moves neither across.
    above = np.concatenate([margins[margins > floor + _ROUNDING][:1] for margins in (benign, attacks)])
    half_gap = (above.min() - floor) / 2 if len(above) else _ABOVE_ALL
    return float(to_scores(np.clip(floor + half_gap, -_MARGIN_LIMIT, _MARGIN_LIMIT)))
