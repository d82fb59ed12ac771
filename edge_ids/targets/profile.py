"""Target profiles: one TOML file in targets/ for each board or format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tomllib

from edge_ids.assets import TARGETS
from edge_ids.runtime.errors import UsageError


@dataclass(frozen=True)
class Profile:
    name: str
    kind: str  # "tflite", "onnx" or "fpga": which writer serves it
    description: str
    settings: Mapping[str, Any]  # the rest of the file, for that writer

    @property
    def command(self) -> str:
        return "synth" if self.kind == "fpga" else "export"


def all_profiles() -> dict[str, Profile]:
    profiles = {}
    for path in sorted(TARGETS.glob("*.toml")):
        settings = tomllib.loads(path.read_text(encoding="utf-8"))
        profiles[path.stem] = Profile(path.stem, settings.pop("kind"), settings.pop("description"), settings)
    return profiles


def load_profile(name: str, command: str) -> Profile:
    """The profile called `name`, which must be one that `command` (export or synth) builds."""
    profiles = all_profiles()
    profile = profiles.get(name)
    if profile is None:
        known = ", ".join(p.name for p in profiles.values() if p.command == command)
        raise UsageError(f"unknown target {name!r}; {command} knows {known}")
    if profile.command != command:
        raise UsageError(f"{name} is built by `edge-ids {profile.command} --target {name}`, not by {command}")
    return profile
