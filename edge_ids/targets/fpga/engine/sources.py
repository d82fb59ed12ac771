"""The engine's Verilog, which depends on its sizes alone and on no model."""

import hashlib
import re
from pathlib import Path

from edge_ids.assets import FIRMWARE
from edge_ids.targets.fpga.engine.machine import Sizes

_FROM_THE_SHELL = ("edge_ids_framer.v", "edge_ids_queue.v")


def identity(sizes: Sizes) -> int:
    """What the identity register holds: a hash of the design, whatever its comments and layout. Never 0."""
    text = "".join([*_modules().values(), _macros(sizes.macros())])
    digest = hashlib.sha256(re.sub(r"//.*|\s", "", text).encode()).digest()
    return int.from_bytes(digest[:4], "big") or 1


def write_rtl(folder: Path, sizes: Sizes) -> None:
    macros = _macros({"IDENTITY": f"32'h{identity(sizes):08x}", **sizes.macros()})
    header = f"// The engine's sizes, and the fields of its words.\n`ifndef IDENTITY\n{macros}`endif\n"
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (_modules() | {"edge_ids_config.vh": header}).items():
        (folder / name).write_text(text, encoding="utf-8")


def _modules() -> dict[str, str]:
    paths = [
        *sorted(FIRMWARE.glob("rtl/engine/*.v")),
        *(FIRMWARE / "rtl/shell" / name for name in _FROM_THE_SHELL),
    ]
    return {path.name: path.read_text(encoding="utf-8") for path in paths}


def _macros(values: dict[str, int | str]) -> str:
    return "".join(f"`define {name} {value}\n" for name, value in values.items())
