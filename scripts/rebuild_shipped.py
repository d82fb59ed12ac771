"""Rebuild the detector that ships in the package: python scripts/rebuild_shipped.py UNSW_TRAIN.csv"""

import shutil
import tempfile

import click

import edge_ids
from edge_ids.ir import storing
from edge_ids.model.folder import ModelFolder, seal
from edge_ids.runtime.places import SHIPPED_DETECTOR
from edge_ids.runtime.publish import publish
from edge_ids.runtime.stored import SAMPLE, Sample, write_arrays
from edge_ids.targets.catalog import all_targets
from edge_ids.targets.fpga.unrolled.sizing import Tuner
from edge_ids.targets.int8 import INTEGER_MODEL, integer_model


@click.command()
@click.argument("data", type=click.Path(exists=True))
def main(data: str) -> None:
    """It holds no real row, so it carries the integer program and the twin that were tuned on them."""
    with tempfile.TemporaryDirectory() as scratch, publish(SHIPPED_DETECTOR, "model") as draft:
        model = ModelFolder(edge_ids.train(data, out=scratch).path)
        for name in set(model.manifest.files) - {SAMPLE}:
            shutil.copyfile(model.path / name, draft / name)
        storing.save(integer_model(model), draft / INTEGER_MODEL)
        Tuner(model, all_targets()["pynq-z2"].board).default().save(draft)
        rows, reference = model.generated_rows, edge_ids.Detector.load(model.path, quick=False).backend
        write_arrays(draft / SAMPLE, **vars(Sample(rows, None, *reference.infer(rows))), training_rows=rows)
        seal(draft, model.manifest, reference, rows)


if __name__ == "__main__":
    main()
