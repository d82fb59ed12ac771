"""The accelerator on a PYNQ board. The ARM copies raw rows into a DMA buffer, and does nothing per row."""

import threading
import time
from bisect import bisect_left
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pynq

from edge_ids.runtime.backend import Backend
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.fpga import BITSTREAM, IMAGE, LOADS_IMAGE, RESULT, image_checksum, require_overlay
from edge_ids.runtime.manifest import Manifest

_LARGEST_BUFFER_BYTES = 4 << 20
_SMALLEST_BUFFER_BYTES = 4096  # a page
_TIMEOUT_S = 2.0
_SLOWNESS_ALLOWED = 20  # times what the rows should take
_THRESHOLD_REGISTER, _IDENTITY_REGISTER = 0x00, 0x08  # the GPIO's two channels
_STATUS_REGISTERS = {"sending": 0x04, "receiving": 0x34}
_STATUS_BITS = {
    0x01: "halted",
    0x02: "idle",
    0x10: "internal error",
    0x20: "slave error",
    0x40: "decode error",
}
_OVERRUN = 0x10  # how the receiving side reports more results than its buffer holds
_FPGA = threading.Lock()  # every backend in the process shares the one fabric


class _Resident(NamedTuple):
    """What the fabric holds."""

    overlay: Any
    engine: tuple[int, float] | None  # its identity and clock
    user: object  # stands for the backend whose model and threshold it has


