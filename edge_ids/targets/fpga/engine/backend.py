"""An engine's bundle on a machine without the board."""

import numpy as np

from edge_ids.ir.interpreter import run
from edge_ids.ir.program import IntegerModel
from edge_ids.runtime.backend import Backend
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.fpga import MarginScale
from edge_ids.runtime.scoring import read_logits
from edge_ids.targets.fpga.engine.simulation import VerilatedEngine
from edge_ids.targets.fpga.tools import VERILATOR

_CHECKED_ROWS = 256  # of a batch
_CHECKED_CYCLES = 5_000_000  # which keeps a very slow model to fewer rows
_CHECKED_BATCHES = 4


class InterpretedEngine(Backend):
    runtime = "the int8 interpreter in NumPy"

    def __init__(self, model: IntegerModel, head: str, margin: MarginScale) -> None:
        self._model, self._head, self._margin = model, head, margin

    def words(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The margin and the attack class in each row's result word."""
        # To the engine every NaN is missing, whatever its payload.
        codes = self._model.encoder.encode(np.where(np.isnan(rows), np.float32(np.nan), rows))
        logits = run(self._model.program, codes)
        return read_logits(logits.astype(np.int16), self._head)

    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        margins, attacks = self.words(rows)
        return self._margin.values(margins), attacks

    def require_match(self, engine: VerilatedEngine, rows: np.ndarray) -> None:
        results, (margins, attacks) = engine.results(rows), self.words(rows)
        if wrong := np.count_nonzero((results["margin"] != margins) | (results["attack"] != attacks)):
            raise EdgeIdsError(
                f"the engine differs from the int8 interpreter on {wrong:,} of {len(rows):,} rows"
            )


class CheckedEngine(Backend):
    """Verilator takes milliseconds for a row, so it runs a few of each batch, and the interpreter all."""

    basis = "simulated"

    def __init__(
        self, interpreted: InterpretedEngine, engine: VerilatedEngine, cycles_per_row: float
    ) -> None:
        self._interpreted, self._engine = interpreted, engine
        self._batch_rows = checked_rows(cycles_per_row)
        self._rows_left = _CHECKED_BATCHES * self._batch_rows
        self.runtime = (
            f"the int8 interpreter, matched on up to {self._batch_rows} of the rows by the engine under "
            f"{VERILATOR.version()}"
        )

    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (count := min(len(rows), self._batch_rows, self._rows_left)) > 0:
            self._rows_left -= count
            self._interpreted.require_match(
                self._engine, rows[np.linspace(0, len(rows) - 1, count, dtype=int)]
            )
        return self._interpreted.infer(rows)


def checked_rows(cycles_per_row: float) -> int:
    return max(min(_CHECKED_ROWS, int(_CHECKED_CYCLES / cycles_per_row)), 4)
