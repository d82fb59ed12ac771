"""Writing results so that an interruption, a second command or a wrong --out loses nothing."""

import ctypes
import fcntl
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_ids.runtime.errors import EdgeIdsError

TOOL = "edge-ids"
MANIFEST = "manifest.json"
CALIBRATION = "calibration.json"
RESULTS = "results.json"

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2

log = logging.getLogger(__name__)


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def publish(out: Path, kind: str) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `out`, in one step, if the block succeeds.

    `kind` is "model", "bundle" or "report". Only an earlier output of that kind is replaced, and files
    that the user added to it are carried over. Enter this before the work, so that a refusal comes first.
    """
    _earlier_files(out, kind)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with _workspace(out) as workspace:
        draft = workspace / out.name
        draft.mkdir()
        yield draft
        for name in files_in(draft):
            with _opened(draft / name) as descriptor:
                os.fsync(descriptor)
        with _locked(out.parent):
            if out.exists():
                _carry_over(out, draft, _earlier_files(out, kind))
                _exchange(draft, out)
            else:
                draft.rename(out)


def _earlier_files(out: Path, kind: str) -> set[str]:
    """The files in `out` that an earlier command wrote. Refuses a folder that is not ours to replace."""
    if out.exists() and not out.is_dir():
        raise EdgeIdsError(f"{out} is a file, and the {kind} needs a folder. Choose another --out")
    if not out.exists() or not any(out.iterdir()):
        return set()
    for index in (MANIFEST, RESULTS):
        try:
            content = json.loads((out / index).read_bytes())
            is_ours, files = content["tool"] == TOOL, {index, *content["files"]}
        except (OSError, ValueError, KeyError, TypeError):
            continue
        if is_ours:
            found = "report" if index == RESULTS else "model" if content.get("target") == "cpu" else "bundle"
            if found != kind:
                raise EdgeIdsError(
                    f"{out} holds a {found}, which a {kind} must not replace. Choose another --out"
                )
            return files
    raise EdgeIdsError(f"{out} is not empty, and nothing shows that edge-ids wrote it. Choose another --out")


def _carry_over(old: Path, new: Path, ours: set[str]) -> None:
    for path in sorted(old.rglob("*")):
        name = path.relative_to(old).as_posix()
        if name == CALIBRATION:
            log.warning("The calibration in %s was for the earlier model; calibrate the new one again", old)
        elif (
            name not in ours and (path.is_symlink() or not path.is_dir()) and not os.path.lexists(new / name)
        ):
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, new / name, follow_symlinks=False)


def _exchange(new: Path, old: Path) -> None:
    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    if swap and swap(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(old), _RENAME_EXCHANGE) == 0:
        return
    # macOS and NFS cannot swap two folders in one step.
    aside = old.rename(new.with_name(new.name + ".earlier"))
    try:
        new.rename(old)
    except BaseException:
        aside.rename(old)
        raise


@contextmanager
def _workspace(out: Path) -> Iterator[Path]:
    """A scratch folder beside `out`, locked while in use, so that a killed command's can be cleared."""
    prefix = ".edge-ids-draft-"
    with _locked(out.parent) as parent:
        for stale in out.parent.glob(prefix + "*"):
            try:
                with _locked(stale, fcntl.LOCK_NB):
                    shutil.rmtree(stale)
            except OSError:
                continue  # in use by another command
        with tempfile.TemporaryDirectory(prefix=prefix, dir=out.parent) as name, _locked(Path(name)):
            fcntl.flock(parent, fcntl.LOCK_UN)
            yield Path(name)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[int]:
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield descriptor
