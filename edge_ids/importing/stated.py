"""What a user can say about how a model was fed and how it is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from edge_ids.runtime.errors import UsageError

SCALINGS = ("none", "minmax", "standard", "robust", "maxabs", "binary", "normalize")
TEXT_ENCODINGS = ("label", "one-hot", "get-dummies")


@dataclass(frozen=True)
class Stated:
    """What is None or empty is found by trying the usual choices."""

    scaling: Any = None  # one of SCALINGS, a file, or a fitted scikit-learn transformer
    text: str | None = None
    features: Sequence[str] = ()
    outputs: Any = ()  # names, a label encoder, or a file that holds one
    threshold: float = 0.5
    log: Sequence[str] = ()
    log1p: Sequence[str] = ()
    unscaled_text: bool = False

    def __post_init__(self) -> None:
        if (file := self.scaling_file) and not file.is_file():
            raise UsageError(f"the scaling {str(file)!r} is not {', '.join(SCALINGS)} or a file")
        if self.text not in (None, *TEXT_ENCODINGS) or not 0 < self.threshold < 1:
            raise UsageError("text must be label, one-hot or get-dummies, and the threshold between 0 and 1")
        for name in ("features", "log", "log1p"):  # a lone name would otherwise be read letter by letter
            names = getattr(self, name)
            object.__setattr__(self, name, (names,) if isinstance(names, str) else tuple(names))

    @property
    def scaling_file(self) -> Path | None:
        is_file = isinstance(self.scaling, str | PathLike) and self.scaling not in SCALINGS
        return Path(self.scaling) if is_file else None

    @property
    def has_transformer(self) -> bool:
        if file := self.scaling_file:
            with file.open("rb") as content:  # no pickle starts as JSON does
                return file.suffix != ".json" and not content.read(64).lstrip().startswith(b"{")
        return self.scaling is not None and not isinstance(self.scaling, str)
