"""Floods, scans and ARP spoofing. Each call draws its own hosts, rate and packet shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edge_ids.sensor import packets as p
from edge_ids.sensor.packets import Packets
from edge_ids.traffic.network import GATEWAY, Dice, arp, build

_SERVICES = (80, 443, 22, 23, 53, 554, 1883, 8080)
_REFLECTORS = (53, 123, 161, 389, 1900, 11211)


def _crowd(dice: Dice, count: int, hosts: int) -> dict[str, np.ndarray]:
    """Sources drawn from so many hosts; a lone one may be a device of the home."""
    if hosts == 1 and dice.chance(0.5):
        return {"src": np.full(count, GATEWAY + 50), "ttl": np.full(count, dice.pick(64, 128, 255))}
    which = dice.rng.integers(hosts, size=count)
    ttl = dice.ttl(hosts) if dice.chance(0.6) else np.full(hosts, dice.ttl())
    return {"src": dice.outside(hosts)[which], "ttl": ttl[which]}


def _flood(dice: Dice, count: int, protocol: int, victim: int, length: Any, **fields: Any) -> Packets:
    crowd = _crowd(dice, count, dice.pick(1, int(dice.scale(3, 200)), 20 * count, 20 * count))
    if protocol != p.ICMP:
        ports = {
            "src_port": dice.port(dice.pick(count, count, None)),
            "dst_port": dice.pick(*_SERVICES, dice.port(count)),
        }
        fields = ports | fields
    return build(
        dice.times(0, count, dice.scale(50, 200_000)), protocol, dst=victim, length=length, **crowd | fields
    )


def _answered(dice: Dice, sent: Packets, share: float | None = None, **changes: int) -> Packets:
    """The target answers this share of them; by default some, half of the time."""
    if share is None and dice.chance(0.5):
        return sent
    back = sent[np.flatnonzero(dice.rng.random(len(sent)) < (share or dice.scale(0.05, 1)))]
    back.src, back.dst, back.src_port, back.dst_port = back.dst, back.src, back.dst_port, back.src_port
    back.time_ns += 1000 * int(dice.scale(10, 2000))
    for name, value in {"ttl": 64, **changes}.items():
        getattr(back, name)[:] = value
    return Packets.join([sent, back]).in_time_order()[: len(sent)]


def syn_flood(dice: Dice, count: int, victim: int) -> Packets:
    sent = _flood(dice, count, p.TCP, victim, 0, flags=p.SYN, header_bytes=dice.pick(20, 20, 24, 32, 40))
    return _answered(dice, sent, flags=dice.pick(p.SYN | p.ACK, p.RST | p.ACK))


def udp_flood(dice: Dice, count: int, victim: int) -> Packets:
    length = dice.pick(60, dice.scale(60, 1514), dice.rng.integers(60, 1514, count))
    one_socket = {**_crowd(dice, count, 1), "src_port": dice.port(), "dst_port": dice.port()}
    sent = _flood(dice, count, p.UDP, victim, length, **(one_socket if dice.chance(0.3) else {}))
    # A closed port says so now and then, which makes the two hosts look like a conversation.
    unreachable = {"protocol": p.ICMP, "header_bytes": 0, "src_port": 0, "dst_port": 0, "length": 590}
    return _answered(dice, sent, dice.scale(0.002, 0.05), **unreachable) if dice.chance(0.6) else sent


def icmp_flood(dice: Dice, count: int, victim: int) -> Packets:
    length = dice.pick(60, 98, dice.scale(60, 1514))
    if dice.chance(0.4):  # `ping -f`: one host, and every request is answered
        return _answered(dice, _flood(dice, count, p.ICMP, victim, length, **_crowd(dice, count, 1)), 1)
    return _answered(dice, _flood(dice, count, p.ICMP, victim, length))


def amplification(dice: Dice, count: int, victim: int) -> Packets:
    """Answers from many servers to questions that the victim never asked."""
    fields = {**_crowd(dice, count, int(dice.scale(20, 5000))), "dst_port": dice.port(dice.pick(count, None))}
    if dice.chance(0.25):
        fields |= {
            "flags": p.SYN | p.ACK,
            "header_bytes": dice.pick(20, 24, 40),
            "src_port": dice.pick(80, 443),
        }
        return _flood(dice, count, p.TCP, victim, 0, **fields)
    length = dice.rng.uniform(dice.pick(0.1, 0.8, 1), 1, count) * dice.pick(1514, dice.scale(100, 1514))
    packets = _flood(dice, count, p.UDP, victim, length, src_port=dice.pick(*_REFLECTORS), **fields)
    if dice.chance(0.4):
        packets.fragment[:] = dice.rng.random(count) < 0.9
        later = packets.fragment & (dice.rng.random(count) < 0.6)
        packets.header_bytes[later] = packets.src_port[later] = packets.dst_port[later] = 0
    return packets


def scan(dice: Dice, count: int, victim: int) -> Packets:
    """Of the victim's ports, or of one port on many hosts."""
    sweep = dice.pick(GATEWAY + dice.rng.integers(1, 250, count), dice.outside(count)), dice.pick(*_SERVICES)
    dst, dst_port = (
        sweep if dice.chance(0.4) else (victim, dice.rng.integers(1, dice.pick(1024, 65536), count))
    )
    fields = {
        **_crowd(dice, count, 1),
        "src_port": dice.port(dice.pick(count, None, None)),
        "dst_port": dst_port,
    }
    seconds = dice.times(0, count, dice.scale(10, 20_000))
    if dice.chance(0.3):
        return build(seconds, p.UDP, dst=dst, length=dice.scale(40, 120), **fields)
    flags = dice.pick(*[p.SYN] * 5, p.FIN, p.ACK, p.FIN | p.PSH | p.URG, 0)
    sent = build(seconds, p.TCP, dst=dst, length=0, flags=flags, header_bytes=dice.pick(20, 24, 40), **fields)
    return _answered(dice, sent, flags=p.RST | p.ACK, header_bytes=20, length=60)


def arp_spoofing(dice: Dice, count: int, victim: int) -> Packets:
    """A device tells the victim that it is the gateway, and may tell the gateway that it is the victim."""
    to_victim = dice.rng.random(count) < dice.pick(1, 0.7)
    src, dst = np.where(to_victim, GATEWAY, victim), np.where(to_victim, victim, GATEWAY)
    return arp(dice.times(0, count, dice.scale(2, 200)), src, dst, True, sender=GATEWAY + 50)


ATTACKS: dict[str, Callable[[Dice, int, int], Packets]] = {
    "syn-flood": syn_flood,
    "udp-flood": udp_flood,
    "icmp-flood": icmp_flood,
    "amplification": amplification,
    "scan": scan,
    "arp-spoofing": arp_spoofing,
}


def attack(name: str, rng: np.random.Generator, count: int, victim: int | None = None) -> Packets:
    dice = Dice(rng)
    return ATTACKS[name](dice, count, dice.device() if victim is None else victim)
