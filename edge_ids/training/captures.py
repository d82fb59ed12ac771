"""Folders of captures to the labelled rows that a model is trained or scored on."""

import logging
from collections.abc import Sequence

import numpy as np

from edge_ids.data.labelled import Labelled, name_classes
from edge_ids.data.labels import Labeller
from edge_ids.data.options import Data, ReadOptions
from edge_ids.runtime.columns import Column, locate
from edge_ids.runtime.errors import EdgeIdsError, UsageError, printable
from edge_ids.runtime.manifest import BENIGN
from edge_ids.runtime.origin import DataOrigin
from edge_ids.sensor.features import FEATURES, PER_FRAME
from edge_ids.sensor.packets import Packets
from edge_ids.sensor.windows import Windower
from edge_ids.traffic.attacks import ATTACKS, attack
from edge_ids.traffic.benign import household, uptime_check
from edge_ids.traffic.mixtures import excerpt, hidden, sped_up, together
from edge_ids.traffic.network import Dice
from edge_ids.training.recordings import Recording, labelled_files, read_recordings, split_recordings

_LEFT_OUT = {"Number": "would only tell a quiet link from a busy one"}
_TRAINING_ROWS, _VALIDATION_ROWS = 28_000, 12_000  # half benign, half attacks
_SCENE_WINDOWS, _ROWS_A_SCENE = 100, 25  # neighbouring windows are alike, so more scenes teach more
_GENERATED_HOUSEHOLDS, _GENERATED_ATTACKS, _GENERATED_FRAMES = 60, 120, 1500
_MIN_BENIGN_WINDOWS = 50
_UPTIME_CHECKS = 0.04  # of benign scenes

log = logging.getLogger(__name__)


