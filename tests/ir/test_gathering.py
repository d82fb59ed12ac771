import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge_ids.ir import graph
from edge_ids.ir.folding import fold
from edge_ids.ir.gathering import gathered, joined, places_of
from edge_ids.ir.interpreter import run
from edge_ids.ir.lowering import lower

STEPS, CHANNELS = 4, 3
ROWS = graph.Input("input", [], (STEPS, CHANNELS))


def layers():
    random, shape = np.random.default_rng(0).normal, ROWS.shape
    linear = graph.Linear(
        "linear", [ROWS], shape, random(size=(1, CHANNELS, CHANNELS)), random(size=CHANNELS)
    )
    scaled = graph.PerChannel("scaled", [linear], shape, random(size=(1, CHANNELS)), random(size=CHANNELS))
    weights = random(size=(2 * CHANNELS, CHANNELS)), random(size=CHANNELS)
    recurrent = [
        graph.SimpleRnn("rnn", [ROWS], shape, *weights, "tanh", "tanh", reads, writes)
        for reads in (False, True)
        for writes in (False, True)
    ]
    return [ROWS, linear, scaled, *recurrent, joined(recurrent[::3], 1), joined([scaled, ROWS, linear], 0)]


@st.composite
def picks(draw):
    """A layer, and some of its steps and channels: in any order, perhaps repeated or transposed."""
    node = draw(st.sampled_from(layers()))
    steps, channels = (
        draw(st.just(list(range(length))) | st.lists(st.integers(0, length - 1), min_size=1, max_size=length))
        for length in node.shape
    )
    places = places_of(node)[np.ix_(steps, channels)]
    return node, draw(st.sampled_from([places, places.T, places.ravel(), places.T.ravel()]))


@given(picks())
def test_a_rearranged_layer_gives_the_values_that_numpy_picks(pick):
    (node, places), rows = pick, np.random.default_rng(0).normal(size=(5, ROWS.size))
    found = gathered(node, places)
    assert found.shape == places.shape
    np.testing.assert_allclose(run(lower(found), rows), run(lower(node), rows)[:, places.ravel()], atol=1e-9)


def test_two_transposes_cancel():
    across = gathered(ROWS, places_of(ROWS).T)
    back = graph.Gather("back", [across], ROWS.shape, places_of(across).T)
    assert isinstance(fold(back), graph.Input)
