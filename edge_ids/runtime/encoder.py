"""Raw values to model inputs. One definition serves training and every target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from edge_ids.runtime.curves import Curve, Step, curves_of, first_values, through
from edge_ids.runtime.records import from_json, to_json

MAX_BINS = 64
PREFIXES = 1 << 16
_HALF = np.dtype(np.uint16)
_CODES = 256
_NUMBERS = ("offsets", "scales", "missing", "low", "high")

# Fills its second argument with the codes of the float32 rows in its first.
Writer = Callable[[np.ndarray, np.ndarray], None]


def prefix_floor(values: np.ndarray) -> np.ndarray:
    """The least float32 that has the same top 16 bits as each value."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    return np.where(bits >> 31, bits | np.uint32(0xFFFF), bits & np.uint32(0xFFFF0000)).view(np.float32)


@dataclass(frozen=True, eq=False)
class BinEncoder:
    """A value's bin is the number of its feature's edges that are at or below it; each bin has a value.

    NaN goes to the feature's missing bin. A NaN with all of its payload in the low 16 bits, which no
    arithmetic or parser produces, counts as infinity.
    """

    edges: tuple[np.ndarray, ...]  # float32, ascending, none zero or subnormal
    missing_bins: tuple[int, ...]
    values: np.ndarray  # [features, bins]; int8 in a quantized bundle

    @property
    def width(self) -> int:
        return len(self.edges)

    @cached_property
    def fine_features(self) -> list[int]:
        """Features whose bin the top 16 bits of a value do not settle."""
        return [f for f, edges in enumerate(self.edges) if not np.array_equal(edges, prefix_floor(edges))]

    @cached_property
    def prefix_bins(self) -> np.ndarray:
        """uint8 [features, PREFIXES]: the bin of the value that has these top 16 bits and no others."""
        probes = (np.arange(PREFIXES, dtype=np.uint32) << 16).view(np.float32)
        missing = np.isnan(probes)
        table = np.empty((self.width, PREFIXES), np.uint8)
        for row, edges, missing_bin in zip(table, self.edges, self.missing_bins, strict=True):
            row[:] = np.searchsorted(edges, probes, side="right")
            row[missing] = missing_bin
        return table

    @cached_property
    def prefix_values(self) -> np.ndarray:
        return np.stack(
            [values.take(bins) for values, bins in zip(self.values, self.prefix_bins, strict=True)]
        )

    def bins(self, rows: np.ndarray) -> np.ndarray:
        identity = np.tile(np.arange(MAX_BINS, dtype=np.uint8), (self.width, 1))
        return _write_all(
            lambda count: self._lookup(self.prefix_bins, identity, count), rows, self.width, np.uint8
        )

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return _write_all(self.writer, rows, self.width, self.values.dtype)

    def writer(self, count: int) -> Writer:
        """A writer for exactly `count` rows. It owns scratch memory, so each thread needs its own."""
        return self._lookup(self.prefix_values, self.values, count)

    def _lookup(self, by_prefix: np.ndarray, by_bin: np.ndarray, count: int) -> Writer:
        index, prefixes = _prefix_index(count, np.arange(self.width))
        take = by_prefix.ravel().take
        fine = [(f, self.edges[f], by_bin[f]) for f in self.fine_features]

        def write(rows: np.ndarray, out: np.ndarray) -> None:
            prefixes[...] = rows.getfield(_HALF, 2)
            take(index, None, out, "wrap")  # the default mode would buffer the output
            for feature, edges, codes in fine:
                raw = rows[:, feature]
                np.copyto(out[:, feature], codes[edges.searchsorted(raw, "right")], where=np.isfinite(raw))

        return write

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": "bins",
            "edges": [edges.tolist() for edges in self.edges],
            "missing_bins": list(self.missing_bins),
            "dtype": self.values.dtype.name,
            "values": self.values.tolist(),
        }


