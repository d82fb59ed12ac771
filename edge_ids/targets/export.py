"""`export`: a model folder to a Pi or ONNX bundle that is shown to agree with it."""

import logging
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.assets import FIRMWARE
from edge_ids.ir.graph import Node
from edge_ids.ir.lowering import lower
from edge_ids.ir.storing import layer_graph
from edge_ids.model.folder import ModelFolder, seal
from edge_ids.runtime import litert
from edge_ids.runtime.backend import Backend, flags_above
from edge_ids.runtime.detector import Detector
from edge_ids.runtime.errors import EdgeIdsError, UsageError
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.publish import publish
from edge_ids.runtime.stored import Sample
from edge_ids.targets.profile import Profile
from edge_ids.targets.tflite.model import TfliteModel, float_model
from edge_ids.targets.zipapp import write_zipapp

log = logging.getLogger(__name__)

LEAST_AGREEMENT = 0.99
_LEAST_CLASS_AGREEMENT = 0.9  # near-equal classes swap easily, so this only catches a broken head
_TIMING_ROWS = 256


@dataclass(frozen=True)
class Exported:
    precision: str
    agreement: float
    rows: int
    model_bytes: int


def export(
    model: ModelFolder, profile: Profile, out: Path, precision: str | None = None, packed: Any = None
) -> Exported:
    """`packed` is a bench.harness.Workload for the bundle to carry in place of the validation rows."""
    if profile.kind == "onnx" and precision == "int8":
        raise UsageError("the onnx target is float32; int8 is for the Pi targets")
    with publish(out, "bundle") as draft:
        graph = layer_graph(model.path)
        if profile.kind == "onnx":
            manifest, backend, size, weak_point = _write_onnx(draft, model, profile, graph)
        else:
            manifest, backend, size, weak_point = _write_pi(draft, model, profile, graph, precision or "int8")
        agreement = _checked_agreement(backend, manifest, model.validation, weak_point)
        sample = model.validation
        if packed is not None:
            sample = Sample(packed.rows, packed.labels, *Detector.load(model.path).infer(packed.rows))
            manifest = replace(manifest, details={**manifest.details, "sample": packed.origin})
        seal(draft, replace(manifest, details={**manifest.details, "agreement": agreement}), backend, sample)
        Detector.load(draft)  # the files as written, on one row and on many
    return Exported(manifest.details["precision"], agreement, len(model.validation.rows), size)


def _write_onnx(
    folder: Path, model: ModelFolder, profile: Profile, graph: Node
) -> tuple[Manifest, Backend, int, str]:
    from edge_ids.targets.onnx import backend as onnx_backend
    from edge_ids.targets.onnx import writer as onnx_writer

    program = lower(graph)
    details = {"precision": "float32", "multiply_adds": program.multiply_adds()}
    manifest = model.bundle_manifest(profile.name, "onnx", details=details)
    content = onnx_writer.write_onnx(program, manifest)
    (folder / onnx_backend.MODEL).write_bytes(content)
    return manifest, onnx_backend.open_backend(folder, manifest), len(content), "the conversion"


def _write_pi(
    folder: Path, model: ModelFolder, profile: Profile, graph: Node, precision: str
) -> tuple[Manifest, Backend, int, str]:
    def write(tflite: TfliteModel, into: Path) -> tuple[Manifest, Backend]:
        into.mkdir(exist_ok=True)
        tflite.write(into)
        manifest = model.bundle_manifest(profile.name, "litert")
        return tflite.manifest(manifest), tflite.backend(manifest)

    chosen = float_model(lower(graph), model.manifest)
    if precision == "int8":
        few = model.validation.select(slice(_TIMING_ROWS))
        seal(folder / litert.FLOAT_TWIN, *write(chosen, folder / litert.FLOAT_TWIN), few)
        chosen = TfliteModel.saved_in(model.path, model.manifest) or _quantized(graph, model)
    shutil.copytree(FIRMWARE / "rpi", folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    write_zipapp(folder)
    return *write(chosen, folder), len(chosen.content), chosen.weak_point


def _quantized(graph: Node, model: ModelFolder) -> TfliteModel:
    from edge_ids.quantize.search import to_int8  # slow to import

    log.info("Quantizing to int8")
    return to_int8(graph, model.manifest, model.training_rows)


def _checked_agreement(backend: Backend, manifest: Manifest, validation: Sample, weak_point: str) -> float:
    margins, classes = backend.infer(validation.rows)
    agreement = validation.agreement(margins, manifest.cut)
    flagged = flags_above(validation.reference_margins, manifest.cut) > 0
    same_class = np.mean(classes[flagged] == validation.reference_classes[flagged]) if flagged.any() else 1
    if agreement >= LEAST_AGREEMENT and same_class >= _LEAST_CLASS_AGREEMENT:
        return agreement
    shortfall = (
        f"agrees with the reference on {agreement:.2%} of {len(margins):,} validation rows, and "
        f"{LEAST_AGREEMENT:.0%} is required"
        if agreement < LEAST_AGREEMENT
        else f"names the reference's class for only {same_class:.1%} of the attacks in the validation rows"
    )
    advice = " Export with --precision float32, or distil the model: edge-ids train DATA --teacher MODEL"
    raise EdgeIdsError(
        f"the {manifest.details['precision']} model {shortfall}, so no bundle was written. "
        f"The error arises in {weak_point}.{advice if manifest.details['precision'] == 'int8' else ''}"
    )
