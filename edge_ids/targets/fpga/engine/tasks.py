"""A task is an instruction that has no time and no addresses yet. This is when it reads and writes what."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from edge_ids.ir.ops import HIGHEST_CODE, LOWEST_CODE
from edge_ids.targets.fpga.engine import machine
from edge_ids.targets.fpga.engine.machine import Opcode, Sizes


@dataclass(eq=False)
class Buffer:
    """Codes that lie side by side. A buffer may be given a home inside another, which spares a copy."""

    size: int
    home: "Place | None" = None


class Place(NamedTuple):
    buffer: Buffer
    offset: int = 0

    def plus(self, offset: int) -> "Place":
        return Place(self.buffer, self.offset + offset)

    def settled(self) -> "Place":
        """The same place, in a buffer that lies inside no other."""
        return self.buffer.home.plus(self.offset).settled() if self.buffer.home else self


@dataclass(frozen=True)
class Walk:
    """Three nested loops, as in edge_ids_walker.v. Each turn of the outer one writes `length` codes."""

    outer: int = 1
    middle: int = 1
    inner: int = 1
    outer_stride: int = 0
    tap_stride: int = 0
    target_stride: int = 0
    pause: int = 0
    length: int = 0

    @property
    def period(self) -> int:
        return self.pause + self.middle * self.inner


@dataclass(frozen=True)
class Ending:
    """What happens to a result after its shift."""

    zero: int = 0
    low: int = LOWEST_CODE
    high: int = HIGHEST_CODE
    table: int | None = None


class Access(NamedTuple):
    """Codes of one buffer, each with a clock that counts from the task's start."""

    buffer: Buffer
    offsets: np.ndarray
    clocks: np.ndarray


@dataclass(frozen=True, eq=False)
class Task:
    opcode: Opcode
    walk: Walk
    layer: str = ""
    source: Place | None = None
    other: Place | None = None  # the second operand of a sum or product
    target: Place | None = None
    ending: Ending = Ending()
    settings: dict[str, int] = field(default_factory=dict)  # the other fields of its pattern
    line: int = 0  # the first, of weights or edges
    block: int = 0
    feature: int = 0  # the raw value that an ENCODE reads

    @property
    def uses_weights(self) -> bool:
        """Such tasks take turns with each other, and so do all the rest."""
        return self.opcode in (Opcode.MATRIX, Opcode.ENCODE)

    @property
    def cycles(self) -> int:
        """For which it keeps its unit busy."""
        return self.walk.outer * self.walk.period

    def settled(self) -> "Task":
        source, other, target = (
            place and place.settled() for place in (self.source, self.other, self.target)
        )
        return replace(self, source=source, other=other, target=target)

    def done_after(self, sizes: Sizes) -> int:
        """Clocks from its start until all that it writes can be read."""
        if self.opcode == Opcode.MATRIX:
            return self.cycles - 1 + machine.MATRIX_LATENCY + (self.walk.length - 1) // sizes.span * 2
        if self.opcode == Opcode.ENCODE:
            return self.cycles - 1 + machine.ENCODER_LATENCY
        return self.cycles - 1 + (machine.VECTOR_LATENCY if self.target else machine.DECISION_LATENCY)

    def reads(self, sizes: Sizes) -> list[Access]:
        if not self.source:
            return []
        walk = self.walk
        outer, middle, inner, code = np.ogrid[: walk.outer, : walk.middle, : walk.inner, : sizes.span]
        clocks = outer * walk.period + walk.pause + middle * walk.inner + inner
        if self.opcode == Opcode.MATRIX:
            within = middle * walk.tap_stride + inner * sizes.inputs + code[..., : sizes.inputs]
            return [_access(self.source, outer * walk.outer_stride + within, clocks)]
        within = np.minimum(middle * sizes.span + code, max(walk.length - 1, 0))
        found = [_access(self.source, outer * walk.outer_stride + inner * walk.tap_stride + within, clocks)]
        if self.other:
            offsets = outer if self.settings["broadcasts"] else within
            found.append(_access(self.other, offsets, clocks[:, :, 1:]))
        return found

    def writes(self, sizes: Sizes) -> Access:
        """With the first clock at which each code can be read."""
        assert self.target
        outer, code = np.ogrid[: self.walk.outer, : self.walk.length]
        spans_after = (self.walk.length - 1) // sizes.span - code // sizes.span
        span_cycles = 2 if self.opcode == Opcode.MATRIX else self.walk.inner
        early = (self.walk.outer - 1 - outer) * self.walk.period + spans_after * span_cycles
        return _access(self.target, outer * self.walk.target_stride + code, self.done_after(sizes) - early)


def _access(place: Place, offsets: np.ndarray, clocks: np.ndarray) -> Access:
    # The array may read past a buffer's end, where its weights are zero.
    offsets, clocks = np.broadcast_arrays(offsets + place.offset, clocks)
    inside = offsets < place.buffer.size
    return Access(place.buffer, offsets[inside], clocks[inside])


@dataclass(eq=False)
class Section:
    """Stages that run `turns` times. A stage is a list of tasks, and ends before the next one starts."""

    stages: list[list[Task]]
    layer: str = ""
    turns: int = 1
    gather_stride: int = 0
    scatter_stride: int = 0
