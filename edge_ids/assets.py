"""Where the files that ship with the package are."""

from pathlib import Path

PACKAGE = Path(__file__).parent
# A wheel carries these folders inside the package; a checkout has them beside it.
_ROOT = PACKAGE / "_assets" if (PACKAGE / "_assets").is_dir() else PACKAGE.parent

TARGETS = _ROOT / "targets"
FIRMWARE = _ROOT / "firmware"
