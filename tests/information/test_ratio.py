import itertools
import pickle

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import ppbandits as ppb
from ppbandits.information import Ratio
from ppbandits.information.gain import nested
from tests.helpers import errors_away, zoo
from tests.information.support import beta_items, coverage, normals, trained, uniform_items


def by_draws(agent, draws=None):
    return Ratio(*nested.regret_and_gain(agent._learner.look(agent.problem.inputs.blank), draws))


@pytest.mark.parametrize(
    ("alpha", "beta", "expected"),
    [
        ([1] * 2, [1] * 2, (0.16667, 0.05663, 0.4905)),
        ([1] * 10, [1] * 10, (0.40909, 0.04258, 3.9308)),
        ([601, 401, 2], [401, 601, 3], (0.05557, 0.00768, 0.4021)),
    ],
)
def test_beta_bernoulli_arms(alpha, beta, expected):
    ratio = ppb.Agent(beta_items(alpha, beta), rng=0).information_ratio()
    for estimate, truth in zip((ratio.regret, ratio.gain, ratio), expected, strict=True):
        assert estimate.value == pytest.approx(truth, rel=0.002)
        assert estimate.low <= truth <= estimate.high
    assert pickle.loads(pickle.dumps(ratio)).gain == ratio.gain


def test_draws_bracket_what_quadrature_gives():
    agent = trained(normals([0, 0.5, 1, 1], minimize=True), 4)
    exact, drawn = agent.information_ratio(), [by_draws(agent, 2000) for _ in range(10)]
    assert exact.high < 1.2 * exact.low
    assert coverage(drawn, exact.value) >= 0.9
    assert np.mean([each.gain.value for each in drawn]) == pytest.approx(exact.gain.value, rel=0.1)


def test_top_ten_of_a_hundred_escapes_the_grouping_trap():
    value, low, high = ppb.Agent(uniform_items(100, ppb.TopM(10)), rng=0).information_ratio()
    assert low <= 37.7 <= high < 45
    assert value == pytest.approx(37.7, rel=0.1)


def brute_force_gain(items, m, sees):
    """For uniform Bernoulli items, where by symmetry any one action will do."""
    rates = np.random.default_rng(0).random((200_000, items))
    best = np.argsort(-rates)[:, :m] @ items ** np.arange(m)
    joint = {}
    for outcome in itertools.product((0, 1), repeat=items):
        chance = np.where(outcome, rates, 1 - rates).prod(axis=1)
        joint[sees(outcome)] = joint.get(sees(outcome), 0) + np.bincount(best, chance) / len(rates)
    joint = np.array(list(joint.values()))
    return special.rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()


@pytest.mark.parametrize(
    ("feedback", "sees"),
    [
        ("semi", lambda y: y[:2]),
        ("full", lambda y: y),
        ("cascade", lambda y: y[: 2 - y[0]]),
        (lambda chosen, outcomes: chosen[:1], lambda y: y[:1]),
    ],
)
def test_the_gain_comes_from_all_that_is_seen(feedback, sees):
    gain = ppb.Agent(uniform_items(4, ppb.Ranking(2), feedback), rng=0).information_ratio().gain
    assert gain.low <= brute_force_gain(4, 2, sees) <= gain.high < 1.4 * gain.low


def test_the_summed_gain_is_the_mean_fall_in_entropy():
    options = {"measures": ("entropy", "information_ratio"), "checkpoints": range(6), "rng": 0}
    result = ppb.simulate(uniform_items(3), horizon=5, runs=70, **options).isel(policy=0)
    entropy = result["entropy"].to_numpy()
    gains = result["information_gain"].to_numpy()[:, :-1].sum(axis=1)
    falls = entropy[:, 0] - entropy[:, -1]
    assert errors_away(gains - falls, 0) < 3
    assert errors_away(2 * gains - falls, 0) > 3  # a planted bug


def test_a_known_optimum_has_the_ratio_zero():
    for actions in None, ppb.TopM(2):
        ratio = ppb.Agent(normals([0, 50, 100], actions=actions), rng=0).information_ratio()
        assert ratio[:2] == ratio.regret[:2] == ratio.gain[:2] == (0, 0)
    assert 0 < ratio.gain.high < 0.01


def test_a_context_is_used():
    agent = ppb.Agent(zoo("linear", arms=2, features=2, contextual=True), rng=0)
    # The expected maximum of two independent N(0, 10) variables.
    loss = agent.recommend({"x": np.eye(2)}).expected_loss
    assert loss == pytest.approx(np.sqrt(10 / np.pi), rel=0.03)
    assert agent.information_ratio({"x": np.eye(2)}, available=[1]).value == 0


def test_heavy_tails_do_not_mislead_the_expected_regret_or_the_recommendation():
    means, sds = np.array([0.0, 2.0]), np.array([3.5, 2.0])
    with pm.Model() as model:
        pm.LogNormal("y", pm.Normal("mu", means, sds), 0.1)
    agent, gap = ppb.Agent(ppb.Problem(model, "y"), rng=0), np.hypot(*sds)
    each = np.exp(means + sds**2 / 2 + 0.005)
    best = each @ stats.norm.cdf((means - means[::-1] + sds**2) / gap)
    _, low, high = agent.information_ratio().regret
    assert low < best - each @ stats.norm.cdf((means - means[::-1]) / gap) < high
    assert {agent.recommend().action for _ in range(10)} == {0}
