"""Running a paper's experiments, under its own protocol and without its leaks."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

from edge_ids.data.block import Table
from edge_ids.data.labelled import Labelled, equal_row_groups
from edge_ids.data.leaks import ANOTHER_LABEL, reason_by_name
from edge_ids.data.loading import load_opened
from edge_ids.data.options import ReadOptions
from edge_ids.data.sources import find_sources
from edge_ids.data.tables import tables_of
from edge_ids.frontends.keras_backend import CompiledNetwork
from edge_ids.papers.published import HELD_OUT, SECOND_SUBSET, Experiment, Paper
from edge_ids.report.metrics import quality
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.scoring import to_scores
from edge_ids.training.balancing import interpolate_missing, smote
from edge_ids.training.baselines import BASELINES, run_baseline
from edge_ids.training.network import fit_network
from edge_ids.training.settings import Settings

log = logging.getLogger(__name__)

AS_PUBLISHED = "the paper's protocol"
WITHOUT_LEAKS = "no leaks or repeats"


def run_paper(paper: Paper, paths: Sequence[Path], epochs: int | None, seed: int) -> Iterator[dict[str, Any]]:
    """One record for each experiment, protocol and part scored."""
    for data_set, tables in _tables_by_data_set(paper, paths).items():
        first = tables[0]
        reasons = {
            name: reason_by_name(name) or first.schema.reason_to_leave_out(name) for name in first.header
        }
        leaking = [name for name, why in reasons.items() if why and why != ANOTHER_LABEL]
        for protocol in (AS_PUBLISHED, WITHOUT_LEAKS):
            data = load_opened(
                tables, ReadOptions(keep=leaking if protocol == AS_PUBLISHED else (), seed=seed)
            )
            if protocol == WITHOUT_LEAKS:
                data = data.select(np.sort(equal_row_groups(data.rows)[0]))
            for experiment in paper.experiments:
                if experiment.data_set == data_set:
                    log.info("%s, %s: %s", data_set, protocol, experiment.name)
                    for record in _run(paper, experiment, data, epochs, seed):
                        yield {
                            "data_set": data_set,
                            "protocol": protocol,
                            "files": list(data.origin.files),
                            **record,
                        }


def _tables_by_data_set(paper: Paper, paths: Sequence[Path]) -> dict[str, list[Table]]:
    needed = list(dict.fromkeys(experiment.data_set for experiment in paper.experiments))
    files = defaultdict(list)
    for table in tables_of(find_sources(paths)):
        if table.is_pipe:
            raise EdgeIdsError(f"{table.name} can be read only once, and each protocol reads it. Name a file")
        files[table.schema.name].append(table)
    if not any(name in files for name in needed):
        raise EdgeIdsError(f"this paper needs {' or '.join(needed)}, and the data is {' and '.join(files)}")
    for name in sorted(set(files) ^ set(needed)):
        log.info(
            "Not run: %s, which %s", name, "the paper does not use" if name in files else "was not given"
        )
    return {name: files[name] for name in needed if name in files}


def _run(
    paper: Paper, experiment: Experiment, data: Labelled, epochs: int | None, seed: int
) -> Iterator[dict[str, Any]]:
    # Both papers split rows at random, with no regard for repeats.
    order = np.random.default_rng(seed).permutation(len(data))
    first = len(data) // 2 if SECOND_SUBSET in experiment.printed else len(data)
    training, held_out, second = (
        data.select(np.sort(part)) for part in np.split(order, [first * 4 // 5, first])
    )
    if paper.interpolates:
        training = interpolate_missing(training)
    if experiment.smote:
        training = smote(training, seed)
    fitted = None
    if experiment.model not in BASELINES:
        fitted = fit_network(training, held_out, Settings(experiment.model, epochs=epochs, seed=seed))
    for part_name in experiment.printed:
        part = held_out if part_name == HELD_OUT else second
        if fitted:
            scores = to_scores(CompiledNetwork(fitted.network)(fitted.encoder.encode(part.rows))[:, 0])
        else:
            scores = run_baseline(experiment.model, training, part.rows, seed)[1]
        figures = quality(part.labels, (scores > 0.5).astype(int), scores, part.classes)
        figures["loss"] = float(log_loss(part.labels, scores, labels=[0, 1]))
        for name in ("precision", "recall", "f1"):
            figures[f"weighted_{name}"] = sum((c[name] or 0) * c["rows"] for c in figures["per_class"]) / len(
                part
            )
        yield {
            "model": experiment.name,
            "part": part_name,
            "stages": experiment.stages,
            "features": len(data.columns),
            "training_rows": len(training),
            "printed": experiment.printed[part_name],
            "quality": figures,
            "history": fitted.history if fitted else None,
        }
