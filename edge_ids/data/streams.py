"""The bytes behind a table: pipes, and compressed files."""

import bz2
import gzip
import io
import lzma
import select
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from edge_ids.runtime.errors import EdgeIdsError

Opener = Callable[[], Any]  # gives a binary file that has `peek`, from its start

DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
ZIP_MAGIC, PARQUET_MAGIC = b"PK\x03\x04", b"PAR1"
MAGIC_BYTES = 5
_READ_BYTES = 1 << 20
_PATIENCE_SECONDS = 0.002  # a busy writer refills a pipe sooner than this


class Pipe(io.RawIOBase):
    """Input that comes only once. It hands over what has arrived, and its start can be looked at first."""

    def __init__(self, file: Any) -> None:
        self._file, self._held = file, bytearray()

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._file.fileno())

    def peek(self, least: int, most: int) -> bytes:
        """Waits for `least` bytes or the end, and takes more while they keep coming. None is used up."""
        while len(self._held) < least or (len(self._held) < most and self._is_ready()):
            if not (more := self._file.read1(_READ_BYTES)):
                break
            self._held += more
        return bytes(self._held[:most])

    def read(self, size: int = -1) -> bytes:
        data = self.peek(1, size if size > 0 else _READ_BYTES)
        del self._held[: len(data)]
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _is_ready(self) -> bool:
        try:
            return bool(select.select([self], [], [], _PATIENCE_SECONDS)[0])
        except OSError:  # a notebook's standard input has no file behind it
            return True


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):  # the system's own error says more
            raise
        raise EdgeIdsError(f"{name} is cut off or damaged: {error}") from None


@contextmanager
def decompressed(name: str, opener: Opener) -> Iterator[Any]:
    with refusing_damage(name), opener() as file:
        start = file.peek(MAGIC_BYTES)
        yield next((unpack(file) for magic, unpack in DECOMPRESSORS.items() if start.startswith(magic)), file)
