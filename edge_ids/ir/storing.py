"""A model folder's layer graph, kept in the cache: TensorFlow takes seconds to start, so it reads it once."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.frontends.keras_reader import read_network
from edge_ids.ir import graph
from edge_ids.ir.graph import Node, Window
from edge_ids.model.cache import cached
from edge_ids.model.folder import MODEL
from edge_ids.runtime.stored import read_arrays, write_arrays

SOURCES = sorted(Path(__file__).parent.glob("*.py"))  # what is cached depends on them too
_NODES, _WEIGHTS = "nodes.json", "weights.npz"


def layer_graph(model: Path) -> Node:
    def build(entry: Path) -> None:
        from edge_ids.model.reference import load_network

        write_graph(read_network(load_network(model)), entry)

    return read_graph(cached("graph", [model / MODEL, *SOURCES], build))


def write_graph(output: Node, folder: Path) -> None:
    numbers = {node: number for number, node in enumerate(graph.walk(output))}
    weights: dict[str, np.ndarray] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            weights[key := str(len(weights))] = value
            return {"array": key}
        return numbers[value] if isinstance(value, Node) else asdict(value)

    nodes = [(type(node).__name__, vars(node)) for node in numbers]
    (folder / _NODES).write_text(json.dumps(nodes, default=plain), encoding="utf-8")
    write_arrays(folder / _WEIGHTS, **weights)


def read_graph(folder: Path) -> Node:
    weights = read_arrays(folder / _WEIGHTS)

    def revived(entries: dict[str, Any]) -> Any:
        if "array" in entries:
            return weights[entries["array"]]
        fields: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in entries.items()}
        return fields if "name" in fields else Window(**fields)

    nodes: list[Node] = []
    for kind, fields in json.loads((folder / _NODES).read_bytes(), object_hook=revived):
        nodes.append(getattr(graph, kind)(**fields | {"inputs": [nodes[n] for n in fields["inputs"]]}))
    return nodes[-1]
