"""The encoders in the fabric: the contents of their memories, and the codes that they must give."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_ids.runtime.encoder import MAX_BINS, BinEncoder, Encoder, ScaleEncoder
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.targets.fpga.fixed import Format

_LEVELS = 6
_GAIN_BITS = 17
_MAGNITUDE_BITS = 47

# A memory: the width of its words, and its words as [features, words for each feature].
Memories = dict[str, tuple[int, np.ndarray]]


@dataclass(frozen=True, eq=False)
class FabricBins:
    """Gives the host encoder's bins exactly, and each bin's value in the code's format."""

    encoder: BinEncoder
    code: Format

    def codes(self, rows: np.ndarray) -> np.ndarray:
        return self.code.integers(self.encoder.values)[np.arange(self.encoder.width), self.encoder.bins(rows)]

    @cached_property
    def _keys(self) -> list[np.ndarray]:
        bits = (edges.view(np.uint32) for edges in self.encoder.edges)
        return [np.where(word >> 31, ~word, word | np.uint32(1 << 31)) for word in bits]

    @property
    def key_bits(self) -> int:
        """Comparing the top 16 bits is enough unless some edge needs more."""
        return 32 if self.encoder.fine_features else 16

    def memories(self) -> Memories:
        # All ones is above every number's key, so an unused edge is never reached.
        keys = np.full((self.encoder.width, MAX_BINS - 1), 0xFFFFFFFF, np.uint32)
        for row, feature_keys in zip(keys, self._keys, strict=True):
            row[: len(feature_keys)] = feature_keys
        keys >>= 32 - self.key_bits
        strides = {level: MAX_BINS >> level for level in range(_LEVELS)}
        pivots = {level: keys[:, stride // 2 - 1 :: stride] for level, stride in strides.items()}
        table = self.code.integers(self.encoder.values)
        missing = table[np.arange(len(table)), self.encoder.missing_bins]
        codes = np.stack(np.broadcast_arrays(table, missing[:, None]), axis=-1).reshape(len(table), -1)
        edges = {f"edges_{{lane}}_{level}": (self.key_bits, words) for level, words in pivots.items()}
        return {**edges, "codes_{lane}": (self.code.bits, codes)}


@dataclass(frozen=True, eq=False)
class FabricScales:
    """One code for each raw column. A one-hot column keeps its category, for the core to expand."""

    encoder: ScaleEncoder
    code: Format
    columns: int
    key_bits = 0

    @property
    def category_codes(self) -> np.ndarray:
        """For each input, the column code that turns it on; -1 where the input is not one-hot."""
        return np.where(self.encoder.hot >= 0, self.encoder.hot * 2, -1)

    @cached_property
    def _settings(self) -> dict[str, np.ndarray]:
        encoder = self.encoder
        plain = encoder.hot < 0
        offsets, gains = np.zeros(self.columns), np.full(self.columns, 2.0)
        offsets[encoder.sources[plain]] = encoder.offsets[plain]
        gains[encoder.sources[plain]] = encoder.scales[plain].astype(np.float64) / self.code.step
        settings = {}
        for name, raw in {"nan": encoder.missing, "low": encoder.low, "high": encoder.high}.items():
            settings[name] = np.full(self.columns, -1, np.int64)
            settings[name][encoder.sources[plain]] = self.code.integers(
                (raw - encoder.offsets) * encoder.scales
            )[plain]
        fractions, shifts = np.frexp(gains)
        settings["gain"] = np.trunc(fractions * (1 << _GAIN_BITS)).astype(np.int64)
        # One less makes up for the two roundings down that follow.
        shifted = np.rint(np.ldexp(offsets, shifts)) - np.sign(fractions)
        if (too_far := np.flatnonzero(np.abs(shifted) >= 2.0 ** (_MAGNITUDE_BITS - 1))).size:
            raise EdgeIdsError(
                f"feature {too_far[0] + 1} has an offset of {offsets[too_far[0]]:.3g}, too large for its "
                "scale to be applied in the fabric. If it is constant, train the model without it"
            )
        settings["offset"] = shifted.astype(np.int64)
        settings["top_exponent"] = 126 + _MAGNITUDE_BITS - shifts.astype(np.int64)
        return settings

    def codes(self, rows: np.ndarray) -> np.ndarray:
        settings = self._settings
        finite = np.isfinite(rows)
        values = np.where(finite & (np.abs(np.where(finite, rows, 0)) >= np.finfo(np.float32).tiny), rows, 0)
        shifted = np.ldexp(values.astype(np.float64), 126 + _MAGNITUDE_BITS - settings["top_exponent"])
        largest = (1 << _MAGNITUDE_BITS) - 1
        difference = shifted.clip(-largest, largest).astype(np.int64) - settings["offset"]
        limit = 1 << self.code.bits
        scaled = (difference.clip(-limit, limit - 1) * settings["gain"] >> _GAIN_BITS).clip(
            -limit // 2, limit // 2 - 1
        )
        special = np.where(
            np.isnan(rows), settings["nan"], np.where(np.signbit(rows), settings["low"], settings["high"])
        )
        return np.where(finite, scaled, special).astype(np.int32)

    def memories(self) -> Memories:
        bits = self.code.bits
        widths = {"nan": bits, "low": bits, "high": bits, "gain": 18, "offset": 48, "top_exponent": 10}
        words = np.zeros(self.columns, object)
        for name, width in widths.items():
            words = words << width | self._settings[name].astype(object) % (1 << width)
        return {"scales_{lane}": (sum(widths.values()), words[:, None])}


FabricEncoder = FabricBins | FabricScales


def fabric_encoder(encoder: Encoder, code: Format, columns: int) -> FabricEncoder:
    return (
        FabricBins(encoder, code) if isinstance(encoder, BinEncoder) else FabricScales(encoder, code, columns)
    )
