"""Each architecture on each target, on UNSW-NB15: python -m benchmarks.architectures"""

import json

from benchmarks import models
from edge_ids import Detector
from edge_ids.report.tables import as_markdown, percent
from edge_ids.training.settings import EPOCHS


def fpga_cells(model):
    fit = json.loads((models.bundle(model, "pynq-z2") / "fit.json").read_bytes())
    size = f"{fit['lut']:,} LUTs, {fit['dsp']} DSPs, {fit['bram36']:g} BRAM36"
    return [percent(fit["agreement"]), f"{'yes' if fit['fits'] else 'no'}: {size} ({fit['basis']})"]


def main():
    table = [["Architecture", "Multiply-adds", "Accuracy", "int8", "ONNX", "Fixed point", "Fits the PYNQ-Z2"]]
    for arch in EPOCHS:
        model = models.architecture("unsw-nb15", arch)
        reference, test = Detector.load(model), models.held_out("unsw-nb15", model)
        exported = [Detector.load(models.bundle(model, target)) for target in ("rpi4", "onnx")]
        table.append(
            [
                arch,
                f"{sum(exported[0].manifest.multiply_adds.values()):,}",
                percent(models.scored(reference, reference, test)["accuracy"]),
                *(percent(models.scored(detector, reference, test)["agreement"]) for detector in exported),
                *(["-", "as a teacher"] if arch == "attention" else fpga_cells(model)),
            ]
        )
    print(as_markdown(table))


if __name__ == "__main__":
    main()
