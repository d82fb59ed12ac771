"""Giving a user's network the input and the logits that every model folder has."""

from typing import Any

import numpy as np

from edge_ids.frontends.keras_reader import read_network
from edge_ids.ir import graph
from edge_ids.model.framework import keras
from edge_ids.runtime.errors import EdgeIdsError


def row_width(network: Any) -> int:
    """The number of inputs that it takes from one row."""
    shape = tuple(network.inputs[0].shape[1:])
    if len(shape) not in (1, 2) or not all(shape):
        raise EdgeIdsError(
            f"the model takes inputs {['n', *shape]}; it must take [n, F], [n, F, 1] or [n, "
            "1, F] with a fixed F"
        )
    if len(shape) == 2 and min(shape) > 1:
        raise EdgeIdsError(
            f"the model takes windows of {shape[0]} rows of {shape[1]} features. Such a verdict depends on a "
            "row's neighbours, which in the public data sets give the label away, and every target here "
            "scores one row at a time. Train it on single rows: [n, F], [n, F, 1] or [n, 1, F]"
        )
    return max(shape)


def output_count(network: Any) -> int:
    shape = tuple(network.outputs[0].shape[1:])
    if len(shape) > 1 and min(shape) > 1:
        raise EdgeIdsError(
            f"the model gives {list(shape)} values for a row; it must give one score, or one for each class"
        )
    return max(shape)


def as_reference(network: Any, benign_output: int | None) -> Any:
    """Rows [n, F, 1] to one attack logit, or with three classes or more, to their logits with benign first.

    `benign_output` is None where the only output scores attacks.
    """
    last = read_network(network)
    last = last.inputs[0] if isinstance(last, graph.Reshape) else last
    count = output_count(network)
    rows = keras.Input((row_width(network), 1), name="rows")
    if isinstance(last, graph.Activation) and last.kind in ("sigmoid", "softmax") and last.shape[-1] == count:
        if (last.kind, count) == ("softmax", 1):
            raise EdgeIdsError("the model ends in a softmax over one output, which is always 1")
        network = _without_activation(network, last.name)
    elif isinstance(last, graph.Activation):
        raise EdgeIdsError(f"the model ends in {last.kind}; it must end in a sigmoid, a softmax or logits")
    as_trained = keras.layers.Reshape(network.inputs[0].shape[1:], name="as_trained")(rows)
    logits = keras.layers.Flatten(name="outputs")(network(as_trained))
    if count > 2:
        arrangement = np.eye(count)[:, np.argsort(np.arange(count) != benign_output, kind="stable")]
    else:
        arrangement = np.where(np.arange(count) == benign_output, -1, 1)[:, None]
    arrange = keras.layers.Dense(arrangement.shape[1], use_bias=False, name="arranged_logits")
    reference = keras.Model(rows, arrange(logits), name="imported")
    arrange.set_weights([arrangement])
    return reference


def _without_activation(network: Any, name: str) -> Any:
    def clone(layer: Any) -> Any:
        if layer.name != name:
            return layer.from_config(layer.get_config())
        if "activation" not in layer.get_config():
            return keras.layers.Identity(name=name)
        return layer.from_config({**layer.get_config(), "activation": "linear"})

    def call(layer: Any, *inputs: Any, **options: Any) -> Any:
        return layer(*inputs, **({} if layer.name == name else options))

    is_sequential = isinstance(network, keras.Sequential)
    copy = keras.models.clone_model(
        network, clone_function=clone, recursive=True, **({} if is_sequential else {"call_function": call})
    )
    copy.set_weights(network.get_weights())
    return copy