@dataclass(frozen=True, eq=False)
class ScaleEncoder:
    """Input j is (raw - offsets[j]) * scales[j] in float32, where raw is column sources[j].

    Where hot[j] is not -1, raw is 1 if the column holds that category and else 0. NaN, minus infinity
    and infinity stand for the raw values in `missing`, `low` and `high`. An input that has a curve goes
    through it before it is scaled.
    """

    sources: np.ndarray
    hot: np.ndarray
    offsets: np.ndarray
    scales: np.ndarray
    missing: np.ndarray
    low: np.ndarray
    high: np.ndarray
    dtype: str = "float32"  # "int8" gives the whole part, held to 0..255, less 128
    curves: tuple[Curve, ...] = ()

    @property
    def width(self) -> int:
        return len(self.sources)

    @property
    def selects(self) -> bool:
        """Whether the inputs are anything but the columns in their order."""
        return bool((self.hot >= 0).any() or (self.sources != np.arange(self.width)).any())

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return _write_all(self.writer, rows, self.width, np.dtype(self.dtype))

    def writer(self, count: int) -> Writer:
        """A writer for exactly `count` rows. It owns scratch memory, so each thread needs its own."""
        # Whole arrays in place of broadcast rows let NumPy run one flat loop.
        offsets, scales = np.tile(self.offsets, (count, 1)), np.tile(self.scales, (count, 1))
        write = (self._code_writer if self.dtype == "int8" else self._float_writer)(offsets, scales)
        if self.curves:
            write = (self._with_edges if self.dtype == "int8" else self._with_curves)(write)
        if self.selects:
            return lambda rows, out: write(expand_one_hot(rows, self.sources, self.hot), out)
        return write

    def quantized(self, scale: np.ndarray, zero: np.ndarray) -> "ScaleEncoder":
        """The encoder of int8 codes, where a code of input j stands for scale[j] * (code - zero[j]).

        Curves become edges here, since processors differ in the last bit of a logarithm.
        """
        scales = self.scales.astype(np.float64) / scale
        offsets = self.offsets - (zero + 128.5) / scales  # the encoder rounds down, from 0 to 255
        steps: list[tuple[Step, ...]] = [()] * self.width
        for curve in self.curves:
            inputs = list(curve.inputs)
            levels = np.sort(offsets[inputs, None] + np.arange(1, _CODES) / scales[inputs, None])
            for index, edges in zip(inputs, _edges_at(curve.steps, levels), strict=True):
                steps[index] = (Step("edges", tuple(edges[edges < np.inf].tolist())),)
        return replace(
            self,
            offsets=offsets.astype(np.float32),
            scales=scales.astype(np.float32),
            dtype="int8",
            curves=curves_of(steps),
        )

    def _with_stand_ins(self, rows: np.ndarray, finite: np.ndarray) -> np.ndarray:
        stand_ins = np.where(rows > 0, self.high, np.where(rows < 0, self.low, self.missing))
        return np.where(finite, rows, stand_ins)

    def _float_writer(self, offsets: np.ndarray, scales: np.ndarray) -> Writer:
        scratch, finite = np.empty_like(offsets), np.empty(offsets.shape, bool)

        def write(rows: np.ndarray, out: np.ndarray) -> None:
            if np.count_nonzero(np.isfinite(rows, finite)) != finite.size:
                rows = self._with_stand_ins(rows, finite)
            np.multiply(np.subtract(rows, offsets, scratch), scales, out)

        return write

    def _with_curves(self, write_scaled: Writer) -> Writer:
        curves = [(np.array(curve.inputs), curve.steps) for curve in self.curves]

        def write(rows: np.ndarray, out: np.ndarray) -> None:
            rows = self._with_stand_ins(rows, np.isfinite(rows))
            for inputs, steps in curves:
                rows[:, inputs] = through(steps, rows[:, inputs])
            write_scaled(rows, out)

        return write

    def _code_writer(self, offsets: np.ndarray, scales: np.ndarray) -> Writer:
        shifted, scaled = np.empty_like(offsets), np.empty_like(offsets)
        tables, table_of_input = self._codes_by_prefix
        index, prefixes = _prefix_index(len(offsets), table_of_input)
        top_halves, take = scaled.getfield(_HALF, 2), tables.ravel().take

        def write(rows: np.ndarray, out: np.ndarray) -> None:
            np.multiply(np.subtract(rows, offsets, shifted), scales, scaled)
            prefixes[...] = top_halves
            take(index, None, out, "wrap")

        return write

    def _with_edges(self, write_scaled: Writer) -> Writer:
        """Complex numbers sort by their real part first, so one search serves every curve."""
        edges = np.empty((len(self.curves), _CODES - 1), np.complex64)
        edges.real, edges.imag = np.arange(len(edges))[:, None], np.inf
        for row, curve in zip(edges.imag, self.curves, strict=True):
            row[: len(curve.steps[0].numbers)] = curve.steps[0].numbers
        inputs, numbers = np.array([(i, n) for n, curve in enumerate(self.curves) for i in curve.inputs]).T
        missing, firsts = self.missing[inputs], numbers * (_CODES - 1) + 128
        flips = np.where(self.scales[inputs] < 0, -1, 0)  # inverting its bits mirrors a code

        def write(rows: np.ndarray, out: np.ndarray) -> None:
            write_scaled(rows, out)
            cells = rows[:, inputs]
            keys = np.empty(cells.shape, np.complex64)
            keys.real, keys.imag = numbers, np.where(np.isnan(cells), missing, cells)
            out[:, inputs] = (edges.ravel().searchsorted(keys, "right") - firsts) ^ flips

        return write

    @cached_property
    def _codes_by_prefix(self) -> tuple[np.ndarray, np.ndarray]:
        """Below 256, the top 16 bits hold a number's whole part: one look-up floors, clips and fills NaN.

        Inputs that fill NaN alike share a table.
        """
        missing = np.clip((self.missing - self.offsets) * self.scales, 0, 255).astype(int)
        missing_bins, table_of_input = np.unique(missing, return_inverse=True)
        codes = np.tile(np.arange(-128, 128, dtype=np.int8), (len(missing_bins), 1))
        edges = (np.arange(1, _CODES, dtype=np.float32),) * len(missing_bins)
        return BinEncoder(edges, tuple(missing_bins), codes).prefix_values, table_of_input

    def to_json(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in ("sources", "hot", *_NUMBERS)}
        return {"kind": "scale", **arrays, "dtype": self.dtype, "curves": to_json(self.curves)}


