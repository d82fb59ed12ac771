"""results.json: writing it, and reading it back."""

import json
from pathlib import Path
from typing import Any

from edge_ids import __version__
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.limits import MAX_MANIFEST_BYTES, require_at_most
from edge_ids.runtime.publish import RESULTS, TOOL, files_in

FORMAT = 1
Result = dict[str, Any]  # one target's entry; docs/formats.md lists the keys


def write_index(folder: Path, content: dict[str, Any]) -> None:
    """Write results.json last: it lists the folder's files, which tells a later run what it may replace."""
    index = {"format": FORMAT, "tool": TOOL, "version": __version__, "files": files_in(folder), **content}
    (folder / RESULTS).write_text(json.dumps(index, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_results(path: Path) -> list[Result]:
    path = path / RESULTS if path.is_dir() else path
    require_at_most(path.stat().st_size, MAX_MANIFEST_BYTES, f"bytes in {path}")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise EdgeIdsError(
                f"{path} has format {content['format']!r}, and this edge-ids reads {FORMAT}. Upgrade it"
            )
        return [{"target": entry["target"], "basis": entry["basis"], **entry} for entry in content["results"]]
    except (ValueError, KeyError, TypeError) as error:
        raise EdgeIdsError(f"{path} is not a results.json from `edge-ids bench` ({error!r})") from None
