"""Choosing how many adders a twin gets, and keeping finished twins."""

import logging
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_ids.ir.storing import layer_graph
from edge_ids.model.cache import cached
from edge_ids.model.folder import ModelFolder
from edge_ids.runtime.encoder import BinEncoder
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import Manifest, read_manifest
from edge_ids.runtime.stored import Sample
from edge_ids.targets.fpga.board import Board
from edge_ids.targets.fpga.design import Design
from edge_ids.targets.fpga.twin import CODE, LOGIT, TWIN, Twin, float_twin

log = logging.getLogger(__name__)

# Digits for each weight: the first is tried first, and the others if its twin strays too far.
_DIGITS_PER_WEIGHT = (0.65, 1.3, 2.6)
_WANTED_AGREEMENT = 0.99
_FEWEST_DIGITS = 40
_LADDER_STEP = 1.25
_SIZING_ATTEMPTS = 4
_WELL_FILLED = 0.9  # of --max-luts
_MOST_FILLED = 0.85  # of the board's LUTs, so that the design can still be routed
# A straight line through Yosys's counts for the default models. Yosys has the last word.
_LUTS_PER_DIGIT = 6.6
_LUTS_BESIDES = {"accelerator": 350, "feature": 6, "unit": 170, "output": 60}
_RECIPE = [Path(__file__).with_name(f"{name}.py") for name in ("tuning", "twin", "digits", "fixed")]


def twin_design(manifest: Manifest, twin: Twin) -> Design:
    assert isinstance(manifest.encoder, BinEncoder)
    encoder = replace(manifest.encoder, values=twin.values.astype("float32"))
    return Design(encoder, encoder.width, len(twin.head_bias), manifest.head, CODE, LOGIT)


def twin_margins(manifest: Manifest, twin: Twin, sample: Sample) -> np.ndarray:
    return np.asarray(twin.logits(twin_design(manifest, twin).encoder.encode(sample.rows))[:, 0])


def twin_agreement(manifest: Manifest, twin: Twin, sample: Sample) -> float:
    return sample.agreement(twin_margins(manifest, twin, sample), manifest.cut)


class Tuner:
    def __init__(self, model: ModelFolder, start: Twin) -> None:
        self._model, self._start = model, start

    def default(self, board: Board) -> Twin:
        """The twin that the model folder carries, or else the smallest that agrees with the float model."""
        if TWIN in self._model.manifest.files:
            return Twin.load(self._model.path)
        manifest = read_manifest(self._model.path, calibrated=False)
        most_digits = self._digits_within(_MOST_FILLED * board.room("lut"))
        for digits in sorted(
            {min(self._allowed(n * self._start.weight_count), most_digits) for n in _DIGITS_PER_WEIGHT}
        ):
            twin = self._tuned(digits)
            if twin_agreement(manifest, twin, self._model.validation) >= _WANTED_AGREEMENT:
                break
        return twin

    def within(self, luts: float, count_luts: Callable[[Twin], float]) -> Twin:
        """The largest twin found that takes at most `luts`."""
        # A carried twin was tuned on real rows, which a folder that carries one no longer has.
        if TWIN in self._model.manifest.files and count_luts(carried := Twin.load(self._model.path)) <= luts:
            return carried
        sizes: dict[int, float] = {}  # LUTs by digits
        digits = self._digits_within(luts)
        while digits not in sizes and len(sizes) < _SIZING_ATTEMPTS:
            sizes[digits] = count_luts(self._tuned(digits))
            if _WELL_FILLED * luts <= sizes[digits] <= luts:
                break
            digits = self._allowed(_next_digits(sizes, (1 + _WELL_FILLED) / 2 * luts))
        if not (fitting := [digits for digits, used in sizes.items() if used <= luts]):
            raise EdgeIdsError(
                f"the smallest accelerator found takes {min(sizes.values()):,.0f} LUTs, not {luts:,.0f}. "
                "Raise --max-luts"
            )
        return self._tuned(max(fitting))

    def reaching(self, accuracy: float, board: Board) -> Twin:
        """The smallest twin on a ladder of sizes that has this accuracy on the validation rows."""
        manifest, sample = self._model.manifest, self._model.validation

        def accuracy_of(margins: np.ndarray) -> float:
            if (found := sample.rates(margins, manifest.cut)["accuracy"]) is None:
                raise EdgeIdsError(
                    "--min-accuracy needs labelled validation rows: use a model that you trained"
                )
            return found

        def reaches(digits: int) -> bool:
            found = accuracy_of(twin_margins(manifest, self._tuned(digits), sample))
            log.info("With about %s adders, validation accuracy is %.2f%%", f"{digits:,}", 100 * found)
            return found >= accuracy

        most = self._digits_within(_MOST_FILLED * board.room("lut"))
        ladder = sorted({min(round(_FEWEST_DIGITS * _LADDER_STEP**rung), most) for rung in range(40)})
        reference = accuracy_of(sample.reference_margins)
        if reference < accuracy or (rung := bisect_left(ladder, True, key=reaches)) == len(ladder):
            raise EdgeIdsError(
                f"no design reaches {accuracy:.2%} on the validation rows, where the float model has "
                f"{reference:.2%}. Lower --min-accuracy"
            )
        return self._tuned(ladder[rung])

    def _digits_within(self, luts: float) -> int:
        units, outputs = self._start.head_kernel.shape
        counts = {"accelerator": 1, "feature": len(self._start.values), "unit": units, "output": outputs}
        left = luts - sum(_LUTS_BESIDES[name] * count for name, count in counts.items())
        return self._allowed(left / _LUTS_PER_DIGIT)

    def _allowed(self, digits: float) -> int:
        return int(max(min(digits, _DIGITS_PER_WEIGHT[-1] * self._start.weight_count), _FEWEST_DIGITS))

    def _tuned(self, digits: int) -> Twin:
        def build(folder: Path) -> None:
            from edge_ids.targets.fpga.tuning import tune  # starts TensorFlow

            log.info("Fine-tuning a fixed-point twin of about %s adders", f"{digits:,}")
            tune(self._model, self._start, digits).save(folder)

        return Twin.load(cached("twin", [self._model.manifest.digest, str(digits), *_RECIPE], build))


def _next_digits(sizes: dict[int, float], luts: float) -> float:
    """Between two counts, or along the usual slope from the nearest. Small twins lose whole LSTM units."""
    digits, used = np.array(sorted(sizes.items(), key=lambda size: size[1])).T
    beyond = luts - np.clip(luts, used[0], used[-1])
    return float(np.interp(luts, used, digits) + beyond / _LUTS_PER_DIGIT)


def default_twin(model: Path, board: Board) -> Twin:
    """The twin that `synth` builds for this board."""
    source = ModelFolder(model)
    if (start := float_twin(layer_graph(model), source.manifest)) is None:
        raise EdgeIdsError(f"{model} is not a compact model, and only those have a fixed-point twin")
    return Tuner(source, start).default(board)
