"""edge-ids import"""

from pathlib import Path
from typing import Any

import click

from edge_ids.cli.device.options import PATH, out_option, reading_options
from edge_ids.runtime.places import BUILD


def _names(_context: click.Context, _parameter: click.Parameter, text: str | None) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []


@click.command("import")
@click.argument("file", type=PATH)
@click.argument("more_data", nargs=-1, type=PATH, metavar="")  # so that --data takes a shell's glob
@click.option(
    "--data",
    multiple=True,
    required=True,
    type=PATH,
    metavar="DATA...",
    help="The labelled tables that it was trained on.",
)
@click.option(
    "--scaling",
    required=True,
    metavar="none|minmax|standard|FILE.json",
    help='The scaling that it was trained with, fitted on --data; or {"offsets": [...], "scales": [...]} '
    "for (x - offset) / scale.",
)
@click.option(
    "--text",
    type=click.Choice(["label", "one-hot", "get-dummies"]),
    help="How it took text columns: numbered in sorted order, one-hot in place, or one-hot after the "
    "numbers, as pandas does.",
)
@click.option(
    "--features",
    callback=_names,
    metavar="A,B,...",
    help="Its columns, in order.  [default: all but the label]",
)
@click.option("--drop", multiple=True, metavar="COLUMN", help="A column that it was trained without.")
@click.option(
    "--outputs",
    callback=_names,
    metavar="A,B,...",
    help="Its classes, in order.  [default: benign,attack; or the sorted labels]",
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.5,
    help="The score above which it flags a row.",
)
@reading_options
@out_option(BUILD / "model", "The model folder to write.")
def command(
    file: Path, more_data: tuple[Path, ...], data: tuple[Path, ...], out: Path, **stated: Any
) -> None:
    """Make a model folder from your own .keras or .h5 file."""
    from edge_ids.api import import_model
    from edge_ids.report.tables import percent

    quality = import_model(file, [*data, *more_data], out=out, **stated).quality
    click.echo(
        f"Wrote {out}. On {quality['rows']:,} rows of its training data, which flatter it: "
        f"accuracy {percent(quality['accuracy'])}, FPR {percent(quality['fpr'])}."
    )
    if quality["accuracy"] < 0.8:
        click.echo(
            "If it did better in training, check --scaling, --text, --features and --outputs.", err=True
        )
