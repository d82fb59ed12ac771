"""edge-ids reproduce"""

from pathlib import Path

import click

from edge_ids.cli.device.options import PATH, data_argument, seed_option
from edge_ids.papers.published import PAPERS


@click.command("reproduce")
@click.argument("paper", type=click.Choice(list(PAPERS)))
@data_argument
@click.option("--epochs", type=click.IntRange(1), help="Fewer make a quick trial.  [default: the paper's]")
@seed_option
@click.option(
    "--out", type=PATH, metavar="DIR", help="The folder for tables and plots.  [default: build/paper-PAPER]"
)
def command(paper: str, data: tuple[Path, ...], epochs: int | None, seed: int, out: Path | None) -> None:
    """Run a paper's experiments, and put its figures beside ours.

    dual-head takes CICIoT2023 and CICIDS2017 tables, and stacked takes UNSW-NB15.
    """
    from edge_ids.papers.comparison import comparison_tables, write_comparison
    from edge_ids.papers.experiments import run_paper
    from edge_ids.report.results import write_index
    from edge_ids.report.tables import as_text
    from edge_ids.runtime.publish import publish

    out = out or Path("build") / f"paper-{paper}"
    with publish(out, "report") as draft:
        records = list(run_paper(PAPERS[paper], data, epochs, seed))
        write_comparison(draft, PAPERS[paper], records)
        write_index(draft, {"paper": paper, "epochs": epochs, "seed": seed, "runs": records})
    for title, table in comparison_tables(PAPERS[paper], records).items():
        click.echo(f"{title}\n{as_text(table)}\n")
    click.echo(f"Wrote {out / 'report.md'}", err=True)
