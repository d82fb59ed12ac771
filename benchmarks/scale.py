"""Time and memory of train, evaluate and detect as a table grows: python -m benchmarks.scale"""

import tempfile
from pathlib import Path

import click
import numpy as np
import polars as pl

from benchmarks import models
from edge_ids.report.tables import as_markdown, number

FEATURES = 45
BLOCK_ROWS = 250_000


def generate(path, count):
    """46 columns with cells as long as CICIoT2023's, about 300 bytes a row, and one very rare attack."""
    random = np.random.default_rng(0)
    names = np.array(["benign", "flood", "scan", "rare"])
    centres = random.normal(size=(len(names), FEATURES))
    with path.open("wb") as file:
        for start in range(0, count, BLOCK_ROWS):
            labels = random.choice(
                len(names), min(BLOCK_ROWS, count - start), p=[0.05, 0.8, 0.14999, 0.00001]
            )
            values = np.exp(0.5 * centres[labels] + random.normal(size=(len(labels), FEATURES)) + 3)
            values[:, 8:20] = values[:, 8:20].round(2)
            values[:, 20:] = values[:, 20:] > 20
            table = pl.DataFrame(values, [f"f{index}" for index in range(FEATURES)]).with_columns(
                label=names[labels]
            )
            table.write_csv(file, include_header=not start)


@click.command()
@click.argument("counts", nargs=-1, type=int)
def main(counts):
    table = [["Rows", "File, GB", "Command", "Seconds", "Rows a second", "Peak memory, GB"]]
    with tempfile.TemporaryDirectory() as scratch:
        data, model, bundle = (Path(scratch) / name for name in ("rows.csv", "model", "rpi4"))
        for count in counts or (1_000_000, 10_000_000):
            generate(data, count)
            figures = {"train": models.timed("train", data, "--out", model)}
            models.edge_ids("export", "--model", model, "--out", bundle)
            for command in ("evaluate", "detect"):
                for name, folder in (("model folder", model), ("Pi bundle", bundle)):
                    figures[f"{command}, {name}"] = models.timed(command, data, "--model", folder)
            size = number(data.stat().st_size / 1e9)
            table += [
                [f"{count:,}", size, name, number(s), number(count / s), number(gb)]
                for name, (s, gb) in figures.items()
            ]
    print(as_markdown(table))


if __name__ == "__main__":
    main()
