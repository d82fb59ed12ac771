"""Writing results so that an interruption, a second command or a wrong --out loses nothing."""

import ctypes
import fcntl
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.sealing import CALIBRATION, MANIFEST, files_in, read_sealed, write_sealed
from edge_ids.runtime.version import TOOL

RESULTS = "results.json"

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2

log = logging.getLogger(__name__)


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
                _replace(out, draft, _earlier_files(out, kind))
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
            found = "report" if index == RESULTS else "bundle" if content.get("source") else "model"
            if found != kind:
                raise EdgeIdsError(
                    f"{out} holds a {found}, which a {kind} must not replace. Choose another --out"
                )
            return files
    raise EdgeIdsError(f"{out} is not empty, and nothing shows that edge-ids wrote it. Choose another --out")


def _replace(out: Path, draft: Path, ours: set[str]) -> None:
    """`out` is whole at every moment, and ends as the same folder, so a shell that is in it can stay."""
    ours = ours | {CALIBRATION} if _carry_calibration(out, draft) else ours - {CALIBRATION}
    written, set_aside = files_in(draft), set()
    for path in sorted(out.rglob("*")):
        name = path.relative_to(out).as_posix()
        if path.is_dir() and not path.is_symlink():
            if not any(path.iterdir()) and not os.path.lexists(draft / name):
                (draft / name).mkdir(parents=True)
        elif name not in ours:
            kept = draft / name
            if os.path.lexists(kept) or name == CALIBRATION:
                while os.path.lexists(kept) or os.path.lexists(path.with_name(kept.name)):
                    kept = kept.with_name(f"earlier-{kept.name}")
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, kept, follow_symlinks=False)
            if kept != draft / name:
                log.warning("%s does not belong to the new output, and is now %s", path, kept.name)
                set_aside.add(name)
                written.append(kept.relative_to(draft).as_posix())
    for new in (draft, *draft.rglob("*")):  # what the user closed to others stays closed
        if not new.is_symlink() and (old := out / new.relative_to(draft)).exists():
            new.chmod(new.stat().st_mode & (old.stat().st_mode | 0o700))
    _exchange(draft, out)
    # The earlier folder is now out of sight. It gets the new files, and goes back.
    with suppress(OSError):  # without hard links, the new folder stays
        for name in {*ours.intersection(files_in(draft)), *set_aside}:
            (draft / name).unlink()
        for path in sorted(draft.rglob("*"), reverse=True):
            if not os.path.lexists(out / path.relative_to(draft)):
                path.rmdir()  # a folder that only the earlier output had
        for name in written:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(out / name, draft / name, follow_symlinks=False)
        _exchange(draft, out)


def _carry_calibration(old: Path, new: Path) -> bool:
    """It holds for any build of the same model, unless the model's own threshold has moved since."""
    with suppress(EdgeIdsError, FileNotFoundError):
        calibration, before, after = map(read_sealed, (old / CALIBRATION, old / MANIFEST, new / MANIFEST))
        builds = {(m.get("source") or m["digest"], m["threshold"]) for m in (before, after)}
        if len(builds) == 1 and calibration["model"] == before["digest"]:
            write_sealed(new / CALIBRATION, {**calibration, "model": after["digest"]})
            log.info(
                "Kept the calibrated threshold of %.3g in %s. The figures here are for the model's own, %.3g",
                *(calibration["threshold"], old, after["threshold"]),
            )
            return True
    return False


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
