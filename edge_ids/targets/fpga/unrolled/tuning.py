"""Fine-tuning a twin from the float weights, to the float model's outputs and within a budget of adders.

The weights are settled a few at a time: first those that can go, then the rest, the most sensitive first.
Between rounds, training lets the free weights and the encoder's table make up for each rounding.
"""

from typing import Any

import numpy as np
from tqdm import tqdm

from edge_ids.frontends.framework import keras, tf
from edge_ids.ir import interpreter
from edge_ids.ir.graph import COMPACT_STEPS
from edge_ids.ir.lowering import lower
from edge_ids.model.folder import ModelFolder
from edge_ids.runtime.encoder import MAX_BINS, BinEncoder
from edge_ids.runtime.fixed_point import Format
from edge_ids.runtime.manifest import Manifest, read_manifest
from edge_ids.runtime.scoring import read_logits
from edge_ids.targets.fpga.unrolled.digits import share_out
from edge_ids.targets.fpga.unrolled.twin import (
    CODE,
    FILTERED,
    HIDDEN,
    KERNELS,
    WEIGHT_FRACTION,
    Activation,
    Exact,
    Twin,
)

_WEIGHT_STEP = 2.0**-WEIGHT_FRACTION
_BIAS = Format(16, WEIGHT_FRACTION)
_PRUNING_ROUNDS, _SETTLING_ROUNDS, _FINAL_ROUNDS = 16, 20, 6
_MAX_STEPS_PER_ROUND = 700
_BATCH = 256
_LEARNING_RATE = 0.004


