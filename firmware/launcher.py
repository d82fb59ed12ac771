"""The entry point of edge-ids.pyz: runs under the environment that the bundle's installer made, if any."""

import importlib.util
import os
import sys
from pathlib import Path

program = Path(__file__).parent.resolve()
environment = program.parent / ".venv"
python = environment / "bin" / "python"
if python.exists() and (environment / "pyvenv.cfg").exists() and not environment.samefile(sys.prefix):
    os.execv(python, [str(python), str(program), *sys.argv[1:]])
if not all(map(importlib.util.find_spec, ("click", "numpy"))):
    sys.exit(f"Error: click and NumPy are not installed. Run: sh {program.with_name('install.sh')}")

from edge_ids.cli.device.main import main  # noqa: E402 (only now is click sure to be there)

main()
