"""The build scripts under tclsh, with stand-ins for AMD's commands; and the readers of their reports."""

import os
import subprocess

import pytest

from edge_ids.report.fit import Routed
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import read_manifest
from edge_ids.targets.fpga.tools import Tool
from edge_ids.targets.fpga.vendor import xilinx_reports as reports
from tests.fpga.making import STAND_INS, fit_of, synthesize

TCLSH = Tool("tclsh", ("tclsh",), "", "").find()


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Puts the stand-ins on the PATH, and gives the calls that they have recorded."""
    if not TCLSH:
        pytest.skip("needs tclsh: run scripts/setup-tools.sh --tests")
    (tmp_path / "bin").mkdir()
    for name in ("vivado", "vitis-run"):
        (tmp_path / "bin" / name).write_text(
            f"#!/bin/sh\nexec '{TCLSH}' '{STAND_INS}/amd_tools.tcl' \"$@\"\n"
        )
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("AMD_LOG", str(tmp_path / "calls"))
    return lambda: (tmp_path / "calls").read_text()


@pytest.mark.parametrize("core", ["verilog", "hls"])
def test_build_reads_the_reports_into_the_fit(model, bundle, core, calls, tmp_path):
    fit, before = synthesize(model, tmp_path / "built", build=True, core=core), fit_of(bundle)
    assert [fit[key] for key in ("basis", "core", "lut", "ff", "dsp", "bram36")] == [
        "vivado",
        core,
        11111,
        9999,
        22,
        12.5,
    ]
    assert fit["vivado"] == {"setup_slack_ns": 1.25, "hold_slack_ns": 0.033, "power_w": 1.555}
    assert fit["before_build"]["lut"] == (before["lut"] if core == "verilog" else None)
    cycles = [fit[key] for key in ("cycles_basis", "cycles_per_row", "latency_cycles")]
    assert cycles == (
        ["vivado", 25, 77]
        if core == "hls"
        else [before[key] for key in ("cycles_basis", "cycles_per_row", "latency_cycles")]
    )
    assert {"overlay/edge_ids.bit", "overlay/edge_ids.hwh"} <= set(read_manifest(tmp_path / "built").files)
    assert ("rtl/core/edge_ids_step.v" in calls(), "edge_ids_core_weights.dat" in calls()) == (
        core == "verilog",
        core == "hls",
    )
    assert "-part xc7z020clg400-1" in calls() and "rtl/edges_1_5.mem" in calls()
    assert "Synth 8-4445 -new_severity ERROR" in calls()
    assert ("that core's alone" in fit["counted"]) == (core == "hls")


def test_failed_timing_fails_the_build_and_leaves_its_logs_but_no_bitstream(
    model, bundle_copy, calls, tmp_path, monkeypatch
):
    monkeypatch.setenv("AMD_SLACK", "-0.3")
    with pytest.raises(EdgeIdsError, match=r"fails timing at 100 MHz, with a slack of -0\.3 ns"):
        synthesize(model, tmp_path / "built", build=True)
    assert subprocess.run([bundle_copy / "build.sh"], capture_output=True).returncode == 1
    assert not (tmp_path / "built").exists() and not list(bundle_copy.rglob("edge_ids.bit"))
    (kept,) = tmp_path.glob("built-failed-*")
    assert "fails timing" in (kept / "build.log").read_text()
    assert (kept / "overlay/timing.rpt").exists() and (
        kept / "vivado_prj/system.runs/impl_1/runme.log"
    ).exists()


def test_the_bundles_own_script_builds_it_and_leaves_it_whole(bundle_copy, calls):
    subprocess.run([bundle_copy / "build.sh", "hls"], check=True)
    assert (bundle_copy / "overlay/edge_ids.bit").exists()
    assert "create_clock -period 10.0" in calls()
    assert "-pipeline_style flp" in calls()
    assert read_manifest(bundle_copy).target == "pynq-z2"
    written, called = (
        set((bundle_copy / f"hls/firmware/edge_ids_network{end}.cpp").read_text().splitlines())
        for end in ("", "_called")
    )
    assert sorted(line.split()[2] for line in written - called) == ["ARRAY_RESHAPE", "INTERFACE"]


def test_a_project_comes_without_a_build_and_is_never_overwritten(bundle_copy, calls):
    def build(*words):
        return subprocess.run([bundle_copy / "build.sh", *words], capture_output=True, text=True)

    assert build("--project").returncode == 0
    assert "validate_bd_design" in calls() and "launch_runs" not in calls()
    (bundle_copy / "project/system.xpr").write_text("changed")
    assert "may hold your changes" in build("--project").stdout
    assert [build().returncode, build().returncode, build("projekt").returncode] == [0, 0, 2]
    assert (bundle_copy / "project/system.xpr").read_text() == "changed"


@pytest.mark.parametrize(
    ("name", "right", "wrong", "complaint"),
    [
        ("vivado/block_design.tcl", "dma/axi_resetn", "", "dma/axi_resetn"),
        ("vivado/block_design.tcl", "c_include_sg", "c_include_gs", "c_include_gs"),
        ("vivado/block_design.tcl", "accelerator/s_axis", "accelerator/in", "accelerator/in"),
        ("vivado/project.tcl", "rtl/*.vh", "", "edge_ids_config.vh is not in the project"),
        ("hls/build_core.tcl", "INTERFACE|", "", "INTERFACE pragma outside the top level"),
    ],
)
def test_the_stand_ins_notice_a_fault_in_a_script(bundle_copy, calls, name, right, wrong, complaint):
    script = bundle_copy / name
    script.write_text(script.read_text().replace(right, wrong))
    assert (
        complaint in subprocess.run([bundle_copy / "build.sh", "hls"], capture_output=True, text=True).stdout
    )


def test_a_missing_vivado_is_reported_before_any_work(model, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EdgeIdsError, match="--build needs Vivado, which is not here"):
        synthesize(model, tmp_path / "built", build=True)
    assert not list(tmp_path.iterdir())


def changed(name, tmp_path, *replacements):
    text = (STAND_INS / name).read_text()
    for old, new in replacements:
        text = text.replace(old, new)
    (tmp_path / name).write_text(text)
    return tmp_path / name


def test_the_readers_take_the_reports_other_forms(tmp_path):
    failed = changed("timing.rpt", tmp_path, (" 1.250", "-0.842"))
    assert reports.read_routed(failed, STAND_INS / "power.rpt") == Routed(-0.842, 0.033, 1.555)
    older = changed("utilization.rpt", tmp_path, ("          0 |", ""), ("Slice LUTs ", "Slice LUTs*"))
    assert reports.read_utilization(older)["lut"] == 11111
    assert reports.read_hls_cycles(changed("csynth.xml", tmp_path, ("77", "undef"))) is None


@pytest.mark.parametrize(
    "read", [lambda path: reports.read_routed(path, path), reports.read_utilization, reports.read_hls_cycles]
)
def test_an_unreadable_report_is_named(read, tmp_path):
    (tmp_path / "cut.rpt").write_text("Copyright")
    with pytest.raises(EdgeIdsError, match=r"cut\.rpt has no"):
        read(tmp_path / "cut.rpt")
