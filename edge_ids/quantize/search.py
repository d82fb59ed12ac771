"""A trained model to the int8 model that follows it most closely."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge
from tqdm import tqdm

from edge_ids.ir.graph import Node
from edge_ids.ir.lowering import lower
from edge_ids.ir.program import Op, Program
from edge_ids.quantize.grids import Quantization
from edge_ids.quantize.ranges import inspect, measure_spreads, rows_to_inspect
from edge_ids.runtime.backend import flags_above
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.scoring import read_logits, to_scores
from edge_ids.targets.tflite.merging import merge_gates
from edge_ids.targets.tflite.model import TfliteModel, details_of, float_model
from edge_ids.targets.tflite.writer import write_tflite

log = logging.getLogger(__name__)

_TAILS = (0.0, 0.0003, 0.002, 0.01, 0.025)  # shares of a channel's values that may be clipped at each end
_GOOD_AGREEMENT = 0.993  # on training rows; below it, a slower form of the graph is tried too
_WANTED_AGREEMENT = 0.995
_REFITTED_LAYERS = 3
_TRIAL_ROWS = 16384


def to_int8(graph: Node, manifest: Manifest, training_rows: np.ndarray) -> TfliteModel:
    """Ranges are measured on some training rows, and the amount of clipping is chosen on others too."""
    program = lower(graph)
    model, agreement = _Search(program, manifest, training_rows).best()
    if agreement < _GOOD_AGREEMENT and any(op.kind in ("conv", "depthwise") for op in program.ops):
        program = lower(graph, unroll_first=True)
        unrolled, its_agreement = _Search(program, manifest, training_rows).best()
        if its_agreement > agreement:
            log.info("The first convolution becomes a dense layer, so each feature keeps its own int8 scale")
            return unrolled
    return model


class _Trial(NamedTuple):
    error: float
    agreement: float
    program: Program
    tails: dict[str, int]
    model: TfliteModel
    quantization: Quantization


class _Search:
    """Tries ranges and corrections in LiteRT itself, and keeps each that brings the scores closer."""

    def __init__(self, program: Program, manifest: Manifest, rows: np.ndarray) -> None:
        self._program, self._manifest = program, manifest
        self._measured = rows_to_inspect(program, rows)
        self._inputs = manifest.encoder.encode(self._measured)
        self._spreads, self._logits = measure_spreads(program, self._inputs, _TAILS)
        self._rows = np.random.default_rng(0).permutation(rows)[:_TRIAL_ROWS]
        self._margins, self._classes = float_model(program, manifest).backend(manifest).infer(self._rows)

    def best(self) -> tuple[TfliteModel, float]:
        layers = list(dict.fromkeys(tensor.layer for tensor in self._program.tensors))
        plain = _closest(self._trial(self._program, dict.fromkeys(layers, n)) for n in range(len(_TAILS)))
        best = self._refitted(plain)
        if best.agreement < _WANTED_AGREEMENT:
            best = _closest([best, self._refitted(self._clipped_by_layer(plain))])
        few = self._measured[::4], self._logits[::4]
        weak_point = _weak_point(best.program, best.quantization, self._manifest, *few)
        merged = merge_gates(best.program, best.quantization.parameters)
        few_rows = write_tflite(*merged) if merged else None
        return replace(best.model, weak_point=weak_point, few_rows=few_rows), best.agreement

    def _clipped_by_layer(self, best: _Trial) -> _Trial:
        for layer in tqdm(list(best.tails), "Tuning each layer's range", disable=None, leave=False):
            for step in (-1, 1):
                while 0 <= (tail := best.tails[layer] + step) < len(_TAILS):
                    trial = self._trial(best.program, {**best.tails, layer: tail})
                    if trial.error >= best.error:
                        break
                    best = trial
        return best

    def _refitted(self, best: _Trial) -> _Trial:
        """An LSTM's rounding errors add up to a drift, which the dense layers after it can take back."""
        ops = self._program.ops
        per_layer = Counter(op.output.layer for op in ops if op.kind == "dense")
        lone = [i for i, op in enumerate(ops) if op.kind == "dense" and per_layer[op.output.layer] == 1]
        margins = read_logits(self._logits, self._manifest.head)[0]
        stakes = 0.05 + np.exp(-((margins - self._manifest.cut) ** 2) / 8)
        for index in lone[-_REFITTED_LAYERS:]:
            op, parameters = ops[index], best.quantization.parameters
            (exact,) = inspect(self._program, self._inputs, op.inputs)
            (codes,) = inspect(best.program, best.model.encoder.encode(self._measured), op.inputs, parameters)
            scale, zero = best.quantization.actual[op.inputs[0]]
            refits = _refits(op, exact, scale * (codes - np.float64(zero)), stakes)
            programs = [best.program.with_op(index, refit) for refit in refits]
            best = _closest([best, *(self._trial(program, best.tails) for program in programs)])
        return best

    def _trial(self, program: Program, tails: dict[str, int]) -> _Trial:
        manifest, cut = self._manifest, self._manifest.cut
        quantization = Quantization(program, self._spreads, tails, manifest.encoder, self._logits, cut)
        details = details_of(program, "int8", quantization.actual[program.output])
        model = TfliteModel(write_tflite(program, quantization.parameters), quantization.encoder, details)
        margins, classes = model.backend(manifest).infer(self._rows)
        verdicts = flags_above(self._margins, cut)
        # Scores centred on the threshold: a smooth stand-in for flipped verdicts.
        error = np.abs(to_scores(margins - cut) - to_scores(self._margins - cut)).mean()
        error += np.mean((classes != self._classes) & verdicts)
        agreement = float(np.mean(flags_above(margins, cut) == verdicts))
        return _Trial(error + 1 - agreement, agreement, program, tails, model, quantization)