def tune(model: ModelFolder, start: Twin, digits: int) -> Twin:
    """A twin of `model` whose weights have at most `digits` signed digits in all."""
    manifest = read_manifest(model.path, calibrated=False)  # calibrating must not change the twin
    random = np.random.default_rng(0)
    bins, sample_weights, targets = _training_set(model, manifest, random)
    start = _fill_filtered_range(start, _codes(start.values, bins[:20_000]))
    trainer = _Trainer(start, bins, targets, manifest.cut)
    steps = int(np.clip(len(bins) // _BATCH, 20, _MAX_STEPS_PER_ROUND))
    rounds = _PRUNING_ROUNDS + _SETTLING_ROUNDS + _FINAL_ROUNDS
    batches = random.choice(len(bins), (rounds, steps, _BATCH), p=sample_weights).astype(np.int32)
    free = np.ones(start.weight_count, bool)
    left = digits
    for index in tqdm(range(rounds), desc="Tuning the fixed-point twin", disable=None, leave=False):
        rate = _LEARNING_RATE * (0.5 + 0.5 * np.cos(np.pi * index / rounds))
        weights, sensitivity = trainer.train(batches[index], rate)
        if not free.any():
            trainer.centre_table()
            continue
        candidates = np.flatnonzero(free)
        if index < _PRUNING_ROUNDS:
            slack = max(2.5 * len(free) - digits, 0) * (1 - (index + 1) / _PRUNING_ROUNDS) ** 3
            rounded, counts = share_out(weights[free], sensitivity[free], _WEIGHT_STEP, digits + int(slack))
            settled = counts == 0
        else:
            rounded, counts = share_out(weights[free], sensitivity[free], _WEIGHT_STEP, left)
            saliency = sensitivity[free] * weights[free] ** 2
            rounds_left = _PRUNING_ROUNDS + _SETTLING_ROUNDS - index
            settled = saliency >= np.quantile(saliency, max(1 - 1.5 / rounds_left, 0))
        left -= counts[settled].sum()
        weights[candidates[settled]] = rounded[settled]
        free[candidates[settled]] = False
        trainer.settle(weights, free)
    return trainer.result()


def _codes(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    return values[np.arange(len(values)), bins]


def _training_set(
    model: ModelFolder, manifest: Manifest, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Binned rows, how often to show each, and the float model's logits for them."""
    assert isinstance(manifest.encoder, BinEncoder)
    real = manifest.encoder.bins(model.training_rows)
    # Rows with some features of another row keep the twin close on traffic unlike the sample.
    base, donor = real[random.integers(len(real), size=(2, 4 * len(real)))]
    mixed = np.where(random.random(base.shape) < random.uniform(0, 0.15, (len(base), 1)), donor, base)
    bins = np.concatenate([real, mixed])
    targets = interpreter.run(lower(model.graph), _codes(manifest.encoder.values, bins))
    margins, attacks = read_logits(targets, manifest.head)
    # Verdicts flip near the threshold, and macro-F1 counts a rare class as much as a common one.
    shares = 0.15 + np.exp(-0.5 * ((margins - manifest.cut) / 2) ** 2)
    if targets.shape[1] > 1:
        classes = attacks * (margins > manifest.cut)
        rarity = (np.bincount(classes)[classes] + 50.0) ** -0.5
        shares = shares / shares.sum() + rarity / rarity.sum()
    shares = shares.astype(np.float64)
    shares[: len(real)] *= 4
    return bins, shares / shares.sum(), targets


def _fill_filtered_range(twin: Twin, codes: np.ndarray) -> Twin:
    """Scale each filter to use all of its bits. A ReLU lets the gates' weights undo the scale."""
    sums = [
        Exact().dense(codes, twin.conv_kernel, twin.conv_bias, start=start)[0]
        for start in range(COMPACT_STEPS)
    ]
    peaks = np.quantile(np.concatenate(sums), 0.995, axis=0)
    alive = peaks > 1e-3
    scales = np.where(alive, FILTERED.highest / np.maximum(peaks, 1e-3), 0)
    gate_kernel = twin.gate_kernel.copy()
    gate_kernel[: len(peaks)] *= (alive * peaks / FILTERED.highest)[:, None]
    conv_bias = twin.conv_bias * scales + FILTERED.step / 2
    # Half a step makes up for rounding the hidden state down.
    head_bias = twin.head_bias + twin.head_kernel.sum(axis=0) * HIDDEN.step / 2
    return Twin(
        twin.values,
        twin.conv_kernel * scales,
        conv_bias,
        gate_kernel,
        twin.gate_bias,
        twin.head_kernel,
        head_bias,
    )


def _rounded_down(values: Any, target: Format) -> Any:
    """The hardware's value, with the gradient of the unrounded one."""
    values = tf.clip_by_value(values, target.lowest, target.highest)
    return tf.stop_gradient(tf.floor(values / target.step) * target.step) + (
        values - tf.stop_gradient(values)
    )


def _rounded(values: Any, target: Format) -> Any:
    return _rounded_down(values + target.step / 2, target)


class _Trainable(Exact):
    def floor(self, values: Any, target: Format) -> Any:
        return _rounded_down(values, target)

    def activate(self, values: Any, activation: Activation) -> Any:
        middles = _rounded_down(values, activation.source) + activation.source.step / 2
        return _rounded(getattr(tf, activation.name)(middles), activation.result)

    def join(self, first: Any, second: Any) -> Any:
        return tf.concat([first, second], axis=-1)


class _Trainer:
    """Holds all kernels as one vector, so that they share one budget."""

    def __init__(self, start: Twin, bins: np.ndarray, targets: np.ndarray, cut: float) -> None:
        arrays = {name: np.asarray(array, np.float32) for name, array in start.arrays().items()}
        self._shapes = [arrays[name].shape for name in KERNELS]
        self._weights = keras.Variable(np.concatenate([arrays.pop(name).ravel() for name in KERNELS]))
        self._others = {name: keras.Variable(array) for name, array in arrays.items()}
        self._settled = tf.Variable(tf.zeros(self._weights.shape))
        self._free = tf.Variable(tf.ones(self._weights.shape, tf.bool))
        self._slots = tf.constant(bins + np.arange(bins.shape[1], dtype=np.int32) * MAX_BINS)
        self._targets = tf.constant(targets)
        self._cut = cut
        self._variables = [self._weights, *self._others.values()]
        self._optimizer = keras.optimizers.Adam(_LEARNING_RATE)
        self._optimizer.build(self._variables)
        self._run = tf.function(self._round, jit_compile=True, autograph=False)

    def train(self, batches: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
        """The weights after one round, and how strongly the loss depends on each."""
        self._optimizer.learning_rate.assign(rate)
        sensitivity = self._run(batches).numpy()
        return self._kernels().numpy().astype(np.float64), sensitivity.astype(np.float64)

    def settle(self, weights: np.ndarray, free: np.ndarray) -> None:
        self._settled.assign(weights.astype(np.float32))
        self._free.assign(free)

    def centre_table(self) -> None:
        """A value left on the brink between two codes would flip to the end, and shift every score."""
        self._others["values"].assign(CODE.nearest(self._others["values"].numpy()))

    def result(self) -> Twin:
        arrays = {name: array.numpy().astype(np.float64) for name, array in self._twin().arrays().items()}
        grids = {name: CODE if name == "values" else _BIAS for name in self._others}
        return Twin(
            **{name: grids[name].nearest(array) if name in grids else array for name, array in arrays.items()}
        )

    def _kernels(self) -> Any:
        return tf.where(self._free, self._weights.value, self._settled)

    def _twin(self) -> Twin:
        parts = tf.split(self._kernels(), [rows * columns for rows, columns in self._shapes])
        kernels = {
            name: tf.reshape(part, shape)
            for name, part, shape in zip(KERNELS, parts, self._shapes, strict=True)
        }
        others = {
            name: _rounded(v.value, CODE if name == "values" else _BIAS) for name, v in self._others.items()
        }
        return Twin(**kernels, **others)

    def _loss(self, batch: Any) -> Any:
        twin, targets = self._twin(), tf.gather(self._targets, batch)
        codes = tf.gather(tf.reshape(twin.values, [-1]), tf.gather(self._slots, batch))
        logits = twin.logits(codes, _Trainable())
        margins, wanted = logits[:, 0] - self._cut, targets[:, 0] - self._cut
        loss = tf.nn.sigmoid_cross_entropy_with_logits(tf.sigmoid(wanted), margins)
        # The threshold can be set again later, so scores far from it must stay close as well.
        loss += 0.01 * tf.sqrt(1 + tf.square(margins - wanted))
        if targets.shape[1] > 1:
            naming = tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(targets[:, 1:]), logits[:, 1:])
            loss += tf.sigmoid(wanted + 2) * naming
        return tf.reduce_mean(loss)

    def _round(self, batches: Any) -> Any:
        def step(index: Any, squares: Any) -> tuple[Any, Any]:
            with tf.GradientTape() as tape:
                loss = self._loss(batches[index])
            gradients = tape.gradient(loss, [variable.value for variable in self._variables])
            self._optimizer.apply(gradients, self._variables)
            values = self._others["values"]
            values.assign(tf.clip_by_value(values.value, CODE.lowest, CODE.highest - CODE.step / 2))
            return index + 1, squares + tf.square(gradients[0])

        steps = batches.shape[0]
        return tf.while_loop(lambda index, _: index < steps, step, (0, tf.zeros(self._weights.shape)))[1]
