"""The tables of `edge-ids reproduce`: python -m benchmarks.papers dual-head|stacked"""

import json

import click

from benchmarks import models
from edge_ids.papers.comparison import comparison_tables
from edge_ids.papers.published import PAPERS
from edge_ids.report.tables import as_markdown

# Each paper splits its rows by itself. UNSW-NB15's test file is left out, since it is not alike.
FILES = {
    "dual-head": ("ciciot2023/train.csv.gz", "ciciot2023/test.csv.gz", "cicids2017/train.csv.gz"),
    "stacked": ("unsw-nb15/train.csv.gz",),
}


@click.command()
@click.argument("paper", type=click.Choice(list(FILES)))
def main(paper):
    folder = models.built(f"paper-{paper}", "reproduce", paper, *(models.DATA / f for f in FILES[paper]))
    runs = json.loads((folder / "results.json").read_bytes())["runs"]
    for title, table in comparison_tables(PAPERS[paper], runs).items():
        print(f"**{title}**\n\n{as_markdown(table)}\n")


if __name__ == "__main__":
    main()
