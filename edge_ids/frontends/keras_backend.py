"""The CPU reference: a model folder's Keras file, called as a compiled function."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.frontends.ending import to_logits
from edge_ids.frontends.framework import STARTED_IN, keras, tf
from edge_ids.frontends.keras_file import load_keras_file as load_network
from edge_ids.runtime.backend import Backend
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.scoring import read_logits

__all__ = ["MODEL", "CompiledNetwork", "KerasBackend", "load_network", "open_backend", "save_network"]

MODEL = "model.keras"
_BATCH = 2048


class CompiledNetwork:
    """Encoded rows [n, width] to outputs [n, outputs]."""

    def __init__(self, network: Any) -> None:
        _require_own_process()
        shape = network.inputs[0].shape[1:]
        function = tf.function(
            lambda rows: network(tf.reshape(rows, (-1, *shape)), training=False), autograph=False
        )
        self._call = function.get_concrete_function(tf.TensorSpec((None, np.prod(shape)), tf.float32))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        _require_own_process()
        batches = (tf.constant(inputs[start : start + _BATCH]) for start in range(0, len(inputs), _BATCH))
        return np.concatenate([self._call(batch).numpy() for batch in batches]).reshape(len(inputs), -1)


class KerasBackend(Backend):
    runtime = f"Keras {keras.__version__} on TensorFlow {tf.__version__}"

    def __init__(self, network: Any, manifest: Manifest) -> None:
        self._network = CompiledNetwork(network)
        self._manifest = manifest

    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        manifest = self._manifest
        return read_logits(
            to_logits(self._network(manifest.encoder.encode(rows)), manifest.details), manifest.head
        )


def open_backend(folder: Path, manifest: Manifest) -> Backend:
    _require_own_process()
    return KerasBackend(load_network(folder / MODEL), manifest)


def _require_own_process() -> None:
    if os.getpid() != STARTED_IN:
        raise EdgeIdsError(
            "TensorFlow would hang here, since this process was forked after it started. "
            "Load the model without quick=False, or start processes with the spawn method"
        )


def save_network(network: Any, path: Path) -> None:
    """As a .keras file without dates or memory addresses, so that equal weights give equal bytes."""
    network.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for name in ("metadata.json", "config.json"):
        content = json.loads(
            members[name],
            object_hook=lambda d: {k: v for k, v in d.items() if k not in ("date_saved", "shared_object_id")},
        )
        members[name] = json.dumps(content).encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
