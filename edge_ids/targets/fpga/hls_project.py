"""An hls4ml project with our stream top level, and the C simulation of the two together."""

import contextlib
import io
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.model.cache import cached
from edge_ids.targets.fpga.board import Board
from edge_ids.targets.fpga.design import Design, render
from edge_ids.targets.fpga.encoders import FabricScales
from edge_ids.targets.fpga.fixed import Format
from edge_ids.targets.fpga.tools import COMPILER, SOURCES, Simulation, files_under

NETWORK = "edge_ids_network"
_PROGRAM = "simulation"
_SOURCES = ("edge_ids_core.cpp", "edge_ids_core_test.cpp", f"firmware/{NETWORK}.cpp")
_OPTIONS = ("-std=c++14", "-O1", "-w", "-Ifirmware/ap_types", "-include", "edge_ids_core.h")
# Few enough that neither pipe fills while the other is being written.
_BYTES_AT_ONCE = 16384


@dataclass
class Network:
    """A network as hls4ml takes it: its own layers in order, and settings for the model and for each."""

    streamed: bool  # one step a clock from layer to layer; otherwise whole rows
    model_settings: dict[str, Any]
    layers: list[dict[str, Any]] = field(default_factory=list)
    layer_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: dict[str, dict[str, Any]] = field(default_factory=dict)  # about layers, and not for hls4ml

    def add(self, kind: str, inputs: list[str], settings: dict[str, Any], **attributes: Any) -> str:
        # The name is ours, so nothing that a user wrote ever becomes C++.
        name = f"{kind.lower()}_{len(self.layers)}"
        self.layers.append(
            {"name": name, "class_name": kind, **({"inputs": inputs} if inputs else {}), **attributes}
        )
        self.layer_settings[name] = settings
        return name

    def layers_in_use(self) -> list[dict[str, Any]]:
        needed = {self.layers[-1]["name"]}
        for layer in reversed(self.layers):
            if layer["name"] in needed:
                needed.update(layer.get("inputs", ()))
        return [layer for layer in self.layers if layer["name"] in needed]


def hls_type(number: Format, rounding: str | None = None) -> str:
    """With a rounding, TRN or RND, the type saturates; without, it must hold every value exactly."""
    modes = f",{rounding},SAT" if rounding else ""
    return f"{'' if number.signed else 'u'}fixed<{number.bits},{number.bits - number.fraction}{modes}>"


def sum_format(inputs: Format, kernel: np.ndarray, bias: np.ndarray, fraction: int) -> Format:
    """Holds inputs @ kernel + bias whatever the inputs are."""
    largest = np.abs(kernel).sum(axis=0) * 2.0**inputs.magnitude_bits + np.abs(bias)
    return Format.with_fraction(1.01 * largest.max(), fraction)


def write_project(network: Network, design: Design, board: Board, folder: Path) -> None:
    # hls4ml prints as it works, and puts the path that it is given into shell commands and its files.
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        from hls4ml.model import ModelGraph
        from hls4ml.utils.config import create_config

        io_type = "io_stream" if network.streamed else "io_parallel"
        config = create_config(
            scratch, NETWORK, "Vitis", part=board.part, clock_period=1000 / board.clock_mhz, io_type=io_type
        )
        defaults = {"Precision": "fixed<32,16>", "ReuseFactor": 1, "BitExact": False}
        config["HLSConfig"] = {
            "Model": defaults | network.model_settings,
            "LayerName": network.layer_settings,
        }
        graph = ModelGraph.from_layer_list(config, network.layers_in_use())
        with _keras_hidden():
            graph.write()
        shutil.copytree(scratch, folder)
    _replace(folder / "hls4ml_config.yml", scratch, ".")
    # An LSTM variant that is never run fails to compile unless the sums have the type of the state.
    _replace(
        folder / "firmware/nnet_utils/nnet_recurrent.h",
        "nnet::dense<data_T, res_T, typename CONFIG_T::mult_config1>(data, tmpres, param, param_b);\n"
        "    nnet::dense<data_T, res_T,",
        "nnet::dense<data_T, typename CONFIG_T::accum_t, typename "
        "CONFIG_T::mult_config1>(data, tmpres, param, "
        "param_b);\n    nnet::dense<res_T, typename CONFIG_T::accum_t,",
    )

    shutil.copytree(SOURCES / "hls", folder, ignore=shutil.ignore_patterns("*.j2"), dirs_exist_ok=True)
    render(
        "hls/edge_ids_core.h",
        folder,
        design=design,
        streamed=network.streamed,
        input_type=graph.get_input_variables()[0].type.name,
        output_type=graph.get_output_variables()[0].type.name,
        **_input_wiring(design),
    )


