"""A program without its loops, for runtimes that have none. An integer program keeps every bit."""

from dataclasses import replace
from typing import Any

import numpy as np

from edge_ids.ir.lowering import as_dense, with_channels
from edge_ids.ir.ops import HIGHEST_CODE, LOWEST_CODE
from edge_ids.ir.program import Op, Program, Rescale, Tensor, needed


def unroll(program: Program) -> Program:
    return _Unrolling(program).program


class _Unrolling:
    def __init__(self, program: Program) -> None:
        self._grids = dict(program.grids)
        self._ops: dict[Tensor, Op] = {}
        self._steps: dict[Tensor, list[Tensor]] = {}  # where each step is a tensor already
        self._before_zeros: dict[Tensor | None, Tensor] = {}  # the first part of a join whose rest is zero
        for op in program.ops:
            if op.loop:
                self._unroll(op)
            else:
                # Runtimes are quicker with a matrix than with a window that spans most of the row.
                is_wide = op.kind == "conv" and 2 * op.window.size > op.inputs[0].shape[0]
                self._ops[op.output] = as_dense(op) if is_wide else op
        self.program = Program(program.input, needed(list(self._ops.values()), program.output), self._grids)

    def _add(self, op: Op, **changes: Any) -> Tensor:
        """A copy of the op with an output of its own, on the same grid."""
        shape = changes.pop("shape", op.output.shape)
        output = replace(op.output, name=f"{op.output.name}/{len(self._ops)}", shape=shape)
        if self._grids:
            self._grids[output] = self._grids[op.output]
        self._ops[output] = replace(op, output=output, **changes)
        return output

    def _split(self, whole: Tensor) -> list[Tensor]:
        if whole in self._steps:
            return self._steps[whole]
        op, width = self._ops.get(whole), whole.shape[1]
        starts = range(0, whole.size, width)
        if op and op.kind == "dense":  # a product for each step spares a slice for each
            return [self._add(with_channels(op, slice(n, n + width)), shape=(width,)) for n in starts]
        if op and op.kind == "concat" and all(part in self._steps for part in op.inputs):
            by_step = zip(*map(self._split, op.inputs), strict=True)
            return [self._add(op, inputs=list(parts), shape=(width,)) for parts in by_step]
        return [self._add(Op("slice", [whole], whole, start=n), shape=(width,)) for n in starts]

    def _unroll(self, op: Op) -> None:
        loop = op.loop
        assert loop
        states: dict[Tensor, Tensor | None] = dict.fromkeys(loop.states)  # None stands for zeros
        results = []
        for step in self._split(op.inputs[0])[:: -1 if loop.reads_backwards else 1]:
            values = {loop.step: step, **states}
            for inner in loop.ops:
                values[inner.output] = self._copy(inner, values, step)
            states = {state: values[partner] for state, partner in loop.states.items()}
            results.append(values[loop.result] or self._zeros(loop.result, step))
        if len(op.output.shape) == 1:
            whole = results[-1]
        else:
            self._steps[op.output] = steps = results[:: -1 if loop.writes_backwards else 1]
            whole = self._add(Op("concat", steps, op.output), shape=(op.output.size,))
        self._ops[op.output] = Op("reshape", [whole], op.output)

    def _copy(self, op: Op, values: dict[Tensor, Tensor | None], step: Tensor) -> Tensor | None:
        """One step's op, less any work on states that are still zero."""
        inputs = [values[tensor] for tensor in op.inputs]
        if op.kind == "mul" and None in inputs:
            return None
        is_plain_sum = op.kind == "add" and not op.clamp and inputs[0] is None
        if is_plain_sum and self._grids.get(op.inputs[1]) == self._grids.get(op.output):
            return inputs[1]
        if op.kind == "dense" and op.weights is not None and (head := self._before_zeros.get(inputs[0])):
            return self._add(op, inputs=[head], weights=op.weights[:, : head.size])
        filled = [value or self._zeros(tensor, step) for value, tensor in zip(inputs, op.inputs, strict=True)]
        output = self._add(op, inputs=filled)
        if op.kind == "concat" and not any(inputs[1:]):
            self._before_zeros[output] = filled[0]
        return output

    def _zeros(self, like: Tensor, step: Tensor) -> Tensor:
        """As a product with no weights, since a constant would not grow with the batch."""
        ones = np.ones(like.size, np.int64)
        rescale = Rescale(ones << 14, ones * 15, LOWEST_CODE, HIGHEST_CODE) if self._grids else None
        weights = np.zeros((like.size, step.size), np.int8 if self._grids else float)
        return self._add(Op("dense", [step], like, weights, np.zeros(like.size, np.int32), rescale=rescale))
