"""Choosing each tensor's int8 grid.

An integer program gives a tensor one grid. But where only ops with weights read a tensor, each of its
channels can have a grid of its own: the ops on both sides take the difference into their weights. So a
tensor has a declared grid, which the program states, and an actual one, which says what its codes stand for.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from edge_ids.ir.ops import FUNCTIONS, KINDS, Grid
from edge_ids.ir.program import Op, Program, Tensor
from edge_ids.quantize.ranges import Spread

CELL = "/cell"  # how the group of an LSTM's cell ends
_LOGIT_REACH = 12.0  # scores further than this from the threshold are certain
_NARROWEST_RANGE = 1e-6
_NARROWEST_SUM = 1 / 128  # of its widest term
_NARROWEST_CHANNEL = 1 / 16  # of its tensor: a channel that was quiet on the sample may not stay so
_BIN_VALUES = np.array([-1.0]), np.array([127 / 128])


def clipping_unit(tensor: Tensor) -> str:
    """The tensors that are clipped by the same share of their tails."""
    return tensor.group if tensor.group.endswith(CELL) else tensor.layer


class Grids:
    """`tails` picks, for each clipping unit, which of the measured tail shares is clipped."""

    def __init__(
        self,
        program: Program,
        spreads: Mapping[Tensor, Spread],
        tails: Mapping[str, int],
        has_bins: bool,
        logits: np.ndarray,
        cut: float,
    ) -> None:
        self._program, self._uses, ops = program, program.consumers(), list(program.all_ops())
        self._terms = {op.output: op.inputs for op in ops if op.kind in ("add", "sub")}
        self._ranges = {
            t: (spread.lows[tails[clipping_unit(t)]], spread.highs[tails[clipping_unit(t)]])
            for t, spread in spreads.items()
        }
        self._ranges[program.output] = _logit_range(logits, cut)
        self._carried = {t for op in ops if op.loop for t in (*op.loop.states.values(), op.loop.result)}
        # The tensors with a grid for each channel.
        self.free = {
            op.output
            for op in ops
            if KINDS[op.kind].has_weights and op.clamp != "relu6" and self._is_absorbed(op.output, op.clamp)
        }
        if has_bins:
            self._ranges[program.input] = _BIN_VALUES
        elif self._is_absorbed(program.input, None, by_channel=program.input.shape[-1] == program.input.size):
            self.free.add(program.input)
        self.declared = self._declare()
        self.actual = {t: self._own_grid(t) if t in self.free else self.declared[t] for t in program.tensors}
        for op in program.ops:
            if op.loop:
                self.actual[op.loop.step] = self._by_channel(op.inputs[0])
            for inner in op.loop.ops if op.loop else [op]:
                if KINDS[inner.kind].keeps_grid:
                    self.actual[inner.output] = self._passed_grid(inner)
        if KINDS[program.ops[-1].kind].has_weights:
            # Shifted so that the threshold lies midway between two codes, and rounding flips nothing.
            grid = self.declared[program.output]
            self.actual[program.output] = Grid(grid.scale, grid.zero + (1 - cut / grid.scale) % 1 - 0.5)

    def _is_absorbed(self, tensor: Tensor, clamp: str | None, by_channel: bool = True) -> bool:
        """Whether every reader can take the tensor's many grids into its weights.

        `by_channel` says that all steps have the same grids.
        """

        def absorbs(op: Op) -> bool:
            if op.kind == "dense":
                return True
            if KINDS[op.kind].only_moves:
                return self._is_absorbed(op.output, None, by_channel=False)
            if KINDS[op.kind].has_weights:
                # Rectified channels all start at zero, which a convolution's padding relies on.
                return by_channel and (clamp == "relu" or not any(op.window.padding))
            passed_on = op.loop.step if op.loop else op.output if op.kind == "max_pool" else None
            return by_channel and passed_on is not None and self._is_absorbed(passed_on, clamp)

        return (
            bool(self._uses[tensor]) and tensor not in self._carried and all(map(absorbs, self._uses[tensor]))
        )

    def _declare(self) -> dict[Tensor, Grid]:
        """One grid for each set of tensors that must share one, wide enough for those that really use it."""
        sets = {tensor: frozenset([tensor]) for tensor in self._program.tensors}
        groups = defaultdict(list)
        for tensor in sets:
            groups[tensor.group or tensor].append(tensor)
        links, copies, dictated = list(groups.values()), set(), {}
        for op in self._program.all_ops():
            if op.loop:
                links += [
                    [op.inputs[0], op.loop.step],
                    [op.loop.result, op.output],
                    *map(list, op.loop.states.items()),
                ]
                copies |= {op.loop.step, op.output, *op.loop.states}
            elif KINDS[op.kind].keeps_grid:
                links.append([*op.inputs, op.output])
                copies.add(op.output)
            elif op.function and (grid := FUNCTIONS[op.function].grid):
                dictated[op.output] = grid
        for link in links:
            joined = frozenset().union(*(sets[tensor] for tensor in link))
            sets.update(dict.fromkeys(joined, joined))
        grids = {sets[tensor]: grid for tensor, grid in dictated.items()}
        for members in set(sets.values()) - set(grids):
            sources = members - copies
            lows, highs = zip(*map(self._needed_range, sources - self.free or sources), strict=True)
            grid = _covering(np.array(min(lows)), np.array(max(highs)))
            grids[members] = Grid(float(np.float32(grid.scale)), int(grid.zero))
        return {tensor: grids[members] for tensor, members in sets.items()}

    def _needed_range(self, tensor: Tensor) -> tuple[float, float]:
        lows, highs = self._ranges[tensor]
        reaches = (
            FUNCTIONS[op.function].saturates_at if op.function else np.inf for op in self._uses[tensor]
        )
        reach = np.inf if tensor in self._carried else max(reaches, default=np.inf)
        # A sum cannot be much finer than its terms, as it would be after a dead ReLU.
        widest = max((np.ptp(self._ranges[term]) for term in self._terms.get(tensor, ())), default=0)
        return max(lows.min(), -reach), max(min(highs.max(), reach), widest * _NARROWEST_SUM)

    def _own_grid(self, tensor: Tensor) -> Grid:
        lows, highs = self._ranges[tensor]
        if tensor is self._program.input:  # features share no unit, and the encoder can subtract anything
            scale = np.where(highs > lows, highs - lows, np.maximum(np.abs(lows), 1)) / 255
            return Grid(scale, -128 - lows / scale)
        return _covering(lows, np.maximum(highs, lows + _NARROWEST_CHANNEL * np.median(highs - lows)))

    def whole(self, tensor: Tensor) -> Grid:
        """The actual grid of each of the tensor's values."""
        grid = self.actual[tensor]
        return Grid(np.broadcast_to(grid.scale, tensor.shape), np.broadcast_to(grid.zero, tensor.shape))

    def _by_channel(self, tensor: Tensor) -> Grid:
        grid = self.whole(tensor)
        return Grid(grid.scale[0], grid.zero[0])

    def _passed_grid(self, op: Op) -> Grid:
        if op.kind == "max_pool":
            return self._by_channel(op.inputs[0])
        parts = zip(*((grid.scale, grid.zero) for grid in map(self.whole, op.inputs)), strict=True)
        flat = (np.concatenate(part, axis=-1).ravel()[op.start : op.start + op.output.size] for part in parts)
        return Grid(*(values.reshape(op.output.shape) for values in flat))


def _covering(low: np.ndarray, high: np.ndarray) -> Grid:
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
