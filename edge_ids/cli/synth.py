"""`edge-ids synth`"""

import json
from pathlib import Path

import click

from edge_ids.cli.device.options import BUILD, choose_model, model_option, out_option


@click.command("synth")
@click.option(
    "--target", required=True, metavar="BOARD", help="pynq-z2, or another FPGA board of `edge-ids targets`."
)
@model_option
@out_option(None, "Where the bundle goes.")
@click.option(
    "--max-luts", type=click.IntRange(1), metavar="N", help="Get as close to the float model as N LUTs allow."
)
@click.option(
    "--min-accuracy",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="SHARE",
    help="Find the smallest design with this accuracy on the validation rows, such as 0.945.",
)
@click.option("--build", is_flag=True, help="Also make the bitstream, with AMD's Vivado and Vitis HLS.")
@click.option(
    "--core",
    type=click.Choice(["verilog", "hls"]),
    help="The core for --build.  [default: verilog, if the model has one]",
)
def command(
    target: str,
    model: Path | None,
    out: Path | None,
    max_luts: int | None,
    min_accuracy: float | None,
    build: bool,
    core: str | None,
) -> None:
    """Write an FPGA bundle, verify it, and report its fit.

    A compact model is fine-tuned into a fixed-point twin, whose weights each cost a few adders. Fewer adders
    give a smaller design that follows the model less closely.
    """
    from edge_ids.model.folder import ModelFolder
    from edge_ids.targets.profile import load_profile

    profile = load_profile(target, "synth")
    if max_luts and min_accuracy:
        raise click.UsageError("give --max-luts or --min-accuracy, not both")
    if core and not build:
        raise click.UsageError(
            "--core chooses what --build builds; a bundle always holds every core that the model has"
        )
    model, out = choose_model(model), out or BUILD / target
    ModelFolder(model)  # refuses a damaged folder before the slow imports

    from edge_ids.targets.fpga.outcome import describe
    from edge_ids.targets.fpga.synth import FIT, synthesize

    synthesize(model, profile, out, max_luts=max_luts, min_accuracy=min_accuracy, build=build, core=core)
    click.echo("\n".join([*describe(json.loads((out / FIT).read_bytes())), f"Wrote {out}"]))
