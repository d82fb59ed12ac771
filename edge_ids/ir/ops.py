"""The closed set of op kinds, and the functions of one input. A new activation is a row of FUNCTIONS."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_ids.ir.graph import SELU_ALPHA, SELU_SCALE

LOWEST_CODE, HIGHEST_CODE = -128, 127


@dataclass(frozen=True)
class Grid:
    """What int8 codes stand for: real value = scale * (code - zero)."""

    scale: Any
    zero: Any

    def codes(self, values: Any) -> Any:
        return np.clip(np.rint(values / self.scale + self.zero), LOWEST_CODE, HIGHEST_CODE).astype(np.int8)

    def values(self, codes: Any) -> Any:
        return self.scale * (codes - np.float64(self.zero))


@dataclass(frozen=True)
class Kind:
    has_weights: bool = False
    rescales: bool = False  # its integer form ends in a multiplier, a shift and a clamp
    keeps_grid: bool = False  # its output holds its inputs' codes unchanged
    only_moves: bool = False  # and it does not compare them either


KINDS = {
    "dense": Kind(has_weights=True, rescales=True),
    "conv": Kind(has_weights=True, rescales=True),
    "depthwise": Kind(has_weights=True, rescales=True),
    "add": Kind(rescales=True),
    "sub": Kind(rescales=True),
    "mul": Kind(rescales=True),
    "matmul": Kind(rescales=True),
    "table": Kind(),
    "max_pool": Kind(keeps_grid=True),
    "reshape": Kind(keeps_grid=True, only_moves=True),
    "slice": Kind(keeps_grid=True, only_moves=True),
    "concat": Kind(keeps_grid=True, only_moves=True),
    "loop": Kind(),
}


@dataclass(frozen=True)
class Function:
    """`formula(x, alpha)` is written with NumPy's ufuncs, so a writer that lacks it can trace it."""

    formula: Callable[[Any, float], Any]
    tflite: str | None = None  # the builtin operator
    onnx: str | None = None
    alpha: float = 0.0  # its usual parameter
    grid: Grid | None = None  # of its result, where TFLite's kernel dictates one
    saturates_at: float = np.inf  # past this size of input, the int8 result no longer changes


def _sigmoid(x: Any, _alpha: float = 0) -> Any:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _elu(x: Any, alpha: float) -> Any:
    return np.maximum(x, 0) + alpha * (np.exp(np.minimum(x, 0)) - 1)


def _gelu(x: Any, _alpha: float) -> Any:
    from scipy.special import erf  # slow to import

    return 0.5 * x * (1 + erf(x * 0.5**0.5))


def _softplus(x: Any, _alpha: float = 0) -> Any:
    return np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x)))


def _hard_sigmoid(x: Any, _alpha: float = 0) -> Any:
    return np.minimum(np.maximum(x / 6 + 0.5, 0), 1)


def _is_positive(x: Any) -> Any:
    return np.minimum(np.maximum(x, 0), 1e-30) * 1e30


def _erf(x: Any, _alpha: float) -> Any:
    """Abramowitz and Stegun's 7.1.26, within 2e-7, since TFLite has no such operator."""
    t = 1 / (1 + 0.3275911 * np.abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    return (2 * _is_positive(x) - 1) * (1 - series * np.exp(-x * x))


FUNCTIONS = {
    "relu": Function(lambda x, _: np.maximum(x, 0), "RELU", "Relu"),
    "relu6": Function(lambda x, _: np.minimum(np.maximum(x, 0), 6), "RELU6"),
    "leaky_relu": Function(lambda x, a: np.maximum(x, 0) + a * np.minimum(x, 0), "LEAKY_RELU", alpha=0.2),
    "elu": Function(_elu, "ELU", "Elu", alpha=1.0),
    "selu": Function(lambda x, _: SELU_SCALE * _elu(x, SELU_ALPHA), onnx="Selu"),
    "gelu": Function(_gelu, "GELU"),
    "gelu_tanh": Function(lambda x, _: x * _sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x))),
    "silu": Function(lambda x, _: x * _sigmoid(x)),
    "sigmoid": Function(_sigmoid, "LOGISTIC", "Sigmoid", grid=Grid(1 / 256, -128), saturates_at=6),
    "hard_sigmoid": Function(_hard_sigmoid, saturates_at=3),
    "tanh": Function(lambda x, _: np.tanh(x), "TANH", "Tanh", grid=Grid(1 / 128, 0), saturates_at=3),
    "hard_silu": Function(lambda x, _: x * _hard_sigmoid(x)),
    "softplus": Function(_softplus, onnx="Softplus"),
    "softsign": Function(lambda x, _: x / (1 + np.abs(x)), onnx="Softsign"),
    "mish": Function(lambda x, _: x * np.tanh(_softplus(x))),
    "erf": Function(_erf, onnx="Erf", saturates_at=2.2),
    "log": Function(lambda x, _: np.log(np.maximum(x, 1e-37))),
    "sqrt": Function(lambda x, _: np.sqrt(np.maximum(x, 0))),
    "at_least": Function(np.maximum),
    "at_most": Function(np.minimum),
    "differs": Function(lambda x, a: _is_positive(np.abs(x - a))),  # 0 at its parameter, and else 1
    # Softmax is made of these two. Its exponents are never above zero.
    "exp": Function(lambda x, _: np.exp(x), saturates_at=6.3),
    "reciprocal": Function(lambda x, _: 1 / x),
    # These serve normalization. Their parameter keeps them finite at zero.
    "inverse": Function(lambda x, a: 1 / np.maximum(x, a)),
    "inverse_root": Function(lambda x, a: 1 / np.sqrt(np.maximum(x, 0) + a)),
    "abs": Function(lambda x, _: np.abs(x), onnx="Abs"),
}
