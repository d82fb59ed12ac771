"""`import`: a user's model and the data that it was trained on, to a model folder."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.data.labelled import Labelled, split
from edge_ids.data.labels import Labeller
from edge_ids.data.loading import load_tables
from edge_ids.data.schemas import label_key, recognise
from edge_ids.data.sources import table_files
from edge_ids.data.tables import open_table, read_rows
from edge_ids.frontends.ending import as_reference, output_count, row_width
from edge_ids.frontends.keras_file import load_keras_file
from edge_ids.model.reference import KerasBackend
from edge_ids.runtime.backend import flags_above
from edge_ids.runtime.columns import Column, locate
from edge_ids.runtime.encoder import ScaleEncoder
from edge_ids.runtime.errors import EdgeIdsError, UsageError
from edge_ids.runtime.manifest import BENIGN, BINARY_CLASSES, Manifest
from edge_ids.training.encoders import fit_scaling
from edge_ids.training.saving import save_model

log = logging.getLogger(__name__)

SCALINGS = ("none", "minmax", "standard")
_COMPARED_ROWS = 2048


@dataclass(frozen=True)
class Preparation:
    """How rows were made into the model's inputs, and how its outputs were read, as the user states it."""

    scaling: str  # one of SCALINGS, or a JSON file
    text: str | None = None  # "label", "one-hot" or "get-dummies"
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    outputs: Sequence[str] = ()
    threshold: float = 0.5
    label: str | None = None
    benign: str | None = None


def import_model(file: Path, paths: Sequence[Path], stated: Preparation, folder: Path) -> Manifest:
    network = load_keras_file(file)
    width, count = row_width(network), output_count(network)
    labeller = Labeller(stated.label, stated.benign)
    data = load_tables(paths, "attack", labeller, positions=_feature_positions(paths, labeller, stated))
    encoder = _encoder(data, paths, stated, width)
    if doubtful := _doubtful(data):
        log.info("The model uses %s, which `train` leaves out as a possible leak", ", ".join(doubtful))
    data, benign_output = _with_model_classes(data, labeller, stated.outputs, count)
    account = {
        **data.origin,
        "arch": "imported",
        "imported_from": file.name,
        "scaling": Path(stated.scaling).name,
    }
    manifest = Manifest(
        data.columns,
        encoder,
        data.classes,
        stated.threshold,
        "softmax" if count > 2 else "gate",
        training=account,
    )

    rows = data.rows[:: -(-len(data) // _COMPARED_ROWS)]
    inputs = encoder.encode(rows).reshape(-1, *network.inputs[0].shape[1:])
    outputs = np.asarray(network(inputs, training=False)).reshape(len(rows), count)
    reference = as_reference(network, benign_output)
    _require_same_order(outputs, benign_output, KerasBackend(reference, manifest).infer(rows)[0])
    return save_model(folder, reference, manifest, *split(data, seed=0), max_fpr=None)


def _feature_positions(paths: Sequence[Path], labeller: Labeller, stated: Preparation) -> list[int]:
    table = open_table(table_files(paths)[0])
    named, dropped = (
        locate([Column(name) for name in names], table.header, str(table.path))
        for names in (stated.features, stated.drop)
    )
    unused = {*labeller.positions(table), *dropped}
    return named or [position for position in range(len(table.header)) if position not in unused]


def _doubtful(data: Labelled) -> list[str]:
    names = [column.name for column in data.columns]
    return list(map(repr, filter(recognise(names).reason_to_leave_out, names)))


def _encoder(data: Labelled, paths: Sequence[Path], stated: Preparation, width: int) -> ScaleEncoder:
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
        doubtful = _doubtful(data)
        hint = f" (was it trained without {', '.join(doubtful)}?)" if doubtful and len(inputs) > width else ""
        raise EdgeIdsError(
            f"the model takes {width} inputs, and the data gives {len(inputs)} from {len(data.columns)} "
            f"columns{hint}. Name its columns with --features, or leave some out with --drop"
        )
    if stated.scaling in SCALINGS:
        is_sample = len(data) < data.origin["rows_read"]
        whole = (block.rows for block in read_rows(paths, data.columns)) if is_sample else None
        return fit_scaling(data.rows, stated.scaling, inputs, whole)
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
    data: Labelled, labeller: Labeller, stated: Sequence[str], count: int
) -> tuple[Labelled, int | None]:
    """The data with the model's classes, and which output is the benign one."""
    benign_names = {label_key(name) for name in (BENIGN, "normal", labeller.spellings.get(0, BENIGN))}
    names = list(stated or (BINARY_CLASSES if count <= 2 else _sorted_labels(labeller, count)))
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
    family = dict(zip(labeller.attacks, labeller.families, strict=True))
    found = [index_of.get(label_key(name), index_of.get(label_key(family[name]))) for name in data.classes]
    if None in found:
        raise EdgeIdsError(
            f"the data has the label {data.classes[found.index(None)]!r}, which is not among --outputs"
        )
    return replace(data, labels=np.array(found)[data.labels], classes=classes), benign[0]


def _sorted_labels(labeller: Labeller, count: int) -> list[str]:
    """The order that scikit-learn's LabelEncoder and pandas' get_dummies give."""
    spelled = {labeller.spellings.get(kind, name): name for kind, name in enumerate(labeller.attacks)}
    families = {name: name for name in ("Benign", *labeller.families[1:])}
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


def _require_same_order(outputs: np.ndarray, benign_output: int | None, margins: np.ndarray) -> None:
    """The original's outputs must say what the margins say, wherever they have not saturated to a tie."""
    if not np.isfinite(margins).all():
        raise EdgeIdsError(
            "the model gives NaN or infinity on this data. Is --scaling what it was trained with?"
        )
    if outputs.shape[1] > 1:
        lead = np.delete(outputs, benign_output or 0, axis=1).max(axis=1) - outputs[:, benign_output]
    else:
        are_logits = np.allclose(np.abs(outputs[:, 0]), np.abs(margins), rtol=1e-3, atol=1e-3)
        lead = (outputs[:, 0] - (0 if are_logits else 0.5)) * (1 if benign_output is None else -1)
    differ = (flags_above(margins, 0) != (lead > 0)) & (np.abs(lead) > 1e-4)
    if differ.any():
        raise EdgeIdsError(
            f"the imported model differs from the original on {differ.sum()} of {len(differ)} "
            "rows, so it was not saved"
        )
