import numpy as np
import pymc as pm
import pytest

import ppbandits as ppb
from tests.helpers import regrets, zoo
from tests.information.support import beta_items, log_choose, normals, uniform_items


def test_the_rows_of_the_table():
    worst = ppb.regret_bound(uniform_items(10), 1000)
    assert worst.value == pytest.approx(np.sqrt(5 * np.log(10) * 1000))
    assert worst.at([0, 250]) == pytest.approx([0, worst.value / 2])
    assert "Γ = 5" in repr(worst) and "range of 1" in repr(worst)
    assert ppb.regret_bound(uniform_items(10, feedback="full"), 10).gamma == 0.5
    semi = ppb.regret_bound(uniform_items(100, ppb.TopM(10)), 10)
    assert (semi.gamma, semi.entropy) == pytest.approx((50, log_choose(100, 10)))
    assert ppb.regret_bound(normals([0] * 10, 2.0), 10).gamma == pytest.approx(2 * 10 * (4 + 1))


def test_the_linear_row_takes_the_largest_predictive_variance():
    features = zoo("linear").spec.model["x"].eval()
    variance = 10 * (features**2).sum(axis=1).max() + 1
    assert ppb.regret_bound(zoo("linear"), 10).gamma == pytest.approx(2 * 5 * variance)


