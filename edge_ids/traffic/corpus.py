"""Folders of generated captures, laid out as `train` and `evaluate` take them."""

from pathlib import Path

import numpy as np

from edge_ids.runtime.manifest import BENIGN
from edge_ids.sensor.packets import SECOND_NS, Packets
from edge_ids.traffic.attacks import ATTACKS, attack
from edge_ids.traffic.benign import household
from edge_ids.traffic.mixtures import hidden, sped_up
from edge_ids.traffic.network import GATEWAY, START_NS
from edge_ids.traffic.wire import write_pcap

_SNAP_BYTES = 96
_FRAMES = 1200
_HOUSEHOLDS_PER_ATTACK = 3


def write_labelled(folder: Path, rng: np.random.Generator, runs: int, *, mixed: bool) -> None:
    """`runs` captures of each attack. With `mixed`, 10 to 80% of their frames are benign."""
    for name in (BENIGN, *ATTACKS):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(runs * (_HOUSEHOLDS_PER_ATTACK if name == BENIGN else 1)):
            packets = household(rng, _FRAMES, heavy=number % 2 == 1)
            if name != BENIGN:
                pure = attack(name, rng, _FRAMES // 2)
                packets = hidden(pure, packets, rng.uniform(0.2, 0.9), rng)[0] if mixed else pure
            # Names that differ in more than a final number are split as separate devices.
            write_pcap(folder / name / f"{number:02d}-generated.pcap", [packets], _SNAP_BYTES)


def write_story(path: Path, rng: np.random.Generator) -> None:
    """One capture in which ordinary traffic and each attack take turns."""
    parts: list[Packets] = []
    for number, name in enumerate(ATTACKS):
        mixed, _ = hidden(
            attack(name, rng, _FRAMES, GATEWAY + 10 + number), household(rng, _FRAMES), 0.5, rng
        )
        for packets in (household(rng, 2 * _FRAMES, heavy=True), mixed):
            parts.append(sped_up(packets, 1, int(parts[-1].time_ns[-1]) + SECOND_NS if parts else START_NS))
    write_pcap(path, parts, _SNAP_BYTES)
