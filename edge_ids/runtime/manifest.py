"""manifest.json and calibration.json: what a model folder or bundle is, and proof that it is whole."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from edge_ids.runtime.columns import Column
from edge_ids.runtime.encoder import Encoder, encoder_from_json
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.limits import MAX_MANIFEST_BYTES, require_at_most
from edge_ids.runtime.publish import CALIBRATION, MANIFEST, TOOL, files_in, write_atomically

FORMAT = 1
BENIGN = "benign"
BINARY_CLASSES = (BENIGN, "attack")


@dataclass(frozen=True, eq=False)
class Manifest:
    columns: tuple[Column, ...]
    encoder: Encoder
    classes: tuple[str, ...]  # benign first
    threshold: float  # a row is flagged when its score is above this
    # "gate": output 0 is the attack logit, and any others rank the attack classes.
    # "softmax": one logit for each class.
    head: str = "gate"
    window_frames: int | None = None  # set when the features can be computed from packets
    training: dict[str, Any] = field(default_factory=dict)
    target: str = "cpu"
    backend: str = "keras"
    source: str | None = None  # in a bundle, the digest of the model that it was made from
    details: dict[str, Any] = field(default_factory=dict)  # the backend's own settings
    check_tolerance: float = 1e-3  # how far a replayed check vector's score may be off
    files: dict[str, str] = field(default_factory=dict)  # path -> SHA-256; filled by write_manifest
    digest: str = ""

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def cut(self) -> float:
        """The threshold as a margin."""
        return math.log(self.threshold) - math.log1p(-self.threshold)


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def write_manifest(folder: Path, manifest: Manifest) -> Manifest:
    """Seal `folder`: hash every file in it, and the manifest's own content."""
    files = {
        name: file_digest(folder / name) for name in files_in(folder) if name not in (MANIFEST, CALIBRATION)
    }
    content = {
        f.name: getattr(manifest, f.name) for f in fields(manifest) if f.name not in ("columns", "digest")
    }
    content.update(encoder=manifest.encoder.to_json(), files=files)
    columns = [asdict(column) for column in manifest.columns]
    digest = _write_sealed(folder / MANIFEST, {"features": manifest.features, **content, "columns": columns})
    return replace(manifest, files=files, digest=digest)


def read_manifest(folder: Path, *, calibrated: bool = True) -> Manifest:
    """The manifest of a folder whose files are all checked, with any calibrated threshold applied."""
    if not folder.is_dir():
        raise EdgeIdsError(f"{folder} is not a folder" if folder.exists() else f"{folder} does not exist")
    if not (folder / MANIFEST).is_file():
        raise EdgeIdsError(f"{folder} is not a model folder or a bundle: it has no {MANIFEST}")
    content = _read_sealed(folder / MANIFEST)
    for name, digest in content["files"].items():
        if not (folder / name).is_file():
            raise EdgeIdsError(f"{folder} is incomplete: {name} is missing. Copy or build it again")
        if file_digest(folder / name) != digest:
            raise EdgeIdsError(f"{folder} is damaged: {name} does not match its hash. Copy or build it again")
    content["columns"] = tuple(_column(**column) for column in content["columns"])
    content.update(encoder=encoder_from_json(content["encoder"]), classes=tuple(content["classes"]))
    manifest = Manifest(**{f.name: content[f.name] for f in fields(Manifest)})
    if not calibrated or not (folder / CALIBRATION).exists():
        return manifest
    calibration = _read_sealed(folder / CALIBRATION)
    if calibration["model"] != manifest.digest:
        raise EdgeIdsError(f"{folder / CALIBRATION} belongs to another model. Delete it, or calibrate again")
    return replace(manifest, threshold=calibration["threshold"])


def write_calibration(folder: Path, manifest: Manifest, threshold: float, notes: dict[str, Any]) -> None:
    _write_sealed(folder / CALIBRATION, {"model": manifest.digest, "threshold": threshold, **notes})


def _column(name: str, categories: list[str] | None, aliases: list[str], divisor: str | None) -> Column:
    return Column(name, None if categories is None else tuple(categories), tuple(aliases), divisor)


def _content_digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _write_sealed(path: Path, content: dict[str, Any]) -> str:
    # The round trip turns tuples and keys into what a reader will see.
    content = json.loads(json.dumps({"format": FORMAT, "tool": TOOL, **content}, allow_nan=False))
    digest = _content_digest(content)
    lines = (
        f" {json.dumps(key)}: {json.dumps(value)}" for key, value in {**content, "digest": digest}.items()
    )
    write_atomically(path, "{\n" + ",\n".join(lines) + "\n}\n")
    return digest


def _read_sealed(path: Path) -> dict[str, Any]:
    require_at_most(path.stat().st_size, MAX_MANIFEST_BYTES, f"bytes in {path}")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise EdgeIdsError(f"{path} is damaged: {error}") from None
    if not isinstance(content, dict) or content.get("tool") != TOOL:
        raise EdgeIdsError(f"{path} is damaged, or edge-ids did not write it")
    if content.get("format") != FORMAT:
        raise EdgeIdsError(
            f"{path} has format {content.get('format')!r}, and this edge-ids reads {FORMAT}. Upgrade it"
        )
    digest = content.pop("digest", None)
    if digest != _content_digest(content):
        raise EdgeIdsError(f"{path} is damaged or was edited: its content does not match its hash")
    return {**content, "digest": digest}