def _closest(trials: Iterable[_Trial]) -> _Trial:
    return min(trials, key=lambda trial: trial.error)


def _refits(op: Op, exact: np.ndarray, rounded: np.ndarray, stakes: np.ndarray) -> Iterator[Op]:
    """Dense ops that make of the `rounded` inputs what `op` makes of the `exact` ones."""
    assert op.weights is not None and op.bias is not None
    for damping in (1e-3, 1e3):  # the second moves little but the bias
        ridge = Ridge(damping * stakes.sum() * (rounded.var(axis=0).mean() + 1e-9))
        ridge.fit(rounded, (exact - rounded) @ op.weights.T, stakes)
        yield replace(op, weights=op.weights + ridge.coef_, bias=op.bias + ridge.intercept_)


def _weak_point(
    program: Program, quantization: Quantization, manifest: Manifest, rows: np.ndarray, logits: np.ndarray
) -> str:
    """Whether rounding the inputs alone does the damage; else the layer where the error grows most."""
    scale, zero = quantization.actual[program.input]
    codes = quantization.encoder.encode(rows)
    (rounded,) = inspect(program, (scale * (codes - np.float32(zero))).astype(np.float32), [program.output])
    before, after = (flags_above(read_logits(x, manifest.head)[0], manifest.cut) for x in (logits, rounded))
    if (flipped := np.mean(before != after)) > 1 - _GOOD_AGREEMENT:
        return f"the inputs, which have heavy tails: rounding them alone flips {flipped:.1%} of verdicts"
    ends = list({op.output.layer: op.output for op in program.ops}.values())
    exact = inspect(program, manifest.encoder.encode(rows), ends)
    errors = [0.0]
    for tensor, real, its_codes in zip(
        ends, exact, inspect(program, codes, ends, quantization.parameters), strict=True
    ):
        scale, zero = quantization.actual[tensor]
        if tensor is program.output:  # clipped on purpose, far from the threshold
            real = real.clip(scale * (-128 - zero), scale * (127 - zero))
        by_row = np.abs(scale * (its_codes - np.float64(zero)) - real).reshape(len(rows), -1).mean(axis=1)
        errors.append(float(np.median(by_row) / (real.std() + 1e-9)))
    worst = int(np.diff(errors).argmax())
    growth = f"from {errors[worst]:.1%} to {errors[worst + 1]:.1%}"
    return f"layer {ends[worst].layer!r}, where the typical error grows {growth} of the signal"
