"""The networks. Each takes encoded rows [n, features, 1] and ends in logits."""

from collections.abc import Callable
from typing import Any

from edge_ids.frontends.framework import keras, tf
from edge_ids.ir.graph import COMPACT_STEPS

layers = keras.layers

_FEW_FEATURES = 32  # short filters are cheap, so there can be more of them


def _compact(rows: Any, outputs: int) -> Any:
    filters, units = (16, 8) if outputs == 1 else (64 if rows.shape[1] <= _FEW_FEATURES else 32, 16)
    kernel = max(1, rows.shape[1] - COMPACT_STEPS + 1)
    steps = layers.Conv1D(filters, kernel, activation="relu", name="conv")(rows)
    return layers.LSTM(units, unroll=True, name="lstm")(steps)


def _halved(steps: Any, pooling: Any) -> Any:
    return pooling(2)(steps) if steps.shape[1] > 1 else steps


def _dual_head(rows: Any, outputs: int, attention: bool = False) -> Any:
    steps = rows
    for filters in (32, 64, 64):
        steps = layers.Conv1D(filters, 3, padding="same", activation="relu")(steps)
        # The default momentum needs a thousand steps to settle, more than a small table gives.
        steps = _halved(layers.BatchNormalization(momentum=0.9)(steps), layers.AveragePooling1D)
    summary = layers.Dense(16, activation="relu")(
        layers.Dense(64, activation="relu")(layers.Flatten()(steps))
    )
    head_width = max(2, outputs)
    first_head = layers.Dense(head_width, activation="softmax")(summary)
    states = layers.LSTM(64, return_sequences=True)(layers.Reshape((16, 1))(summary))
    states = layers.LSTM(64, return_sequences=attention)(states)
    if attention:
        weights = layers.Softmax()(layers.Flatten()(layers.Dense(1, use_bias=False)(states)))
        states = layers.Dot(axes=1)([weights, states])
    second_head = layers.Dense(head_width, activation="sigmoid")(states)
    return layers.Concatenate()([first_head, second_head])


def _stacked(rows: Any, outputs: int, lstm: bool = True) -> Any:
    steps = rows
    for filters in (32, 64):
        for _ in range(2):
            steps = layers.Conv1D(filters, 3, padding="same", activation="relu")(steps)
        steps = _halved(steps, layers.MaxPooling1D)
    summary = layers.LSTM(64)(steps) if lstm else layers.Flatten()(steps)
    for units in (64, 32):
        summary = layers.Dropout(0.2)(layers.Dense(units, activation="relu")(summary))
    return summary


_BODIES: dict[str, Callable[[Any, int], Any]] = {
    "compact": _compact,
    "dual-head": _dual_head,
    "stacked": _stacked,
    "cnn": lambda rows, outputs: _stacked(rows, outputs, lstm=False),
    "attention": lambda rows, outputs: _dual_head(rows, outputs, attention=True),
}


def build_network(arch: str, width: int, class_count: int, seed: int) -> Any:
    """Output 0 is the attack logit. With several attack classes, one logit for each follows."""
    keras.backend.clear_session()  # layer names count from zero again
    keras.utils.set_random_seed(seed)
    outputs = 1 if class_count == 2 else class_count
    rows = keras.Input((width, 1), name="rows")
    logits = layers.Dense(outputs, name="logits")(_BODIES[arch](rows, outputs))
    return keras.Model(rows, logits, name=arch.replace("-", "_"))


def training_call(network: Any) -> Callable[[Any, bool], Any]:
    """The network as a function of rows [n, features], in the form that trains fastest."""
    if network.name != "compact":
        return lambda rows, is_training: network(rows[:, :, None], training=is_training)
    _, conv, lstm, logits = network.layers
    _, steps, filters = conv.output.shape

    def call(rows: Any, _is_training: bool) -> Any:
        # As one matrix product, the convolution trains four times as fast.
        matrix = tf.concat(
            [tf.pad(conv.kernel[:, 0], [(step, steps - 1 - step), (0, 0)]) for step in range(steps)], 1
        )
        return logits(lstm(conv.activation(tf.reshape(rows @ matrix, (-1, steps, filters)) + conv.bias)))

    return call
