"""The `edge_ids` package as edge-ids.pyz has it."""

from edge_ids.runtime.detector import Detector
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.version import VERSION

__all__ = ["Detector", "EdgeIdsError"]
__version__ = VERSION