class PynqBackend(Backend):
    basis = "device"
    runtime = f"the FPGA, through pynq {getattr(pynq, '__version__', '')}".strip()
    # None during a call, and so after one that ended in mid-transfer. Only a download clears the DMA then.
    _resident: _Resident | None = None

    def __init__(self, bitstream: Path, manifest: Manifest, image: bytes = b"") -> None:
        details, self._user = manifest.details, object()
        self._bitstream, self._image = bitstream, image
        self._margin, self._clock_mhz = details.margin, details.clock_mhz
        self._slowest_row_s = _SLOWNESS_ALLOWED * details.cycles_per_row / (self._clock_mhz * 1e6)
        self._threshold = self._margin.threshold(manifest.cut)
        self._engine = details.engine and (details.engine.identity, self._clock_mhz)
        with _FPGA:
            PynqBackend._resident = self._take_fabric()
        # PYNQ 3.1 flushes a whole allocation however little of it is sent, so small batches get small ones.
        width = len(manifest.columns)
        self._capacities = [min(_LARGEST_BUFFER_BYTES, self._dma.buffer_max_size) // (4 * width)]
        while self._capacities[0] > 1 and 4 * width * self._capacities[0] > _SMALLEST_BUFFER_BYTES:
            self._capacities.insert(0, self._capacities[0] // 2)
        self._buffers = [_allocate(capacity, width) for capacity in self._capacities]
        # A long batch fills one of the largest while the other is being sent.
        self._buffers.append(_allocate(self._capacities[-1], width))

    def infer(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with _FPGA:
            resident = self._take_fabric()
            words = self._stream(rows)
            PynqBackend._resident = resident
        return self._margin.read(words.view(RESULT))

    def _take_fabric(self) -> _Resident:
        resident, PynqBackend._resident = PynqBackend._resident, None
        # Another overlay may have taken the fabric, with its own DMA at the same address.
        if resident and not resident.overlay.is_loaded():
            resident = None
        if resident and resident.user is self._user:
            return resident
        is_our_engine = resident and self._engine and resident.engine == self._engine
        overlay = resident.overlay if resident and is_our_engine else self._download()
        self._dma, registers = overlay.dma, overlay.threshold.mmio
        self._sending, self._receiving = self._dma.sendchannel, self._dma.recvchannel
        if self._engine:
            self._load_image(registers, self._engine[0])
        registers.write(_THRESHOLD_REGISTER, self._threshold & 0xFFFFFFFF)
        return _Resident(overlay, self._engine, self._user)

    def _download(self) -> Any:
        try:
            overlay = pynq.Overlay(str(self._bitstream), download=False)
            # The block design has no board preset, so its clock dividers may be for another PLL rate.
            # And pynq 4.0 raises a TypeError when it takes a Zynq-7000's clocks from the design.
            overlay.clock_dict = {}
            pynq.Clocks.fclk0_mhz = self._clock_mhz
            overlay.download()
        except (OSError, RuntimeError) as error:
            raise EdgeIdsError(
                f"{self._bitstream} could not be loaded: {error}. PYNQ needs root and XRT's settings, "
                "as the bundle's run.sh gives them"
            ) from None
        if not {"dma", "threshold"} <= set(overlay.ip_dict):
            raise EdgeIdsError(
                f"{self._bitstream} is not an edge-ids design: it lacks the DMA or the threshold register"
            )
        return overlay

    def _load_image(self, registers: Any, identity: int) -> None:
        if (found := registers.read(_IDENTITY_REGISTER)) != identity:
            raise EdgeIdsError(
                f"{self._bitstream} is the design {found:08x}, and this model needs the engine "
                f"{identity:08x}. Run build.sh in the bundle on a machine with Vivado"
            )
        sent, received = _allocate(1, len(self._image) // 4)
        sent.view(np.uint32)[0] = np.frombuffer(self._image, np.uint32)
        registers.write(_THRESHOLD_REGISTER, LOADS_IMAGE)
        self._receiving.transfer(received)
        self._sending.transfer(sent)
        if self._collect(received)[0] != image_checksum(self._image):
            raise EdgeIdsError("the model's image did not reach the FPGA whole: its checksum came back wrong")

    def _stream(self, rows: np.ndarray) -> np.ndarray:
        """Each row's result word."""
        capacity, pieces = self._capacities[-1], []
        under_way = None
        for turn, start in enumerate(range(0, len(rows), capacity)):
            piece = rows[start : start + capacity]
            size = bisect_left(self._capacities, len(piece))
            is_largest = size == len(self._capacities) - 1
            sent, received = (buffer[: len(piece)] for buffer in self._buffers[size + is_largest * turn % 2])
            sent[...] = piece
            if under_way is not None:
                pieces.append(self._collect(under_way))
            self._receiving.transfer(received)
            self._sending.transfer(sent)
            under_way = received
        return np.concatenate([*pieces, self._collect(under_way)])

    def _collect(self, received: Any) -> np.ndarray:
        # pynq's own wait has no time limit, so it is called only once the transfer is over.
        self._poll(len(received))
        self._receiving.wait()
        if self._receiving.transferred != received.nbytes:
            found = self._receiving.transferred // RESULT.itemsize
            raise EdgeIdsError(
                f"the FPGA gave {found:,} results for {len(received):,} rows; its bitstream is for another "
                "model"
            )
        return np.array(received)

    def _poll(self, count: int) -> None:
        sending, receiving = self._sending, self._receiving
        deadline = time.monotonic() + _TIMEOUT_S + count * self._slowest_row_s
        while not (receiving.idle and sending.idle):
            if sending.error or receiving.error:
                overrun = self._dma.mmio.read(_STATUS_REGISTERS["receiving"]) & _OVERRUN
                hint = ". The bitstream may be for a model with fewer features" if overrun else ""
                raise EdgeIdsError(f"the DMA reports an error: {self._status()}{hint}")
            if time.monotonic() > deadline and not (receiving.idle and sending.idle):
                raise EdgeIdsError(f"the FPGA did not answer {count:,} rows in time: {self._status()}")

    def _status(self) -> str:
        words = {name: self._dma.mmio.read(offset) for name, offset in _STATUS_REGISTERS.items()}
        return "; ".join(
            f"{name} status {word:#010x} "
            f"({', '.join(text for bit, text in _STATUS_BITS.items() if word & bit) or 'busy'})"
            for name, word in words.items()
        )


def _allocate(capacity: int, width: int) -> tuple[Any, Any]:
    """DMA buffers for this many rows, and for their results."""
    try:
        rows = pynq.allocate((capacity, width), np.float32, cacheable=True)
        return rows, pynq.allocate((capacity,), np.uint32, cacheable=True)
    except RuntimeError as error:
        raise EdgeIdsError(f"there is no contiguous memory left for the DMA's buffers ({error})") from None


def open_backend(folder: Path, manifest: Manifest) -> Backend:
    require_overlay(folder)
    image = (folder / IMAGE).read_bytes() if manifest.details.engine else b""
    return PynqBackend((folder / BITSTREAM).resolve(), manifest, image)
