"""Where each buffer of a program lies in one block of memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

Buffer = TypeVar("Buffer")


@dataclass(frozen=True)
class BufferPlan(Generic[Buffer]):
    offsets: dict[Buffer, int]
    size: int


def share_memory(
    spans: Mapping[Buffer, tuple[int, int]], size_of: Callable[[Buffer], int]
) -> BufferPlan[Buffer]:
    """`spans` has the first and last moment at which each buffer is needed. The largest are placed first."""
    offsets: dict[Buffer, int] = {}
    for buffer in sorted(spans, key=size_of, reverse=True):
        (first, last), offset = spans[buffer], 0
        rivals = (other for other in offsets if spans[other][0] <= last and first <= spans[other][1])
        for other in sorted(rivals, key=offsets.__getitem__):
            if offsets[other] < offset + size_of(buffer):
                offset = max(offset, offsets[other] + size_of(other))
        offsets[buffer] = offset
    return BufferPlan(offsets, max(offset + size_of(buffer) for buffer, offset in offsets.items()))
