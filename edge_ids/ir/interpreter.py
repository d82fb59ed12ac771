"""The definition of every op, in NumPy. Each target is tested against it."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import ThreadpoolController

from edge_ids.ir.graph import Window
from edge_ids.ir.ops import FUNCTIONS, LOWEST_CODE, Grid
from edge_ids.ir.program import Op, Program, Tensor

Observer = Callable[[Tensor, np.ndarray], None]
_VALUES_AT_ONCE = 1 << 18  # of the widest tensor, so that the work stays in cache
# It gets one thread: on a busy machine, more spend their time waiting for each other.
BLAS = ThreadpoolController().select(user_api="blas")


@BLAS.wrap(limits=1)
def run(program: Program, inputs: np.ndarray, observe: Observer | None = None) -> np.ndarray:
    """[n, outputs] for [n, inputs]: float32, or int8 codes for an integer program.

    `observe` is shown every tensor, a batch of rows at a time, and in a loop once for each step.
    """
    count = max(_VALUES_AT_ONCE // max(tensor.size for tensor in program.tensors), 16)
    outputs = []
    for start in range(0, len(inputs), count):
        values = {program.input: inputs[start : start + count].reshape(-1, *program.input.shape)}
        _run_ops(program.ops, values, program.grids, observe)
        outputs.append(values[program.output].reshape(-1, program.output.size))
    return np.concatenate(outputs)


def _run_ops(
    ops: list[Op], values: dict[Tensor, np.ndarray], grids: dict[Tensor, Grid], observe: Observer | None
) -> None:
    for op in ops:
        inputs = [values[tensor] for tensor in op.inputs]
        result = _run_loop(op, inputs[0], grids, observe) if op.loop else _run_op(op, inputs, grids)
        values[op.output] = result.reshape(-1, *op.output.shape)
    for tensor in values if observe else ():
        observe(tensor, values[tensor])  # type: ignore[misc]


def _run_loop(op: Op, steps: np.ndarray, grids: dict[Tensor, Grid], observe: Observer | None) -> np.ndarray:
    loop = op.loop
    assert loop
    states = {
        t: np.full((len(steps), *t.shape), grids[t].zero if grids else 0, steps.dtype) for t in loop.states
    }
    results = []
    for step in steps.swapaxes(0, 1)[:: -1 if loop.reads_backwards else 1]:
        values = {loop.step: step, **states}
        _run_ops(loop.ops, values, grids, observe)
        states = {state: values[partner] for state, partner in loop.states.items()}
        results.append(values[loop.result])
    if len(op.output.shape) == 1:
        return results[-1]
    return np.stack(results[:: -1 if loop.writes_backwards else 1], axis=1)


def _run_op(op: Op, inputs: list[np.ndarray], grids: dict[Tensor, Grid]) -> np.ndarray:
    x = inputs[0]
    match op.kind:
        case "reshape":
            return x
        case "slice":
            return x.reshape(len(x), -1)[:, op.start : op.start + op.output.size]
        case "concat":
            return np.concatenate(inputs, axis=-1)
        case "max_pool":
            return _taps(x, op.window, LOWEST_CODE if grids else -np.inf).max(axis=2)
        case "table" if op.table is not None:
            return op.table.take(x.astype(np.intp) - LOWEST_CODE)
        case "table":
            return FUNCTIONS[op.function].formula(x, op.alpha)
    if not op.rescale:
        result = _arithmetic(op, inputs)
        return FUNCTIONS[op.clamp].formula(result, 0) if op.clamp else result
    # float64 holds each of these integers exactly, and NumPy multiplies its matrices quickly.
    inputs = [codes - np.float64(grids[tensor].zero) for codes, tensor in zip(inputs, op.inputs, strict=True)]
    multipliers, shifts = op.rescale.multipliers, op.rescale.shifts
    if op.kind in ("add", "sub"):
        scaled = _arithmetic(op, [inputs[0] * multipliers[0], inputs[1] * multipliers[1]]).astype(np.int64)
    else:
        scaled = _arithmetic(op, inputs).astype(np.int64) * multipliers
    rounded = (scaled + (1 << (shifts - 1))) >> shifts  # the one rounding rule: to the nearest, a half up
    return np.clip(rounded + grids[op.output].zero, op.rescale.low, op.rescale.high).astype(np.int8)


def _arithmetic(op: Op, inputs: list[np.ndarray]) -> np.ndarray:
    x = inputs[0]
    if op.kind == "matmul":
        return x @ (inputs[1].swapaxes(1, 2) if op.transposed else inputs[1])
    if op.weights is None:  # the second input may have one channel, which then serves all
        return {"add": np.add, "sub": np.subtract, "mul": np.multiply}[op.kind](*inputs)
    weights, bias = (np.asarray(array, x.dtype) for array in (op.weights, op.bias))
    if op.kind == "depthwise":
        return np.einsum("nstc,ct->nsc", _taps(x, op.window, 0), weights) + bias
    rows = x if op.kind == "dense" else _taps(x, op.window, 0)
    return rows.reshape(-1, weights[0].size) @ weights.reshape(len(weights), -1).T + bias


def _taps(x: np.ndarray, window: Window, padding: float) -> np.ndarray:
    """[n, output steps, taps, channels]: what each step of the output reads."""
    padded = np.pad(x, ((0, 0), window.padding, (0, 0)), constant_values=padding)
    spans = sliding_window_view(padded, (window.size - 1) * window.dilation + 1, axis=1)
    return spans[:, :: window.stride, :, :: window.dilation].swapaxes(2, 3)
