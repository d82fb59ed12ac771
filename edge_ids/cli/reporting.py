"""How `bench` and `report` hand over their results."""

from pathlib import Path

import click

from edge_ids.cli.device.options import own_bundle
from edge_ids.report import summary
from edge_ids.report.results import Result, write_index
from edge_ids.report.tables import as_text


def write_report(folder: Path, results: list[Result]) -> None:
    summary.write_markdown(folder, results)
    if not own_bundle():  # a board has no plotting library; `edge-ids report` draws its page on the host
        from edge_ids.figures.page import write_page

        write_page(folder, results)
    write_index(folder, {"results": results})


def print_report(folder: Path, results: list[Result]) -> None:
    click.echo(as_text(summary.overview(results)))
    for title, remark, table in summary.profile_sections(results):
        click.echo(f"\n{title}. {remark}\n{as_text(table)}")
    for note in summary.notes(results):
        click.echo(note, err=True)
    page = "" if own_bundle() else "report.html, "
    click.echo(f"Wrote {page}report.md and results.json in {folder}", err=True)
