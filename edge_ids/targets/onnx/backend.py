"""An ONNX bundle behind a Detector, on ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx

from edge_ids.frontends.onnx_file import external_tensors
from edge_ids.frontends.onnx_session import BATCH_ROWS, MODEL, RUNTIME, start_session
from edge_ids.runtime.backend import Backend
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.scoring import read_logits


class OnnxBackend(Backend):
    runtime = RUNTIME

    def __init__(self, model: bytes, manifest: Manifest) -> None:
        self._session = start_session(model)
        self._head = manifest.head

    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        batches = (rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS))
        logits = [self._session.run(["logits"], {"rows": batch})[0] for batch in batches]
        return read_logits(np.concatenate(logits), self._head)


def open_backend(folder: Path, manifest: Manifest) -> Backend:
    model = (folder / MODEL).read_bytes()
    if any(external_tensors(onnx.load_from_string(model))):
        raise EdgeIdsError(f"{folder / MODEL} would read another file, which no model that we export does")
    return OnnxBackend(model, manifest)
