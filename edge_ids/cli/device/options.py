"""Options and arguments that several commands share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from edge_ids.assets import SHIPPED_DETECTOR

PATH = click.Path(path_type=Path)
RATE = click.FloatRange(0, 1, max_open=True)
BUILD = Path("build")

model_option = click.option(
    "--model",
    type=PATH,
    metavar="DIR",
    help="A model folder or bundle.  [default: build/model if it exists, else the shipped detector]",
)
data_argument = click.argument("data", nargs=-1, required=True, type=PATH)
label_option = click.option(
    "--label", metavar="COLUMN", help="The label column, where the header does not tell."
)
benign_option = click.option(
    "--benign", metavar="VALUE", help="The label of benign rows, or the folder of benign captures."
)
plots_option = click.option(
    "--plots",
    type=PATH,
    metavar="DIR",
    help="Draw the learning curves, confusion matrix and ROC into this folder.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="The same seed gives the same result."
)


def out_option(default: Path | None, what: str) -> Callable[[Any], Any]:
    shown = default is not None or "build/TARGET"
    return click.option("--out", type=PATH, default=default, show_default=shown, metavar="DIR", help=what)


def own_bundle() -> Path | None:
    """The bundle that holds this program, when it runs as edge-ids.pyz."""
    archive = getattr(sys.modules[__name__].__loader__, "archive", None)
    return Path(archive).resolve().parent if archive else None


def choose_model(model: Path | None) -> Path:
    """Resolve --model, and say on standard error which model that is."""
    if model is None:
        model = own_bundle() or (BUILD / "model" if (BUILD / "model").exists() else SHIPPED_DETECTOR)
    shipped = "the shipped detector (compact, trained on UNSW-NB15)"
    click.echo(f"Model: {shipped if model == SHIPPED_DETECTOR else model}", err=True)
    return model
