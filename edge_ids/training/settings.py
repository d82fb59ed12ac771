"""What a user can choose about training. Light enough for the command line to import."""

from dataclasses import dataclass
from pathlib import Path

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

    @property
    def chosen_scaling(self) -> str:
        return self.scaling or ("bins" if self.arch == "compact" else "minmax")

    @property
    def chosen_epochs(self) -> int:
        return self.epochs or EPOCHS[self.arch]
