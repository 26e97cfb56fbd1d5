import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import ppbandits as ppb
from tests.helpers import zoo

NAMES = ["_first", "$5 or $\\bad", "plain"]


@pytest.fixture(scope="module")
def result():
    measures = "entropy", "information_ratio", "probabilities"
    policies = dict(zip(NAMES, [ppb.Thompson(), ppb.UCB(), ppb.UCB(1)], strict=True))
    options = {"horizon": 20, "runs": 2, "checkpoints": [0, 20], "rng": 0}
    return ppb.simulate(zoo("bernoulli"), policies, measures=measures, **options)


@pytest.fixture
def ax():
    figure, axes = plt.subplots()
    yield axes
    figure.canvas.draw()  # fails if a name is read as mathematics
    plt.close(figure)


@pytest.mark.parametrize("name", ["regret", "entropy", "information_ratio"])
def test_curves_are_means_and_names_stay_text(result, ax, name):
    assert getattr(ppb, f"plot_{name}")(result, ax) is ax
    assert [text.get_text() for text in ax.get_legend().get_texts()] == NAMES
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], result[name].mean("run"))


def test_a_bound_is_drawn(result, ax):
    bound = ppb.regret_bound(zoo("bernoulli"), 20)
    assert ppb.plot_regret(result, ax, bounds=bound).lines[-1].get_ydata()[-1] == pytest.approx(
        bound.value
    )


def test_probabilities_start_even(result, ax):
    ppb.plot_probabilities(result, ax, policy=NAMES[1], top=4)
    assert [line.get_ydata()[0] for line in ax.lines] == pytest.approx([0.1] * 4, abs=0.02)


def test_a_graphs_edges_carry_their_probabilities(ax):
    ppb.plot_graph(ppb.Agent(zoo("bridge"), rng=0), ax)
    # Every route has 20 edges, and the least likely edges are left grey.
    assert ax.collections[1].get_array().sum() == pytest.approx(20, abs=0.01)


def test_a_missing_measure_is_named(result):
    with pytest.raises(ppb.BanditError, match="measures="):
        ppb.plot_entropy(result.drop_vars("entropy"))


def test_bands_are_as_wide_as_the_doubt():
    dims, coords = ("policy", "run", "round"), {"policy": ["p"], "round": [1, 2]}
    result = xr.Dataset({"regret": (dims, [[[0.0, 0.0], [0.0, 2.0]]])}, coords)
    (band,) = ppb.plot_regret(result).collections
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(1 + 12.706, abs=1e-3)
    for end, value in ("", 2.0), ("_low", 1.0), ("_high", np.inf):
        result[f"information_ratio{end}"] = (*dims[:2], "checkpoint"), np.full((1, 2, 2), value)
    ax = ppb.plot_information_ratio(result)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == ax.get_ylim()[1] > 2
