"""A Verilated accelerator, as a DMA sees it. Needs only NumPy, so that it also runs on a board's Python."""

import struct
import subprocess
import weakref
from pathlib import Path

import numpy as np

HALTED, IDLE, INTERNAL_ERROR, SLAVE_ERROR = 0x01, 0x02, 0x10, 0x20


class Fabric:
    def __init__(self, program):
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([program], cwd=Path(program).parent, stdin=pipe, stdout=pipe)
        weakref.finalize(self, self._process.communicate)
        self._transfers = 0

    @property
    def identity(self):
        return self._request(np.zeros(0), 0, 0, 0)[1]

    def _request(self, beats, threshold, expected, patience):
        request = struct.pack(
            "<iIiiiiii", len(beats), threshold, expected, patience, 20, 20, self._transfers, 0
        )
        self._process.stdin.write(request + beats.tobytes())
        self._process.stdin.flush()
        return struct.unpack("<II", self._process.stdout.read(8))

    def transfer(self, data, threshold, room):
        """Send these bytes and put the answer in `room`. Returns the receiving side's status and length."""
        beats = np.zeros(-(-len(data) // 8), [("data", "<u8"), ("keep", "<u4"), ("last", "<u4")])
        beats["data"], beats["keep"] = np.frombuffer(data.ljust(8 * len(beats), b"\xaa"), "<u8"), 0xFF
        beats["keep"][-1], beats["last"][-1] = 0x0F if len(data) % 8 else 0xFF, 1
        self._transfers += 1
        # Waits for the streams to fall silent, with both sides stalling a fifth of the time.
        count, _ = self._request(beats, threshold, 1 << 30, 1000)
        answers = np.frombuffer(self._process.stdout.read(16 * count), "<u4").reshape(count, 4)
        if 4 * count > len(room):
            return HALTED | INTERNAL_ERROR, 0  # the packet has outgrown its buffer
        if not (count and answers[-1, 1]):
            return 0, 0
        room[: 4 * count] = answers[:, 0].copy().view(np.uint8)
        return IDLE, 4 * count