def test_a_correlated_prior_does_not_get_the_semi_bandit_row():
    bound = ppb.regret_bound(normals([0] * 6, actions=ppb.TopM(4), pick=np.arange(12) // 2), 10)
    # The widest reward is two pairs of twins, each with variance 4, and four noises.
    assert (bound.label, bound.gamma) == ("linear bound", pytest.approx(2 * 6 * (8 + 4)))


def test_a_total_that_the_model_writes_out_counts_as_the_reward():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2, shape=6)
        action = pm.Data("action", np.zeros(6))
        pm.Normal("total", action @ mu, 1)
    bound = ppb.regret_bound(ppb.Problem(model, "total", ppb.TopM(3), score="mu"), 10)
    assert (bound.label, bound.gamma) == ("linear bound", pytest.approx(2 * 6 * (3 * 4 + 1)))
    ball = ppb.regret_bound(zoo("linear_ball", dimensions=2), 10**6)
    assert ball.gamma == pytest.approx(2 * 2 * 2) and "rounded" in repr(ball)
    assert ball.value > np.sqrt(2 * ball.gamma * ball.entropy * 10**6)


def test_ranges_follow_the_score():
    with pm.Model() as model:
        rate = pm.Beta("rate", 1, 1, shape=3)
        pm.Deterministic("revenue", np.array([1, 2, 5]) * pm.Bernoulli("sale", rate))
        pm.Deterministic("hidden", 100 * rate**2)
    gammas = [
        ppb.regret_bound(ppb.Problem(model, "sale", score=score), 10).gamma
        for score in ("revenue", "rate", "hidden")
    ]
    assert gammas == [3 * 25 / 2, 3 / 2, None]


def test_no_number_where_no_row_applies_unless_the_user_states_more():
    none = ppb.regret_bound(zoo("bridge"), 100)
    assert none.value is None and "sub-Gaussian" in repr(none)
    with pytest.raises(ppb.BanditError, match="no bound"):
        none.at([1])
    assert ppb.regret_bound(zoo("bridge"), 100, component_sigma=3).gamma == 2 * 220 * 9
    assert ppb.regret_bound(zoo("bridge"), 100, reward_range=2, dimension=7).gamma == 7 * 4 / 2
    assert "context" in ppb.regret_bound(zoo("linear", contextual=True), 100).reason
    for bad in {"horizon": 0}, {"horizon": 5, "sigma": -1}, {"horizon": 5, "dimension": 1.5}:
        with pytest.raises(ppb.BanditError, match="must be a positive"):
            ppb.regret_bound(zoo("bridge"), **bad)


def test_the_classical_formulas():
    assert ppb.explore_then_commit_bound([1, 0.5], 16, 100).value == pytest.approx(8 + 34 / np.e)
    logs = 32 * np.log(10**6) + 1 + np.pi**2 / 3
    assert ppb.ucb_bound(3, 10**6).value == pytest.approx(np.sqrt(3e6 * logs))
    assert ppb.ucb_bound([1, 0], 10**6).value == pytest.approx(logs)
    assert ppb.two_arm_lower_bound(0.1, 10**4).value == pytest.approx(np.log(100) / 1.6)
    assert ppb.minimax_lower_bound(4, 100).value == 1
    assert ppb.prior_free_bound(4, 100).value == 280
    divergence = 0.25 * np.log(0.5) + 0.75 * np.log(1.5)
    assert ppb.lai_robbins_bound([0.5, 0.25], 50).value == pytest.approx(
        np.log(50) / 4 / divergence
    )
    with pytest.raises(ppb.BanditError, match="from 0 to 1"):
        ppb.ucb_bound([0, 2], 10)


@pytest.mark.parametrize("name", ["bernoulli", "full_information", "linear", "top 3 of 12"])
def test_the_ratio_and_regret_stay_under_their_bounds(name):
    problem = uniform_items(12, ppb.TopM(3)) if name.startswith("top") else zoo(name)
    bound = ppb.regret_bound(problem, 100)
    options = {"measures": "information_ratio", "checkpoints": (0, 10), "rng": 0}
    ratios = ppb.simulate(problem, horizon=10, runs=1, **options)["information_ratio"]
    assert 0 < ratios.to_numpy().max() <= bound.gamma
    assert 0 < regrets(problem, None, 100, 20).mean() < bound.value


def test_regret_vanishes_as_the_prior_sharpens():
    problems = [beta_items([s, 1, 1, 1, 1], [1, s, s, s, s]) for s in (1, 4, 16)]
    bounds = [ppb.regret_bound(problem, 200) for problem in problems]
    means = [regrets(problem, None, 200, 200).mean() for problem in problems]
    assert means[0] > 3 * means[1] > means[2] and means[2] < 0.01
    assert all(mean <= bound.value for mean, bound in zip(means, bounds, strict=True))


def test_explore_then_commit_grows_faster_than_ucb_and_thompson():
    problem, worst = uniform_items(2), {}
    truths = [{"p": [(1 + gap) / 2, (1 - gap) / 2]} for gap in (0.02, 0.06, 0.3, 0.9)]
    for horizon in 200, 20_000:
        trials = round((horizon / 2) ** (2 / 3) * np.log(horizon / 2) ** (1 / 3))
        for policy in ppb.ExploreThenCommit(trials), ppb.UCB(2), ppb.Thompson():
            means = [regrets(problem, policy, horizon, 12, truth=truth).mean() for truth in truths]
            worst.setdefault(type(policy).__name__, []).append(max(means))
    exponents = {name: np.log(late / early) / np.log(100) for name, (early, late) in worst.items()}
    assert 0.66 < exponents.pop("ExploreThenCommit") < 0.75
    assert all(0.4 < exponent < 0.62 for exponent in exponents.values())


def _dimmed():
    pm.Bernoulli("y", pm.Beta("s", 1, 1, shape=3) * (1 - 0.95 * pm.Data("action", np.zeros(3))))
    return {"score": "s"}


def _rare_prize():
    p = pm.Beta("p", 1, 1, shape=3)
    pm.Bernoulli("y", p)
    pm.Deterministic("s", p + 100 * (p > 0.9999))
    return {"score": "s"}


def _spillover():
    pm.Deterministic("s", pm.Normal("y", pm.Normal("mu", shape=3))[::-1])
    return {"score": "s"}


def _squared_action():
    action = pm.Data("action", np.zeros(4))
    pm.Deterministic("r", pm.Normal("y", action @ pm.Normal("mu", shape=4)) * action.sum())
    return {"actions": ppb.TopM(3), "reward": "r"}


@pytest.mark.parametrize("write", [_dimmed, _rare_prize, _spillover, _squared_action])
def test_no_bound_rests_on_what_holds_only_at_some_points(write):
    with pm.Model() as model:
        options = write()
    problem = ppb.Problem(model, "y", **options)
    assert ppb.regret_bound(problem, 100).value is None
    with pytest.raises(ppb.ModelError, match="never sees"):
        ppb.Agent(problem, ppb.UCB())


def test_a_link_function_does_not_hide_that_the_outcome_realises_the_score():
    with pm.Model() as model:
        logits = pm.Normal("logits", shape=3)
        pm.Bernoulli("y", logit_p=logits)
        pm.Deterministic("rate", pm.math.sigmoid(logits))
    assert ppb.regret_bound(ppb.Problem(model, "y", score="rate"), 10).gamma == 3 / 2
