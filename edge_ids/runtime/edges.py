"""Any int8 encoder as comparisons with exact edges, which is how hardware gives the host's codes."""

from dataclasses import dataclass, replace

import numpy as np

from edge_ids.runtime.curves import first_values
from edge_ids.runtime.encoder import BinEncoder, Encoder, ScaleEncoder

_LARGEST = np.finfo(np.float32).max


@dataclass(frozen=True, eq=False)
class Edges:
    """Input j reads column sources[j]. A value's bin is the number of edges[j] at or below it."""

    sources: np.ndarray
    edges: tuple[np.ndarray, ...]  # float32, ascending, at most 255 for an input
    missing_bins: tuple[int, ...]  # where NaN goes
    values: np.ndarray  # [inputs, bins]


def exact_edges(encoder: Encoder) -> Edges:
    """The encoder must be one of bins, or give int8 codes."""
    if isinstance(encoder, BinEncoder):
        return Edges(np.arange(encoder.width), encoder.edges, encoder.missing_bins, encoder.values)
    # Each input as a column of its own, which for a one-hot input holds 0 or 1.
    plain = replace(encoder, sources=np.arange(encoder.width), hot=np.full(encoder.width, -1))
    specials = plain.encode(np.repeat(np.array([[np.nan], [0], [1]], np.float32), encoder.width, axis=1))
    codes = np.where(encoder.scales[:, None] < 0, np.arange(127, -129, -1), np.arange(-128, 128))
    edges, missing_bins = list(_first_values(plain, codes[:, 1:].T).T), []
    for index, (category, (missing, off, on)) in enumerate(zip(encoder.hot, specials.T, strict=True)):
        if category >= 0:
            # Comparing bits puts minus zero below zero, so category 0 starts at minus zero.
            edges[index] = np.array(
                [category or -0.0, np.nextafter(np.float32(category), _LARGEST)], np.float32
            )
            codes[index, :3], missing = (off, on, off), off
        missing_bins.append(int(np.argmax(codes[index] == missing)))
    return Edges(encoder.sources, tuple(edges), tuple(missing_bins), codes.astype(np.int8))


def _first_values(encoder: ScaleEncoder, codes: np.ndarray) -> np.ndarray:
    """The least float32 at which each input reaches each code. Every input is monotone in its column."""
    direction = np.where(encoder.scales < 0, -1, 1)
    return first_values(lambda values: direction * encoder.encode(values) >= direction * codes, codes.shape)
