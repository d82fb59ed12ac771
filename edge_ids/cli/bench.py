"""edge-ids bench"""

import tempfile
from pathlib import Path
from typing import Any

import click

from edge_ids.cli.device.options import (
    BUILD,
    PATH,
    benign_option,
    choose_model,
    label_option,
    model_option,
    out_option,
    own_bundle,
)

_SYSTEMS = ("64-bit", "64-bit-tflite-runtime", "32-bit")


@click.command("bench")
@click.argument("bundles", nargs=-1, type=PATH, metavar="[BUNDLE]...")
@model_option
@click.option(
    "--data",
    multiple=True,
    type=PATH,
    help="Rows to measure on; with labels they give accuracy. May be repeated.  [default: validation rows]",
)
@label_option
@benign_option
@click.option("--ssh", metavar="USER@HOST", help="Copy the bundles to this board and measure them there.")
@click.option(
    "--emulate", is_flag=True, help="Also run each Pi bundle on ARM binaries under QEMU. Gives no times."
)
@click.option(
    "--system", type=click.Choice(_SYSTEMS), default=_SYSTEMS[0], help="The Pi OS that --emulate stands for."
)
@click.option("--profile", is_flag=True, help="Show where the time goes.")
@out_option(BUILD / "report", "The folder for results.json, report.md and report.html.")
# How the host drives a bundle's own program, over ssh and under QEMU.
@click.option("--workload", "workload_file", type=PATH, hidden=True)
@click.option("--emulated", is_flag=True, hidden=True)
def command(out: Path, **options: Any) -> None:
    """Measure the CPU reference and each bundle: speed, accuracy and agreement.

    With no bundle named, build and measure rpi4 and pynq-z2 (with --ssh or --emulate, rpi4 alone).
    """
    from edge_ids.cli.reporting import print_report, write_report
    from edge_ids.runtime.publish import publish

    if own_bundle() and (options["ssh"] or options["emulate"]):
        raise click.UsageError("--ssh and --emulate are for the host toolkit, not for edge-ids.pyz")
    with publish(out, "report") as draft, tempfile.TemporaryDirectory() as scratch:
        results = _measure(Path(scratch), **options)
        write_report(draft, results)
    print_report(out, results)


def _measure(
    scratch: Path,
    bundles: tuple[Path, ...],
    model: Path | None,
    data: tuple[Path, ...],
    label: str | None,
    benign: str | None,
    ssh: str | None,
    emulate: bool,
    system: str,
    profile: bool,
    workload_file: Path | None,
    emulated: bool,
) -> list[dict[str, Any]]:
    from edge_ids.harness.run import Workload, run_target
    from edge_ids.runtime.manifest import read_manifest

    reference, folders = _choose(model, list(bundles))
    first = reference or folders[0]
    if data:
        from edge_ids.harness.workloads import read_workload

        workload = read_workload(data, read_manifest(first), label, benign)
    else:
        workload = (
            Workload.read(workload_file) if workload_file else Workload.stored_in(first, read_manifest(first))
        )
    if reference and not folders:
        from edge_ids.model.folder import ModelFolder
        from edge_ids.targets.bundles import bundle_for

        targets = ["rpi4"] if ssh or emulate else ["rpi4", "pynq-z2"]
        folders = [bundle_for(ModelFolder(reference), target, BUILD, scratch) for target in targets]

    results = []
    for folder in [reference, *folders] if reference else folders:
        if ssh and folder != reference:
            from edge_ids.remote.ssh import bench_over_ssh

            results.append(bench_over_ssh(folder, ssh, workload, profile))
        else:
            result, workload = run_target(folder, workload, emulated=emulated, profile=profile)
            results.append(result)
        if emulate and read_manifest(folder).backend == "litert":
            from edge_ids.remote.emulator import bench_emulated

            results.append(bench_emulated(folder, system, workload))
    return results


def _choose(model: Path | None, bundles: list[Path]) -> tuple[Path | None, list[Path]]:
    """The model folder that is the reference, if it is at hand, and the bundles. All must be of one model."""
    from edge_ids.runtime.errors import EdgeIdsError
    from edge_ids.runtime.manifest import read_manifest

    named = {folder: read_manifest(folder) for folder in bundles}
    origins = {manifest.source or manifest.digest for manifest in named.values()}
    if model is None and named:
        model = (
            next((folder for folder, manifest in named.items() if manifest.target == "cpu"), None)
            or _find(origins)
            or bundles[0]
        )
    model = choose_model(model)
    named = {model: read_manifest(model), **named}
    for folder, manifest in named.items():
        if (manifest.source or manifest.digest) != (named[model].source or named[model].digest):
            raise EdgeIdsError(
                f"{folder} and {model} come from different models. Bench them apart, then merge "
                "with `edge-ids report`"
            )
    if named[model].target != "cpu" and not own_bundle():
        click.echo("Its model folder is not at hand (--model), so the CPU reference is not run", err=True)
    return model if named[model].target == "cpu" else None, [
        folder for folder in named if named[folder].target != "cpu"
    ]


def _find(digests: set[str]) -> Path | None:
    """The default model that these bundles were made from."""
    from edge_ids.assets import SHIPPED_DETECTOR
    from edge_ids.runtime.manifest import read_manifest

    usual = [] if own_bundle() else [BUILD / "model", SHIPPED_DETECTOR]
    return next(
        (folder for folder in usual if folder.exists() and read_manifest(folder).digest in digests), None
    )
