"""Choosing int8 grids and weights for a program.

TFLite gives a tensor one scale. But where only layers with weights read a tensor, each of its channels
can have a grid of its own: the layers on both sides take the difference into their weights. So a tensor
has a declared grid, which the file states, and an actual one, which says what its codes stand for.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edge_ids.ir.program import Op, Program, Tensor
from edge_ids.quantize.ranges import Spread
from edge_ids.runtime.encoder import BinEncoder, Encoder
from edge_ids.targets.tflite.writer import Grid, Int8Parameters, IntegerWeights

_MOVES = ("reshape", "slice", "concat")
_KEEPS_GRID = (*_MOVES, "pad", "max_pool", "average_pool")  # the kernels demand equal grids in and out
_FIXED_GRIDS = {"sigmoid": Grid(1 / 256, -128), "softmax": Grid(1 / 256, -128), "tanh": Grid(1 / 128, 0)}
_SATURATES_AT = {"sigmoid": 6.0, "tanh": 3.0}  # past this, the int8 result no longer changes
_LOGIT_REACH = 12.0  # scores further than this from the threshold are certain
_NARROWEST_RANGE = 1e-6
_NARROWEST_SUM = 1 / 128  # of its widest term
_NARROWEST_CHANNEL = 1 / 16  # of its tensor: a channel that was quiet on the sample may not stay so


class Quantization:
    """`tails` picks, for each layer, which of the measured tail shares is clipped."""

    def __init__(
        self,
        program: Program,
        spreads: dict[Tensor, Spread],
        tails: Mapping[str, int],
        encoder: Encoder,
        logits: np.ndarray,
        cut: float,
    ) -> None:
        self._program, self._spreads, self._uses = program, spreads, program.consumers()
        self._terms = {op.output: op.inputs for op in program.ops if op.kind == "add"}
        self._ranges: dict[Tensor, tuple[np.ndarray, ...]] = {
            t: (spread.lows[tails[t.layer]].astype(float), spread.highs[tails[t.layer]].astype(float))
            for t, spread in spreads.items()
        }
        self._ranges[program.output] = _logit_range(logits, cut)
        self._free = {
            op.output
            for op in program.ops
            if op.weights is not None and self._is_absorbed(op.output, op.clamp)
        }
        for op in program.ops:
            # An unrolled convolution cannot have a grid for each step, but can have one for each filter.
            if op.kind == "dense" and op.output not in self._free and (image := self._as_image(op)):
                self._ranges[op.output] = tuple(np.tile(end, image.shape[1]) for end in self._ranges[image])
                self._free.add(op.output)
        if isinstance(encoder, BinEncoder):
            self._ranges[program.input] = (np.array([-1.0]), np.array([127 / 128]))
        elif self._is_absorbed(program.input, None):
            self._free.add(program.input)
        self._declared = self._declare()
        self.actual = {program.input: self._own_grid(program.input)}
        for op in program.ops:
            self.actual[op.output] = (
                self._passed_grid(op) if op.kind in _KEEPS_GRID else self._own_grid(op.output)
            )
        if program.ops[-1].weights is not None:
            # Shifted so that the threshold lies midway between two codes, and rounding flips nothing.
            scale, zero = self.actual[program.output]
            self.actual[program.output] = Grid(scale, zero + (0.5 - cut / scale + 0.5) % 1 - 0.5)
        weights = {op: self._integer_weights(op) for op in program.ops if op.weights is not None}
        self.parameters = Int8Parameters(self._declared, weights)
        self.encoder = _integer_encoder(encoder, self.actual[program.input])

    def _is_absorbed(self, tensor: Tensor, clamp: str | None) -> bool:
        """Whether every reader of `tensor` can take a grid for each channel into its weights."""
        uses = self._uses[tensor]
        if clamp == "relu" and len(uses) == 1 and len(tensor.shape) == 3:
            # Rectified channels all start at zero, which a convolution's padding relies on.
            if uses[0].kind in ("conv", "depthwise"):
                return True
            if uses[0].kind == "max_pool":
                return self._is_absorbed(uses[0].output, clamp)
        passes_on = (
            op.kind == "dense" or (op.kind in _MOVES and self._is_absorbed(op.output, None)) for op in uses
        )
        return bool(uses) and all(passes_on) and clamp != "relu6"

    def _as_image(self, op: Op) -> Tensor | None:
        """The op's output as steps of channels, if all its readers absorb a grid for each channel."""
        match self._uses[op.output]:
            case [Op(kind="reshape", output=image)] if len(image.shape) == 3:
                return image if self._is_absorbed(image, op.clamp) else None
        return None

    def _declare(self) -> dict[Tensor, Grid]:
        """One grid for each set of tensors that must share one, wide enough for those that really use it."""
        leaders: dict[str, str] = {}

        def leader(role: str) -> str:
            while role in leaders:
                role = leaders[role]
            return role

        for op in self._program.ops:
            for source in op.inputs if op.kind in _KEEPS_GRID else ():
                if leader(source.role) != leader(op.output.role):
                    leaders[leader(op.output.role)] = leader(source.role)
        sources = defaultdict(list)
        for tensor in [
            self._program.input,
            *(op.output for op in self._program.ops if op.kind not in _KEEPS_GRID),
        ]:
            sources[leader(tensor.role)].append(tensor)
        grids = {
            leader(op.output.role): _FIXED_GRIDS[op.kind]
            for op in self._program.ops
            if op.kind in _FIXED_GRIDS
        }
        for role, tensors in sources.items():
            lows, highs = zip(
                *map(self._needed_range, [t for t in tensors if t not in self._free] or tensors), strict=True
            )
            scale, zero = _grid(np.array(min(lows)), np.array(max(highs)))
            grids.setdefault(role, Grid(float(np.float32(scale)), int(zero)))
        return {tensor: grids[leader(tensor.role)] for tensor in self._program.tensors}

    def _needed_range(self, tensor: Tensor) -> tuple[float, float]:
        lows, highs = self._ranges[tensor]
        reach = max((_SATURATES_AT.get(op.kind, np.inf) for op in self._uses[tensor]), default=np.inf)
        # LiteRT aborts on a sum whose scale is far finer than its terms', as after a dead ReLU.
        widest = max((np.ptp(self._ranges[term]) for term in self._terms.get(tensor, ())), default=0)
        return max(lows.min(), -reach), max(min(highs.max(), reach), widest * _NARROWEST_SUM)

    def _own_grid(self, tensor: Tensor) -> Grid:
        if tensor not in self._free:
            return self._declared[tensor]
        lows, highs = self._ranges[tensor]
        if tensor is self._program.input:  # features share no unit, and the encoder can subtract anything
            scale = np.where(highs > lows, highs - lows, np.maximum(np.abs(lows), 1)) / 255
            return Grid(scale, -128 - lows / scale)
        return _grid(lows, np.maximum(highs, lows + _NARROWEST_CHANNEL * np.median(highs - lows)))

    def _passed_grid(self, op: Op) -> Grid:
        def passed(part: int) -> np.ndarray:
            values = [np.broadcast_to(self.actual[source][part], source.shape) for source in op.inputs]
            if op.kind == "concat":
                return np.concatenate(values, axis=-1)
            if op.kind in _MOVES:
                return values[0].ravel()[op.start : op.start + op.output.size].reshape(op.output.shape)
            return values[0][0, 0]

        return Grid(passed(0), passed(1))

    def _integer_weights(self, op: Op) -> IntegerWeights:
        assert op.weights is not None and op.bias is not None
        (source,), width = op.inputs, len(op.bias)
        scale_in, zero_in = (
            np.broadcast_to(part, source.shape).reshape(-1, source.shape[-1])[0]
            for part in self.actual[source]
        )
        scale_out, zero_out = self.actual[op.output]
        declared_in, declared_out = self._declared[source], self._declared[op.output]
        # Everything in codes: output = weights * (input - declared zero) + bias + declared zero.
        per_output = tuple(
            axis for axis in range(op.weights.ndim) if axis != (3 if op.kind == "depthwise" else 0)
        )
        shape = [1 if axis in per_output else width for axis in range(op.weights.ndim)]
        exact = op.weights * scale_in / np.broadcast_to(scale_out, width).reshape(shape)
        bias = (
            op.bias / scale_out
            + zero_out
            - declared_out.zero
            + (exact * (declared_in.zero - zero_in)).sum(per_output)
        )
        # Large enough that the bias fits in 32 bits; XNNPACK refuses a multiplier of 256 or more.
        steps = np.clip(np.abs(exact).max(per_output) / 127, np.maximum(np.abs(bias), 1) / 2**24, 255)
        weights = np.clip(np.rint(exact / steps.reshape(shape)), -127, 127)
        mean_input = self._spreads[source].mean / scale_in + zero_in - declared_in.zero
        rounding = exact - weights * steps.reshape(shape)
        bias += (rounding * mean_input.clip(-255, 255)).sum(per_output)  # takes back its mean effect
        scales = steps * declared_out.scale / declared_in.scale
        # A channel's own grid starts at zero, so saturation is its ReLU.
        clamp = None if op.output in self._free else op.clamp
        return IntegerWeights(
            weights.astype(np.int8),
            scales,
            np.rint(bias / steps).clip(-(2**30), 2**30).astype(np.int32),
            clamp,
        )


