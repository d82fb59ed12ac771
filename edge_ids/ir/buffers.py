"""Where each tensor of a program lies in one block of memory."""

from collections.abc import Callable
from dataclasses import dataclass

from edge_ids.ir.program import Program, Tensor


@dataclass(frozen=True)
class BufferPlan:
    offsets: dict[Tensor, int]
    size: int


def plan_buffers(program: Program, size_of: Callable[[Tensor], int] = lambda t: t.size) -> BufferPlan:
    """Tensors that are never needed at the same time may share memory. The largest are placed first."""
    spans = lifetimes(program)
    offsets: dict[Tensor, int] = {}
    for tensor in sorted(spans, key=size_of, reverse=True):
        (first, last), offset = spans[tensor], 0
        rivals = (other for other in offsets if spans[other][0] <= last and first <= spans[other][1])
        for other in sorted(rivals, key=offsets.__getitem__):
            if offsets[other] < offset + size_of(tensor):
                offset = max(offset, offsets[other] + size_of(other))
        offsets[tensor] = offset
    return BufferPlan(offsets, max(offset + size_of(tensor) for tensor, offset in offsets.items()))


def lifetimes(program: Program) -> dict[Tensor, tuple[int, int]]:
    """The first and last place in `program.all_ops()` at which each tensor holds a needed value."""
    spans = {program.input: (0, 0)}

    def hold(tensor: Tensor, first: int, last: int) -> None:
        earlier = spans.get(tensor, (first, last))
        spans[tensor] = min(first, earlier[0]), max(last, earlier[1])

    for place, op in enumerate(program.all_ops()):
        for tensor in (*op.inputs, op.output):
            hold(tensor, place, place)
        if loop := op.loop:
            for tensor in (*op.inputs, op.output, loop.step, *loop.states):
                hold(tensor, place - len(loop.ops), place)
            for tensor in (*loop.states.values(), loop.result):
                hold(tensor, place, place)
    return spans
