"""What each tensor of a program holds on real rows."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edge_ids.ir.graph import MASKED_SCORE
from edge_ids.ir.interpreter import run
from edge_ids.ir.ops import FUNCTIONS
from edge_ids.ir.program import Program, Tensor, needed

_MOST_VALUES = 60_000_000  # held at once, over all tensors
_MOST_ROWS = 8192


def observed(program: Program, inputs: np.ndarray, tensors: Collection[Tensor]) -> dict[Tensor, np.ndarray]:
    """The values of these tensors. One inside a loop has a row for each step of each input."""
    found = defaultdict(list)

    def keep(tensor: Tensor, values: np.ndarray) -> None:
        if tensor in tensors:
            found[tensor].append(values)

    loops = [op.output for op in program.ops if op.loop and {*op.loop.tensors} & {*tensors}]
    run(Program(program.input, needed(program.ops, *tensors, *loops), program.grids), inputs, keep)
    return {tensor: np.concatenate(found.pop(tensor)) for tensor in tensors}


def rows_to_measure(program: Program, rows: np.ndarray) -> np.ndarray:
    """As many as memory allows, spread over all of them."""
    values = sum(
        op.inputs[0].shape[0] * sum(inner.output.size for inner in op.loop.ops) if op.loop else op.output.size
        for op in program.ops
    )
    count = min(len(rows), _MOST_ROWS, max(64, _MOST_VALUES // values))
    return rows[np.linspace(0, len(rows) - 1, count).astype(int)]


@dataclass(frozen=True)
class Spread:
    """One tensor's values, by channel. `lows` and `highs` have a row for each tail share."""

    mean: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


def measure_spreads(
    program: Program, inputs: np.ndarray, tails: Sequence[float]
) -> tuple[dict[Tensor, Spread], np.ndarray]:
    """Each tensor's spread, with a tail share of its values past each end; and the program's outputs."""
    spreads, values = {}, observed(program, inputs, set(program.tensors))
    for tensor in program.tensors:
        # The input's steps are features, and each has a spread of its own.
        shape = tensor.shape if tensor is program.input else tensor.shape[-1:]
        ranked = np.sort(np.ascontiguousarray(values[tensor].reshape(-1, np.prod(shape)).T))
        if ranked[:, 0].min() < MASKED_SCORE / 2 < ranked[:, -1].max():
            # A step that attention must not see need only score so low that its share rounds to nothing.
            is_masked = ranked < MASKED_SCORE / 2
            ranked[is_masked] = ranked[~is_masked].min() - FUNCTIONS["exp"].saturates_at
        past = (np.array(tails) * ranked.shape[1]).astype(int)
        lows, highs = (ranked[:, ranks].T.reshape(-1, *shape).astype(float) for ranks in (past, -1 - past))
        spreads[tensor] = Spread(ranked.mean(axis=1, dtype=float).reshape(shape), lows, highs)
    return spreads, values[program.output].reshape(len(inputs), -1)
