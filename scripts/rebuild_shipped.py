"""Rebuild the detector that ships in the package: python scripts/rebuild_shipped.py UNSW_TRAIN.csv"""

import shutil
import tempfile

import click
import numpy as np

import edge_ids
from edge_ids.ir import storing
from edge_ids.model.folder import ModelFolder, seal
from edge_ids.model.generated_rows import generate_rows
from edge_ids.runtime.backend import Backend
from edge_ids.runtime.places import SHIPPED_DETECTOR
from edge_ids.runtime.publish import publish
from edge_ids.runtime.stored import SAMPLE, Sample, write_arrays
from edge_ids.targets.catalog import all_targets
from edge_ids.targets.fpga.unrolled.sizing import Tuner
from edge_ids.targets.int8 import INTEGER_MODEL, integer_model

ROWS = 4096


def stand_in_rows(model: ModelFolder, reference: Backend) -> np.ndarray:
    """Generated rows crowd around the threshold. These are picked to score as the validation rows do."""
    real = np.concatenate([model.training_rows, model.validation.rows])
    pool = generate_rows(real, np.array([c.categories is not None for c in model.manifest.columns]), 4 * ROWS)
    edges = np.quantile(model.validation.reference_margins, np.linspace(0, 1, 65)[1:-1])
    bands = np.searchsorted(edges, reference.infer(pool)[0])
    return pool[np.sort(np.concatenate([np.flatnonzero(bands == band)[: ROWS // 64] for band in range(64)]))]


@click.command()
@click.argument("data", type=click.Path(exists=True))
def main(data: str) -> None:
    """It holds no real row, so it carries the integer program and the twin that were tuned on them."""
    with tempfile.TemporaryDirectory() as scratch, publish(SHIPPED_DETECTOR, "model") as draft:
        model = ModelFolder(edge_ids.train(data, out=scratch).path)
        for name in set(model.manifest.files) - {SAMPLE}:
            shutil.copyfile(model.path / name, draft / name)
        storing.save(integer_model(model), draft / INTEGER_MODEL)
        reference = edge_ids.Detector.load(model.path, quick=False).backend
        rows = stand_in_rows(model, reference)
        # Users' `synth` checks the twin on these rows, which are harder than real ones, so they size it.
        model.validation = Sample(rows, None, *reference.infer(rows))
        Tuner(model, all_targets()["pynq-z2"].board).default().save(draft)
        write_arrays(draft / SAMPLE, **vars(model.validation), training_rows=rows)
        seal(draft, model.manifest, reference, rows)


if __name__ == "__main__":
    main()
