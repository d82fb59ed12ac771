"""An FPGA board's profile, and how a design's resources stand against it."""

from dataclasses import dataclass
from typing import Any

from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.targets.profile import Profile

RESOURCES = {"lut": "LUTs", "ff": "flip-flops", "dsp": "DSP slices", "bram36": "block RAMs"}


@dataclass(frozen=True)
class Board:
    name: str
    part: str
    clock_mhz: float
    crystal_mhz: float
    resources: dict[str, float]
    reserved: dict[str, float]  # for the DMA and the interconnect

    @classmethod
    def of(cls, profile: Profile) -> "Board":
        try:
            return cls(profile.name, **profile.settings)
        except TypeError as error:
            raise EdgeIdsError(
                f"the profile {profile.name}.toml is not that of an FPGA board: {error}"
            ) from None

    def room(self, resource: str) -> float:
        return self.resources[resource] - self.reserved[resource]

    def judge(self, used: dict[str, Any], *, whole_design: bool = False) -> dict[str, Any]:
        """The entries of fit.json that follow from a count of resources."""
        margin = {name: self.resources[name] - used[name] for name in RESOURCES}
        fits = all(margin[name] >= (0 if whole_design else self.reserved[name]) for name in RESOURCES)
        return {**used, "fits": fits, "margin": margin}

    def excess(self, used: dict[str, Any]) -> str:
        return ", and ".join(
            f"{used[name]:,.0f} {words} where {self.name} has room for {self.room(name):,.0f}"
            for name, words in RESOURCES.items()
            if used[name] > self.room(name)
        )
