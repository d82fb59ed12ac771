"""What `train` shows of a finished model, on its validation rows."""

from pathlib import Path

import click

from edge_ids.data.labelled import Labelled
from edge_ids.harness.evaluation import quality_of
from edge_ids.model.folder import ModelFolder
from edge_ids.report.tables import as_text, percent, quality_table
from edge_ids.runtime.backend import flags_above
from edge_ids.runtime.detector import Detector
from edge_ids.runtime.scoring import to_scores
from edge_ids.training.baselines import BASELINES, run_baseline
from edge_ids.training.settings import Settings
from edge_ids.training.teachers import in_terms_of


def show_validation(
    model: Path,
    baseline_rows: Labelled | None,
    teacher: Detector | None,
    settings: Settings,
    plots: Path | None,
) -> None:
    folder = ModelFolder(model)
    manifest, sample = folder.manifest, folder.validation
    assert sample.labels is not None
    classes = sample.reference_classes * flags_above(sample.reference_margins, manifest.cut)
    found = {settings.arch: (classes, to_scores(sample.reference_margins))}
    if baseline_rows:
        found |= {name: run_baseline(name, baseline_rows, sample.rows, settings.seed) for name in BASELINES}
    if teacher:
        verdicts, named, scores = teacher.classify(
            in_terms_of(teacher.manifest.columns, manifest.columns, sample.rows)
        )
        found["teacher"] = named if teacher.manifest.classes == manifest.classes else verdicts, scores
    qualities = {name: quality_of(manifest, sample.labels, *findings) for name, findings in found.items()}
    click.echo(as_text(quality_table(qualities)))
    if teacher:
        agreement = float((verdicts == (classes > 0)).mean())
        click.echo(
            f"It agrees with the teacher on {percent(agreement)} of these rows. "
            f"For the teacher's FPR, train with --max-fpr {qualities['teacher']['fpr']:.3g}",
            err=True,
        )
    if plots:
        from edge_ids.figures.plots import write_plots

        write_plots(plots, qualities[settings.arch], manifest.training["history"], settings.arch)
