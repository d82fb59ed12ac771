"""The newer layers on the FPGA, and an ONNX model's way through a model folder."""

import numpy as np
import pytest

from edge_ids.frontends.keras_reader import read_network
from edge_ids.ir import interpreter
from edge_ids.ir.folding import fold
from edge_ids.ir.lowering import lower
from edge_ids.targets.fpga.hls import project
from edge_ids.targets.fpga.hls.layers import require_supported
from edge_ids.targets.fpga.hls.network import UnsupportedLayerError
from edge_ids.targets.fpga.hls.precision import Precision
from tests.fpga.test_layers import written
from tests.frontends.test_keras_layers import BODIES, MASKED, L, chain, network_of


def test_hls4mls_gru_permute_and_repeat_follow_the_graph(tmp_path):
    def body(x):
        x = chain(
            L.SeparableConv1D(3, 3), L.Permute((2, 1)), L.Bidirectional(L.GRU(2, return_sequences=True))
        )(x)
        summary = chain(L.GRU(4), L.RepeatVector(3))(x)
        return L.Multiply()([L.Subtract()([x, summary]), L.Dense(1)(x)])

    output = fold(read_network(network_of(body, (8, 1), outputs=1)))
    shell, _, rows, inputs, _ = written(output, Precision(14, 18), tmp_path / "hls")
    found, expected = (
        project.hls_backend(shell, tmp_path / "hls").infer(rows)[0],
        interpreter.run(lower(output), inputs),
    )
    assert np.abs(found - expected[:, 0]).mean() < 0.05 * expected.std()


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