@contextlib.contextmanager
def _keras_hidden() -> Iterator[None]:
    """hls4ml would start TensorFlow, in case its settings hold a Keras model. Ours do not."""
    modules: dict[str, Any] = sys.modules
    is_hidden = modules.setdefault("keras", None) is None
    try:
        yield
    finally:
        if is_hidden:
            del modules["keras"]


def _replace(path: Path, old: str, new: str) -> None:
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def _input_wiring(design: Design) -> dict[str, Any]:
    """Which column feeds each input of the network, and the codes of one-hot inputs."""
    fabric, plain = design.fabric, np.arange(design.features)
    if not isinstance(fabric, FabricScales):
        return {
            "sources": plain,
            "category_codes": 0 * plain - 1,
            "on_codes": 0 * plain,
            "off_codes": 0 * plain,
        }
    off, on = (design.code.integers((raw - fabric.encoder.offsets) * fabric.encoder.scales) for raw in (0, 1))
    return {
        "sources": fabric.encoder.sources,
        "category_codes": fabric.category_codes,
        "on_codes": on,
        "off_codes": off,
    }


def write_test_data(design: Design, rows: np.ndarray, logits: np.ndarray, folder: Path) -> None:
    """Inputs and expected outputs, for the stream top level's test bench and for hls4ml's own."""
    data = folder / "tb_data"
    data.mkdir(exist_ok=True)
    np.savetxt(data / "codes.txt", _whole_pairs(design.fabric.codes(rows)), "%d")
    np.savetxt(data / "logits.txt", logits, "%d")
    np.savetxt(data / "tb_input_features.dat", design.code.nearest(design.encoder.encode(rows)), "%.10g")
    np.savetxt(data / "tb_output_predictions.dat", logits * design.logit.step, "%.10g")


def _whole_pairs(codes: np.ndarray) -> np.ndarray:
    return np.pad(codes, ((0, 0), (0, codes.shape[1] % 2))).astype("<i4")


def compile_simulation(folder: Path) -> Path:
    def build(entry: Path) -> None:
        # As one unit, so that the compiler reads the arbitrary-precision headers once.
        first, *others = reversed(_SOURCES)
        included = [argument for source in reversed(others) for argument in ("-include", source)]
        COMPILER.run([*_OPTIONS, *included, first, "-o", entry.resolve() / _PROGRAM], folder)
        shutil.copytree(
            folder / "firmware" / "weights", entry / "weights", ignore=shutil.ignore_patterns("*.h")
        )

    sources = [
        *sorted(folder.glob("edge_ids_core*.[ch]*")),
        *files_under(folder / "firmware", "*.h", "*.cpp", "*.txt"),
    ]
    COMPILER.require("The hls4ml C simulation")
    return cached("csim", [COMPILER.version(), *_OPTIONS, *sources], build) / _PROGRAM


class HlsSimulation:
    def __init__(self, folder: Path, outputs: int) -> None:
        self._simulation = Simulation(compile_simulation(folder))
        self._outputs = outputs

    def logits(self, codes: np.ndarray) -> np.ndarray:
        """The integer logits for rows of integer codes."""
        codes = _whole_pairs(codes)
        step = max(_BYTES_AT_ONCE // max(codes[0].nbytes, 2 * self._outputs), 1)
        answers = []
        with self._simulation.lock:
            for start in range(0, len(codes), step):
                rows = codes[start : start + step]
                self._simulation.send(rows.tobytes())
                answers.append(self._simulation.receive(2 * self._outputs * len(rows)))
        return np.frombuffer(b"".join(answers), "<i2").reshape(len(codes), self._outputs)
