"""Exact rewrites of the layer graph that save a target work."""

from dataclasses import replace

import numpy as np

from edge_ids.ir.gathering import gathered, reshaped
from edge_ids.ir.graph import Activation, Gather, Linear, Node, PerChannel, Pool, Recurrent, Window, consumers


def fold(output: Node) -> Node:
    """The same function with batch norms inside their neighbours, and two-way softmaxes as logistics."""
    uses = consumers(output)
    rewritten: dict[Node, Node] = {}
    for original in uses:
        node = replace(original, inputs=[rewritten[source] for source in original.inputs])
        if len(node.inputs) == 1 and len(uses[original.inputs[0]]) == 1:
            node = _merge(node.inputs[0], node) or node
        rewritten[original] = node
    return rewritten[output]


def _is_scaling(node: Node) -> bool:
    return isinstance(node, PerChannel) and node.window == Window()


def _merge(first: Node, second: Node) -> Node | None:
    """One node that does both, if there is one."""
    if isinstance(first, Gather) and isinstance(second, Gather):  # such as two transposes, which cancel
        return gathered(first, second.places)
    if isinstance(first, Linear | PerChannel) and isinstance(second, PerChannel) and _is_scaling(second):
        return replace(
            first,
            weights=first.weights * second.weights[0],
            bias=first.bias * second.weights[0] + second.bias,
        )
    if isinstance(first, Linear) and isinstance(second, Linear) and second.window == Window():
        if second.shape[-1] > first.shape[-1]:
            return None  # a bottleneck is cheaper in two steps
        bias = first.bias @ second.weights[0] + second.bias
        return replace(first, shape=second.shape, weights=first.weights @ second.weights[0], bias=bias)
    if (
        isinstance(first, Linear)
        and isinstance(second, Activation)
        and (second.kind, second.shape[-1]) == ("softmax", 2)
    ):
        differences = np.array([[1.0, -1.0], [-1.0, 1.0]])
        first = replace(first, weights=first.weights @ differences, bias=first.bias @ differences)
        return replace(second, inputs=[first], kind="sigmoid")
    if isinstance(first, Gather) and isinstance(second, Linear) and first.shape == (first.inputs[0].size,):
        (source,) = first.inputs
        weights = np.zeros((1, source.size, *second.shape))
        np.add.at(weights[0], first.places, second.weights[0])
        return replace(second, inputs=[reshaped(source, (source.size,))], weights=weights)
    if isinstance(first, PerChannel) and _is_scaling(first):
        if isinstance(second, Pool) and second.kind == "max" and (first.weights > 0).all():
            # A rising function keeps the maximum, and after the pool it can join the next layer.
            return replace(first, inputs=[replace(second, inputs=first.inputs)], shape=second.shape)
        return _absorb_scaling(first.inputs, first.weights[0], first.bias, second)
    return None


def _absorb_scaling(inputs: list[Node], scale: np.ndarray, shift: np.ndarray, node: Node) -> Node | None:
    if isinstance(node, Recurrent):
        weights = node.weights.copy()
        weights[: len(scale)] *= scale[:, None]
        return replace(
            node, inputs=inputs, weights=weights, bias=node.bias + shift @ node.weights[: len(scale)]
        )
    if not isinstance(node, Linear | PerChannel) or any(node.window.padding):  # padding is not shifted
        return None
    if isinstance(node, Linear):
        return replace(
            node,
            inputs=inputs,
            weights=node.weights * scale[:, None],
            bias=node.bias + shift @ node.weights.sum(0),
        )
    return replace(
        node, inputs=inputs, weights=node.weights * scale, bias=node.bias + shift * node.weights.sum(0)
    )