Encoder = BinEncoder | ScaleEncoder


def expand_one_hot(rows: np.ndarray, sources: np.ndarray, hot: np.ndarray) -> np.ndarray:
    cells = rows[:, sources]
    return np.where(hot >= 0, cells == hot, cells)


def encoder_from_json(data: dict[str, Any]) -> Encoder:
    if data["kind"] == "bins":
        edges = tuple(np.array(edges, np.float32) for edges in data["edges"])
        return BinEncoder(edges, tuple(data["missing_bins"]), np.array(data["values"], data["dtype"]))
    return ScaleEncoder(
        np.array(data["sources"]),
        np.array(data["hot"]),
        **{name: np.array(data[name], np.float32) for name in _NUMBERS},
        dtype=data["dtype"],
        curves=tuple(from_json(Curve, curve) for curve in data.get("curves", ())),
    )


def _edges_at(steps: tuple[Step, ...], levels: np.ndarray) -> np.ndarray:
    return np.sort(first_values(lambda values: through(steps, values) >= levels, levels.shape))


def _prefix_index(count: int, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices with each input's table in the high bits, and their low 16 bits, which one copy fills."""
    index = np.tile(tables.astype(np.intp) << 16, (count, 1))
    return index, index.getfield(_HALF, 0)


def _write_all(make_writer: Callable[[int], Writer], rows: np.ndarray, width: int, dtype: Any) -> np.ndarray:
    rows = np.ascontiguousarray(rows, np.float32)
    out = np.empty((len(rows), width), dtype)
    step = min(len(rows), 1024)  # keeps the scratch memory in cache
    if step:
        write = make_writer(step)
        for start in range(0, len(rows), step):
            start = min(start, len(rows) - step)  # the last step overlaps the one before
            write(rows[start : start + step], out[start : start + step])
    return out
