"""Runs edge-ids on a real pynq release: python -m zynq SIMULATION COMMAND...

Stands in for physical memory, XRT and the kernel's FPGA manager. The overlay, its metadata parser, the
clocks, the DMA and GPIO drivers and the buffers are pynq's own.
"""

import sys
from pathlib import Path

import numpy as np
import pynq
from fabric import HALTED, IDLE, Fabric
from pynq.pl_server import embedded_device, global_state

from edge_ids.cli.device.main import main

DMA, GPIO, SYSTEM_CONTROL = 0x40400000, 0x41200000, 0xF8000000  # the first two as in system.hwh
IO_PLL, FABRIC_CLOCK = 0x108 // 4, 0x170 // 4
# A DMA channel's registers, in words from the channel's first.
SENDING, RECEIVING = 0, 12
CONTROL, STATUS, ADDRESS, LENGTH = 0, 1, 6, 10


class DmaRegisters:
    def __init__(self, board):
        self._board, self._words = board, [0] * 24
        self._words[SENDING + STATUS] = self._words[RECEIVING + STATUS] = HALTED

    def __getitem__(self, index):
        return self._words[index]

    def __setitem__(self, index, value):
        words, (channel, register) = self._words, divmod(index, RECEIVING)
        words[index] = int(value)
        if register in (CONTROL, LENGTH):
            words[channel * RECEIVING + STATUS] = 0
        if index == SENDING + LENGTH:
            data, room = (
                self._board.memory[words[side + ADDRESS] :][: words[side + LENGTH]]
                for side in (SENDING, RECEIVING)
            )
            answer = self._board.fabric.transfer(data.tobytes(), int(self._board.mapped[GPIO][0]), room)
            words[RECEIVING + STATUS], words[RECEIVING + LENGTH] = answer
            words[SENDING + STATUS] = IDLE


class Board(embedded_device.EmbeddedDevice):
    BS_FPGA_MAN, BS_FPGA_MAN_FLAGS = "firmware", "flags"
    name, arch = "stand-in", "armv7l"

    def __init__(self, simulation):
        pynq.Device.__init__(self, "stand-in")
        self.capabilities = {"MEMORY_MAPPED": True}
        self._simulation, self._allocated = simulation, 0
        self.memory = np.zeros(32 << 20, np.uint8)
        self.mapped = {SYSTEM_CONTROL: np.zeros(128, np.uint32), GPIO: np.zeros(128, np.uint32)}
        # 50 MHz times 20, over 4 and 4.
        self.mapped[SYSTEM_CONTROL][[IO_PLL, FABRIC_CLOCK]] = 20 << 12, 4 << 20 | 4 << 8

    def mmap(self, base_addr, length):
        return self.mapped[base_addr]

    def _xrt_download(self, data):
        self.fabric, self.mapped[DMA] = Fabric(self._simulation), DmaRegisters(self)
        self.mapped[GPIO][2] = self.fabric.identity
        print(f"Downloaded at {pynq.Clocks.fclk0_mhz:g} MHz", file=sys.stderr)

    def allocate_bo(self, size, idx, cacheable):
        """An address, and the processor's cache of what lies there."""
        address, self._allocated = self._allocated, self._allocated + -(-size // 4096) * 4096
        return address, np.zeros(size, np.uint8)

    def map_bo(self, bo):
        return bo[1]

    def get_device_address(self, bo):
        return bo[0]

    def flush(self, bo, offset, ptr, size):
        self.memory[bo[0] + offset :][:size] = bo[1][offset:][:size]

    def invalidate(self, bo, offset, ptr, size):
        bo[1][offset:][:size] = self.memory[bo[0] + offset :][:size]


if __name__ == "__main__":
    pynq.ps.CPU_ARCH = Board.arch
    embedded_device._create_xclbin = lambda memories: embedded_device.DEFAULT_XCLBIN
    embedded_device._preload_binfile = lambda bitstream, parser: None
    global_state.initial_global_state_file_boot_check = lambda *tag: None
    pynq.buffer.PynqBuffer.freebuffer = lambda buffer: None
    pynq.Device.active_device = Board(Path(sys.argv.pop(1)))
    main()
