"""The Python interface: each command as a function that takes paths or data frames and returns a record.

The commands only parse options, call these, and print. Each function imports its heavy parts when called.
"""

from edge_ids.api.bundles import export, synth
from edge_ids.api.importing import import_model
from edge_ids.api.measuring import Report, bench, merge_reports
from edge_ids.api.models import Model, train
from edge_ids.runtime.detector import Detector

__all__ = [
    "Detector",
    "Model",
    "Report",
    "bench",
    "export",
    "import_model",
    "merge_reports",
    "synth",
    "train",
]
