"""edge-ids.pyz: the device side of the package as one runnable file."""

import zipfile
from pathlib import Path

from edge_ids.assets import FIRMWARE, PACKAGE

PROGRAM = "edge-ids.pyz"
# An import contract in pyproject.toml holds these packages to one another, NumPy and click.
DEVICE_SIDE = ("runtime", "sensor", "data", "report", "harness", "cli/device")


def write_zipapp(bundle: Path) -> None:
    """The same sources give the same bytes."""
    paths = sorted(path for package in DEVICE_SIDE for path in (PACKAGE / package).rglob("*.py"))
    sources = {
        path.relative_to(PACKAGE.parent).as_posix(): path for path in (*paths, PACKAGE / "cli/__init__.py")
    }
    sources |= {
        "__main__.py": FIRMWARE / "launcher.py",
        "edge_ids/__init__.py": FIRMWARE / "device_package.py",
    }
    with (bundle / PROGRAM).open("wb") as file:
        file.write(b"#!/usr/bin/env python3\n")
        with zipfile.ZipFile(file, "w") as archive:
            for name, path in sources.items():
                archive.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
    (bundle / PROGRAM).chmod(0o755)
