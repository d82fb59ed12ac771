"""From a model folder to an engine's bundle, and that bundle on a host and on a stand-in for the board."""

import json
import shutil
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest

from edge_ids import Detector
from edge_ids.frontends.framework import keras
from edge_ids.ir.lowering import lower
from edge_ids.model.folder import ModelFolder
from edge_ids.runtime.errors import EdgeIdsError, UsageError
from edge_ids.runtime.fpga import MarginScale
from edge_ids.runtime.manifest import read_manifest, write_manifest
from edge_ids.runtime.scoring import flags_above
from edge_ids.targets.building import build_bundle
from edge_ids.targets.fpga.engine import core, sources
from edge_ids.targets.fpga.engine.machine import Sizes
from edge_ids.targets.fpga.target import FpgaTarget
from edge_ids.targets.fpga.tools import VERILATOR, YOSYS
from edge_ids.targets.protocol import BuildOptions
from tests.engine.rig import SMALL
from tests.fpga import making
from tests.fpga.test_driver import put_bitstream
from tests.fpga.test_real_pynq import check_self_test
from tests.fpga.test_vivado import calls  # noqa: F401 (a fixture)
from tests.ir.programs import quantized
from tests.support import run

pytestmark = [making.needs_verilator, making.needs_yosys]
layers = keras.layers


def synthesize(model, out, sizes=SMALL, **options):
    target = FpgaTarget(
        replace(making.PROFILE, settings={**making.PROFILE.settings, "engine": asdict(sizes)})
    )
    return build_bundle(ModelFolder(model), target, out, BuildOptions(accept_disagreement=True, **options))


def write_model(folder, features, body, head="gate"):
    rows = np.random.default_rng(0).normal(size=(400, features))
    encoder = making.scale_encoder([0] * features, [1] * features)
    return making.write_model(folder, making.network_of(features, body), encoder, rows, head)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("engine")


@pytest.fixture(scope="module")
def model(folder):
    def body(rows):
        steps = layers.MaxPooling1D(2)(
            layers.Conv1D(4, 3, padding="same", activation="relu", name="conv")(rows)
        )
        return layers.Dense(3)(layers.LSTM(4, name="lstm")(steps))

    return write_model(folder / "model", 7, body, "softmax")


@pytest.fixture(scope="module")
def other_model(folder):
    return write_model(folder / "other", 4, lambda rows: layers.Dense(1)(layers.Flatten()(rows)))


@pytest.fixture(scope="module")
def bundle(folder, model):
    return synthesize(model, folder / "bundle").path


@pytest.fixture
def bundle_copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


@pytest.fixture
def no_hls(bundle, monkeypatch):
    """The hls4ml project takes most of a build's time, and `bundle` has one."""
    monkeypatch.setattr(core, "add_project", lambda job, board, encoder, fit: fit)


@pytest.fixture
def pynq(bundle, monkeypatch):
    monkeypatch.syspath_prepend(making.STAND_INS)
    import pynq

    yield pynq
    for name in ("pynq", "edge_ids.runtime.backends.pynq"):
        sys.modules.pop(name, None)


def rows_of(model):
    return ModelFolder(model).validation.rows[:40]


def test_the_fit_has_measured_size_and_cycles_and_the_hls4ml_estimate_apart(bundle):
    fit = making.fit_of(bundle)
    assert [fit[key] for key in ("core", "basis", "fits", "cycles_basis")] == [
        "engine",
        "yosys",
        True,
        "simulated",
    ]
    assert fit["dsp"] == SMALL.multipliers // 2 + 3 * SMALL.lanes
    assert fit["cycles_per_row"] == sum(fit["engine"]["layer_cycles"].values()) < fit["latency_cycles"]
    assert fit["hls"]["resources"]["lut"] != fit["lut"] and (bundle / "hls/firmware").is_dir()
    assert fit["agreement"] > 0.95


def test_bench_reports_speed_and_each_layers_cycles(model, bundle, tmp_path):
    run("bench", bundle, "--profile", "--out", tmp_path / "report")
    result = json.loads((tmp_path / "report/results.json").read_bytes())["results"][-1]
    fit, report = making.fit_of(bundle), (tmp_path / "report/report.md").read_text()
    assert (result["basis"], result["rows_per_s"]) == ("simulated", 1e8 / fit["cycles_per_row"])
    assert "come from the int8 interpreter, matched on up to 256 of the rows" in report
    assert f"| conv | 84 | {fit['engine']['layer_cycles']['conv']} |" in report


def test_margins_follow_the_float_model_for_either_head(model, bundle, other_model, no_hls, tmp_path):
    for source, built in ((model, bundle), (other_model, synthesize(other_model, tmp_path / "other").path)):
        found, wanted = (Detector.load(folder).infer(rows_of(source))[0] for folder in (built, source))
        assert np.median(np.abs(found - wanted)) < read_manifest(built).details.margin.scale < wanted.std()


def test_a_host_runs_no_verilog_of_the_bundles_and_notices_a_wrong_image(bundle_copy):
    manifest = read_manifest(bundle_copy)
    for path in bundle_copy.glob("rtl/*"):
        path.write_text("not Verilog")
    write_manifest(bundle_copy, manifest)
    assert Detector.load(bundle_copy).backend.basis == "simulated"

    image = np.fromfile(bundle_copy / "model.bin", np.uint8)
    image[8:2000] ^= 0x55
    image.tofile(bundle_copy / "model.bin")
    write_manifest(bundle_copy, manifest)
    with pytest.raises(EdgeIdsError, match="the engine differs from the int8 interpreter"):
        Detector.load(bundle_copy)


