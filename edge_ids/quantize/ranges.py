"""What each tensor of a program holds on real rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge_ids.ir.program import Program, Tensor
from edge_ids.runtime.litert import start_interpreter
from edge_ids.targets.tflite.writer import Int8Parameters, write_tflite

_MOST_VALUES = 100_000_000  # held at once, over all tensors
_MOST_ROWS = 8192


def inspect(
    program: Program, inputs: np.ndarray, tensors: Sequence[Tensor], int8: Int8Parameters | None = None
) -> Iterator[np.ndarray]:
    """The values of these tensors, from LiteRT itself."""
    interpreter = start_interpreter(write_tflite(program, int8, tensors), len(inputs))
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], inputs)
    interpreter.invoke()
    return (interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details())


def rows_to_inspect(program: Program, rows: np.ndarray) -> np.ndarray:
    """As many as memory allows, spread over all of them."""
    count = min(
        len(rows), _MOST_ROWS, max(64, _MOST_VALUES // sum(tensor.size for tensor in program.tensors))
    )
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
    spreads = {}
    values = inputs
    computed = inspect(program, inputs, program.tensors[1:])
    for tensor in program.tensors:
        values = values if tensor is program.input else next(computed)
        ranked = values.reshape(-1, tensor.shape[-1]).T.copy()
        ranked.sort()
        past = (np.array(tails) * ranked.shape[1]).astype(int)
        spreads[tensor] = Spread(
            ranked.mean(axis=1, dtype=np.float64), ranked[:, past].T, ranked[:, -1 - past].T
        )
    return spreads, values
