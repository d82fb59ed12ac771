"""The margins that a detector gives a user's benign captures and tables."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edge_ids.runtime.detector import Detector
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import Manifest
from edge_ids.sensor.capture import STDIN, find_captures, is_capture, read_leniently
from edge_ids.sensor.decode import Tally
from edge_ids.sensor.windows import Windower

log = logging.getLogger(__name__)


def benign_margins(paths: Sequence[Path], detector: Detector) -> np.ndarray:
    captures = [path for path in paths if path == STDIN or is_capture(path)]
    tables = [path for path in paths if path not in captures]
    margins = [np.zeros(0, np.float32)]
    for read, given in (_capture_rows, captures), (_table_rows, tables):
        if given:
            margins += [detector.infer(rows)[0].copy() for rows in read(given, detector.manifest)]
    return np.concatenate(margins)


def _capture_rows(paths: Sequence[Path], manifest: Manifest) -> Iterator[np.ndarray]:
    tally = Tally()
    for path in find_captures(paths):
        for windows in Windower.for_model(manifest).over(read_leniently(path, tally)):
            yield windows.rows
    log.info("Read %s", tally)


def _table_rows(paths: Sequence[Path], manifest: Manifest) -> Iterator[np.ndarray]:
    # On a board, the table reader is an optional install.
    from edge_ids.data.labels import Labeller, NoLabelError
    from edge_ids.data.sources import table_files
    from edge_ids.data.tables import read_rows

    for path in table_files(paths):
        labeller = Labeller(
            benign=manifest.training.get("benign"), usual_column=manifest.training.get("label")
        )
        try:
            blocks = read_rows([path], manifest.columns, labeller)
        except NoLabelError:
            blocks = read_rows([path], manifest.columns)
        attacks = benign = 0
        for rows, kinds in blocks:
            kept = rows if kinds is None else rows[kinds == 0]
            attacks, benign = attacks + len(rows) - len(kept), benign + len(kept)
            yield kept
        if attacks and not benign:
            raise EdgeIdsError(f"{path} has labels, and none reads as benign. Calibration takes benign rows")
        if attacks:
            log.info("%s: left out %s rows that are labelled as attacks", path, f"{attacks:,}")
