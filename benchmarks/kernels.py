"""How often each of LiteRT's kernel sets differs from the interpreter: python -m benchmarks.kernels"""

import numpy as np

from benchmarks import models
from edge_ids.ir.interpreter import run
from edge_ids.model.folder import ModelFolder
from edge_ids.report.tables import as_markdown, percent
from edge_ids.targets.int8 import integer_model
from edge_ids.targets.tflite.model import run_in_litert

KERNELS = {"XNNPACK": "AUTO", "Built-in": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "Reference": "BUILTIN_REF"}


def main():
    table = [["Model", *(f"{name}: {what}" for name in KERNELS for what in ("code", "verdict"))]]
    for arch in ("compact", "stacked", "dual-head"):
        folder = ModelFolder(models.architecture("unsw-nb15", arch))
        model, rows, cut = integer_model(folder), folder.validation.rows, folder.manifest.cut
        expected, cells = model.logits.values(run(model.program, model.encoder.encode(rows))), []
        for kernels in KERNELS.values():
            found = model.logits.values(run_in_litert(model.program, model.encoder, rows, kernels))
            cells += [np.mean(found != expected), np.mean((found > cut) != (expected > cut))]
        table.append([arch, *map(percent, cells)])
    print(as_markdown(table))


if __name__ == "__main__":
    main()
