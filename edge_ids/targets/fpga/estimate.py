"""Reuse factors for a streamed network, and its size by arithmetic. No tool has confirmed these sums."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any

from edge_ids.targets.fpga.board import RESOURCES, Board
from edge_ids.targets.fpga.hls_project import Network

_BRAM36_BITS = 36 * 1024
_SHIFT_REGISTER_DEPTH = 32
_AROUND_THE_CORE = {"lut": 2000, "ff": 2000, "dsp": 2, "bram36": 8}


@dataclass(frozen=True)
class _Choice:
    reuse: int
    multipliers: int
    cycles: int  # for a row


def fit_to(network: Network, board: Board) -> dict[str, Any]:
    """Set the reuse factors that are fastest within the board's DSP slices. Returns entries of fit.json."""
    options = {layer["name"]: _choices(layer, network.notes[layer["name"]]) for layer in network.layers}
    room = board.room("dsp") - _AROUND_THE_CORE["dsp"]
    # Where no choice fits, the last multipliers saved would cost much time and change nothing.
    fewest = sum(choices[-1].multipliers for choices in options.values())
    room = room if fewest <= room else fewest + room / 4
    for limit in sorted({choice.cycles for choices in options.values() for choice in choices}):
        chosen = {
            name: next((c for c in reversed(choices) if c.cycles <= limit), choices[0])
            for name, choices in options.items()
        }
        if sum(choice.multipliers for choice in chosen.values()) <= room:
            break

    by_origin: dict[str, Counter[str]] = defaultdict(Counter)
    for layer in network.layers:
        name = layer["name"]
        network.layer_settings[name]["ReuseFactor"] = chosen[name].reuse
        by_origin[network.notes[name]["origin"]].update(_resources(layer, network.notes[name], chosen[name]))
    used = {
        name: _AROUND_THE_CORE[name] + sum(costs[name] for costs in by_origin.values()) for name in RESOURCES
    }
    scarcest = max(RESOURCES, key=lambda name: used[name] / board.room(name))
    costliest = max(by_origin, key=lambda origin: by_origin[origin][scarcest])
    return board.judge(used) | {
        "basis": "estimated",
        "counted": (
            f"These are estimates from the layers' sizes. The costliest layer is {costliest!r}, "
            f"with about {by_origin[costliest][scarcest]:,} {RESOURCES[scarcest]}."
        ),
        "costliest_layer": costliest,
        "layers": {origin: dict(costs) for origin, costs in by_origin.items()},
        "estimated_cycles_per_row": max(choice.cycles for choice in chosen.values()),
    }


@cache
def _valid_reuse(inputs: int, outputs: int) -> list[int]:
    from hls4ml.backends import get_backend

    return list(get_backend("Vitis").get_valid_reuse_factors(inputs, outputs))


def _choices(layer: dict[str, Any], notes: dict[str, Any]) -> list[_Choice]:
    """From the fastest to the smallest."""
    kind, channels = layer["class_name"], notes["shape"][-1]
    steps = math.prod(notes["shape_in"][:-1])
    if kind in ("Dense", "Conv1D"):
        size = layer["weight_data"].size
        return [
            _Choice(reuse, size // reuse, steps * reuse) for reuse in _valid_reuse(size // channels, channels)
        ]
    if kind == "LSTM":
        return _lstm_choices(layer["n_in"], channels, steps, notes["bits"])
    if kind in ("BatchNormalization", "Softmax"):
        return [_Choice(reuse, channels // reuse, steps * reuse) for reuse in _valid_reuse(1, channels)]
    multiplies = kind in ("LeakyReLU", "ELU", "HardActivation") or layer.get("op") == "multiply"
    return [_Choice(1, channels * multiplies, steps)]


def _lstm_choices(inputs: int, units: int, steps: int, bits: int) -> list[_Choice]:
    from hls4ml.backends import get_backend

    # The three products of each unit are unrolled whatever the reuse factor.
    unrolled = 3 * units * (1 if bits <= 18 else 2)
    choices = []
    for reuse in _valid_reuse(units, 4 * units):
        input_reuse = get_backend("Vitis").get_closest_reuse_factor(_valid_reuse(inputs, 4 * units), reuse)
        # The input's reuse factor picks the recurrent product's code too, which aborts on a mismatch.
        if (input_reuse <= units) == (reuse <= units):
            multipliers = 4 * units * inputs // input_reuse + 4 * units * units // reuse + unrolled
            choices.append(_Choice(reuse, multipliers, steps * (input_reuse + reuse)))
    return choices


def _resources(layer: dict[str, Any], notes: dict[str, Any], choice: _Choice) -> dict[str, int]:
    kind, bits, channels = layer["class_name"], notes["bits"], notes["shape"][-1]
    weights = sum(value.size for key, value in layer.items() if key.endswith("weight_data"))
    taps = layer["weight_data"].size // layer["weight_data"].shape[-1] if weights else 0
    sums = layer["weight_data"].shape[-1] * (2 if kind == "LSTM" else 1) if weights else 0
    queue = channels * bits * math.ceil(math.prod(notes["shape"][:-1]) / _SHIFT_REGISTER_DEPTH)
    # Accumulators are about twice as wide as the data; a LUT6 selects one of four taps.
    lut = queue + channels * bits + 2 * bits * (sums + choice.multipliers) + taps * bits // 4
    # A table in block RAM serves two readers.
    readers = (
        5 * channels
        if kind == "LSTM"
        else channels
        if layer.get("activation") in ("sigmoid", "tanh", "softmax", "ELU")
        else 0
    )
    memory_bits = weights * min(bits, 18) + math.ceil(readers / 2) * layer.get("table_size", 0) * 18
    flip_flops = bits * (channels + taps + 2 * sums)
    return {
        "lut": lut,
        "ff": flip_flops,
        "dsp": choice.multipliers,
        "bram36": math.ceil(memory_bits / _BRAM36_BITS),
    }
