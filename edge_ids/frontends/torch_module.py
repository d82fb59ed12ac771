"""A live PyTorch module, by way of ONNX."""

import copy
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edge_ids.frontends.onnx_backend import onnx_source
from edge_ids.frontends.source import Source, first_line
from edge_ids.ir.graph import Shape
from edge_ids.runtime.errors import EdgeIdsError, UsageError

_OPSET = 17
_COMPARED_ROWS = 8


def torch_source(module: Any, shape: Shape | None, scratch: Path) -> Source:
    if not shape:
        raise UsageError(
            "a PyTorch module does not state its input. Give input_shape, that of one row: such as (41,), "
            "(1, 41), or (10, 41) for windows of 10 rows"
        )
    module = copy.deepcopy(module).cpu().float().eval()  # the caller's keeps its device and its mode
    rows = np.random.default_rng(0).normal(size=(_COMPARED_ROWS, 1, *shape)).astype(np.float32)
    try:
        with torch.no_grad():
            results = [module(torch.from_numpy(row)) for row in rows]
        with warnings.catch_warnings(action="ignore"):
            # This exporter needs no further package, and takes a fraction of the newer one's time.
            torch.onnx.export(
                module,
                (torch.from_numpy(rows[0]),),
                scratch / "model.onnx",
                dynamo=False,
                opset_version=_OPSET,
                input_names=["rows"],
                dynamic_axes={"rows": {0: "n"}},
            )
    except Exception as error:  # the user's own code runs here
        raise EdgeIdsError(
            f"the module cannot be exported for inputs {['n', *shape]}: {first_line(error)}"
        ) from error
    source = onnx_source(scratch / "model.onnx", shape)
    expected = [result[0] if isinstance(result, tuple | list) else result for result in results]
    found = source.run(rows.reshape(len(rows), -1))
    if not np.allclose(found, [row.numpy().ravel() for row in expected], 1e-3, 1e-3, equal_nan=True):
        raise EdgeIdsError(
            "the module's ONNX export gives other results than the module. Does `forward` branch on its "
            "input's values, or keep a state between calls?"
        )
    return source
