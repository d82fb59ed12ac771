"""The clock in which each task starts.

The engine has no interlocks. A task may start as soon as each code will be there by the clock in which it
is read, which is often before the task that writes those codes has finished.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from edge_ids.targets.fpga.engine.machine import Sizes
from edge_ids.targets.fpga.engine.tasks import Buffer, Task

_ROUNDS = 3

Lags = list[dict[int, int]]  # for each task: other tasks, and the least time between their starts and its own


@dataclass(frozen=True)
class Timetable:
    starts: list[int]
    cycles: int  # until every result is in memory


def schedule(tasks: list[Task], sizes: Sizes) -> Timetable:
    """Packs the tasks towards the start, longest path first, and then in turn towards the end and the start.

    Each round can only close gaps. The last is towards the end, so that no result waits long in memory.
    """
    cycles = [task.cycles for task in tasks]
    done = [task.done_after(sizes) for task in tasks]
    before = _lags(tasks, sizes)
    after: Lags = [{} for _ in tasks]  # the same bounds, with time running backwards
    paths = list(done)
    for later in reversed(range(len(tasks))):
        for earlier, lag in before[later].items():
            after[earlier][later] = lag + cycles[later] - cycles[earlier]
            paths[earlier] = max(paths[earlier], lag + paths[later])

    drains = [end - busy for end, busy in zip(done, cycles, strict=True)]
    order, found = [-path for path in paths], []
    for _ in range(_ROUNDS):
        starts = _packed(tasks, before, after, order, [0] * len(tasks), backwards=False)
        order = [-start - busy for start, busy in zip(starts, cycles, strict=True)]
        reversed_starts = _packed(tasks, after, before, order, drains, backwards=True)
        order = [-start - busy for start, busy in zip(reversed_starts, cycles, strict=True)]
        length = -min(order)
        found.append(Timetable([start + length for start in order], length))
    return min(found, key=lambda timetable: timetable.cycles)


def _lags(tasks: list[Task], sizes: Sizes) -> Lags:
    """No code is written twice in a stage, so only reads wait."""
    written: dict[
        Buffer, np.ndarray
    ] = {}  # each code's writer, and the clock of that task in which it is ready
    lags: Lags = []
    for index, task in enumerate(tasks):
        lags.append({})
        for buffer, offsets, clocks in task.reads(sizes):
            if buffer not in written:
                continue
            writers, ready = written[buffer][:, offsets]
            for writer in np.unique(writers[writers >= 0]).tolist():
                lag = int((ready - clocks)[writers == writer].max())
                lags[-1][writer] = max(lag, lags[-1].get(writer, lag))
        if task.target:
            buffer, offsets, clocks = task.writes(sizes)
            if buffer not in written:
                written[buffer] = np.full((2, buffer.size), -1)
            written[buffer][0, offsets], written[buffer][1, offsets] = index, clocks
    return lags


def _packed(
    tasks: list[Task], before: Lags, after: Lags, order: list[int], earliest: list[int], backwards: bool
) -> list[int]:
    """Puts each task, in `order` as far as the lags allow, in the first gap on its unit that takes it."""
    starts, waiting = [0] * len(tasks), [len(lags) for lags in before]
    ready = [(order[index], index) for index, count in enumerate(waiting) if not count]
    heapq.heapify(ready)
    units, issued = (bytearray(), bytearray()), set()
    while ready:
        _, index = heapq.heappop(ready)
        busy, cycles = units[tasks[index].uses_weights], tasks[index].cycles
        start = max([earliest[index], *(starts[other] + lag for other, lag in before[index].items())])
        first_clock = cycles - 1 if backwards else 0
        while True:
            busy.extend(bytes(max(start + cycles - len(busy), 0)))
            if (taken := busy.rfind(1, start, start + cycles)) >= 0:
                gap = busy.find(0, taken)
                start = gap if gap >= 0 else len(busy)
            elif start + first_clock in issued:  # one instruction a clock
                start += 1
            else:
                break
        busy[start : start + cycles] = b"\1" * cycles
        issued.add(start + first_clock)
        starts[index] = start
        for other in after[index]:
            waiting[other] -= 1
            if not waiting[other]:
                heapq.heappush(ready, (order[other], other))
    return starts
