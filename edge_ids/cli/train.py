"""edge-ids train"""

from pathlib import Path
from typing import Any

import click

from edge_ids.cli.device.options import (
    BUILD,
    PATH,
    RATE,
    benign_option,
    data_argument,
    label_option,
    out_option,
    plots_option,
    seed_option,
)
from edge_ids.training.settings import BALANCING, EPOCHS, SCALINGS, Settings


@click.command("train")
@data_argument
@click.option("--arch", type=click.Choice(list(EPOCHS)), default="compact", help="The network.")
@click.option(
    "--classes",
    type=click.Choice(["binary", "family", "attack"]),
    default="binary",
    help="What to tell apart.",
)
@label_option
@benign_option
@click.option(
    "--max-fpr", type=RATE, default=0.01, help="The share of benign validation rows that may be flagged."
)
@click.option(
    "--teacher", type=PATH, metavar="DIR", help="Distil this model in place of gradient-boosted trees."
)
@click.option("--epochs", type=click.IntRange(1), help="[default: 40 for compact, else the paper's]")
@seed_option
@click.option("--scaling", type=click.Choice(SCALINGS), help="[default: bins for compact, else minmax]")
@click.option(
    "--balance", type=click.Choice(BALANCING), default="none", help="Even out the classes in training."
)
@click.option(
    "--interpolate", is_flag=True, help="Fill missing training values linearly from neighbouring rows."
)
@click.option("--keep", multiple=True, metavar="COLUMN", help="Use a column that would be left out.")
@click.option("--drop", multiple=True, metavar="COLUMN", help="Leave a column out.")
@click.option(
    "--max-rows", type=click.IntRange(100), help="Sample larger tables down to this.  [default: 400,000]"
)
@click.option("--window", type=click.IntRange(2, 255), default=10, help="Frames in a window, for captures.")
@click.option("--baselines", is_flag=True, help="Also score a decision tree and a random forest.")
@plots_option
@out_option(BUILD / "model", "The model folder to write.")
def command(
    data: tuple[Path, ...],
    classes: str,
    label: str | None,
    benign: str | None,
    keep: tuple[str, ...],
    drop: tuple[str, ...],
    max_rows: int | None,
    window: int,
    baselines: bool,
    plots: Path | None,
    out: Path,
    **choices: Any,
) -> None:
    """Train a detector on labelled tables, or on folders of captures.

    A capture's class is its folder's name, as in captures/benign/. Benign captures alone are enough.
    """
    from edge_ids.data.labelled import split
    from edge_ids.data.labels import Labeller
    from edge_ids.data.loading import load_tables
    from edge_ids.harness.evaluation import are_captures
    from edge_ids.runtime.detector import Detector
    from edge_ids.runtime.manifest import read_manifest
    from edge_ids.runtime.publish import publish
    from edge_ids.targets.tflite.quick import prepare

    settings = Settings(**choices)
    with publish(out, "model") as draft:
        if are_captures(data):
            from edge_ids.training.captures import load_split

            training, validation = load_split(data, classes, settings.seed, window, benign)
        else:
            tables = load_tables(
                data,
                classes,
                Labeller(label, benign),
                keep=keep,
                drop=drop,
                max_rows=max_rows,
                seed=settings.seed,
                taught=read_manifest(settings.teacher).columns if settings.teacher else (),
            )
            training, validation = split(tables, settings.seed)

        from edge_ids.cli.train_summary import show_validation
        from edge_ids.training.saving import train_model  # TensorFlow loads only once the data is good

        # Loaded now, since --out may be the teacher's own folder.
        teacher = Detector.load(settings.teacher, quick=True) if settings.teacher else None
        manifest = train_model(training, validation, settings, draft)
    prepare(out, manifest)
    click.echo(
        f"Wrote {out}, with a threshold of {manifest.threshold:.3g}. On the validation rows:", err=True
    )
    show_validation(out, training if baselines else None, teacher, settings, plots)