def _grid(low: np.ndarray, high: np.ndarray) -> Grid:
    """The finest grid that covers the range and holds zero exactly."""
    low = np.minimum(low, 0)
    scale = np.maximum(np.maximum(high, 0) - low, _NARROWEST_RANGE) / 255
    return Grid(scale, np.rint(-128 - low / scale))


def _logit_range(logits: np.ndarray, cut: float) -> tuple[np.ndarray, np.ndarray]:
    """Wide enough to rank scores, to move the threshold, and to find each row's largest class."""
    low, high = max(logits[:, 0].min(), cut - _LOGIT_REACH), min(logits[:, 0].max(), cut + _LOGIT_REACH)
    if logits.shape[1] > 1:
        largest = logits.max(axis=1), logits[:, 1:].max(axis=1)
        low, high = min(low, np.quantile(largest[1], 0.01)), max(high, np.quantile(largest[0], 0.999))
    return np.array([min(low, cut - 1)], float), np.array([max(high, cut + 1)], float)


def _integer_encoder(encoder: Encoder, grid: Grid) -> Encoder:
    """The encoder that gives the input tensor's codes directly."""
    if isinstance(encoder, BinEncoder):
        return replace(
            encoder, values=np.rint(encoder.values / grid.scale + grid.zero).clip(-128, 127).astype(np.int8)
        )
    scales = encoder.scales.astype(np.float64) / grid.scale
    offsets = encoder.offsets - (grid.zero + 128.5) / scales  # the encoder rounds down, from 0 to 255
    return replace(
        encoder, offsets=offsets.astype(np.float32), scales=scales.astype(np.float32), dtype="int8"
    )
