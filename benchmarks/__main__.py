"""Run the benchmarks, and write their tables into the docs: python -m benchmarks [NAME...]"""

import re
import subprocess
import sys

import click

from benchmarks.models import ROOT
from edge_ids.harness.machine import describe_machine

# Each name's command. A page takes its output between <!-- figures: NAME --> and <!-- end -->.
UNTIMED = {
    "accuracy": "accuracy binary",
    "classes": "accuracy classes",
    "architectures": "architectures",
    "kernels": "kernels",
    "fit": "fpga fit",
    "area": "fpga area",
    "engine": "engine",
    "dual-head": "papers dual-head",
    "stacked": "papers stacked",
    "detection": "sensor_detection",
}
TIMED = {
    "peers": "peers",
    "batches": "batches",
    "driver": "driver",
    "captures": "sensor_speed",
    "live": "sensor_live",
    "scale": "scale",
    "commands": "commands",
}
COMMANDS = UNTIMED | TIMED


def write_figures(name, figures):
    block = re.compile(rf"(?<=<!-- figures: {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    pages = [page for page in ROOT.glob("[bd]*/*.md") if block.search(page.read_text())]
    (page,) = pages  # each figure stands once
    page.write_text(block.sub(lambda _: figures + "\n", page.read_text(), count=1))
    return page


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(COMMANDS)))
def main(names):
    for name in names or COMMANDS:
        command = [sys.executable, "-m", *f"benchmarks.{COMMANDS[name]}".split()]
        figures = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
        if name in TIMED:
            figures += "\nTimed on {cpu}, {cores} cores, {os}, Python {python}.".format(
                **vars(describe_machine())
            )
        print(f"{figures}\nWrote {name} into {write_figures(name, figures.strip())}", flush=True)


if __name__ == "__main__":
    main()