def load_split(data: Data, options: ReadOptions, taught: Sequence[Column] = ()) -> tuple[Labelled, Labelled]:
    """Training and validation rows. No frame is on both sides, mixtures included."""
    window_frames, labeller = options.window_frames, Labeller(options)
    Windower(window_frames)  # refuses a wrong size before any reading
    columns, left_out = _choose_columns(options, taught)
    files = labelled_files(data, labeller)
    if BENIGN not in files.values():
        found = ", ".join(sorted(set(files.values()))[:6])
        raise EdgeIdsError(
            f"no capture is in a folder named {BENIGN}, and a folder's name is its class (found: {found}). "
            "Name the folder of ordinary traffic with --benign"
        )
    labeller.finish()
    log.info("%s", labeller.summary("capture"))
    recordings = read_recordings(files)
    benign_frames = sum(len(recording.packets) for recording in recordings if recording.label == BENIGN)
    if benign_frames < _MIN_BENIGN_WINDOWS * window_frames:
        raise EdgeIdsError(
            f"the benign captures hold {benign_frames} IP or ARP frames, and training takes at least "
            f"{_MIN_BENIGN_WINDOWS * window_frames}. Capture for longer"
        )
    rng = np.random.default_rng(options.seed)
    generates_attacks = all(recording.label == BENIGN for recording in recordings)
    if generates_attacks:
        log.warning("The captures hold no attack, so generated attacks are mixed in: %s", ", ".join(ATTACKS))
        if options.classes == "binary":
            log.info("With --classes attack, alerts would say which of these it is")
        recordings += [
            Recording(name, str(number), attack(name, rng, _GENERATED_FRAMES))
            for name in ATTACKS
            for number in range(_GENERATED_ATTACKS)
        ]
    log.info("Adding mixtures, sped-up copies, and generated benign calls, backups, streams and pings")
    kinds = {label: labeller.kind_of(label, 0) for label in dict.fromkeys(r.label for r in recordings)}
    names, class_of_kind = name_classes(options.classes, labeller.attacks, labeller.families)
    origin = DataOrigin(
        data_set="captures",
        files=tuple(printable(f"{file.parent.name}/{file.name}") for file in files),
        left_out=left_out,
        benign=options.benign,
        attack_labels=tuple(sorted(kinds.keys() - {BENIGN})),
        generated_attacks=generates_attacks,
    )
    share = min(1.0, (options.max_rows or np.inf) / (_TRAINING_ROWS + _VALIDATION_ROWS))

    def labelled(side: list[Recording], count: int) -> Labelled:
        scenes, half = _Scenes(side, columns, window_frames, rng), round(share * count) // 2
        attacks = sorted({recording.label for recording in side} - {BENIGN})
        parts = {BENIGN: scenes.rows(BENIGN, max(half, 1))}
        parts |= {label: scenes.rows(label, max(half // len(attacks), 1)) for label in attacks}
        labels = np.repeat([class_of_kind[kinds[label]] for label in parts], list(map(len, parts.values())))
        return Labelled(columns, np.concatenate(list(parts.values())), labels, names, window_frames, origin)

    training, validation = split_recordings(recordings, rng)
    return labelled(training, _TRAINING_ROWS), labelled(validation, _VALIDATION_ROWS)


def _choose_columns(
    options: ReadOptions, taught: Sequence[Column]
) -> tuple[tuple[Column, ...], dict[str, str]]:
    """The features, and why each other one is left out."""
    if options.label:
        raise UsageError("--label is for tables; a capture's label is the name of its folder")

    def find(columns: Sequence[Column]) -> list[str]:
        return [FEATURES[position] for position in locate(columns, FEATURES, "a capture's list of features")]

    kept, dropped = (find(list(map(Column, names))) for names in (options.keep, options.drop))
    reasons = {name: why for name, why in _LEFT_OUT.items() if name not in kept}
    reasons |= dict.fromkeys(dropped, "--drop")
    names = find(taught) or [name for name in FEATURES if name not in reasons]
    if clashes := {*kept} - {*names} | {*dropped} & {*names}:
        cause = "a student uses its teacher's columns" if taught else "--keep and --drop both name it"
        raise UsageError(f"{min(clashes)!r} cannot be kept or dropped: {cause}")
    if not names:
        raise UsageError("--drop leaves no feature to learn from")
    # The sensor gives these for one frame, and a table of windows gives their sums.
    columns = tuple(Column(name, divisor="Number" if name in PER_FRAME else None) for name in names)
    return columns, {n: reasons.get(n, "the teacher does not use it") for n in FEATURES if n not in names}


class _Scenes:
    """Short stretches of traffic, drawn from one side's recordings."""

    def __init__(
        self,
        recordings: list[Recording],
        columns: Sequence[Column],
        window_frames: int,
        rng: np.random.Generator,
    ) -> None:
        self._features = [column.name for column in columns]
        self._recordings, self._window_frames = recordings, window_frames
        self._rng, self._dice = rng, Dice(rng)
        self._frames = _SCENE_WINDOWS * window_frames
        self._generated = [
            household(rng, _GENERATED_FRAMES, heavy=n % 4 > 0) for n in range(_GENERATED_HOUSEHOLDS)
        ]

    def rows(self, label: str, count: int) -> np.ndarray:
        found: list[np.ndarray] = []
        while sum(map(len, found)) < count:
            rows = self._benign_rows() if label == BENIGN else self._attack_rows(label)
            found.append(self._rng.permutation(rows)[:_ROWS_A_SCENE])
        return np.concatenate(found)[:count]

    def _benign_rows(self) -> np.ndarray:
        packets = self._background()
        if self._dice.chance(_UPTIME_CHECKS):  # never sped up, which would make it a flood
            pings = uptime_check(self._dice, 2 * self._frames)
            packets = together([pings, packets], self._rng) if self._dice.chance(0.5) else pings
        # A longer stretch than is used gives its last windows a history, as on a running sensor.
        return self._windower().rows([packets])[-_SCENE_WINDOWS:]

    def _attack_rows(self, label: str) -> np.ndarray:
        packets = excerpt(self._draw(label), self._frames, self._rng)
        if self._dice.chance(0.3):
            return self._windower().rows([sped_up(packets, self._dice.pick(1, self._dice.scale(0.001, 100)))])
        mixed, is_attack = hidden(packets, self._background(), self._dice.scale(0.12, 0.9), self._rng)
        windows = list(self._windower().over([mixed[: self._frames]]))
        ends = np.cumsum(np.concatenate([np.diff(part.bounds) for part in windows]))
        # A window that happens to hold none of the attack is neither benign nor a fair example.
        holds_attack = np.diff(np.cumsum(is_attack)[ends - 1], prepend=0) > 0
        return np.concatenate([part.rows for part in windows])[holds_attack]

    def _background(self) -> Packets:
        """One benign recording or several at once, half of the time faster than it was."""
        parts = [
            self._dice.pick(*self._generated) if self._dice.chance(0.3) else self._draw(BENIGN)
            for _ in range(self._dice.pick(1, 1, 2, 5))
        ]
        packets = together([excerpt(part, 2 * self._frames, self._rng) for part in parts], self._rng)
        packets = excerpt(packets, 2 * self._frames, self._rng)
        return sped_up(packets, self._dice.pick(1, self._dice.scale(2, 2000)))

    def _draw(self, label: str) -> Packets:
        """Long recordings come up more often, but not so that one drowns the rest."""
        members = [recording.packets for recording in self._recordings if recording.label == label]
        weights = np.sqrt([len(packets) for packets in members])
        return members[self._rng.choice(len(members), p=weights / weights.sum())]

    def _windower(self) -> Windower:
        return Windower(self._window_frames, self._features)
