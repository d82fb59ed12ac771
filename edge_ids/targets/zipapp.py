"""edge-ids.pyz: the device side of the package as one runnable file."""

import zipfile
from pathlib import Path

import edge_ids
from edge_ids.assets import FIRMWARE

PROGRAM = "edge-ids.pyz"

_CLI = ("__init__", "main", "bench", "reporting")
_DEVICE_SIDE = (
    *("__init__.py", "assets.py", "runtime/*.py", "sensor/*.py", "data/*.py"),
    *("harness/*.py", "report/*.py"),
    *(f"cli/{name}.py" for name in _CLI),
    "cli/device/*.py",
)


def write_zipapp(bundle: Path) -> None:
    """The same sources give the same bytes."""
    package = Path(edge_ids.__file__).parent
    paths = sorted(path for pattern in _DEVICE_SIDE for path in package.glob(pattern))
    sources = {f"edge_ids/{path.relative_to(package).as_posix()}": path for path in paths}
    sources["__main__.py"] = FIRMWARE / "launcher.py"
    with (bundle / PROGRAM).open("wb") as file:
        file.write(b"#!/usr/bin/env python3\n")
        with zipfile.ZipFile(file, "w") as archive:
            for name, path in sources.items():
                archive.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
    (bundle / PROGRAM).chmod(0o755)
