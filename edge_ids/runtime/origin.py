"""What a model was trained on, as its manifest records it."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class DataOrigin:
    """Names and counts only: no cell of a user's rows belongs here, labels aside."""

    data_set: str | None = None  # a public data set's name, "a table" or "captures"
    files: tuple[str, ...] = ()
    rows_read: int | None = None  # before any sampling
    left_out: Mapping[str, str] = field(default_factory=dict)  # column -> why it is no feature
    label: str | None = None  # the label column, where the user named it
    benign: str | None = None  # the benign label, where the user named it
    attack_labels: tuple[str, ...] | None = None  # None where they were not recorded
    generated_attacks: bool = False
