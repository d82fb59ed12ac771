"""Making a model folder from a model that was trained elsewhere."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from edge_ids.api.models import Model, Place, described
from edge_ids.data.options import Data, ReadOptions
from edge_ids.harness.evaluation import shuffled_accuracy
from edge_ids.importing.stated import Stated
from edge_ids.model.folder import ModelFolder
from edge_ids.runtime.detector import Detector
from edge_ids.runtime.places import BUILD
from edge_ids.runtime.publish import publish


def import_model(
    file: Any,
    data: Data,
    *,
    scaling: Any = None,
    out: Place = BUILD / "model",
    text: str | None = None,
    features: Sequence[str] = (),
    drop: Sequence[str] = (),
    log: Sequence[str] = (),
    log1p: Sequence[str] = (),
    unscaled_text: bool = False,
    outputs: Any = (),
    threshold: float = 0.5,
    input_shape: Sequence[int] | None = None,
    label: str | None = None,
    benign: str | None = None,
    encoding: str | None = None,
) -> Model:
    """Make a model folder from a model and the data that it was trained on, as `edge-ids import` does.

    `file` may also be a live Keras model, or a torch.nn.Module with the `input_shape` of one row.
    `scaling` may be a fitted scikit-learn transformer, and `outputs` a fitted label encoder.
    """
    stated = Stated(scaling, text, features, outputs, threshold, log, log1p, unscaled_text)
    options = ReadOptions(label, benign, encoding, drop=drop)
    with publish(Path(out), "model") as draft:
        from edge_ids.frontends.loading import load_source
        from edge_ids.importing.importer import import_source
        from edge_ids.targets.tflite.model import network_in_litert

        file = Path(file) if isinstance(file, str | PathLike) else file
        source = load_source(file, tuple(input_shape) if input_shape else None)
        name = file.name if isinstance(file, Path) else type(file).__name__
        manifest = import_source(source, name, data, options, stated, draft, network_in_litert)
        folder = ModelFolder(draft)
        model = described(folder, Path(out).resolve(), {})
        if manifest.window_rows > 1:
            sample = folder.validation
            assert sample.labels is not None
            model.quality["shuffled_accuracy"] = shuffled_accuracy(
                Detector.load(draft), sample.rows, sample.labels
            )
        return model
