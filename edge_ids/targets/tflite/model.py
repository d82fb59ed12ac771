"""A finished TFLite model, with all that its backend needs."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.ir.program import Program
from edge_ids.runtime.encoder import Encoder, encoder_from_json
from edge_ids.runtime.litert import FEW_ROWS_MODEL, MODEL, LiteRtBackend, few_rows_model
from edge_ids.runtime.manifest import Manifest
from edge_ids.targets.tflite.writer import Grid, write_tflite

_BATCH_BYTES = 1 << 18  # of the widest tensor, so that a batch's work stays in a Pi's cache
_DESCRIPTION = "int8.json"


@dataclass(frozen=True)
class TfliteModel:
    content: bytes
    encoder: Encoder  # gives its input
    details: dict[str, Any]  # what the LiteRT backend needs
    weak_point: str = ""  # where most of its error arises
    few_rows: bytes | None = None  # the same function, in a form for small batches

    def manifest(self, reference: Manifest) -> Manifest:
        return replace(reference, encoder=self.encoder, details=self.details)

    def backend(self, reference: Manifest) -> LiteRtBackend:
        return LiteRtBackend(self.content, self.manifest(reference), self.few_rows)

    def write(self, folder: Path) -> None:
        for name, content in ((MODEL, self.content), (FEW_ROWS_MODEL, self.few_rows)):
            if content:
                (folder / name).write_bytes(content)

    def save(self, folder: Path) -> None:
        self.write(folder)
        description = {
            "encoder": self.encoder.to_json(),
            "details": self.details,
            "weak_point": self.weak_point,
        }
        (folder / _DESCRIPTION).write_text(json.dumps(description), encoding="utf-8")

    @classmethod
    def saved_in(cls, folder: Path, manifest: Manifest) -> "TfliteModel | None":
        """The finished model that a folder without training rows carries."""
        if _DESCRIPTION not in manifest.files:
            return None
        saved = json.loads((folder / _DESCRIPTION).read_bytes())
        return cls(
            (folder / MODEL).read_bytes(),
            encoder_from_json(saved["encoder"]),
            saved["details"],
            saved["weak_point"],
            few_rows_model(folder, manifest),
        )


def float_model(program: Program, manifest: Manifest) -> TfliteModel:
    details = details_of(program, "float32", Grid(1, 0))
    return TfliteModel(write_tflite(program), manifest.encoder, details, "the conversion")


def details_of(program: Program, precision: str, output: Grid) -> dict[str, Any]:
    widest = max(tensor.size for tensor in program.tensors) * np.dtype(precision).itemsize
    return {
        "precision": precision,
        "output_scale": float(output.scale),
        "output_zero": float(output.zero),
        "batch_rows": int(np.clip(1 << (_BATCH_BYTES // widest).bit_length() >> 1, 8, 1024)),
        "multiply_adds": program.multiply_adds(),
        "tflite_runtime_tolerance": 0.25,
    }
