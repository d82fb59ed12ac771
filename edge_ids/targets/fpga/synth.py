"""From a model folder to a verified FPGA bundle."""

import json
import shutil
from pathlib import Path

from edge_ids.ir.storing import layer_graph
from edge_ids.model.folder import ModelFolder, seal
from edge_ids.runtime.errors import UsageError
from edge_ids.runtime.publish import publish
from edge_ids.targets.fpga import layer_route, twin_route, vivado
from edge_ids.targets.fpga.board import Board
from edge_ids.targets.fpga.design import render
from edge_ids.targets.fpga.outcome import describe, fit_report
from edge_ids.targets.fpga.sizing import Tuner
from edge_ids.targets.fpga.tools import SOURCES
from edge_ids.targets.fpga.twin import float_twin
from edge_ids.targets.profile import Profile
from edge_ids.targets.zipapp import write_zipapp

FIT = "fit.json"


def synthesize(
    model: Path,
    profile: Profile,
    out: Path,
    *,
    max_luts: int | None = None,
    min_accuracy: float | None = None,
    build: bool = False,
    core: str | None = None,
) -> None:
    """`build` also runs AMD's tools, with `core` ("verilog" or "hls"; by default Verilog if there is one)."""
    board, source = Board.of(profile), ModelFolder(model)
    network = layer_graph(model)
    start = float_twin(network, source.manifest)
    for_twins = {"--max-luts": max_luts, "--min-accuracy": min_accuracy, "--core verilog": core == "verilog"}
    if start is None and (option := next(filter(for_twins.get, for_twins), None)):
        raise UsageError(
            f"{option} needs a compact model. Make one with `{layer_route.teacher_command(source)}`"
        )
    core = core or ("hls" if start is None else "verilog")
    if build:
        vivado.require_tools(core)

    with publish(out, "bundle") as draft:
        if start is None:
            outcome = layer_route.build(source, network, board, draft)
        else:
            outcome = twin_route.build(source, Tuner(source, start), board, draft, max_luts, min_accuracy)
        shutil.copytree(SOURCES / "vivado", draft / "vivado")
        for script in ("build.sh", "run.sh"):
            shutil.copyfile(SOURCES / script, draft / script)
            (draft / script).chmod(0o755)
        render("settings.tcl", draft, board=board)
        if build:
            outcome.figures |= vivado.build(draft, core, board, outcome.figures)

        fit = fit_report(outcome, board)
        (draft / FIT).write_text(json.dumps(fit, indent=1) + "\n", encoding="utf-8")
        render(
            "README.md",
            draft,
            board=board,
            findings=describe(fit),
            has_verilog_core=start is not None,
            built=build,
        )
        write_zipapp(draft)
        design = outcome.design
        # The driver's time-out needs only a rough figure.
        cycles = fit["cycles_per_row"] or fit.get("estimated_cycles_per_row") or design.features
        details = {**design.details(), "clock_mhz": board.clock_mhz, "cycles_per_row": cycles}
        # Fixed point is exact, so a check vector leaves room only for the last bits of the sigmoid.
        manifest = source.bundle_manifest(
            board.name, "fpga", encoder=design.encoder, details=details, check_tolerance=1e-9
        )
        seal(draft, manifest, outcome.backend, source.validation)
