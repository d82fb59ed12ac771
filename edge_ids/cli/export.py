"""edge-ids export"""

from pathlib import Path

import click

from edge_ids.cli.device.options import (
    BUILD,
    PATH,
    benign_option,
    choose_model,
    label_option,
    model_option,
    out_option,
)


@click.command("export")
@click.option("--target", default="rpi4", help="rpi4, rpi5 or onnx; `edge-ids targets` lists them.")
@model_option
@click.option("--precision", type=click.Choice(["int8", "float32"]), help="[default: int8 for a Pi]")
@click.option(
    "--data",
    multiple=True,
    type=PATH,
    help="Labelled rows to pack for `bench` on the board.  [default: validation rows]",
)
@label_option
@benign_option
@out_option(None, "The bundle to write.")
def command(
    target: str,
    model: Path | None,
    precision: str | None,
    data: tuple[Path, ...],
    label: str | None,
    benign: str | None,
    out: Path | None,
) -> None:
    """Write a bundle for a Raspberry Pi, or an ONNX model, and check it against the reference."""
    from edge_ids.harness.workloads import PACKED_CELLS, read_workload
    from edge_ids.model.folder import ModelFolder
    from edge_ids.targets.export import export
    from edge_ids.targets.profile import load_profile

    profile = load_profile(target, "export")
    folder, out = ModelFolder(choose_model(model)), out or BUILD / target
    packed = read_workload(data, folder.manifest, label, benign, PACKED_CELLS) if data else None
    done = export(folder, profile, out, precision, packed)
    rows = "generated" if folder.validation.labels is None else "validation"
    click.echo(
        f"Wrote {out}: {done.precision}, {done.model_bytes / 1000:,.0f} kB. "
        f"It agrees with the reference on {done.agreement:.2%} of {done.rows:,} {rows} rows."
    )
