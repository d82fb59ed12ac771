"""An FPGA board: a part of some family, the toolchain that makes its bitstream, and the link to it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from edge_ids.report.fit import Fit
from edge_ids.targets.fpga.tools import Tool


@dataclass(frozen=True)
class Family:
    """What a part is made of, and how Yosys counts it."""

    resources: dict[str, str]  # each key of fit.json, and its name in a sentence
    synthesis: str  # Yosys's command, without -top
    timing_library: str  # of the cells, with their delays
    cell_costs: dict[str, tuple[str, float]]  # for a pattern of cell names: a resource, and how much of it


class Toolchain(Protocol):
    def tools(self, core: str) -> tuple[Tool, ...]:
        """The programs that a build with this core runs."""

    def write_project(self, bundle: Path, board: "Board", cores: tuple[str, ...]) -> None:
        """Write build.sh and what it needs. It can build any of `cores`, and by default the first."""

    def would_build(self, bundle: Path, overlay: Path) -> bool:
        """Whether `overlay` is all that this engine bundle's build.sh would make."""

    def read_reports(self, bundle: Path, board: "Board", fit: Fit) -> Fit:
        """`fit`, with what build.sh has measured."""


class Link(Protocol):
    def write_launcher(self, bundle: Path) -> None:
        """Write what it takes to run the bundle over this link."""


@dataclass(frozen=True)
class Board:
    name: str
    family: Family
    toolchain: Toolchain
    link: Link
    part: str
    clock_mhz: float
    crystal_mhz: float
    resources: dict[str, float]
    reserved: dict[str, float]  # for the link's own logic
    engine: dict[str, int]  # its sizes

    def room(self, resource: str) -> float:
        return self.resources[resource] - self.reserved[resource]

    def excess(self, used: dict[str, float]) -> str:
        """What there is no room for, in words. Empty if the design fits."""
        return ", and ".join(
            f"{used[name]:,.0f} {words} where {self.name} has room for {self.room(name):,.0f}"
            for name, words in self.family.resources.items()
            if used[name] > self.room(name)
        )
