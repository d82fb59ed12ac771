"""`import`: a user's model and the data that it was trained on, to a model folder."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.data.importing import ImportedTable, load_for_import
from edge_ids.data.labelled import Labelled, split
from edge_ids.data.options import Data, ReadOptions
from edge_ids.data.schemas import label_key
from edge_ids.frontends.ending import ending_in_logits, output_count, row_width
from edge_ids.frontends.keras_file import load_keras_file
from edge_ids.frontends.keras_reader import read_network
from edge_ids.runtime.encoder import ScaleEncoder
from edge_ids.runtime.errors import EdgeIdsError, UsageError
from edge_ids.runtime.manifest import BENIGN, BINARY_CLASSES, IMPORTED, Manifest, Training
from edge_ids.training.encoders import fit_scaling
from edge_ids.training.saving import save_model

log = logging.getLogger(__name__)

SCALINGS = ("none", "minmax", "standard")


@dataclass(frozen=True)
class Preparation:
    """How rows were made into the model's inputs, and how its outputs were read, as the user states it."""

    scaling: str  # one of SCALINGS, or a JSON file
    text: str | None = None  # "label", "one-hot" or "get-dummies"
    features: Sequence[str] = ()
    outputs: Sequence[str] = ()
    threshold: float = 0.5


def import_file(file: Path, data: Data, options: ReadOptions, stated: Preparation, folder: Path) -> Manifest:
    network = load_keras_file(file)
    output = read_network(network)
    width, count = row_width(output), output_count(output)
    table = load_for_import(data, options, stated.features)
    encoder = _encoder(table, stated, width)
    if table.suspects:
        log.info(
            "The model uses %s, which `train` leaves out as a possible leak",
            ", ".join(map(repr, table.suspects)),
        )
    rows, benign_output = _with_model_classes(table, stated.outputs, count)
    graph, details = ending_in_logits(output, benign_output)
    manifest = Manifest(
        *(rows.columns, encoder, rows.classes, stated.threshold, "softmax" if count > 2 else "gate"),
        training=Training(IMPORTED, rows.origin, imported_from=file.name, scaling=Path(stated.scaling).name),
        details=details,
    )
    # The model has seen all of these rows. The split keeps a conversion's check apart from its tuning.
    return save_model(folder, network, graph, manifest, *split(rows, seed=0))


def _encoder(table: ImportedTable, stated: Preparation, width: int) -> ScaleEncoder:
    data = table.data
    text_columns = [column.name for column in data.columns if column.categories is not None]
    if text_columns and not stated.text:
        raise UsageError(
            f"{', '.join(text_columns)} hold text. Say how the model took them: --text label, "
            "one-hot or get-dummies"
        )
    inputs = [
        (position, category)
        for position, column in enumerate(data.columns)
        for category in (
            range(len(column.categories)) if column.categories and stated.text != "label" else (-1,)
        )
    ]
    if stated.text == "get-dummies":
        inputs.sort(key=lambda item: item[1] >= 0)
    if len(inputs) != width:
        doubtful = list(map(repr, table.suspects))
        hint = f" (was it trained without {', '.join(doubtful)}?)" if doubtful and len(inputs) > width else ""
        raise EdgeIdsError(
            f"the model takes {width} inputs, and the data gives {len(inputs)} from {len(data.columns)} "
            f"columns{hint}. Name its columns with --features, or leave some out with --drop"
        )
    if stated.scaling in SCALINGS:
        return fit_scaling(data.rows, stated.scaling, inputs, table.all_rows() if table.all_rows else None)
    offsets, scales = _read_scaling(Path(stated.scaling), width)
    return replace(fit_scaling(data.rows, "none", inputs), offsets=offsets, scales=1 / scales)


def _read_scaling(path: Path, width: int) -> Any:
    expected = f'{path} must hold {{"offsets": [...], "scales": [...]}}, each {width} numbers, and no scale 0'
    try:
        content = json.loads(path.read_bytes())
        numbers = np.array([content["offsets"], content["scales"]], np.float32)
    except (ValueError, KeyError, TypeError):
        raise EdgeIdsError(expected) from None
    if numbers.shape != (2, width) or not np.isfinite(numbers).all() or not numbers[1].all():
        raise EdgeIdsError(expected)
    return numbers


def _with_model_classes(
    table: ImportedTable, stated: Sequence[str], count: int
) -> tuple[Labelled, int | None]:
    """The data with the model's classes, and which output is the benign one."""
    data, benign_names = table.data, set(map(label_key, (BENIGN, "normal", table.spellings[0])))
    names = list(stated or (BINARY_CLASSES if count <= 2 else _sorted_labels(table, count)))
    benign = [index for index, name in enumerate(names) if label_key(name) in benign_names]
    if len(names) != max(count, 2) or len(benign) != 1:
        raise UsageError(
            f"--outputs must name {max(count, 2)} classes in the model's order, one of them benign"
        )
    log.info("Classes, in the model's order: %s", ", ".join(names))
    if count <= 2:
        # A single output scores the second class.
        benign_output = benign[0] if count == 2 else 0 if benign == [1] else None
        return replace(data, labels=np.minimum(data.labels, 1), classes=BINARY_CLASSES), benign_output
    classes = (BENIGN, *(name for index, name in enumerate(names) if index != benign[0]))
    index_of = {label_key(name): index for index, name in enumerate(classes)}
    family = dict(zip(data.classes, table.families, strict=True))
    found = [index_of.get(label_key(name), index_of.get(label_key(family[name]))) for name in data.classes]
    if None in found:
        raise EdgeIdsError(
            f"the data has the label {data.classes[found.index(None)]!r}, which is not among --outputs"
        )
    return replace(data, labels=np.array(found)[data.labels], classes=classes), benign[0]


def _sorted_labels(table: ImportedTable, count: int) -> list[str]:
    """The order that scikit-learn's LabelEncoder and pandas' get_dummies give."""
    spelled = dict(zip(table.spellings, table.data.classes, strict=True))
    families = {name: name for name in ("Benign", *table.families[1:])}
    for names in (spelled, families):
        if len(names) == count:
            return [
                names[key]
                for key in sorted(names, key=lambda text: (len(text) * all(map(str.isdigit, names)), text))
            ]
    raise UsageError(
        f"the model has {count} outputs and the data {len(spelled)} labels. Name its classes, in "
        "order, with --outputs"
    )
