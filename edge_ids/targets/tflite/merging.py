"""The form of an unrolled integer program that is quickest for a few rows, and gives the same bits.

For one row a kernel's start costs more than its arithmetic, so one product for all of an LSTM's gates
wins. For many rows it loses, because every gate must then be copied out of the result.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from edge_ids.ir.program import Op, Program, Tensor


def merge_gates(program: Program) -> Program | None:
    """None if there is nothing to merge. The products of one step share their input and their group."""
    steps: dict[Any, list[Any]] = defaultdict(list)
    for op in program.ops:
        if op.kind == "dense" and op.output.group:
            steps[op.inputs[0], op.output.group].append(op)
    uses, grids = program.consumers(), dict(program.grids)

    def widened(tensor: Tensor, count: int) -> Tensor:
        wide = replace(tensor, name=f"{tensor.name}/merged", shape=(count * tensor.size,))
        grids[wide] = grids[tensor]
        return wide

    replacements: dict[Op, list[Op]] = {}
    for gates in steps.values():
        first, readers = gates[0], [uses[gate.output][0] for gate in gates]
        weights, bias, multipliers, shifts = map(
            np.concatenate,
            zip(*((g.weights, g.bias, g.rescale.multipliers, g.rescale.shifts) for g in gates), strict=True),
        )
        sums, opened = widened(first.output, len(gates)), widened(readers[0].output, len(gates))
        rescale = replace(first.rescale, multipliers=multipliers, shifts=shifts)
        merged = [
            replace(first, output=sums, weights=weights, bias=bias, rescale=rescale),
            replace(readers[0], inputs=[sums], output=opened),  # the first gate is always a sigmoid
        ]
        for index, (gate, reader) in enumerate(zip(gates, readers, strict=True)):
            source, last = (opened, reader) if reader.function == "sigmoid" else (sums, gate)
            merged.append(Op("slice", [source], last.output, start=index * gate.output.size))
            replacements[gate] = replacements[last] = []
        replacements[first] = merged
    ops = [new for op in program.ops for new in replacements.get(op, [op])]
    return Program(program.input, ops, grids) if steps else None
