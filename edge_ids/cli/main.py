"""The `edge-ids` program: finds each command's module, and turns failures into one message."""

import importlib
import importlib.util
import logging
import os
import signal
import sys
from typing import Any

import click

from edge_ids import __version__
from edge_ids.cli.device.options import own_bundle
from edge_ids.runtime.errors import EdgeIdsError, UsageError

# In the order of the work. Each module has a `command`; a board's edge-ids.pyz holds only some of them.
_MODULES = {
    "train": "train",
    "import": "import_model",
    "evaluate": "device.evaluate",
    "export": "export",
    "synth": "synth",
    "bench": "bench",
    "report": "report",
    "detect": "device.detect",
    "watch": "device.watch",
    "calibrate": "device.calibrate",
    "features": "device.features",
    "self-test": "device.self_test",
    "reproduce": "reproduce",
    "targets": "targets",
    "demo": "demo",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [
            name for name, module in _MODULES.items() if importlib.util.find_spec(f"edge_ids.cli.{module}")
        ]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"edge_ids.cli.{_MODULES[cmd_name]}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(str(error)) from None
        except EdgeIdsError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly, as a pipe into `head` expects
        except OSError as error:
            cause = f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(cause) from None
        except ModuleNotFoundError as error:
            if own_bundle() and str(error.name).startswith("edge_ids."):
                raise click.ClickException("this is for the host toolkit, not for edge-ids.pyz") from None
            is_for_tables = own_bundle() and error.name in ("polars", "charset_normalizer")
            advice = ". To read tables, run: sh install.sh --tables" if is_for_tables else ""
            raise click.ClickException(
                f"this needs {error.name}, which is not installed here{advice}"
            ) from None


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(self.format(record), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="edge-ids")
def cli() -> None:
    """Take a CNN-LSTM intrusion detector to a Raspberry Pi or an FPGA, and show that it still agrees."""
    notes = logging.getLogger("edge_ids")
    notes.handlers = [_Notes()]
    notes.setLevel(logging.INFO)
    notes.propagate = False


def main() -> None:
    # As an exception, SIGTERM lets a command remove its unfinished output.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    cli(prog_name="edge-ids")
