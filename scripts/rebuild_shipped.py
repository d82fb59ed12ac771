"""Rebuild the detector that ships in the package: python scripts/rebuild_shipped.py UNSW_TRAIN.csv"""

import shutil
import tempfile
from pathlib import Path

import click
import numpy as np
from edge_ids.model.reference import KerasBackend, load_network
from sklearn.cluster import KMeans

from edge_ids.assets import SHIPPED_DETECTOR
from edge_ids.cli.main import cli
from edge_ids.ir.storing import layer_graph
from edge_ids.model.folder import MODEL, ModelFolder, seal
from edge_ids.quantize.search import to_int8
from edge_ids.runtime.encoder import BinEncoder
from edge_ids.runtime.publish import publish
from edge_ids.runtime.stored import Sample
from edge_ids.targets.catalog import all_targets
from edge_ids.targets.fpga.unrolled.sizing import Tuner

ROWS, KINDS_OF_TRAFFIC = 4096, 48


def generated_rows(model: ModelFolder) -> np.ndarray:
    """Rows that resemble the data and hold none of it: each cell is the edge of a bin, drawn on its own."""
    encoder, random = model.manifest.encoder, np.random.default_rng(0)
    assert isinstance(encoder, BinEncoder)
    real = encoder.bins(model.training_rows)
    kinds = KMeans(KINDS_OF_TRAFFIC, random_state=0).fit_predict(encoder.encode(model.training_rows))
    members = [real[kinds == kind] for kind in range(KINDS_OF_TRAFFIC)]
    drawn = np.concatenate([random.permuted(bins, axis=0) for bins in members])
    taken = set(map(bytes, real))
    drawn = random.permutation(drawn[[bytes(row) not in taken for row in drawn]])[:ROWS]
    cells = []
    for column, edges, bins in zip(model.manifest.columns, encoder.edges, drawn.T, strict=True):
        lowest = min(0, edges[0] - 1) if len(edges) and edges[0] <= 0 else 0
        cells.append(bins if column.categories else np.append(lowest, edges)[bins.clip(max=len(edges))])
    return np.column_stack(cells).astype(np.float32)


@click.command()
@click.argument("data", type=click.Path(exists=True))
def main(data: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, publish(SHIPPED_DETECTOR, "model") as draft:
        cli(["train", data, "--out", scratch], standalone_mode=False)
        model, network = ModelFolder(Path(scratch)), load_network(Path(scratch))
        shutil.copyfile(model.path / MODEL, draft / MODEL)
        to_int8(layer_graph(model.path), model.manifest, model.training_rows).save(draft)
        Tuner(model, all_targets()["pynq-z2"].board).default().save(draft)
        rows, backend = generated_rows(model), KerasBackend(network, model.manifest)
        seal(draft, model.manifest, backend, Sample(rows, None, *backend.infer(rows)), training_rows=rows)


if __name__ == "__main__":
    main()
