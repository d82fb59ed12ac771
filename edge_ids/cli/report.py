"""edge-ids report"""

from pathlib import Path

import click

from edge_ids.cli.device.bench import print_results
from edge_ids.cli.device.options import PATH, out_option
from edge_ids.runtime.places import BUILD


@click.command("report")
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="RESULTS.json...")
@out_option(BUILD / "merged-report", "The folder for the merged results.json, report.md and report.html.")
def command(files: tuple[Path, ...], out: Path) -> None:
    """Merge results from several machines into one page."""
    from edge_ids.api import merge_reports

    print_results(out, merge_reports(files, out=out).results)
