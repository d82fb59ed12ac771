"""The machine that a figure was measured on, and on a Pi, how hot and how throttled it is."""

import os
import platform
import re
import shutil
import struct
import subprocess
from pathlib import Path
from typing import Any

from edge_ids.report.results import Machine

_ROOT = Path("/")
_THROTTLED_NOW = 0xF  # under-voltage, frequency capped, throttled, soft temperature limit
_THROTTLED_SINCE_BOOT = 0xF << 16


def _read(path: str) -> str:
    try:
        return (_ROOT / path).read_text(encoding="utf-8", errors="replace").strip("\0\n ")
    except OSError:
        return ""


def _field(path: str, pattern: str) -> str | None:
    found = re.search(pattern, _read(path), re.MULTILINE)
    return found[1] if found else None


def describe_machine() -> Machine:
    return Machine(
        board=_read("proc/device-tree/model") or None,
        cpu=_field("proc/cpuinfo", r"^model name\s*: (.*)") or platform.machine(),
        cores=os.cpu_count(),
        architecture=f"{platform.machine()}, {8 * struct.calcsize('P')}-bit",
        os=_field("etc/os-release", r'^PRETTY_NAME="?([^"\n]*)') or platform.platform(),
        python=platform.python_version(),
        governor=_read("sys/devices/system/cpu/cpu0/cpufreq/scaling_governor") or None,
    )


def is_raspberry_pi() -> bool:
    return _read("proc/device-tree/model").startswith("Raspberry Pi")


def read_condition() -> dict[str, Any]:
    millidegrees = _read("sys/class/thermal/thermal_zone0/temp")
    flags = _read("sys/devices/platform/soc/soc:firmware/get_throttled")
    if not flags and shutil.which("vcgencmd"):
        answer = subprocess.run(["vcgencmd", "get_throttled"], capture_output=True, text=True, check=False)
        flags = answer.stdout.strip().partition("throttled=")[2]
    return {
        "temperature_c": int(millidegrees) / 1000 if millidegrees else None,
        "throttle_flags": int(flags, 16) if flags else None,
    }


def was_throttled(before: dict[str, Any], after: dict[str, Any]) -> bool | None:
    """None where the machine does not tell."""
    first, last = before["throttle_flags"], after["throttle_flags"]
    if first is None or last is None:
        return None
    return bool((first | last) & _THROTTLED_NOW or last & ~first & _THROTTLED_SINCE_BOOT)


def peak_memory_mb() -> float | None:
    # Unlike getrusage's figure, this one does not start at the parent's.
    kilobytes = _field("proc/self/status", r"^VmHWM:\s*(\d+)")
    return int(kilobytes) * 1024 / 1e6 if kilobytes else None
