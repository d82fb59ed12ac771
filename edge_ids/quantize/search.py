"""A graph to the integer model that follows it most closely."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from edge_ids.ir.graph import Node
from edge_ids.ir.interpreter import run
from edge_ids.ir.lowering import lower
from edge_ids.ir.program import IntegerModel, Op, Program
from edge_ids.model.gate import AIM, GATE
from edge_ids.quantize.grids import Grids, clipping_unit
from edge_ids.quantize.integers import integer_model
from edge_ids.quantize.ranges import measure_spreads, observed, rows_to_measure
from edge_ids.report.agreement import Agreement, compare
from edge_ids.runtime.encoder import BinEncoder, Encoder
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.scoring import classes_at, read_logits, to_scores

log = logging.getLogger(__name__)

# A program's outputs for raw rows. The search makes many trials, so it is given a quick runtime.
Runner = Callable[[Program, Encoder, np.ndarray], np.ndarray]

_TAILS = (0.0, 0.0003, 0.002, 0.01, 0.025, 0.08, 0.2)  # shares of a channel's values clipped at each end
_USUAL_TAILS = 5  # the others only suit an LSTM's cell, whose tanh has long been flat by then
_REFITTED_LAYERS = 3
_REFITTING_ROWS = 2048
_TRIAL_ROWS = 16384


def quantize(
    graph: Node, manifest: Manifest, rows: np.ndarray, runner: Runner, dense_first: bool
) -> IntegerModel:
    """Ranges are measured on some training rows, and the amount of clipping is chosen on others too."""
    program = lower(graph)
    search = _Search(program, manifest, rows, runner)
    best = search.best()
    if dense_first and AIM.misses(best.agreement) and not isinstance(manifest.encoder, BinEncoder):
        other = lower(graph, dense_first=True)
        if [op.kind for op in other.ops] != [op.kind for op in program.ops]:
            other_search = _Search(other, manifest, rows, runner)
            # It is slower to run, so it must be clearly better.
            if (trial := other_search.best()).error < 0.85 * best.error:
                log.info(
                    "The first convolution becomes a dense layer, so each feature keeps its own int8 scale"
                )
                search, best = other_search, trial
    return replace(best.model, weak_point=search.weak_point(best))


class _Trial(NamedTuple):
    error: float
    agreement: Agreement
    program: Program  # in float
    tails: dict[str, int]
    grids: Grids
    model: IntegerModel


class _Search:
    """Tries ranges and corrections, and keeps each that brings the scores closer."""

    def __init__(self, program: Program, manifest: Manifest, rows: np.ndarray, runner: Runner) -> None:
        self._program, self._manifest, self._runner = program, manifest, runner
        self._measured = rows_to_measure(program, rows)
        self._spreads, self._logits = measure_spreads(
            program, manifest.encoder.encode(self._measured), _TAILS
        )
        self._rows = np.random.default_rng(0).permutation(rows)[:_TRIAL_ROWS]
        self._margins, self._classes = self._read(runner(program, manifest.encoder, self._rows))

    def best(self) -> _Trial:
        units = list(dict.fromkeys(map(clipping_unit, self._program.tensors)))
        plain = _closest(self._trial(self._program, dict.fromkeys(units, n)) for n in range(_USUAL_TAILS))
        best = self._refitted(plain)
        if AIM.misses(best.agreement):
            best = _closest([best, self._refitted(self._clipped_by_layer(plain))])
        return best

    def _read(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        margins, attacks = read_logits(logits, self._manifest.head)
        return margins, classes_at(margins, attacks, self._manifest.cut)

    def _clipped_by_layer(self, best: _Trial) -> _Trial:
        for unit in tqdm(list(best.tails), "Tuning each layer's range", disable=None, leave=False):
            for step in (-1, 1):
                while 0 <= (tail := best.tails[unit] + step) < len(_TAILS):
                    trial = self._trial(best.program, {**best.tails, unit: tail})
                    if trial.error >= best.error:
                        break
                    best = trial
        return best

    def _refitted(self, best: _Trial) -> _Trial:
        """An LSTM's rounding errors add up to a drift, which the dense layers after it can take back."""
        ops, cut = self._program.ops, self._manifest.cut
        layers = [i for i, op in enumerate(ops) if op.kind == "dense" and len(op.output.shape) == 1]
        # The rows near the threshold count most, since their verdicts are the ones that flip.
        order = np.argsort(np.abs(self._margins - cut))
        chosen = np.union1d(order[: _REFITTING_ROWS // 2], order[:: 2 * len(order) // _REFITTING_ROWS + 1])
        rows, sample_weights = self._rows[chosen], 0.3 + np.exp(-((self._margins[chosen] - cut) ** 2) / 8)
        for index in layers[-_REFITTED_LAYERS:]:
            (source,) = ops[index].inputs
            head = Program(self._program.input, ops[:index])
            exact = self._values(head, self._manifest.encoder, rows, ops[index])
            codes = self._values(best.model.program, best.model.encoder, rows, ops[index])
            rounded = best.grids.whole(source).values(codes.reshape(-1, *source.shape)).reshape(exact.shape)
            programs = (
                replace(best.program, ops=[*best.program.ops[:index], op, *best.program.ops[index + 1 :]])
                for op in refits(ops[index], exact, rounded, sample_weights)
            )
            best = _closest([best, *(self._trial(program, best.tails) for program in programs)])
        return best

    def _values(self, program: Program, encoder: Encoder, rows: np.ndarray, reader: Op) -> np.ndarray:
        (tensor,) = reader.inputs
        return observed(program, encoder.encode(rows), [tensor])[tensor].reshape(len(rows), -1)

    def _trial(self, program: Program, tails: dict[str, int]) -> _Trial:
        encoder, cut = self._manifest.encoder, self._manifest.cut
        grids = Grids(program, self._spreads, tails, isinstance(encoder, BinEncoder), self._logits, cut)
        model = integer_model(program, grids, self._spreads, encoder)
        margins, classes = self._read(
            model.logits.values(self._runner(model.program, model.encoder, self._rows))
        )
        # Scores centred on the threshold are a smooth stand-in for flipped verdicts.
        error = np.abs(to_scores(margins - cut) - to_scores(self._margins - cut)).mean()
        error += np.mean(classes != self._classes)
        return _Trial(error, compare(self._classes, classes), program, tails, grids, model)

    def weak_point(self, trial: _Trial) -> str:
        """Whether rounding the inputs alone does the damage; else the layer where the error grows most."""
        program, grids, rows = (
            self._program,
            trial.grids,
            self._rows[: 512 if GATE.misses(trial.agreement) else 64],
        )
        inputs, codes = (encoder.encode(rows) for encoder in (self._manifest.encoder, trial.model.encoder))
        rounded = grids.whole(program.input).values(codes.reshape(-1, *program.input.shape))
        alone = compare(self._classes[: len(rows)], self._read(run(program, rounded.astype(np.float32)))[1])
        if GATE.misses(alone):
            return f"the inputs, where rounding alone flips {1 - alone.share:.1%} of verdicts"
        ends = list({op.output.layer: op.output for op in program.ops}.values())
        exact, found = observed(program, inputs, ends), observed(trial.model.program, codes, ends)
        errors = [0.0]
        for tensor in ends:
            real, grid = exact[tensor], grids.whole(tensor)
            if tensor is program.output:  # clipped on purpose, far from the threshold
                real = real.clip(grid.values(-128), grid.values(127))
            by_row = np.abs(grid.values(found[tensor]) - real).reshape(len(rows), -1).mean(axis=1)
            errors.append(float(np.median(by_row) / (real.std() + 1e-9)))
        worst = int(np.diff(errors).argmax())
        growth = f"from {errors[worst]:.1%} to {errors[worst + 1]:.1%}"
        return f"layer {ends[worst].layer!r}, where the typical error grows {growth} of the signal"


def _closest(trials: Iterable[_Trial]) -> _Trial:
    return min(trials, key=lambda trial: trial.error)


def refits(op: Op, exact: np.ndarray, rounded: np.ndarray, sample_weights: np.ndarray) -> Iterator[Op]:
    """By ridge regression, ops that make of the `rounded` inputs what `op` makes of the `exact` ones."""
    assert op.weights is not None and op.bias is not None
    shares, drift = sample_weights / sample_weights.sum(), (exact - rounded) @ op.weights.T
    centred = (rounded - shares @ rounded) * np.sqrt(shares)[:, None]
    left, sizes, right = np.linalg.svd(centred, full_matrices=False)
    for damping in (1e-3, 1e3):  # the second moves little but the bias
        gains = sizes / (sizes**2 + damping * (rounded.var(axis=0).mean() + 1e-9))
        change = (right.T * gains) @ (left.T @ (drift * np.sqrt(shares)[:, None]))
        yield replace(op, weights=op.weights + change.T, bias=op.bias + shares @ (drift - rounded @ change))
