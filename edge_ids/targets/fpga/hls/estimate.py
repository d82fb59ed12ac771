"""Reuse factors for a streamed network, and its size by arithmetic. No tool has confirmed these sums."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any

from edge_ids.targets.fpga.board import Board
from edge_ids.targets.fpga.hls.network import LayerNotes, Network
from edge_ids.targets.fpga.shell import Shell

_GATES = {"LSTM": 4, "GRU": 3}
_BRAM36_BITS = 36 * 1024
_SHIFT_REGISTER_DEPTH = 32
_SHELL = {"lut": 1000, "ff": 1000}


@dataclass(frozen=True)
class _Choice:
    reuse: int
    multipliers: int
    cycles: int  # for a row


@dataclass(frozen=True)
class Estimate:
    reuse: dict[str, int]  # for each of the network's layers
    used: dict[str, float]
    layers: dict[str, dict[str, int]]  # what each of the model's layers uses
    costliest_layer: str  # in the resource that is scarcest
    cycles_per_row: int


def choose_reuse(network: Network, shell: Shell, weight_bits: int, board: Board) -> Estimate:
    """The fastest reuse factors with which the design is likely to fit, or else nearly the smallest."""
    options = {layer["name"]: _choices(layer, network.notes[layer["name"]]) for layer in network.layers}
    # Each of the encoder's memories comes twice, and takes whole halves of a block RAM.
    bits = (width * words.shape[1] << shell.pair_bits for width, words in shell.encoder.memories().values())
    around = Counter(_SHELL | {"bram36": sum(math.ceil(2 * count / _BRAM36_BITS) for count in bits)})

    def within(cycles: int) -> Estimate:
        chosen = {
            name: next((c for c in reversed(choices) if c.cycles <= cycles), choices[0])
            for name, choices in options.items()
        }
        layers: dict[str, Counter[str]] = defaultdict(Counter)
        for layer in network.layers:
            notes = network.notes[layer["name"]]
            layers[notes.origin].update(_resources(layer, notes, chosen[layer["name"]], weight_bits))
        total = sum(layers.values(), around)
        scarcest = max(board.resources, key=lambda name: total[name] / board.room(name))
        return Estimate(
            {name: choice.reuse for name, choice in chosen.items()},
            {name: total[name] for name in board.resources},
            {origin: dict(costs) for origin, costs in layers.items()},
            max(layers, key=lambda origin: layers[origin][scarcest]),
            max(choice.cycles for choice in chosen.values()),
        )

    estimates = [within(n) for n in sorted({c.cycles for choices in options.values() for c in choices})]
    # Where nothing fits, the last multipliers saved would cost much time and change nothing.
    few = estimates[-1].used["dsp"] + board.room("dsp") / 4
    fitting = (estimate for estimate in estimates if not board.excess(estimate.used))
    return next(fitting, None) or next(estimate for estimate in estimates if estimate.used["dsp"] <= few)


@cache
def _valid_reuse(inputs: int, outputs: int) -> list[int]:
    from hls4ml.backends import get_backend

    return list(get_backend("Vitis").get_valid_reuse_factors(inputs, outputs))


def _choices(layer: dict[str, Any], notes: LayerNotes) -> list[_Choice]:
    """From the fastest to the smallest."""
    kind, channels = layer["class_name"], notes.shape[-1]
    steps = math.prod(notes.shape_in[:-1])
    if kind in ("Dense", "Conv1D"):
        size = layer["weight_data"].size
        return [
            _Choice(reuse, size // reuse, steps * reuse) for reuse in _valid_reuse(size // channels, channels)
        ]
    if kind in _GATES:
        return _recurrent_choices(_GATES[kind], layer["n_in"], channels, steps, notes.bits)
    if kind in ("BatchNormalization", "Softmax"):
        return [_Choice(reuse, channels // reuse, steps * reuse) for reuse in _valid_reuse(1, channels)]
    multiplies = kind in ("LeakyReLU", "ELU", "HardActivation") or layer.get("op") == "multiply"
    return [_Choice(1, channels * multiplies, steps)]


def _recurrent_choices(gates: int, inputs: int, units: int, steps: int, bits: int) -> list[_Choice]:
    from hls4ml.backends import get_backend

    # The three products of each unit are unrolled whatever the reuse factor.
    unrolled = 3 * units * (1 if bits <= 18 else 2)
    choices = []
    for reuse in _valid_reuse(units, gates * units):
        input_reuse = get_backend("Vitis").get_closest_reuse_factor(
            _valid_reuse(inputs, gates * units), reuse
        )
        # The input's reuse factor picks the recurrent product's code too, which aborts on a mismatch.
        if (input_reuse <= units) == (reuse <= units):
            multipliers = gates * units * inputs // input_reuse + gates * units * units // reuse + unrolled
            choices.append(_Choice(reuse, multipliers, steps * (input_reuse + reuse)))
    return choices


def _resources(layer: dict[str, Any], notes: LayerNotes, choice: _Choice, weight_bits: int) -> dict[str, int]:
    kind, bits, channels = layer["class_name"], notes.bits, notes.shape[-1]
    weights = sum(value.size for key, value in layer.items() if key.endswith("weight_data"))
    taps = layer["weight_data"].size // layer["weight_data"].shape[-1] if weights else 0
    sums = layer["weight_data"].shape[-1] * (2 if kind in _GATES else 1) if weights else 0
    queue = channels * bits * math.ceil(math.prod(notes.shape[:-1]) / _SHIFT_REGISTER_DEPTH)
    # A sum is about as wide as a product; a LUT6 selects one of four taps.
    lut = queue + channels * bits + (bits + weight_bits) * (sums + choice.multipliers) + taps * bits // 4
    # A table in block RAM serves two readers.
    readers = (
        (_GATES[kind] + (kind == "LSTM")) * channels  # an LSTM's cell has a table too
        if kind in _GATES
        else channels
        if layer.get("activation") in ("sigmoid", "tanh", "softmax", "ELU")
        else 0
    )
    memory_bits = weights * weight_bits + math.ceil(readers / 2) * layer.get("table_size", 0) * 18
    flip_flops = bits * (channels + taps) + (bits + weight_bits) * sums
    return {
        "lut": lut,
        "ff": flip_flops,
        "dsp": choice.multipliers,
        "bram36": math.ceil(memory_bits / _BRAM36_BITS),
    }
