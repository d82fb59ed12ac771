"""The form of an int8 program that is quickest for a few rows, and gives the same bits.

For one row a kernel's start costs more than its arithmetic, so one product for all of an LSTM's gates
wins. For many rows it loses, because every gate must then be copied out of the result.
"""

from collections import defaultdict

import numpy as np

from edge_ids.ir.program import Op, Program, Tensor
from edge_ids.targets.tflite.writer import Int8Parameters, IntegerWeights


def merge_gates(program: Program, int8: Int8Parameters) -> tuple[Program, Int8Parameters] | None:
    """None if there is nothing to merge. The products of one step are those that share a role."""
    by_role = defaultdict(list)
    for op in program.ops:
        if op.kind == "dense":
            by_role[op.output.role].append(op)
    steps = {gates[0]: gates for gates in by_role.values() if len(gates) > 1}
    if not steps:
        return None
    uses, grids, weights = program.consumers(), dict(int8.grids), dict(int8.weights)

    def widened(tensor: Tensor, count: int) -> Tensor:
        wide = Tensor(f"{tensor.name}/merged", tensor.layer, (count * tensor.size,), tensor.role)
        grids[wide] = grids[tensor]
        return wide

    replacements: dict[Op, list[Op]] = {}
    for first, gates in steps.items():
        sums, readers = widened(first.output, len(gates)), [uses[gate.output][0] for gate in gates]
        product = Op("dense", first.inputs, sums, np.concatenate([gate.weights for gate in gates]))
        matrix, scales, bias = map(np.concatenate, zip(*(weights[gate][:3] for gate in gates), strict=True))
        weights[product] = IntegerWeights(matrix, scales, bias, None)
        opened = widened(readers[0].output, len(gates))  # the first gate is always a sigmoid
        merged = [product, Op("sigmoid", [sums], opened)]
        for index, (gate, reader) in enumerate(zip(gates, readers, strict=True)):
            source, last = (opened, reader) if reader.kind == "sigmoid" else (sums, gate)
            merged.append(Op("slice", [source], last.output, start=index * gate.output.size))
            replacements[gate] = replacements[last] = []
        replacements[first] = merged
    ops = [new for op in program.ops for new in replacements.get(op, [op])]
    return Program(program.input, ops), Int8Parameters(grids, weights)
