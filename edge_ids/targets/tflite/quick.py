"""A model folder on LiteRT in float32, which starts in a moment and runs several times as fast as Keras."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_ids.ir.storing import SOURCES, layer_graph
from edge_ids.model.cache import cached
from edge_ids.model.folder import ModelFolder
from edge_ids.runtime import litert
from edge_ids.runtime.backend import Backend
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.scoring import to_scores

log = logging.getLogger(__name__)

_DETAILS = "details.json"
_ROUNDING = 1e-4  # of a score


def open_backend(folder: Path, manifest: Manifest) -> Backend:
    entry = _float_copy(folder, manifest)
    if not (entry / _DETAILS).exists():
        from edge_ids.model import reference

        return reference.open_backend(folder, manifest)
    details = json.loads((entry / _DETAILS).read_bytes())
    return litert.LiteRtBackend((entry / litert.MODEL).read_bytes(), replace(manifest, details=details))


def prepare(folder: Path, manifest: Manifest) -> None:
    """For a command that has TensorFlow running, so that the next need not start it."""
    with suppress(OSError):  # the next will report it
        _float_copy(folder, manifest)


def _float_copy(folder: Path, manifest: Manifest) -> Path:
    """Its cache entry, which is empty unless it gives the reference's scores on every stored row."""

    def build(entry: Path) -> None:
        from edge_ids.ir.lowering import lower
        from edge_ids.targets.tflite.model import float_model

        sample = ModelFolder(folder).validation
        try:
            copy = float_model(lower(layer_graph(folder)), manifest)
            margins, _ = copy.backend(manifest).infer(sample.rows)
        except EdgeIdsError as error:
            log.info("This model runs on Keras alone: %s", error)
            return
        if np.allclose(to_scores(margins), to_scores(sample.reference_margins), rtol=0, atol=_ROUNDING):
            copy.write(entry)
            (entry / _DETAILS).write_text(json.dumps(copy.details), encoding="utf-8")

    return cached("float32", [manifest.digest, litert.LiteRtBackend.runtime, *SOURCES], build)
