"""An integer program and its encoder, to the image that the engine loads."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edge_ids.ir.buffers import share_memory
from edge_ids.ir.program import Program
from edge_ids.runtime.edges import Edges
from edge_ids.targets.fpga.engine import machine
from edge_ids.targets.fpga.engine.constants import Constants
from edge_ids.targets.fpga.engine.machine import DoesNotFit, Memory, Opcode, Sizes, require_room
from edge_ids.targets.fpga.engine.scheduling import schedule
from edge_ids.targets.fpga.engine.selection import KNOWN_KINDS, Selection
from edge_ids.targets.fpga.engine.tasks import Buffer, Place, Section, Task, Walk

MOST_CYCLES = 2_000_000  # for one row
_LONGEST_DELAY = (1 << machine.DELAY_BITS) - 1


@dataclass(frozen=True)
class Compiled:
    image: bytes
    layer_cycles: dict[str, int]  # which add up to a row's
    memory_use: dict[str, int]  # by the names of `Sizes`
    has_loops: bool  # they are unrolled wherever there is room for that

    @property
    def cycles(self) -> int:
        """From one row to the next, if its values arrive in time."""
        return sum(self.layer_cycles.values())


class _Issue(NamedTuple):
    clock: int  # with each loop's body counted once
    task: Task
    loop_start: int = 0  # of a REPEAT: the clock that it goes back to


def require_possible(program: Program, features: int, sizes: Sizes) -> None:
    """The bounds that a float program shows too."""
    if op := next((op for op in program.all_ops() if op.kind not in KNOWN_KINDS), None):
        raise DoesNotFit(
            f"layer {op.output.layer!r} needs the op {op.kind!r}, for which the engine has no instruction"
        )
    matrices = [op.weights for op in program.all_ops() if op.weights is not None and op.kind != "depthwise"]
    weights = int(sum(map(np.count_nonzero, matrices)))
    require_room(weights, sizes.lines * sizes.multipliers, "weights")
    require_room(features, sizes.features, "raw values in a row")
    require_room(program.output.size, machine.MOST_LOGITS, "outputs")
    require_room(
        max(tensor.size for tensor in program.tensors), sizes.activation_bytes, "bytes for one tensor"
    )


def compile_program(
    program: Program, edges: Edges, features: int, head: str, sizes: Sizes, may_unroll: bool = True
) -> Compiled:
    """Raises DoesNotFit, with what is short. `features` counts the raw values in a row."""
    require_possible(program, features, sizes)
    settings = sizes.layouts["settings"].pack(
        last_feature=features - 1, benign_has_logit=head == "softmax" and program.output.size > 1
    )
    if may_unroll and any(op.loop for op in program.ops):
        with suppress(DoesNotFit):
            return _compile(program, edges, settings, sizes, unrolls=True)
    return _compile(program, edges, settings, sizes, unrolls=False)


def _compile(program: Program, edges: Edges, settings: int, sizes: Sizes, unrolls: bool) -> Compiled:
    selection = Selection(program, edges, sizes, unrolls)
    constants, sections, use = selection.constants, selection.sections, {}

    def claim(size: str, needed: int, what: str) -> None:
        require_room(needed, getattr(sizes, size), what)
        use[size] = needed

    claim(
        "lines", len(constants.lines), f"lines of {sizes.multipliers} bytes for its weights and its encoder"
    )
    claim("blocks", len(constants.channels) // sizes.outputs, f"blocks of {sizes.outputs} output channels")
    claim("tables", max(len(constants.matrix_tables), len(constants.vector_tables)), "activation tables")
    tasks = [(task, section.turns) for section in sections for stage in section.stages for task in stage]
    require_room(sum(task.cycles * turns for task, turns in tasks), MOST_CYCLES, "cycles of work for a row")

    issues, layer_cycles = _timeline(sections, sizes)
    plan = share_memory(_lifetimes(issues, sizes), lambda buffer: buffer.size)
    claim("activation_bytes", plan.size, "bytes for activations")
    instructions, patterns = _assemble(issues, plan.offsets, sizes)
    claim("instructions", len(instructions), "instructions")
    claim("patterns", len(patterns), "patterns of instruction")
    image = _image(constants, patterns, instructions, settings)
    return Compiled(image, layer_cycles, use, has_loops=len(sections) > 1)


def _timeline(sections: list[Section], sizes: Sizes) -> tuple[list[_Issue], dict[str, int]]:
    issues, clock = [], 0
    layer_cycles = Counter({task.layer: 0 for part in sections for stage in part.stages for task in stage})
    for section in sections:
        loop_start = clock
        for stage in filter(None, section.stages):
            tasks = [task.settled() for task in stage]
            timetable = schedule(tasks, sizes)
            timed = sorted(map(_Issue, timetable.starts, tasks), key=lambda issue: issue.clock)
            for layer, cycles in _cycles_by_layer(timed, timetable.cycles).items():
                layer_cycles[layer] += cycles * section.turns
            issues += [_Issue(clock + start, task) for start, task, _ in timed]
            clock += timetable.cycles
        if section.turns > 1:
            walk = Walk(
                section.turns, outer_stride=section.gather_stride, target_stride=section.scatter_stride
            )
            issues.append(_Issue(clock, Task(Opcode.REPEAT, walk), loop_start))
            layer_cycles[section.layer] += machine.REFETCH_CYCLES * section.turns
            clock += machine.REFETCH_CYCLES
    layer_cycles[issues[-1].task.layer] += machine.REFETCH_CYCLES
    return [*issues, _Issue(clock, Task(Opcode.FINISH, Walk()))], dict(layer_cycles)


def _cycles_by_layer(issues: list[_Issue], cycles: int) -> Counter[str]:
    """A clock goes to the layer that has the array; or else to the layer that started a task last."""
    owners = np.empty(cycles, int)
    for index, (clock, _, _) in enumerate(issues):
        owners[clock : issues[index + 1].clock if index + 1 < len(issues) else None] = index
    for index, (clock, task, _) in enumerate(issues):
        if task.uses_weights:
            owners[clock : clock + task.cycles] = index
    found: Counter[str] = Counter()
    for issue, count in zip(issues, np.bincount(owners, minlength=len(issues)).tolist(), strict=True):
        found[issue.task.layer] += count
    return found


def _lifetimes(issues: list[_Issue], sizes: Sizes) -> dict[Buffer, tuple[int, int]]:
    spans: dict[Buffer, tuple[int, int]] = {}
    for clock, task, _ in issues:
        uses = (task.source, task.cycles), (task.other, task.cycles), (task.target, task.done_after(sizes))
        for place, cycles in uses:
            if place:
                first, last = spans.get(place.buffer, (clock, clock))
                spans[place.buffer] = first, max(last, clock + cycles - 1)
    # What enters or leaves a loop is needed in all of its turns.
    for end, task, start in issues:
        if task.opcode == Opcode.REPEAT:
            for buffer, (first, last) in spans.items():
                if first < start <= last or first <= end < last:
                    spans[buffer] = min(first, start), max(last, end)
    return spans


def _assemble(issues: list[_Issue], offsets: dict[Buffer, int], sizes: Sizes) -> tuple[list[int], list[int]]:
    """The instructions, and the patterns that they refer to."""
    pack = sizes.layouts["instruction"].pack
    instructions: list[int] = []
    patterns: dict[int, int] = {}
    by_clock = {}

    def address(place: Place | None) -> int:
        return offsets[place.buffer] + place.offset if place else 0

    for (clock, task, loop_start), following in zip(issues, [*issues[1:], issues[-1]], strict=True):
        by_clock[clock] = len(instructions)
        source, operand, delay = address(task.source), address(task.other), following.clock - clock - 1
        if task.uses_weights:
            source, operand = source + task.feature, task.block << sizes.widths["line"] | task.line
        elif task.opcode == Opcode.REPEAT:
            source, operand, delay = by_clock[loop_start], task.walk.outer - 1, 0
            task = replace(task, walk=replace(task.walk, outer=1))
        waits, delay = divmod(max(delay, 0), _LONGEST_DELAY + 1)
        pattern = patterns.setdefault(_pattern(task, sizes), len(patterns))
        places = {"source": source, "target": address(task.target), "operand": operand}
        instructions.append(pack(opcode=task.opcode, delay=delay, pattern=pattern, **places))
        instructions += [pack(opcode=Opcode.WAIT, delay=_LONGEST_DELAY)] * waits
    return instructions, list(patterns)


def _pattern(task: Task, sizes: Sizes) -> int:
    walk, ending = task.walk, task.ending
    table = {} if ending.table is None else {"uses_table": 1, "table": ending.table}
    return sizes.layouts["pattern"].pack(
        outer_last=walk.outer - 1,
        middle_last=walk.middle - 1,
        inner_last=walk.inner - 1,
        outer_stride=walk.outer_stride,
        tap_stride=walk.tap_stride,
        target_stride=walk.target_stride,
        pause=walk.pause,
        width=walk.length if task.uses_weights else walk.length - (walk.middle - 1) * sizes.span,
        ending=sizes.layouts["ending"].pack(zero=ending.zero, low=ending.low, high=ending.high, **table),
        **task.settings,
    )


def _image(constants: Constants, patterns: list[int], instructions: list[int], settings: int) -> bytes:
    """As edge_ids_loader.v takes it."""
    sizes, layouts = constants.sizes, constants.sizes.layouts
    channel_bits = layouts["channel"].bits
    groups = [
        sum(
            word << lane * channel_bits for lane, word in enumerate(constants.channels[at : at + sizes.lanes])
        )
        for at in range(0, len(constants.channels), sizes.lanes)
    ]
    columns = {
        Memory(Memory.COLUMN_0 + column): (
            [int.from_bytes(line[column].tobytes(), "little") for line in constants.lines],
            sizes.widths["column"],
        )
        for column in range(machine.COLUMNS)
    }
    records = columns | {
        Memory.CHANNELS: (groups, sizes.lanes * channel_bits),
        Memory.MATRIX_TABLES: (list(b"".join(constants.matrix_tables)), 8),
        Memory.VECTOR_TABLES: (list(b"".join(constants.vector_tables)), 8),
        Memory.PATTERNS: (patterns, layouts["pattern"].bits),
        Memory.INSTRUCTIONS: (instructions, layouts["instruction"].bits),
        Memory.SETTINGS: ([settings], layouts["settings"].bits),
    }
    parts = []
    for memory, (words, bits) in records.items():
        if words:
            beats = -(-bits // 64)
            header = layouts["header"].pack(memory=memory, last_beat=beats - 1, last_word=len(words) - 1)
            parts += [header.to_bytes(8, "big"), *(word.to_bytes(8 * beats, "big") for word in words)]
    return np.frombuffer(b"".join(parts), ">u8").astype("<u8").tobytes()
