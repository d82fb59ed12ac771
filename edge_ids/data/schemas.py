"""What is known of a public data set: its labels, its leaks and its other spellings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from edge_ids.runtime.columns import name_key, value_key
from edge_ids.runtime.errors import printable


def label_key(label: str) -> str:
    """Releases differ in case and in the dash: `Web Attack - XSS`, `DDOS-ICMP_FLOOD`."""
    return re.sub(r"[\W_]+", "", label.casefold())


def class_key(label: str) -> str:
    """What two spellings of any table's label have in common. KDD's files end each with a full stop."""
    return printable(value_key(label)).removesuffix(".")


@dataclass(frozen=True, eq=False)
class Schema:
    name: str
    signatures: Sequence[tuple[str, ...]] = ()  # each a group of columns that only this data set has

    labels: tuple[str, ...] = ("label", "class")  # the first of these that is present names the attack
    flags: tuple[str, ...] = ()  # the first of these that is present says whether the row is an attack
    detail: str | None = None  # a column that tells apart the attacks of one label
    benign: str | None = None  # a pattern for the class keys of its own benign labels
    unlabelled: tuple[str, ...] = ()  # its own labels for rows that are neither benign nor attacks
    families: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # family -> its attacks
    labelled_by_file_name: bool = False

    text: tuple[str, ...] = ()  # columns that hold text, whatever the first rows show
    has_other_text: bool = True  # false where any other text is someone's addition
    has_stray_cells: bool = False  # as published, some number columns hold a little text
    left_out: Mapping[str, str] = field(default_factory=dict)  # column -> why
    aliases: Sequence[tuple[str, ...]] = ()  # groups of names for one column
    window_frames: int | None = None  # set where the features can be computed from packets

    # For a data set that is published without a header.
    header: tuple[str, ...] = ()
    widths: tuple[int, ...] = ()  # how many of those columns a file may have
    row_start: str = ""  # a pattern for a row's first cells, joined by commas

    def spellings(self, column: str) -> tuple[str, ...]:
        """The other names of `column`."""
        group = next((group for group in self.aliases if name_key(column) in map(name_key, group)), ())
        return tuple(name for name in group if name_key(name) != name_key(column))

    def reason_to_leave_out(self, column: str) -> str | None:
        return self._reasons.get(name_key(column))

    def lists_as_text(self, column: str) -> bool:
        return name_key(column) in map(name_key, self.text)

    def knows(self, attack: str) -> bool:
        return label_key(attack) in self._attacks

    def attack_name(self, label: str) -> str:
        return self._attacks.get(label_key(label), (_tidy(label), ""))[0]

    def family(self, label: str) -> str:
        return self._attacks.get(label_key(label), ("", _tidy(label)))[1]

    @cached_property
    def _reasons(self) -> dict[str, str]:
        return {name_key(name): why for name, why in self.left_out.items()}

    @cached_property
    def _attacks(self) -> dict[str, tuple[str, str]]:
        families = self.families.items()
        return {label_key(name): (name, family) for family, names in families for name in (family, *names)}


def _tidy(label: str) -> str:
    return printable(" ".join(label.split()))
