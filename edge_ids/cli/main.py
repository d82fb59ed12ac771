"""The `edge-ids` program of the host toolkit."""

from typing import Any

from edge_ids.cli import bench, demo, export, import_model, report, reproduce, synth, targets, train
from edge_ids.cli.device.main import SHARED_COMMANDS, program, start


def _write_plots(*arguments: Any) -> None:
    from edge_ids.figures.plots import write_plots

    write_plots(*arguments)


cli = program(
    [
        *(module.command for module in (train, import_model, export, synth, bench, report)),
        *SHARED_COMMANDS,
        *(module.command for module in (reproduce, targets, demo)),
    ],
    write_plots=_write_plots,
)


def main() -> None:
    start(cli)
