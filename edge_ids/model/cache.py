"""Derived work, kept by a hash of its inputs under $XDG_CACHE_HOME/edge-ids."""

import atexit
import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from edge_ids.runtime.sealing import file_digest, files_in
from edge_ids.runtime.version import VERSION

_SEAL = ".sha256"
_CANNOT_WRITE = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EROFS,
    errno.EACCES,
    errno.EPERM,
    errno.ENOTDIR,
    errno.EEXIST,
)


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edge-ids"


@cache
def _passing_root() -> Path:
    """Where the cache is full or closed, as under a service account, work is kept until the command ends."""
    root = tempfile.mkdtemp(prefix="edge-ids-")
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return Path(root)


def cached(kind: str, inputs: Iterable[str | bytes | Path], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills, made once for these inputs. A Path stands for its file's content.

    The folder is moved after `build` returns. An entry whose files have changed since is built again.
    """
    key = hashlib.sha256(VERSION.encode())
    for item in inputs:
        content = (
            item.read_bytes() if isinstance(item, Path) else item.encode() if isinstance(item, str) else item
        )
        key.update(hashlib.sha256(content).digest())
    name = Path(kind, key.hexdigest()[:32])
    try:
        return _filled(cache_root() / name, build)
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
    return _filled(_passing_root() / name, build)


def _filled(entry: Path, build: Callable[[Path], None]) -> Path:
    if _is_whole(entry):
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=entry.parent) as scratch:
        draft = Path(scratch) / entry.name
        draft.mkdir()
        build(draft)
        (draft / _SEAL).write_text(_digests(draft), encoding="utf-8")
        if not _is_whole(entry):  # unless another command finished first
            shutil.rmtree(entry, ignore_errors=True)
            draft.rename(entry)
    return entry


def _digests(folder: Path) -> str:
    return "".join(f"{file_digest(folder / name)}  {name}\n" for name in files_in(folder) if name != _SEAL)


def _is_whole(entry: Path) -> bool:
    return (entry / _SEAL).is_file() and (entry / _SEAL).read_bytes() == _digests(entry).encode()