def test_without_the_tools_nothing_is_claimed(other_model, no_hls, tmp_path, monkeypatch):
    making.hide(monkeypatch, VERILATOR, YOSYS)
    built = synthesize(other_model, tmp_path / "bundle")
    assert (built.fit.basis, built.fit.cycles_per_row, len(built.fit.unchecked)) == (None, None, 2)
    assert Detector.load(built).backend.basis == "host"


def test_a_compact_model_can_be_put_on_the_engine(no_hls, tmp_path):
    random = np.random.default_rng(0)
    network, encoder = making.compact_network(7, 1), making.random_bins(7, random)
    model = making.write_model(tmp_path / "model", network, encoder, random.normal(size=(400, 7)))
    assert synthesize(model, tmp_path / "bundle", core="engine").fit.core == "engine"
    with pytest.raises(UsageError, match="not --core engine"):
        synthesize(model, tmp_path / "bundle", core="engine", max_luts=3000)


def test_a_model_with_too_many_weights_is_refused_before_it_is_quantized(model, tmp_path, monkeypatch):
    monkeypatch.setattr(core, "integer_model", None)
    with pytest.raises(
        EdgeIdsError, match=r"needs 152 weights, and the engine has room for 128\. `.* --teacher"
    ):
        synthesize(model, tmp_path / "bundle", replace(SMALL, lines=4))


def test_a_dense_first_layer_that_does_not_fit_stays_a_convolution(model, monkeypatch):
    def integer_model(folder, dense_first=True):
        return quantized(
            lower(folder.graph, dense_first=dense_first), folder.manifest.encoder, folder.training_rows
        )

    monkeypatch.setattr(core, "integer_model", integer_model)
    for blocks, kind in ((16, "dense"), (8, "conv")):
        integer, _ = core._compile(ModelFolder(model), making.BOARD, replace(SMALL, blocks=blocks))
        assert kind == next(op.kind for op in integer.program.ops if op.weights is not None)


def test_vivado_runs_once_for_each_engine(model, other_model, no_hls, calls, tmp_path, monkeypatch):  # noqa: F811
    out = tmp_path / "bundle"
    assert synthesize(other_model, out, build=True).fit.basis == "vivado"
    assert "rtl/edge_ids_engine.v" in calls()
    for build in (False, True):
        assert synthesize(model, out, build=build).fit.basis == "vivado"
        assert "overlay/edge_ids.bit" in read_manifest(out).files and calls().count("launch_runs") == 1

    making.hide(monkeypatch, VERILATOR, YOSYS)
    assert synthesize(other_model, out, replace(SMALL, tables=8)).fit.basis is None
    assert not (out / "overlay").exists()


def test_two_models_share_a_bitstream_and_each_gives_its_hosts_results(
    model, bundle_copy, other_model, no_hls, tmp_path, request
):
    bundles = {model: bundle_copy, other_model: synthesize(other_model, tmp_path / "other").path}
    wanted = {source: Detector.load(built).classify(rows_of(source)) for source, built in bundles.items()}
    pynq = request.getfixturevalue("pynq")
    put_bitstream(bundle_copy)
    shutil.copytree(bundle_copy / "overlay", bundles[other_model] / "overlay")
    boards = {source: Detector.load(built) for source, built in bundles.items()}
    for source in (model, model, other_model, model):
        assert np.array_equal(boards[source].classify(rows_of(source)), wanted[source])
    assert (len(pynq.overlays), boards[model].backend.basis) == (1, "device")


def test_the_driver_refuses_another_engine_and_a_damaged_image(bundle_copy, pynq, monkeypatch):
    put_bitstream(bundle_copy)
    transfer = pynq.Fabric.transfer
    with monkeypatch.context() as patch, pytest.raises(EdgeIdsError, match="checksum came back wrong"):
        patch.setattr(pynq.Fabric, "transfer", lambda fabric, data, *rest: transfer(fabric, data[:-8], *rest))
        Detector.load(bundle_copy)

    manifest = read_manifest(bundle_copy)
    details = replace(manifest.details, engine=replace(manifest.details.engine, identity=0xABC))
    write_manifest(bundle_copy, replace(manifest, details=details))
    with pytest.raises(EdgeIdsError, match=f"design {sources.identity(SMALL):08x}, .* the engine 00000abc"):
        Detector.load(bundle_copy)


def test_the_driver_loads_an_image_through_a_real_pynq(bundle_copy, tmp_path):
    check_self_test("3.0.1", bundle_copy, tmp_path)


def test_the_threshold_word_gives_the_hosts_verdicts():
    numbers, scale = np.arange(-255, 256, dtype=np.int16), MarginScale(0.0731, -3.37)
    margins = scale.values(numbers)
    for cut in (-1e9, 1e9, 0.0, *margins[::9].tolist(), *np.nextafter(margins[::9].tolist(), -np.inf)):
        assert np.array_equal(numbers > scale.threshold(cut), flags_above(margins, cut))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lanes": 3}, "lanes must be a power of two"),
        ({"inputs": 8}, "at most twice its lanes"),
        ({"lines": "1024\n`include"}, "lines must be a whole number"),
        ({"rows": 4}, "sizes must be outputs, inputs"),
    ],
)
def test_impossible_sizes_are_named(change, message):
    with pytest.raises(EdgeIdsError, match=message):
        Sizes.of(asdict(SMALL) | change)
