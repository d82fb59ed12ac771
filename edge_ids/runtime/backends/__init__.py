"""The backends that run on a board, and the table in which the host lists its own beside them."""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge_ids.runtime.backend import Backend
    from edge_ids.runtime.manifest import Manifest


def has_pynq() -> bool:
    # A plain folder of that name, such as one for bundles, has no origin.
    return getattr(importlib.util.find_spec("pynq"), "origin", None) is not None


def _litert(folder: Path, manifest: "Manifest") -> "Backend":
    from edge_ids.runtime.backends.litert import open_backend

    return open_backend(folder, manifest)


def _pynq(folder: Path, manifest: "Manifest") -> "Backend":
    from edge_ids.runtime.backends.pynq import open_backend

    return open_backend(folder, manifest)


# By a manifest's `backend`. Each imports its runtime on first use, since most are slow to start or absent.
OPENERS: dict[str, Callable[[Path, "Manifest"], "Backend"]] = {"litert": _litert, "fpga": _pynq}
