"""An FPGA board as a target: its profile, the choice of a core, and the build of a bitstream."""

import json
import logging
import shutil
import subprocess
import tempfile
from pathlib import Path

from edge_ids.model.gate import GATE
from edge_ids.report.agreement import Agreement
from edge_ids.report.fit import FIT, Fit
from edge_ids.runtime.backend import Backend
from edge_ids.runtime.errors import EdgeIdsError, UsageError
from edge_ids.runtime.fpga import BITSTREAM
from edge_ids.runtime.manifest import Manifest, read_manifest
from edge_ids.runtime.records import to_json
from edge_ids.targets.fpga.board import Board, Link, Toolchain
from edge_ids.targets.fpga.core import Core
from edge_ids.targets.fpga.engine.core import EngineCore
from edge_ids.targets.fpga.figures import describe, with_check
from edge_ids.targets.fpga.hls.core import HlsCore, teacher_command
from edge_ids.targets.fpga.tools import COMPILER, VERILATOR, YOSYS, describe_failure, render, scratch_copy
from edge_ids.targets.fpga.unrolled.core import TwinCore, has_alkaid
from edge_ids.targets.fpga.unrolled.twin import untuned_twin
from edge_ids.targets.fpga.vendor import xilinx
from edge_ids.targets.profile import Profile
from edge_ids.targets.protocol import Built, Job, Need
from edge_ids.targets.zipapp import write_zipapp

log = logging.getLogger(__name__)

# By their names in a profile.
_FAMILIES = {"xc7": xilinx.SERIES_7}
_TOOLCHAINS: dict[str, Toolchain] = {"vivado": xilinx.Vivado()}
_LINKS: dict[str, Link] = {"pynq": xilinx.PynqLink()}
# By their names in a manifest.
_CORES: dict[str, Core] = {
    "verilog": TwinCore(verilog=True),
    "hls-twin": TwinCore(verilog=False),
    "hls": HlsCore(),
    "engine": EngineCore(),
}


class FpgaTarget:
    command, gate = "synth", GATE

    def __init__(self, profile: Profile) -> None:
        self.name, self.description = profile.name, profile.description
        settings = dict(profile.settings)
        try:
            parts = _FAMILIES[settings.pop("family")], _TOOLCHAINS[settings.pop("toolchain")]
            self.board = Board(profile.name, *parts, _LINKS[settings.pop("link")], **settings)
        except (KeyError, TypeError) as error:
            raise EdgeIdsError(
                f"{profile.name}.toml is not the profile of an FPGA board: {error!r}"
            ) from None

    def needs(self) -> list[Need]:
        tools = (COMPILER, VERILATOR, YOSYS, *self.board.toolchain.tools("hls"))
        return [
            Need.package("hls4ml", "hls4ml"),
            Need("alkaid, for the Verilog core", has_alkaid(), "pip install alkaid; not on aarch64 Linux"),
            *(Need(f"{tool.name}, for {tool.use}", tool.find() is not None, tool.advice) for tool in tools),
        ]

    def write(self, job: Job) -> Built:
        board, folder, core = self.board, job.folder, _choose_core(job)
        tools = board.toolchain.tools(core.removesuffix("-twin")) if job.options.build else ()
        for tool in tools if core != "engine" or not (job.out / BITSTREAM).is_file() else ():
            tool.require("--build")  # before the work, unless the bitstream may be kept
        made = _CORES[core].write(job, board)
        board.toolchain.write_project(folder, board, made.builds)
        board.link.write_launcher(folder)
        write_zipapp(folder)

        def finish(_: Agreement) -> list[str]:
            fit = made.fit
            if core == "engine" and _has_same_engine(job, board):
                shutil.copytree(job.out / "overlay", folder / "overlay")
                fit = board.toolchain.read_reports(folder, board, fit)
                fit = with_check(
                    fit, f"The bitstream in {job.out.name}/overlay is of the same engine, and was kept."
                )
            elif job.options.build:
                fit = _build_bitstream(job, board, fit)
            (folder / FIT).write_text(json.dumps(to_json(fit), indent=1) + "\n", encoding="utf-8")
            findings = describe(fit, board, job.model.rows_name)
            render(
                "boards/pynq/README.md",
                folder,
                board=board,
                findings=findings,
                cores=made.builds,
                has_hls=(folder / "hls").is_dir(),
                built=(folder / BITSTREAM).is_file(),
            )
            return findings

        # Fixed point is exact, so a check vector leaves room only for the last bits of the sigmoid.
        manifest = job.model.bundle_manifest(
            self.name,
            "fpga",
            encoder=made.encoder,
            details=made.details,
            precision=made.precision,
            check_tolerance=1e-9,
        )
        return Built(manifest, made.backend, made.advice, finish, made.most_rows)


def open_backend(folder: Path, manifest: Manifest) -> Backend:
    if manifest.details.core not in _CORES:
        raise EdgeIdsError(
            f"{folder} has the core {manifest.details.core!r}, which this edge-ids lacks. Upgrade it"
        )
    return _CORES[manifest.details.core].open_backend(folder, manifest)


def _choose_core(job: Job) -> str:
    options = job.options
    if options.core == "engine" and (options.max_luts or options.min_accuracy):
        raise UsageError("--max-luts and --min-accuracy size a compact model's own core, not --core engine")
    if options.core != "engine" and untuned_twin(job.model.graph, job.model.manifest):
        if options.core == "verilog" and not has_alkaid():
            raise EdgeIdsError("the Verilog core needs alkaid, which is not installed here. Leave out --core")
        return "verilog" if options.core != "hls" and has_alkaid() else "hls-twin"
    for_twins = {
        "--max-luts": options.max_luts,
        "--min-accuracy": options.min_accuracy,
        "--core verilog": options.core == "verilog",
    }
    if option := next(filter(for_twins.get, for_twins), None):
        raise UsageError(f"{option} needs a compact model. Make one with `{teacher_command(job.model)}`")
    return "hls" if options.core == "hls" else "engine"


def _has_same_engine(job: Job, board: Board) -> bool:
    """Whether the bundle in `job.out` is whole, and has the bitstream that this one would get."""
    try:
        read_manifest(job.out)
    except EdgeIdsError:
        return False
    return board.toolchain.would_build(job.folder, job.out / "overlay")


def _build_bitstream(job: Job, board: Board, fit: Fit) -> Fit:
    """Run the bundle's own build.sh, and add the overlay/ that it makes."""
    log.info("Running build.sh, which can take half an hour")
    with scratch_copy(job.folder) as scratch:
        printed = scratch / "build.log"
        try:
            with printed.open("wb") as file:
                done = subprocess.run(
                    ["sh", "build.sh"], cwd=scratch, stdin=subprocess.DEVNULL, stdout=file, stderr=file
                )
            if done.returncode:
                raise EdgeIdsError(
                    describe_failure("build.sh", done.returncode, printed.read_text("utf-8", "replace"))
                )
            fit = board.toolchain.read_reports(scratch, board, fit)
        except BaseException:
            out = job.out.resolve()
            kept = tempfile.mkdtemp(prefix=f"{out.name}-failed-", dir=out.parent)
            shutil.copytree(scratch, kept, symlinks=True, dirs_exist_ok=True)
            log.warning("The failed build's project, logs and reports are in %s", kept)
            raise
        shutil.copytree(scratch / "overlay", job.folder / "overlay", dirs_exist_ok=True)
    return fit
