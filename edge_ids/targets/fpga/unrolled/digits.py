"""Weights as sums of a few signed powers of two. Each such digit costs the core about one adder."""

import numpy as np

MAX_DIGITS = 4


def expansions(weights: np.ndarray, step: float) -> np.ndarray:
    """[MAX_DIGITS + 1, n]: each weight written with no digit, one digit, two digits, and so on."""
    sums = [np.zeros_like(weights, np.float64)]
    for _ in range(MAX_DIGITS):
        rest = weights - sums[-1]
        # From 0.75 to 1.5 times a power of two, that power is the nearest.
        power = 2.0 ** np.floor(np.log2(np.maximum(np.abs(rest) / 0.75, step)))
        sums.append(sums[-1] + np.where(np.abs(rest) > step / 2, np.sign(rest) * power, 0))
    return np.stack(sums)


def share_out(
    weights: np.ndarray, sensitivity: np.ndarray, step: float, budget: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give at most `budget` digits to the weights where they lower the loss most.

    The loss is taken as sensitivity times squared error. Returns the rounded weights and their digits.
    """
    options = expansions(weights, step)
    # A weight's later digit must not rank above an earlier one, which it needs.
    gains = np.minimum.accumulate(-np.diff((options - weights) ** 2, axis=0), axis=0) * sensitivity
    best = np.argsort(-gains, axis=None, kind="stable")[: max(budget, 0)]
    counts = np.bincount(best[gains.ravel()[best] > 0] % len(weights), minlength=len(weights))
    return options[counts, np.arange(len(weights))], counts
