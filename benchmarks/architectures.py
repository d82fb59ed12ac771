"""Each architecture as int8 and as ONNX, on UNSW-NB15: python -m benchmarks.architectures"""

from benchmarks import models
from edge_ids import Detector
from edge_ids.report.tables import as_markdown, percent
from edge_ids.training.settings import EPOCHS


def main():
    table = [["Architecture", "Multiply-adds", "Accuracy", "int8", "ONNX"]]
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
            ]
        )
    print(as_markdown(table))


if __name__ == "__main__":
    main()
