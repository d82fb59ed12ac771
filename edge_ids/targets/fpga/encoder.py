"""The encoder in the fabric: the contents of its memories, and the codes that it must give.

It gives one code for each raw column, by a binary search of the host encoder's exact edges. A one-hot column
has several inputs: its code is the number of the input that is on, and the core expands it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_ids.runtime.edges import Edges
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.fixed_point import Format

_MOST_LEVELS = 10  # the Verilog names each level's memory with one digit


class Wire(NamedTuple):
    """One input of the core: its column's code, or with a `category`, `on` for that code and else `off`."""

    column: int
    category: int = 0
    on: int = 0
    off: int = 0


@dataclass(frozen=True, eq=False)
class FabricEncoder:
    code: Format
    keys: list[np.ndarray]  # of each column's edges
    tables: list[np.ndarray]  # each column's code for each bin, and last for NaN
    wires: list[Wire]

    @classmethod
    def of(cls, inputs: Edges, columns: int, code: Format) -> "FabricEncoder":
        keys, tables, wires = [], [], {}
        for column in range(columns):
            readers = np.flatnonzero(inputs.sources == column).tolist()
            edges = np.unique(np.concatenate([np.zeros(0, np.float32), *(inputs.edges[n] for n in readers)]))
            # The two zeros are equal, so both must reach an edge at zero.
            keys.append(_keys(np.where(edges == 0, np.float32(-0.0), edges)))
            tables.append(table := np.zeros(len(edges) + 2, np.int32))
            for number, index in enumerate(readers, 1):
                bins = [0, *np.searchsorted(inputs.edges[index], edges, "right"), inputs.missing_bins[index]]
                codes = code.integers(inputs.values[index])[bins]
                if len(readers) == 1:
                    table[:], wires[index] = codes, Wire(column)
                    continue
                is_on = codes != codes[-1]
                if is_on.sum() > 1 or table[is_on].any() or number >> (min(code.bits, _MOST_LEVELS) - 1):
                    raise EdgeIdsError(
                        f"the fabric cannot make {len(readers)} inputs of feature {column + 1}"
                    )
                table[is_on] = number
                wires[index] = Wire(column, number, int(codes[is_on.argmax()]), int(codes[-1]))
        return cls(code, keys, tables, [wires[index] for index in sorted(wires)])

    @property
    def levels(self) -> int:
        return max(*map(len, self.keys), 1).bit_length()

    @property
    def key_bits(self) -> int:
        """Comparing the top 16 bits is enough unless some edge needs more."""
        return 32 if (np.concatenate(self.keys) & 0xFFFF).any() else 16

    def codes(self, rows: np.ndarray) -> np.ndarray:
        is_nan = (rows.view(np.uint32) & 0x7FFF0000) > 0x7F800000  # by the top half, as on the host
        columns = zip(self.keys, self.tables, _keys(rows).T, is_nan.T, strict=True)
        return np.column_stack(
            [
                table[np.where(nan, -1, keys.searchsorted(cells, "right"))]
                for keys, table, cells, nan in columns
            ]
        )

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        """The real values that the core's network reads."""
        columns, categories, on, off = np.array(self.wires).T
        codes = self.codes(rows)[:, columns]
        return np.where(categories, np.where(codes == categories, on, off), codes) * self.code.step

    def memories(self) -> dict[str, tuple[int, np.ndarray]]:
        """For each memory: the width of its words, and its words as [columns, words for each column]."""
        size = 1 << self.levels
        # All ones is above every number's key, so an unused edge is never reached.
        keys = np.full((len(self.keys), size - 1), 0xFFFFFFFF, np.uint32)
        codes = np.zeros((len(self.keys), size, 2), np.int32)  # for a number, and for NaN
        for column, table in enumerate(self.tables):
            keys[column, : len(table) - 2] = self.keys[column]
            codes[column, : len(table) - 1, 0], codes[column, :, 1] = table[:-1], table[-1]
        keys >>= 32 - self.key_bits
        memories: dict[str, tuple[int, np.ndarray]] = {
            "codes_{lane}": (self.code.bits, codes.reshape(len(codes), -1))
        }
        for level in range(self.levels):
            stride = size >> level
            memories[f"edges_{{lane}}_{level}"] = (self.key_bits, keys[:, stride // 2 - 1 :: stride])
        return memories


def _keys(values: np.ndarray) -> np.ndarray:
    """Unsigned integers that are in the order of these float32 values."""
    words = values.view(np.uint32)
    return np.where(words >> 31, ~words, words | np.uint32(1 << 31))
