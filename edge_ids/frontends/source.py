"""A user's model, whatever its framework: its graph, its file, and the CPU reference that runs that file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_ids.frontends.ending import to_logits
from edge_ids.ir import storing
from edge_ids.ir.graph import Node, Shape, reading, walk
from edge_ids.ir.interpreter import run
from edge_ids.ir.lowering import lower
from edge_ids.runtime.backend import Backend
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.scoring import read_logits

FRONT = "front.npz"

Network = Callable[[np.ndarray], np.ndarray]  # float32 [n, inputs] to [n, outputs]


@dataclass(frozen=True)
class Source:
    graph: Node  # ends as the model does, perhaps in a sigmoid or a softmax
    backend: str  # the manifest's name for what runs the file
    runtime: str  # that software, with its version
    network: Network
    write_file: Callable[[Path], None]  # into a model folder
    front: Node | None = None  # preprocessing that mixes columns, between the encoder and the network

    @property
    def input_shape(self) -> Shape:
        return next(walk(self.graph)).shape

    def behind(self, front: Node) -> "Source":
        """The model with `front` before it: a graph whose result has as many values as the model's input."""
        whole = reading(self.front, front) if self.front else front
        return replace(self, graph=reading(self.graph, front), front=whole)

    def run(self, inputs: np.ndarray) -> np.ndarray:
        """The model's own outputs for encoded rows, from its own framework."""
        return _with_front(self.network, self.front)(inputs)

    def reference(self, manifest: Manifest) -> Backend:
        return ReferenceBackend(_with_front(self.network, self.front), self.runtime, manifest)

    def save(self, folder: Path) -> None:
        self.write_file(folder)
        if self.front:
            storing.save(self.front, folder / FRONT)


class ReferenceBackend(Backend):
    def __init__(self, network: Network, runtime: str, manifest: Manifest) -> None:
        self._network, self.runtime, self._manifest = network, runtime, manifest

    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        manifest = self._manifest
        outputs = self._network(manifest.encoder.encode(rows).reshape(len(rows), -1))
        return read_logits(to_logits(outputs, manifest.details), manifest.head)


def open_reference(network: Network, runtime: str, folder: Path, manifest: Manifest) -> Backend:
    """The CPU reference of a model folder, given the network in its source file."""
    front = storing.load(folder / FRONT) if FRONT in manifest.files else None
    return ReferenceBackend(_with_front(network, front), runtime, manifest)


def _with_front(network: Network, front: Node | None) -> Network:
    if front is None:
        return network
    program = lower(front)
    return lambda inputs: network(run(program, inputs).astype(np.float32, copy=False))


def first_line(error: Exception) -> str:
    """Of a framework's message, which can run to pages."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
