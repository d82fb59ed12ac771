"""A compiled simulation in its own process, where a crash or an abort cannot take Python with it."""

import subprocess
import tempfile
import threading
import weakref
from pathlib import Path
from typing import IO

from edge_ids.runtime.errors import EdgeIdsError


class Simulation:
    def __init__(self, program: Path) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        self._process = subprocess.Popen(
            [program], cwd=program.parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
        )
        self.lock = threading.Lock()  # held from a request to the end of its answer
        self.close = weakref.finalize(self, _stop, self._process, self._errors)

    def send(self, request: bytes) -> None:
        assert self._process.stdin is not None
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
        except BrokenPipeError:
            raise self._failure() from None

    def receive(self, size: int) -> bytes:
        assert self._process.stdout is not None
        answer = self._process.stdout.read(size)
        if len(answer) < size:
            raise self._failure()
        return answer

    def _failure(self) -> EdgeIdsError:
        status = self._process.wait()
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip()[-500:]
        return EdgeIdsError(
            f"the simulation stopped with exit status {status}: {said or 'it gave no reason'}"
        )


def _stop(process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
    process.kill()
    process.communicate()
    errors.close()
