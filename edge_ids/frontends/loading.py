"""Any model that `import` takes, as a Source."""

from pathlib import Path
from typing import Any

from edge_ids.frontends.source import Source
from edge_ids.ir.graph import Shape


def load_source(model: Any, input_shape: Shape | None = None) -> Source:
    """`model` is a file's path, a Keras model or a torch.nn.Module.

    `input_shape` is that of one row. Only a module needs it, since it does not state its own.
    """
    from edge_ids.frontends.keras_backend import keras_source  # slow to import
    from edge_ids.frontends.keras_file import load_keras_file

    return keras_source(load_keras_file(Path(model)) if isinstance(model, str | Path) else model)
