"""An integer program to tasks.

Ops that only move codes make no task. Each code has a number, a tensor is an array of such numbers, and
reshaping, slicing, joining and padding act on that array. Codes are copied only when an op needs them side
by side and they cannot be written there in the first place.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from edge_ids.ir.ops import KINDS, LOWEST_CODE
from edge_ids.ir.program import Op, Program, Tensor
from edge_ids.runtime.edges import Edges
from edge_ids.targets.fpga.engine.constants import Constants, Kernel
from edge_ids.targets.fpga.engine.machine import DoesNotFit, Opcode, Sizes
from edge_ids.targets.fpga.engine.tasks import Buffer, Ending, Place, Section, Task, Walk

Numbers = np.ndarray  # a buffer's index times _BUFFER plus an offset; or a constant code less _BUFFER
Pair = tuple[int, int]  # for a copy's source and its target
_BUFFER = 1 << 32
_TIMES_ONE = {"compares": 1, "multiplier": 2}  # the least shift is 1
ENCODER = "encoder"  # in place of a layer's name
KNOWN_KINDS = (
    *("dense", "conv", "depthwise", "add", "sub", "mul", "table", "max_pool"),
    *("reshape", "slice", "concat", "loop"),
)


class Selection:
    def __init__(self, program: Program, edges: Edges, sizes: Sizes, unrolls: bool) -> None:
        """Unrolled loops overlap with each other and with what surrounds them, but take more instructions."""
        self.constants = Constants(sizes)
        self.sections = [Section([[], []])]
        self._sizes, self._grids, self._unrolls = sizes, program.grids, unrolls
        self._buffers: list[Buffer] = []
        self._kernels: dict[Op, list[Kernel]] = {}
        self._task_count = 0
        self._layer = ENCODER

        values = {program.input: self._new(program.input.size)}
        inputs = self._place(values[program.input][0])
        for index, (feature, codes) in enumerate(zip(edges.sources, edges.values, strict=True)):
            task = self.constants.encoding(edges.edges[index], codes, codes[edges.missing_bins[index]])
            task = replace(task, layer=ENCODER, feature=int(feature), target=inputs.plus(index))
            self.sections[0].stages[0].append(task)
        self._run(program.ops, values, {program.output})
        logits = self._side_by_side(values[program.output])
        walk = Walk(program.output.size, inner=2, outer_stride=1)
        self._add(Task(Opcode.VECTOR, walk, source=logits, settings={"compares": 1, "emits": 1}))

    def _run(self, ops: list[Op], values: dict[Tensor, Numbers], kept: set[Tensor]) -> None:
        readers = defaultdict(list)
        for op in ops:
            for tensor in op.inputs:
                readers[tensor].append(op)
        for op in ops:
            self._layer = op.output.layer
            if op.output in values:  # a table that the op before has looked up
                continue
            inputs = [values[tensor].reshape(tensor.shape) for tensor in op.inputs]
            if op.loop:
                values[op.output] = (self._unrolled if self._unrolls else self._rolled)(op, inputs[0])
            elif op.kind == "concat":
                values[op.output] = np.concatenate(inputs, axis=-1).ravel()
            elif KINDS[op.kind].only_moves:
                values[op.output] = inputs[0].ravel()[op.start : op.start + op.output.size]
            else:
                places = [self._operand(op, tensor, values) for tensor in op.inputs]
                tables = [reader for reader in readers[op.output] if reader.kind == "table"]
                is_needed = op.output in kept or len(tables) < len(readers[op.output])
                for table in self._endings(op, tables, is_needed):
                    output = (table or op).output
                    values[output] = self._new(output.size)
                    self._compute(op, places, self._place(values[output][0]), table)

    def _endings(self, op: Op, tables: list[Op], is_needed: bool) -> list[Op | None]:
        """A table to end each run of the op in, or None for its plain result.

        A sum or product costs what a table of its own would, so running it again gives the result sooner.
        """
        if op.kind in ("add", "sub", "mul"):
            return [*tables, None] if is_needed else list(tables)
        has_room = op.weights is None or len(self.constants.matrix_tables) < self._sizes.tables
        return (
            list(tables) if op.kind != "table" and has_room and len(tables) == 1 and not is_needed else [None]
        )

    def _operand(self, op: Op, tensor: Tensor, values: dict[Tensor, Numbers]) -> Place:
        if any(op.window.padding):
            code = LOWEST_CODE if op.kind == "max_pool" else self._zero(tensor)
            padding = [count * tensor.shape[-1] for count in op.window.padding]
            return self._side_by_side(np.pad(values[tensor], padding, constant_values=code - _BUFFER))
        place = self._side_by_side(values[tensor])
        values[tensor] = self._numbers(place, tensor.size)
        return place

    def _compute(self, op: Op, inputs: list[Place], target: Place, table: Op | None) -> None:
        ending = Ending(self._zero(op.output), op.rescale.low, op.rescale.high) if op.rescale else Ending()
        if (results := (table or op).table) is not None:
            tables = self.constants.vector_tables if op.weights is None else self.constants.matrix_tables
            ending = replace(ending, table=self.constants.table(results, tables))
        if op.weights is not None:
            if op not in self._kernels:
                self._kernels[op] = self.constants.kernels(op, self._zero(op.inputs[0]))
            for task, start, channel in self._kernels[op]:
                self._add(
                    replace(task, source=inputs[0].plus(start), target=target.plus(channel), ending=ending)
                )
            return

        walk, settings = self._vector_walk(1, op.output.size), _TIMES_ONE
        if op.kind == "max_pool":
            window, channels = op.window, op.inputs[0].shape[-1]
            walk = self._vector_walk(op.output.size // channels, channels, window.stride * channels, channels)
            if window.size > 1:
                walk = replace(walk, inner=window.size, tap_stride=window.dilation * channels)
        elif op.rescale:
            multipliers, steps = np.ravel(op.rescale.multipliers), op.inputs[1].size
            channels = op.output.size // steps
            if channels > 1:
                walk = self._vector_walk(steps, channels, channels, channels)
            settings = {
                "broadcasts": channels > 1,
                "multiplies": op.kind == "mul",
                "zero": self._zero(op.inputs[0]),
                "other_zero": self._zero(op.inputs[1]),
                "multiplier": multipliers[0],
                "other_multiplier": multipliers[-1] * {"add": 1, "sub": -1, "mul": 0}[op.kind],
                "shift": np.ravel(op.rescale.shifts)[0] - 1,
            }
        other = inputs[1] if op.rescale else None
        self._add(Task(Opcode.VECTOR, walk, "", inputs[0], other, target, ending, settings))

    def _unrolled(self, op: Op, steps: Numbers) -> Numbers:
        loop = op.loop
        assert loop
        states = {state: self._zeros(state) for state in loop.states}
        results = []
        for step in steps[:: -1 if loop.reads_backwards else 1]:
            values = {loop.step: step.ravel(), **states}
            self._run(loop.ops, values, {loop.result, *loop.states.values()})
            states = {state: values[partner] for state, partner in loop.states.items()}
            results.append(values[loop.result])
        if len(op.output.shape) == 1:
            return results[-1]
        return np.concatenate(results[:: -1 if loop.writes_backwards else 1])

    def _rolled(self, op: Op, steps: Numbers) -> Numbers:
        loop = op.loop
        assert loop
        source, output = self._side_by_side(steps.ravel()), self._new(op.output.size)
        target = self._place(output[0])
        states = {state: self._side_by_side(self._zeros(state)) for state in loop.states}
        gather_stride, scatter_stride = loop.step.size, loop.result.size * (len(op.output.shape) > 1)
        if loop.reads_backwards:
            source, gather_stride = source.plus(steps.size - gather_stride), -gather_stride
        if loop.writes_backwards and scatter_stride:
            target, scatter_stride = target.plus(output.size - scatter_stride), -scatter_stride
        section = Section([[]], self._layer, len(steps), gather_stride, scatter_stride)
        self.sections.append(section)

        values = {state: self._numbers(place, state.size) for state, place in states.items()}
        values[loop.step] = self._new(loop.step.size)
        self._copy(
            Opcode.GATHER, source, self._place(values[loop.step][0]), self._vector_walk(1, loop.step.size)
        )
        self._run(loop.ops, values, {loop.result, *loop.states.values()})
        result = self._side_by_side(values[loop.result])
        self._copy(Opcode.SCATTER, result, target, self._vector_walk(1, loop.result.size))

        updates = {state: self._side_by_side(values[partner]) for state, partner in loop.states.items()}
        overwritten = {place.settled().buffer for place in states.values()}
        for state, update in updates.items():
            if update.settled().buffer in overwritten:
                updates[state] = self._place(self._new(state.size)[0])
                self._copy(Opcode.VECTOR, update, updates[state], self._vector_walk(1, state.size))
        section.stages.append([])
        for state, update in updates.items():
            self._copy(Opcode.VECTOR, update, states[state], self._vector_walk(1, state.size))
        self.sections.append(Section([[]]))
        return output

    def _side_by_side(self, numbers: Numbers) -> Place:
        gaps = np.diff(numbers) != (numbers[1:] >= 0)  # a run counts up, or repeats a constant
        starts = np.r_[0, np.flatnonzero(gaps) + 1]
        if len(starts) == 1 and numbers[0] >= 0:
            return self._place(numbers[0])
        whole = self._place(self._new(len(numbers))[0])
        runs = defaultdict(list)  # by their source's buffer and their length
        for start, length in zip(starts.tolist(), np.diff(starts, append=len(numbers)).tolist(), strict=True):
            if numbers[start] < 0:
                ending = Ending(zero=int(numbers[start]) + _BUFFER)
                self._add(
                    Task(Opcode.VECTOR, self._vector_walk(1, length), target=whole.plus(start), ending=ending)
                )
            elif (source := self._place(numbers[start]).settled()).buffer.size == length:
                source.buffer.home = whole.plus(start)
            else:
                runs[source.buffer, length].append((source.offset, start))
        for (buffer, length), offsets in runs.items():
            for (offset, start), strides, count in _evenly_spaced(offsets):
                walk = self._vector_walk(count, length, *strides)
                self._copy(Opcode.VECTOR, Place(buffer, offset), whole.plus(start), walk)
        return whole

    def _copy(self, opcode: Opcode, source: Place, target: Place, walk: Walk) -> None:
        self._add(Task(opcode, walk, source=source, target=target, settings=_TIMES_ONE))

    def _vector_walk(self, steps: int, length: int, stride: int = 0, target_stride: int = 0) -> Walk:
        return Walk(
            steps, -(-length // self._sizes.span), 2, stride, target_stride=target_stride, length=length
        )

    def _add(self, task: Task) -> None:
        self._task_count += 1
        if self._task_count > self._sizes.instructions:  # gives up early on a long program
            raise DoesNotFit(f"it needs more than the engine's {self._sizes.instructions:,} instructions")
        self.sections[-1].stages[-1].append(replace(task, layer=self._layer))

    def _new(self, size: int) -> Numbers:
        self._buffers.append(Buffer(size))
        return np.arange(size) + (len(self._buffers) - 1) * _BUFFER

    def _place(self, number: int) -> Place:
        index, offset = divmod(int(number), _BUFFER)
        return Place(self._buffers[index], offset)

    def _numbers(self, place: Place, size: int) -> Numbers:
        return np.arange(size) + self._buffers.index(place.buffer) * _BUFFER + place.offset

    def _zero(self, tensor: Tensor) -> int:
        return int(self._grids[tensor].zero)

    def _zeros(self, tensor: Tensor) -> Numbers:
        return np.full(tensor.size, self._zero(tensor) - _BUFFER)


def _evenly_spaced(pairs: list[Pair]) -> Iterator[tuple[Pair, Pair, int]]:
    """Cuts the pairs into stretches: the first of each, the strides from one to the next, and their count."""
    strides, first = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(pairs)], 0
    while first < len(pairs):
        last = first
        while last < len(strides) and strides[last] == strides[first]:
            last += 1
        yield pairs[first], strides[first] if last > first else (0, 0), last - first + 1
        first = last + 1
