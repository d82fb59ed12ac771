"""edge-ids report"""

from pathlib import Path

import click

from edge_ids.cli.device.options import BUILD, PATH, out_option


@click.command("report")
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="RESULTS.json...")
@out_option(BUILD / "merged-report", "The folder for the merged results.json, report.md and report.html.")
def command(files: tuple[Path, ...], out: Path) -> None:
    """Merge results from several machines into one page."""
    from edge_ids.cli.reporting import print_report, write_report
    from edge_ids.report.results import read_results
    from edge_ids.runtime.errors import EdgeIdsError
    from edge_ids.runtime.publish import publish

    results = []
    for file in files:
        results += [result for result in read_results(file) if result not in results]
    with publish(out, "report") as draft:
        try:
            write_report(draft, results)
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise EdgeIdsError(
                f"an entry in {', '.join(map(str, files))} is not as `bench` wrote it ({error!r})"
            ) from None
    print_report(out, results)
