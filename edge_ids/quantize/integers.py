"""A float program and its grids to an integer model.

Multipliers are chosen as XNNPACK's kernels hold them, so that LiteRT gives the interpreter's codes.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edge_ids.ir.ops import FUNCTIONS, HIGHEST_CODE, KINDS, LOWEST_CODE, Grid
from edge_ids.ir.program import IntegerModel, Op, Program, Rescale, Tensor
from edge_ids.quantize.grids import Grids
from edge_ids.quantize.ranges import Spread
from edge_ids.runtime.encoder import BinEncoder, Encoder

_WEIGHTED_BITS, _SUM_BITS, _PRODUCT_BITS = 15, 21, 24  # of each kind of op's multipliers
_FINEST_STEP, _COARSEST_STEP = 2.0**-16, 255  # of a multiplier; XNNPACK refuses one of 256
_LARGEST_BIAS = 2**24


def integer_model(
    program: Program, grids: Grids, spreads: Mapping[Tensor, Spread], encoder: Encoder
) -> IntegerModel:
    def convert(op: Op) -> Op:
        if op.loop:
            return replace(op, loop=replace(op.loop, ops=list(map(convert, op.loop.ops))))
        if op.weights is not None:
            return _with_integer_weights(op, grids, spreads[op.inputs[0]].mean)
        return _without_weights(
            op, [grids.declared[tensor] for tensor in op.inputs], grids.declared[op.output]
        )

    integer = Program(program.input, list(map(convert, program.ops)), grids.declared)
    logits = grids.whole(program.output)
    return IntegerModel(
        _integer_encoder(encoder, grids.whole(program.input)),
        integer,
        Grid(float(logits.scale.flat[0]), float(logits.zero.flat[0])),
    )


def _limits(clamp: str | None, grid: Grid) -> tuple[int, int]:
    low, high = FUNCTIONS[clamp].formula(np.array([-np.inf, np.inf]), 0) if clamp else (-np.inf, np.inf)
    return int(grid.codes(low)), int(grid.codes(high))


def _without_weights(op: Op, inputs: list[Grid], output: Grid) -> Op:
    if op.kind == "table":
        alpha, nearest = op.alpha, inputs[0].values(inputs[0].codes(op.alpha))
        if op.function == "differs" and abs(nearest - alpha) <= inputs[0].scale:
            alpha = nearest  # which is what a masked step has become
        with np.errstate(all="ignore"):
            values = FUNCTIONS[op.function].formula(
                inputs[0].values(np.arange(LOWEST_CODE, HIGHEST_CODE + 1)), alpha
            )
        return replace(op, table=output.codes(values))
    if not KINDS[op.kind].rescales:
        return op
    is_product = op.kind in ("mul", "matmul")
    scales = np.array([grid.scale for grid in inputs], np.float32)
    factors = (scales.prod(keepdims=True) if is_product else scales) / np.float32(output.scale)
    lowest, bits = (_FINEST_STEP, _PRODUCT_BITS) if is_product else (2.0**-10, _SUM_BITS)
    shift = bits - np.frexp(np.clip(factors.max(), lowest, _COARSEST_STEP))[1]
    multipliers = np.rint(np.ldexp(factors.clip(max=_COARSEST_STEP), shift)).astype(np.int64)
    return replace(op, rescale=Rescale(multipliers, np.array([shift], np.int64), *_limits(op.clamp, output)))


def _with_integer_weights(op: Op, grids: Grids, mean_input: np.ndarray) -> Op:
    assert op.weights is not None and op.bias is not None
    (source,), count = op.inputs, len(op.bias)

    def per_weight(values: np.ndarray) -> np.ndarray:
        """A value for each of the input's, lined up with the weights that read them."""
        values = np.broadcast_to(values, source.shape)
        return (
            values.ravel() if op.kind == "dense" else values[0] if op.kind == "conv" else values[0][:, None]
        )

    real_in, real_out = grids.whole(source), grids.whole(op.output)
    scale_out, zero_out = real_out.scale.ravel()[:count], real_out.zero.ravel()[:count]
    declared_in, declared_out = grids.declared[source], grids.declared[op.output]
    inner = tuple(range(1, op.weights.ndim))
    # Everything in codes: output = weights * (input - declared zero) + bias + declared zero.
    exact = op.weights * per_weight(real_in.scale) / np.expand_dims(scale_out, inner)
    bias = op.bias / scale_out + zero_out - declared_out.zero
    bias += (exact * per_weight(declared_in.zero - real_in.zero)).sum(inner)
    steps = np.maximum(np.abs(exact).max(inner) / 127, np.abs(bias) / _LARGEST_BIAS)
    fractions, exponents = np.frexp(steps.clip(_FINEST_STEP, _COARSEST_STEP))
    # With an odd multiplier no result lies midway between two codes, where runtimes round differently.
    multipliers, shifts = np.ldexp(fractions, _WEIGHTED_BITS).astype(np.int64) | 1, _WEIGHTED_BITS - exponents
    steps = np.ldexp(multipliers, -shifts)
    weights = np.clip(np.rint(exact / np.expand_dims(steps, inner)), -127, 127)
    # The bias takes back the mean effect of rounding the weights.
    mean_codes = (mean_input / real_in.scale + real_in.zero - declared_in.zero).clip(-255, 255)
    if op.kind != "dense":
        mean_codes = mean_codes.mean(axis=0)
    bias += ((exact - weights * np.expand_dims(steps, inner)) * per_weight(mean_codes)).sum(inner)
    # A channel's own grid starts at zero, so saturation is its ReLU.
    clamp = None if op.output in grids.free else op.clamp
    return replace(
        op,
        weights=weights.astype(np.int8),
        bias=np.rint(bias / steps).clip(-_LARGEST_BIAS, _LARGEST_BIAS).astype(np.int32),
        clamp=clamp,
        rescale=Rescale(multipliers, shifts.astype(np.int64), *_limits(clamp, declared_out)),
    )


def _integer_encoder(encoder: Encoder, grid: Grid) -> Encoder:
    """The encoder that gives the input tensor's codes directly."""
    scale, zero = grid.scale.ravel(), grid.zero.ravel()
    if isinstance(encoder, BinEncoder):
        return replace(encoder, values=Grid(scale[:, None], zero[:, None]).codes(encoder.values))
    return encoder.quantized(scale, zero)
