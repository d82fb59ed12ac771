"""From any other model to an hls4ml core of hls4ml's own layers, checked against the CPU reference."""

import logging
import shlex
import shutil
from pathlib import Path

import numpy as np
from tqdm import tqdm

from edge_ids.ir.folding import fold
from edge_ids.ir.graph import Node
from edge_ids.model.folder import ModelFolder
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.stored import Sample
from edge_ids.targets.fpga.backend import hls_backend
from edge_ids.targets.fpga.board import Board
from edge_ids.targets.fpga.design import Design
from edge_ids.targets.fpga.estimate import fit_to
from edge_ids.targets.fpga.hls_layers import LayerWriter, UnsupportedLayerError
from edge_ids.targets.fpga.hls_project import write_project, write_test_data
from edge_ids.targets.fpga.hls_ranges import measure_peaks
from edge_ids.targets.fpga.outcome import Outcome, comparison
from edge_ids.targets.fpga.tools import COMPILER

log = logging.getLogger(__name__)

_WIDTHS = (16, 20, 24)
_WANTED_AGREEMENT, _LEAST_AGREEMENT = 0.995, 0.98
_CHECKED_ROWS = 1000
_ROWS_AT_ONCE = 20


def teacher_command(model: ModelFolder) -> str:
    return f"edge-ids train DATA --teacher {shlex.quote(str(model.path))} --out build/compact"


def build(model: ModelFolder, network: Node, board: Board, folder: Path) -> Outcome:
    COMPILER.require("Choosing this model's precision by C simulation")
    manifest, sample = model.manifest, _checked_rows(model.validation)
    advice = f"`{teacher_command(model)}` distils it into a model that fits."
    output = fold(network)
    peaks = measure_peaks(output, manifest.encoder.encode(model.training_rows))
    for bits in _WIDTHS:
        try:
            writer = LayerWriter(output, peaks, bits)
        except UnsupportedLayerError as error:
            raise EdgeIdsError(f"{error}, so this model cannot go to an FPGA as it is. {advice}") from None
        figures = fit_to(writer.network, board)
        if not figures["fits"]:
            log.warning(
                "This model is not likely to fit: at %d bits it needs about %s. %s",
                bits,
                board.excess(figures),
                advice,
            )
        design = Design(
            manifest.encoder,
            len(manifest.columns),
            output.shape[-1],
            manifest.head,
            writer.code,
            writer.logit,
        )

        log.info("Writing the hls4ml project at %d bits, and running its C simulation", bits)
        shutil.rmtree(folder / "hls", ignore_errors=True)
        write_project(writer.network, design, board, folder / "hls")
        backend = hls_backend(design, folder / "hls")
        batches = np.array_split(sample.rows, -(-len(sample.rows) // _ROWS_AT_ONCE))
        logits = np.concatenate(
            [backend.logits(rows) for rows in tqdm(batches, "C simulation", disable=None, leave=False)]
        )
        compared = comparison(sample, design.decide(logits)[0], manifest.cut)
        if (agreement := compared["agreement"]) >= _WANTED_AGREEMENT:
            break
    finding = (
        f"At {bits} bits the C simulation agrees with the CPU reference on {agreement:.1%} of "
        f"{len(logits):,} validation rows"
    )
    if agreement < _LEAST_AGREEMENT:
        raise EdgeIdsError(f"{finding}, and {_LEAST_AGREEMENT:.0%} is needed. {advice}")

    write_test_data(design, sample.rows[:16], logits[:16], folder / "hls")
    design.write_rtl(folder / "rtl")
    if not figures["fits"]:
        figures["counted"] += f" {advice}"
    unchecked = "real resources, cycles and timing, which `synth --build` gets from AMD's tools."
    return Outcome(
        design,
        backend,
        figures | {"core": "hls", "bits": bits, **compared},
        [f"{finding}."],
        [unchecked],
    )


def _checked_rows(sample: Sample) -> Sample:
    """The simulation is slow, so an even spread of the rows stands for all."""
    chosen = np.linspace(0, len(sample.rows) - 1, min(len(sample.rows), _CHECKED_ROWS)).astype(int)
    return sample.select(chosen)
