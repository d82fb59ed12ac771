"""A fixed-point number format."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Format:
    bits: int  # with the sign, if any
    fraction: int
    signed: bool = True

    @classmethod
    def holding(cls, largest: float, bits: int) -> "Format":
        """The finest signed format of this width whose range includes plus and minus `largest`."""
        return cls(bits, bits - 1 - math.frexp(largest or 0.5)[1])

    @classmethod
    def with_fraction(cls, largest: float, fraction: int) -> "Format":
        """The narrowest signed format of this step whose range includes plus and minus `largest`."""
        return cls(max(1 + math.frexp(largest)[1] + fraction, 2), fraction)

    @property
    def step(self) -> float:
        return 2.0**-self.fraction

    @property
    def magnitude_bits(self) -> int:
        """The bits left of the point, without the sign."""
        return self.bits - self.fraction - self.signed

    @property
    def lowest(self) -> float:
        return -(2.0**self.magnitude_bits) if self.signed else 0.0

    @property
    def highest(self) -> float:
        return 2.0**self.magnitude_bits - self.step

    def floor(self, values: np.ndarray) -> np.ndarray:
        """Round down and saturate, which costs hardware the least."""
        return np.clip(np.floor(values / self.step) * self.step, self.lowest, self.highest)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        return self.floor(np.asarray(values, np.float64) + self.step / 2)

    def integers(self, values: np.ndarray) -> np.ndarray:
        return np.rint(self.nearest(values) / self.step).astype(np.int32)
