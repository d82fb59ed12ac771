"""What a user can choose about training. Light enough for the command line to import."""

from dataclasses import dataclass
from pathlib import Path

from edge_ids.runtime.errors import UsageError

# Each architecture's usual number of epochs. The papers' models take their paper's.
EPOCHS = {"compact": 40, "dual-head": 25, "stacked": 50, "cnn": 50, "attention": 25}
BALANCING = ("none", "smote", "class-weights")
SCALINGS = ("bins", "minmax", "standard")


@dataclass(frozen=True)
class Settings:
    arch: str = "compact"
    max_fpr: float = 0.01
    epochs: int | None = None
    seed: int = 0
    teacher: Path | None = None
    balance: str = "none"
    interpolate: bool = False
    scaling: str | None = None  # by default bins for `compact`, and min-max for the papers' models

    def __post_init__(self) -> None:
        for name, allowed in (("arch", EPOCHS), ("balance", BALANCING), ("chosen_scaling", SCALINGS)):
            if (value := getattr(self, name)) not in allowed:
                raise UsageError(f"{value!r} is not one of {', '.join(allowed)}")
        if not 0 <= self.max_fpr < 1 or self.chosen_epochs < 1:
            raise UsageError("max_fpr must be from 0 to under 1, and epochs at least 1")

    @property
    def chosen_scaling(self) -> str:
        return self.scaling or ("bins" if self.arch == "compact" else "minmax")

    @property
    def chosen_epochs(self) -> int:
        return self.epochs or EPOCHS[self.arch]
