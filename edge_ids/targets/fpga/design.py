"""The accelerator around a core: its sizes and formats, its Verilog, and the results that it must give."""

import shutil
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from edge_ids.runtime.encoder import Encoder
from edge_ids.runtime.manifest import Manifest
from edge_ids.runtime.scoring import read_logits
from edge_ids.targets.fpga.encoders import FabricBins, FabricEncoder, fabric_encoder
from edge_ids.targets.fpga.fixed import Format
from edge_ids.targets.fpga.tools import SOURCES

TOP = "edge_ids_accelerator"


@dataclass(frozen=True, eq=False)
class Design:
    encoder: Encoder
    features: int
    outputs: int
    head: str
    code: Format
    logit: Format

    @classmethod
    def of_bundle(cls, manifest: Manifest) -> "Design":
        details = manifest.details
        formats = Format(**details["code"]), Format(**details["logit"])
        return cls(manifest.encoder, len(manifest.columns), details["outputs"], manifest.head, *formats)

    def details(self) -> dict[str, Any]:
        return {"outputs": self.outputs, "code": asdict(self.code), "logit": asdict(self.logit)}

    @property
    def pairs(self) -> int:
        """Features travel two a clock."""
        return (self.features + 1) // 2

    @property
    def pair_bits(self) -> int:
        return max((self.pairs - 1).bit_length(), 1)

    @cached_property
    def fabric(self) -> FabricEncoder:
        return fabric_encoder(self.encoder, self.code, self.features)

    def decide(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The margins and attack classes that the decision stage makes of a core's integer logits."""
        margins, attacks = read_logits(logits * self.logit.step, self.head)
        return self.logit.floor(margins).astype(np.float32), attacks

    def write_rtl(self, folder: Path) -> None:
        """All of the accelerator but its core."""
        shutil.copytree(SOURCES / "rtl", folder, ignore=shutil.ignore_patterns("*.j2"), dirs_exist_ok=True)
        render("rtl/edge_ids_config.vh", folder, design=self, uses_bins=isinstance(self.fabric, FabricBins))
        for name, (width, words) in self.fabric.memories().items():
            padded = np.zeros((2 << self.pair_bits, words.shape[1]), object)
            padded[: self.features] = words.astype(object) % (1 << width)
            for lane in range(2):
                lines = (f"{word:0{-(-width // 4)}x}\n" for word in padded[lane::2].ravel())
                (folder / f"{name.format(lane=lane)}.mem").write_text("".join(lines), encoding="ascii")


def render(name: str, folder: Path, **values: Any) -> None:
    """Fill the firmware's template `name`.j2 into `folder`."""
    source = (SOURCES / f"{name}.j2").read_text(encoding="utf-8")
    template = jinja2.Template(
        source, undefined=jinja2.StrictUndefined, keep_trailing_newline=True, trim_blocks=True
    )
    (folder / Path(name).name).write_text(template.render(values), encoding="utf-8")
