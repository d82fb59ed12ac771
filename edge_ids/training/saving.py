"""A network and its rows to a sealed model folder."""

import json
import zipfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids import __version__
from edge_ids.data.labelled import Labelled
from edge_ids.data.sampling import Reservoir
from edge_ids.model.folder import MODEL, seal
from edge_ids.model.reference import KerasBackend
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.scoring import threshold_for
from edge_ids.runtime.stored import Sample
from edge_ids.training.network import fit_network
from edge_ids.training.settings import Settings

_TRAINING_SAMPLE = 65_536
_VALIDATION_SAMPLE = 20_000


def train_model(training: Labelled, validation: Labelled, settings: Settings, folder: Path) -> Manifest:
    """Fit a model, set its threshold on the benign validation rows, and write it into the empty `folder`."""
    fitted = fit_network(training, validation, settings)
    account = {
        **training.origin,
        **asdict(settings),
        "teacher": settings.teacher and settings.teacher.name,
        "epochs": settings.chosen_epochs,
        "scaling": settings.chosen_scaling,
        "history": fitted.history,
    }
    manifest = Manifest(
        training.columns,
        fitted.encoder,
        training.classes,
        0.5,
        window_frames=training.window_frames,
        training=account,
    )
    return save_model(folder, fitted.network, manifest, training, validation, settings.max_fpr)


def save_model(
    folder: Path,
    network: Any,
    manifest: Manifest,
    training: Labelled,
    validation: Labelled,
    max_fpr: float | None,
) -> Manifest:
    """Without `max_fpr`, the manifest's threshold stands."""
    backend = KerasBackend(network, manifest)
    scored = Sample(validation.rows, validation.labels, *backend.infer(validation.rows))
    margins = scored.reference_margins
    if max_fpr is not None:
        manifest = replace(manifest, threshold=threshold_for(margins[validation.labels == 0], max_fpr))
    account = {
        **manifest.training,
        "edge_ids": __version__,
        "training_rows": len(training),
        "validation_rows": len(validation),
        **{f"validation_{name}": rate for name, rate in scored.rates(margins, manifest.cut).items()},
    }
    save_network(network, folder / MODEL)
    # A uniform sample keeps the mix that was measured; training rows keep the rare classes.
    kept = np.sort(np.random.default_rng(0).permutation(len(validation))[:_VALIDATION_SAMPLE])
    reservoir = Reservoir(_TRAINING_SAMPLE, 0)
    reservoir.add(training.rows, training.labels)
    rows, labels = reservoir.sample()
    return seal(
        folder,
        replace(manifest, training=account),
        backend,
        scored.select(kept),
        training_rows=rows,
        training_labels=labels,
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
