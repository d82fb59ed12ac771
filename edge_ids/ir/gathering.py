"""Rearranging a node's values, in the graph's cheapest way."""

import math
from dataclasses import replace

import numpy as np

from edge_ids.ir.graph import Concatenate, Gather, Linear, Node, PerChannel, Recurrent, Reshape, Shape


def places_of(node: Node) -> np.ndarray:
    """Each value's place in the flat row."""
    return np.arange(node.size).reshape(node.shape)


def reshaped(node: Node, shape: Shape) -> Node:
    source = node.inputs[0] if isinstance(node, Reshape) else node
    if source.shape == shape:
        return source
    if isinstance(source, Gather):
        return replace(source, shape=shape, places=source.places.reshape(shape))
    return Reshape(node.name, [source], shape)


def joined(parts: list[Node], axis: int) -> Node:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return Concatenate(parts[0].name, parts, tuple(shape), axis % len(shape)) if parts[1:] else parts[0]


def gathered(node: Node, places: np.ndarray) -> Node:
    """The values at these places of the node's flat row, in the shape of `places`."""
    while isinstance(node, Reshape | Gather):
        places = node.places.ravel()[places] if isinstance(node, Gather) else places
        node = node.inputs[0]
    if places.size == node.size and np.array_equal(places.ravel(), np.arange(node.size)):
        return reshaped(node, places.shape)
    found = None
    match node:
        case Recurrent():
            found = _end_of_sequence(node, places.ravel())
        case Concatenate():
            found = _from_parts(node, places)
        case Linear() | PerChannel():
            found = _some_channels(node, places)
    return reshaped(found, places.shape) if found else Gather(node.name, [node], places.shape, places)


def origins(node: Concatenate) -> tuple[np.ndarray, np.ndarray]:
    """For each place in the flat row: which input it comes from, and from which place there."""
    owners = [np.full(part.shape, index) for index, part in enumerate(node.inputs)]
    places = [places_of(part) for part in node.inputs]
    return np.concatenate(owners, node.axis).ravel(), np.concatenate(places, node.axis).ravel()


def _end_of_sequence(node: Recurrent, places: np.ndarray) -> Node | None:
    if len(node.shape) == 1:
        return None
    results = places_of(node)[:: -1 if node.writes_backwards else 1]  # in the order that they are made
    if np.array_equal(places, results[-1]):
        return replace(node, shape=node.shape[1:], writes_backwards=False)
    if np.array_equal(places, results[0]):  # as in the last step of a bidirectional layer
        first = slice(-1, None) if node.reads_backwards else slice(1)
        inputs = [gathered(source, places_of(source)[first]) for source in node.inputs]
        return replace(node, inputs=inputs, shape=node.shape[1:], writes_backwards=False)
    return None


def _from_parts(node: Concatenate, places: np.ndarray) -> Node | None:
    """If the places take from each input in one block."""
    owners, inner = (origin[places] for origin in origins(node))
    for axis in (-1, 0):
        lines = np.moveaxis(owners, axis, -1).reshape(-1, owners.shape[axis])
        cuts = np.flatnonzero(np.diff(lines[0])) + 1
        if (lines == lines[0]).all() and len(cuts) < len(np.unique(lines[0])):
            blocks = zip(lines[0][np.r_[0, cuts]], np.split(inner, cuts, axis), strict=True)
            return joined([gathered(node.inputs[owner], block) for owner, block in blocks], axis)
    return None


def _some_channels(node: Linear | PerChannel, places: np.ndarray) -> Node | None:
    """If the places are the same channels of every step, the layer need only compute those."""
    steps, width = math.prod(node.shape[:-1]), node.shape[-1]
    if places.size % steps or places.size > node.size:
        return None
    by_step = places.reshape(steps, -1) - width * np.arange(steps)[:, None]
    channels = by_step[0]
    if (by_step != channels).any() or channels.max() >= width:
        return None
    (source,) = node.inputs
    return replace(
        node,
        inputs=[source if isinstance(node, Linear) else gathered(source, places_of(source)[..., channels])],
        shape=(*node.shape[:-1], len(channels)),
        weights=node.weights[..., channels],
        bias=node.bias[channels],
    )
