"""An ONNX bundle behind a Detector, on ONNX Runtime."""

from pathlib import Path

import numpy as np

from edge_ids.runtime.backend import Backend
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.quiet import native_output_hidden
from edge_ids.runtime.scoring import read_logits

with native_output_hidden():  # it remarks on the GPUs that it does not find
    import onnxruntime

MODEL = "model.onnx"
_BATCH_ROWS = 512


class OnnxBackend(Backend):
    runtime = f"onnxruntime {onnxruntime.__version__}"

    def __init__(self, model: bytes, manifest: Manifest) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._head = manifest.head

    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        batches = (rows[start : start + _BATCH_ROWS] for start in range(0, len(rows), _BATCH_ROWS))
        logits = [self._session.run(["logits"], {"rows": batch})[0] for batch in batches]
        return read_logits(np.concatenate(logits), self._head)


def open_backend(folder: Path, manifest: Manifest) -> Backend:
    return OnnxBackend((folder / MODEL).read_bytes(), manifest)
