"""Random Keras networks of every supported layer."""

from functools import partial

import numpy as np
from hypothesis import strategies as st

from edge_ids.frontends.framework import keras

L = keras.layers
ACTIVATIONS = st.sampled_from(
    [
        None,
        "relu",
        "relu",
        "relu6",
        "leaky_relu",
        "elu",
        "selu",
        "gelu",
        "swish",
        "sigmoid",
        "hard_sigmoid",
        "tanh",
    ]
)


def _lstm(draw, sequences):
    options = {"activation": draw(st.sampled_from(["tanh", "tanh", "relu"])), "use_bias": draw(st.booleans())}
    merge = draw(st.sampled_from([None, None, "concat", "sum", "ave", "mul"]))
    backwards = not merge and draw(st.booleans())
    layer = L.LSTM(draw(st.integers(1, 5)), return_sequences=sequences, go_backwards=backwards, **options)
    return L.Bidirectional(layer, merge_mode=merge) if merge else layer


def _other_recurrent(draw, sequences):
    kind = draw(st.sampled_from([L.GRU, partial(L.GRU, reset_after=False), L.SimpleRNN]))
    merge = draw(st.sampled_from([None, None, "concat", "ave"]))
    layer = kind(
        draw(st.integers(1, 5)), return_sequences=sequences, go_backwards=not merge and draw(st.booleans())
    )
    return L.Bidirectional(layer, merge_mode=merge) if merge else layer


def _conv(draw, x):
    stride, dilation = draw(st.sampled_from([(1, 1), (1, 1), (2, 1), (3, 1), (1, 2)]))
    size = draw(st.integers(1, 5))
    padding = draw(st.sampled_from(["same", "causal", "valid"][: 2 + ((size - 1) * dilation < x.shape[1])]))
    return L.Conv1D(
        draw(st.integers(1, 6)), size, stride, padding, dilation_rate=dilation, activation=draw(ACTIVATIONS)
    )(x)


def _pool(draw, x):
    size = draw(st.integers(1, min(3, x.shape[1])))
    kind = draw(st.sampled_from([L.MaxPooling1D, L.AveragePooling1D]))
    return kind(size, draw(st.integers(1, 3)), draw(st.sampled_from(["valid", "same"])))(x)


def _dense(draw, x, width=None):
    return L.Dense(
        width or draw(st.integers(2, 6)), activation=draw(ACTIVATIONS), use_bias=draw(st.booleans())
    )(x)


def _separate_activation(draw, x):
    return draw(
        st.sampled_from(
            [
                L.ReLU,
                lambda: L.ReLU(6),
                lambda: L.LeakyReLU(0.1),
                lambda: L.ELU(0.5),
                lambda: L.Activation("tanh"),
            ]
        )
    )()(x)


ANYWHERE = [
    _dense,
    _separate_activation,
    lambda draw, x: L.BatchNormalization(center=draw(st.booleans()))(x),
    lambda draw, x: L.Dropout(0.3)(x),
    lambda draw, x: L.Add()([x, _dense(draw, x, x.shape[-1])]),
    lambda draw, x: L.Concatenate()([_dense(draw, x), x]),
    lambda draw, x: L.Concatenate(axis=1)([x, _dense(draw, x, x.shape[-1])]),
    lambda draw, x: L.Dense(draw(st.integers(2, 3)), activation="softmax")(x),
]
ON_STEPS = [
    _conv,
    _conv,
    _pool,
    lambda draw, x: L.ZeroPadding1D((draw(st.integers(0, 2)), draw(st.integers(0, 2))))(x),
    lambda draw, x: _lstm(draw, True)(x),
    lambda draw, x: L.Reshape((x.shape[2], x.shape[1]))(x),
    lambda draw, x: L.BatchNormalization()(_conv(draw, x)),
    lambda draw, x: _other_recurrent(draw, True)(x),
    lambda draw, x: L.Permute((2, 1))(x),
    lambda draw, x: L.RepeatVector(draw(st.integers(1, 3)))(L.GlobalMaxPooling1D()(x)),
    lambda draw, x: L.SeparableConv1D(3, 2, padding="same", depth_multiplier=draw(st.integers(1, 2)))(x),
    lambda draw, x: L.TimeDistributed(L.Dense(3, activation=draw(ACTIVATIONS)))(x),
    lambda draw, x: L.LayerNormalization()(L.Dense(6)(x)),
    lambda draw, x: L.Add()([x, L.MultiHeadAttention(draw(st.integers(1, 3)), 2)(x, x)]),
]
TO_A_VECTOR = [
    lambda draw, x: _lstm(draw, False)(x),
    lambda draw, x: _other_recurrent(draw, False)(x),
    lambda draw, x: L.Flatten()(x),
    lambda draw, x: L.GlobalMaxPooling1D()(x),
    lambda draw, x: L.GlobalAveragePooling1D()(x),
]


@st.composite
def networks(draw):
    """From rows [n, features, 1] to 1 or 3 logits."""
    seed, width = draw(st.integers(0, 1000)), draw(st.integers(3, 9))
    keras.utils.set_random_seed(seed)
    x = rows = keras.Input((width, 1))
    for choices, most in ((ON_STEPS, 1), (ON_STEPS + ANYWHERE, 3), (TO_A_VECTOR, 1), (ANYWHERE, 2)):
        for step in draw(st.lists(st.sampled_from(choices), min_size=int(most == 1), max_size=most)):
            x = step(draw, x)
    network = keras.Model(rows, L.Dense(draw(st.sampled_from([1, 3])))(x))
    return disturbed(network, seed)


def disturbed(network, seed):
    """Biases and batch norms start at values that would hide a fault."""
    random = np.random.default_rng(seed)
    for weights in network.weights:
        if len(weights.shape) == 1:
            weights.assign(weights.numpy() + random.uniform(-0.4, 0.4, weights.shape))
    return network
