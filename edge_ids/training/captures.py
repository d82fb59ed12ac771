"""Folders of captures to the labelled rows that a model is trained or scored on."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edge_ids.data.labelled import Labelled
from edge_ids.runtime.columns import Column, value_key
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.limits import MAX_CLASSES, require_at_most
from edge_ids.runtime.manifest import BENIGN, BINARY_CLASSES, Manifest
from edge_ids.runtime.origin import DataOrigin
from edge_ids.sensor.capture import read_leniently
from edge_ids.sensor.decode import Tally
from edge_ids.sensor.features import FEATURES
from edge_ids.sensor.packets import Packets
from edge_ids.sensor.windows import Windower
from edge_ids.traffic.attacks import ATTACKS, attack
from edge_ids.traffic.benign import household, uptime_check
from edge_ids.traffic.mixtures import excerpt, hidden, sped_up, together
from edge_ids.traffic.network import Dice
from edge_ids.training.recordings import SCHEMA, Recording, labelled_files, read_recordings, split_recordings

# `Number` would only tell a quiet link from a busy one.
COLUMNS = tuple(Column(name, divisor=SCHEMA.divisor(name)) for name in FEATURES if name != "Number")
_TRAINING_ROWS, _VALIDATION_ROWS = 28_000, 12_000  # half benign, half attacks
_SCENE_WINDOWS, _ROWS_A_SCENE = 100, 25  # neighbouring windows are alike, so more scenes teach more
_GENERATED_HOUSEHOLDS, _GENERATED_ATTACKS, _GENERATED_FRAMES = 60, 120, 1500
_MIN_BENIGN_WINDOWS = 50
_UPTIME_CHECKS = 0.04  # of benign scenes

log = logging.getLogger(__name__)


def load_split(
    paths: Sequence[Path], classes: str, seed: int, window_frames: int, benign: str | None = None
) -> tuple[Labelled, Labelled]:
    """Training and validation rows. No frame is on both sides, mixtures included."""
    Windower(window_frames)  # refuses a wrong size before any reading
    files = labelled_files(paths, benign)
    if BENIGN not in files.values():
        found = ", ".join(sorted(set(files.values()))[:6])
        raise EdgeIdsError(
            f"no capture is in a folder named {BENIGN}, and a folder's name is its class (found: {found}). "
            "Name the folder of ordinary traffic with --benign"
        )
    recordings = read_recordings(files)
    benign_frames = sum(len(recording.packets) for recording in recordings if recording.label == BENIGN)
    if benign_frames < _MIN_BENIGN_WINDOWS * window_frames:
        raise EdgeIdsError(
            f"the benign captures hold {benign_frames} IP or ARP frames, and training takes at least "
            f"{_MIN_BENIGN_WINDOWS * window_frames}. Capture for longer"
        )
    rng = np.random.default_rng(seed)
    generates_attacks = all(recording.label == BENIGN for recording in recordings)
    if generates_attacks:
        log.warning("The captures hold no attack, so generated attacks are mixed in: %s", ", ".join(ATTACKS))
        if classes == "binary":
            log.info("With --classes attack, alerts would say which of these it is")
        recordings += [
            Recording(name, str(number), attack(name, rng, _GENERATED_FRAMES))
            for name in ATTACKS
            for number in range(_GENERATED_ATTACKS)
        ]
    log.info("Adding mixtures, sped-up copies, and generated benign calls, backups, streams and pings")
    name_of = _namer(classes)
    attack_names = sorted({name_of(r.label) for r in recordings if r.label != BENIGN}, key=value_key)
    require_at_most(len(attack_names) + 1, MAX_CLASSES, "classes", "Use --classes binary")
    names = (BENIGN, *attack_names)
    origin = {
        "data_set": "captures",
        "files": [f"{file.parent.name}/{file.name}" for file in files],
        "generated_attacks": generates_attacks,
        "benign": benign,
        "attack_labels": sorted({recording.label for recording in recordings} - {BENIGN}),
    }

    def labelled(side: list[Recording], count: int) -> Labelled:
        scenes = _Scenes(side, window_frames, rng)
        labels = sorted({recording.label for recording in side} - {BENIGN})
        parts = [(0, scenes.rows(BENIGN, count // 2))]
        parts += [
            (names.index(name_of(label)), scenes.rows(label, count // 2 // len(labels))) for label in labels
        ]
        return _labelled(COLUMNS, parts, names, window_frames, origin)

    training, validation = split_recordings(recordings, rng)
    return labelled(training, _TRAINING_ROWS), labelled(validation, _VALIDATION_ROWS)


def load_labelled(paths: Sequence[Path], manifest: Manifest, benign: str | None = None) -> Labelled:
    """Every window as it was captured. Classes that the model lacks come after its own."""
    Windower.for_model(manifest)
    names, parts, tally = list(manifest.classes), [], Tally()
    files = labelled_files(paths, benign)
    for path, label in files.items():
        keys = [value_key(name) for name in names]
        if label != BENIGN and manifest.classes == BINARY_CLASSES:
            label = BINARY_CLASSES[1]
        elif value_key(label) not in keys and value_key(SCHEMA.family(label)) in keys:
            label = SCHEMA.family(label)
        if value_key(label) not in keys:
            names.append(label)
        rows = Windower.for_model(manifest).rows(read_leniently(path, tally))
        parts.append(([*keys, value_key(label)].index(value_key(label)), rows))
    log.info("Read %s", tally)
    if not any(len(rows) for _, rows in parts):
        raise EdgeIdsError("the captures hold no IP or ARP frame")
    origin = {"attack_labels": sorted({label for label in files.values() if not SCHEMA.knows(label)})}
    return _labelled(manifest.columns, parts, tuple(names), manifest.window_frames, origin)


def _namer(classes: str) -> Callable[[str], str]:
    return {"binary": lambda _: BINARY_CLASSES[1], "family": SCHEMA.family, "attack": SCHEMA.attack_name}[
        classes
    ]


def _labelled(
    columns: tuple[Column, ...],
    parts: Sequence[tuple[int, np.ndarray]],
    names: tuple[str, ...],
    window_frames: int | None,
    origin: dict[str, Any],
) -> Labelled:
    labels = np.concatenate([np.full(len(rows), label) for label, rows in parts])
    return Labelled(
        columns,
        np.concatenate([rows for _, rows in parts]),
        labels,
        names,
        window_frames,
        DataOrigin.from_json(origin),
    )


class _Scenes:
    """Short stretches of traffic, drawn from one side's recordings."""

    def __init__(self, recordings: list[Recording], window_frames: int, rng: np.random.Generator) -> None:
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
        return Windower(self._window_frames, [column.name for column in COLUMNS])
