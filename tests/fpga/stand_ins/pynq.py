"""Stands in for the pynq package, with its rules: separate caches, alignment, a length limit, no time-out.

A "bitstream" is JSON that names a Verilated accelerator; without one, every transfer is over at once.
Needs only NumPy, so that it also runs on a board's Python.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from fabric import HALTED, IDLE, SLAVE_ERROR, Fabric

__version__ = "stand-in"
Clocks = SimpleNamespace(fclk0_mhz=62.5)
allocations = []
flushes = []
overlays = []


class PynqBuffer(np.ndarray):
    """The array is the processor's cache. The DMA sees `memory`, which only flush and invalidate touch.

    As in PYNQ 3.1, both work on the whole allocation, whatever slice they are called on.
    """

    def __array_finalize__(self, parent):
        self.memory, self.cache = getattr(parent, "memory", None), getattr(parent, "cache", None)

    @property
    def physical_address(self):
        return self.__array_interface__["data"][0] - self.cache.__array_interface__["data"][0]

    def in_memory(self):
        return self.memory[self.physical_address :][: self.nbytes]

    def flush(self):
        flushes.append(self.cache.nbytes)
        self.memory[:] = self.cache

    def invalidate(self):
        self.cache[:] = self.memory


def allocate(shape, dtype="u4", target=None, cacheable=0):
    plain = np.zeros(shape, dtype)
    buffer = plain.view(PynqBuffer)
    buffer.memory, buffer.cache = np.zeros(plain.nbytes, np.uint8), plain.reshape(-1).view(np.uint8)
    allocations.append(buffer.nbytes)
    return buffer


class _Channel:
    def __init__(self, limit, started):
        self._limit, self._started = limit, started
        self.status, self.buffer, self.length, self.transferred = 0, None, 0, 0

    @property
    def idle(self):
        return bool(self.status & IDLE)

    @property
    def error(self):
        return bool(self.status & 0x70)

    def transfer(self, array):
        if self.status & HALTED:
            raise RuntimeError("DMA channel not started")
        if self.buffer is not None and not self.idle:
            raise RuntimeError("DMA channel not idle")
        if array.nbytes > self._limit:
            raise ValueError("the transfer is too long")
        if array.physical_address % 8:
            raise RuntimeError("the transfer is not aligned")
        self.status, self.buffer, self.transferred = 0, array, 0
        self._started()

    def wait(self):
        assert self.idle, "pynq would wait here for ever"
        self.buffer.invalidate()
        self.transferred = self.length


class _InstantChannel:
    idle, error = True, False

    def transfer(self, array):
        self.transferred = array.nbytes

    def wait(self):
        pass


class Overlay:
    def __init__(self, bitfile_name, download):
        settings = json.loads(Path(bitfile_name).read_text(encoding="utf-8"))
        self.fault = None
        self.transfers = 0
        self.ip_dict = dict.fromkeys(settings.get("names", ["dma", "threshold"]))
        self._registers = {0: 0}
        self.threshold = SimpleNamespace(mmio=SimpleNamespace(write=self._write_threshold, read=self._read))
        limit = (1 << settings.get("length_bits", 26)) - 1
        if program := settings.get("program"):
            self._fabric = Fabric(program)
            send, receive = _Channel(limit, self._run), _Channel(limit, lambda: None)
        else:
            send, receive = _InstantChannel(), _InstantChannel()
        mmio = SimpleNamespace(read=lambda offset: {0x04: send, 0x34: receive}[offset].status)
        self.dma = SimpleNamespace(sendchannel=send, recvchannel=receive, buffer_max_size=limit, mmio=mmio)

    def download(self):
        overlays.append(self)

    def is_loaded(self):
        return self is overlays[-1]

    def _read(self, offset):
        assert offset == 8, "the GPIO's inputs are its second channel"
        return self._fabric.identity

    def _write_threshold(self, offset, value):
        assert type(value) is int and 0 <= value < 1 << 32, "MMIO takes an unsigned Python int"
        self._registers[offset] = value

    def _run(self):
        send, receive = self.dma.sendchannel, self.dma.recvchannel
        assert self.is_loaded(), "these rows would reach another bitstream"
        self.transfers += 1
        if self.fault:
            send.status = HALTED | SLAVE_ERROR if self.fault == "bus error" else IDLE
            return
        assert receive.buffer is not None and not receive.idle, "results need a buffer before rows are sent"
        send.buffer.flush()
        data, room = send.buffer.in_memory().tobytes(), receive.buffer.in_memory()
        receive.status, receive.length = self._fabric.transfer(data, self._registers[0], room)
        send.status = IDLE
