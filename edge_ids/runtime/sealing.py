"""JSON files that carry a hash of their own content, and are written in one step."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.limits import MAX_MANIFEST_BYTES, require_at_most
from edge_ids.runtime.version import TOOL

FORMAT = 2
MANIFEST = "manifest.json"
CALIBRATION = "calibration.json"


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def write_sealed(path: Path, content: dict[str, Any]) -> str:
    """Returns the hash."""
    # The round trip turns tuples and keys into what a reader will see.
    content = json.loads(json.dumps({"format": FORMAT, "tool": TOOL, **content}, allow_nan=False))
    content.pop("digest", None)
    content["digest"] = _content_digest(content)
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write("{\n" + ",\n".join(lines) + "\n}\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return str(content["digest"])


def read_sealed(path: Path) -> dict[str, Any]:
    require_at_most(path.stat().st_size, MAX_MANIFEST_BYTES, f"bytes in {path}")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise EdgeIdsError(f"{path} is damaged: {error}") from None
    if not isinstance(content, dict) or content.get("tool") != TOOL:
        raise EdgeIdsError(f"{path} is damaged, or edge-ids did not write it")
    if content.get("format") not in range(1, FORMAT + 1):
        raise EdgeIdsError(
            f"{path} has format {content.get('format')!r}, and this edge-ids reads up to {FORMAT}. Upgrade it"
        )
    digest = content.pop("digest", None)
    if digest != _content_digest(content):
        raise EdgeIdsError(f"{path} is damaged or was edited: its content does not match its hash")
    return {**content, "digest": digest}


def _content_digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
