"""The program: a model as a few primitive ops, in float or in integers. `interpreter.py` defines each op."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from edge_ids.ir.graph import Shape, Window
from edge_ids.ir.ops import Grid
from edge_ids.runtime.encoder import Encoder


@dataclass(eq=False)
class Tensor:
    """The values of one row, stored step by step."""

    name: str
    layer: str
    shape: Shape
    group: str = ""  # tensors of one group get one grid

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Rescale:
    """Takes an integer op's exact result to codes: times `multipliers`, over 2 ** `shifts`.

    Ops with weights have one pair for each output channel, with multipliers under 2 ** 15. `mul` and
    `matmul` have one pair, under 2 ** 24. `add` and `sub` have a multiplier for each input, of at most
    2 ** 21, and one shift.
    """

    multipliers: np.ndarray
    shifts: np.ndarray
    low: int  # the least and greatest code, which is where a ReLU goes
    high: int


@dataclass(eq=False)
class Op:
    kind: str  # a key of ops.KINDS
    inputs: list[Tensor]
    output: Tensor
    # dense: [outputs, inputs], over both tensors as flat rows. conv: [outputs, taps, inputs].
    # depthwise: [channels, taps]. In an integer program they are int8, and the bias is int32.
    weights: np.ndarray | None = None
    bias: np.ndarray | None = None
    window: Window = field(default_factory=Window)
    clamp: str | None = None  # "relu" or "relu6", applied to the result
    start: int = 0  # of a slice, in the flat row
    function: str = ""  # of a table: a key of ops.FUNCTIONS
    alpha: float = 0.0  # the function's parameter
    loop: "Loop | None" = None
    rescale: Rescale | None = None  # in an integer program
    table: np.ndarray | None = None  # in an integer program: the result for each code, from -128 up
    transposed: bool = False  # a matmul's second input is

    @property
    def multiply_adds(self) -> int:
        if self.loop:
            return self.inputs[0].shape[0] * sum(op.multiply_adds for op in self.loop.ops)
        if self.weights is not None:
            return self.weights[0].size * self.output.size
        if self.kind == "matmul":
            return self.inputs[0].shape[1] * self.output.size
        return self.output.size if self.kind == "mul" else 0


@dataclass(eq=False)
class Loop:
    """Runs `ops` once for each step of its op's input, with one set of weights and grids.

    The op's output is the last `result` if its shape is (channels,), and else every step's.
    """

    step: Tensor  # this step of the input
    states: dict[Tensor, Tensor]  # each starts at real zero, then takes its partner's value after a step
    ops: list[Op]
    result: Tensor
    reads_backwards: bool = False
    writes_backwards: bool = False  # the first result goes last

    @property
    def tensors(self) -> list[Tensor]:
        return [self.step, *self.states, *(op.output for op in self.ops)]


@dataclass(eq=False)
class Program:
    input: Tensor
    ops: list[Op]
    grids: dict[Tensor, Grid] = field(default_factory=dict)  # of every tensor; empty in a float program

    @property
    def output(self) -> Tensor:
        return self.ops[-1].output if self.ops else self.input

    def all_ops(self) -> Iterator[Op]:
        """With each loop's ops just before it."""
        for op in self.ops:
            yield from op.loop.ops if op.loop else ()
            yield op

    @property
    def tensors(self) -> list[Tensor]:
        found = [self.input]
        for op in self.ops:
            if op.loop:
                found += op.loop.tensors
            found.append(op.output)
        return found

    def with_ops(self, changed: list[Op]) -> "Program":
        """Each takes the place of the op that has its output."""
        by_output = {op.output: op for op in changed}

        def swapped(op: Op) -> Op:
            if op.loop:
                return replace(op, loop=replace(op.loop, ops=list(map(swapped, op.loop.ops))))
            return by_output.get(op.output, op)

        return replace(self, ops=list(map(swapped, self.ops)))

    def consumers(self) -> dict[Tensor, list[Op]]:
        found = defaultdict(list)
        for op in self.all_ops():
            for tensor in op.inputs:
                found[tensor].append(op)
        return found

    def multiply_adds(self) -> dict[str, int]:
        """For one row, by layer."""
        counts: Counter[str] = Counter()
        for op in self.ops:
            counts[op.output.layer] += op.multiply_adds
        return dict(+counts)


@dataclass(frozen=True, eq=False)
class IntegerModel:
    """What "int8" means for one model, on every target."""

    encoder: Encoder  # raw rows to the codes of the program's input
    program: Program
    logits: Grid  # what the output's codes stand for; its zero need not be whole
    weak_point: str = ""  # where most of its error arises, in words


def needed(ops: list[Op], *outputs: Tensor) -> list[Op]:
    """The ops that lead to these tensors."""
    wanted, kept = set(outputs), []
    for op in reversed(ops):
        if op.output in wanted:
            wanted.update(op.inputs)
            kept.append(op)
    return kept[::-1]
