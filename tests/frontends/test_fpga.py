"""The rarer layers on the FPGA: on its engine, and in an hls4ml project."""

import numpy as np
import pytest

from edge_ids.frontends.keras_reader import read_network
from edge_ids.ir import interpreter
from edge_ids.ir.folding import fold
from edge_ids.ir.lowering import lower
from edge_ids.runtime.edges import exact_edges
from edge_ids.targets.fpga.engine.compiler import compile_program
from edge_ids.targets.fpga.hls import project
from edge_ids.targets.fpga.hls.layers import require_supported
from edge_ids.targets.fpga.hls.network import UnsupportedLayerError
from edge_ids.targets.fpga.hls.precision import Precision
from edge_ids.targets.fpga.tools import VERILATOR
from tests.engine.rig import FULL, Rig, expected
from tests.fpga.test_layers import written
from tests.frontends.comparing import unchanged
from tests.frontends.test_keras_layers import BODIES, MASKED, L, chain, masked_inputs, network_of
from tests.ir.programs import quantized

NOT_ON_THE_ENGINE = {
    "softmax over steps",
    "attention",
    "concat attention",
    "additive attention",
    "causal attention",
    "transformer",
}
ON_THE_ENGINE = {name: body for name, body in BODIES.items() if name not in NOT_ON_THE_ENGINE}
ON_THE_ENGINE |= {f"masked {name}": lambda x, make=make: chain(*make())(x) for name, make in MASKED.items()}


@pytest.fixture(scope="module")
def rig():
    if not VERILATOR.find():
        pytest.skip("needs Verilator: run scripts/setup-tools.sh")
    return Rig(FULL)


@pytest.mark.parametrize("name", ON_THE_ENGINE)
def test_the_engine_gives_the_interpreters_bits(rig, name):
    rows = masked_inputs(-1.5 if "another" in name else 0).reshape(-1, 18)
    model = quantized(lower(read_network(network_of(ON_THE_ENGINE[name]))), unchanged(18), rows)
    for may_unroll in (True, False):
        compiled = compile_program(model.program, exact_edges(model.encoder), 18, "gate", FULL, may_unroll)
        rig.engine.load(compiled.image)
        assert rig.results(rows[:6]) == expected(model.program, model.encoder.encode(rows[:6]))


def test_hls4mls_gru_permute_and_repeat_follow_the_graph(tmp_path):
    def body(x):
        x = chain(
            L.SeparableConv1D(3, 3), L.Permute((2, 1)), L.Bidirectional(L.GRU(2, return_sequences=True))
        )(x)
        summary = chain(L.GRU(4), L.RepeatVector(3))(x)
        return L.Multiply()([L.Subtract()([x, summary]), L.Dense(1)(x)])

    output = fold(read_network(network_of(body, (8, 1), outputs=1)))
    shell, _, rows, inputs, _ = written(output, Precision(14, 18), tmp_path / "hls")
    found, wanted = (
        project.hls_backend(shell, tmp_path / "hls").infer(rows)[0],
        interpreter.run(lower(output), inputs),
    )
    assert np.abs(found - wanted[:, 0]).mean() < 0.05 * wanted.std()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (BODIES["gru"], "GRU needs reset_after"),
        (BODIES["simple rnn"], "no layer for the simple RNN"),
        (BODIES["layer norm"], "no layer for the normalization"),
        (BODIES["attention"], "no layer for the attention"),
        (lambda x: chain(*MASKED["lstm"]())(x), "no layer for the mask"),
    ],
)
def test_what_hls4ml_lacks_is_named(body, reason):
    with pytest.raises(UnsupportedLayerError, match=reason):
        require_supported(fold(read_network(network_of(body))))
