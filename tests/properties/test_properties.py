"""Features in random combinations, held to a brute-force reference.

To try 200 more problems: PPBANDITS_CASES=100:300 pytest tests/properties -k random_use
"""

import functools
import io
import os

import numpy as np
import pandas as pd
import pytest

import ppbandits as ppb
from ppbandits.agent.learner import Learner
from ppbandits.io.logs import lines
from tests.properties.reference import SETS, Case, Round, pick, shuffled
from tests.properties.spelling import Spelling

QUICK = 0, 41, 72, 23, 54, 25, 6, 17, 18, 69  # one for each action set, and most pairs of traits
LONG = os.environ.get("PPBANDITS_CASES")
SEEDS = range(*map(int, LONG.split(":"))) if LONG else QUICK
DISCOUNTS = 1.0, 0.9, 0.6
STEPS = 30


@functools.lru_cache(len(QUICK))
def spellings(seed):
    case, rng = Case(seed), np.random.default_rng([seed, 1])
    return Spelling(case, rng), Spelling(case, rng)


class Episode:
    """Does the same random things to an agent and to a list of rounds."""

    def __init__(self, spelling, twin, discount, rng, path):
        self.case, self.spelling, self.twin = spelling.case, spelling, twin
        self.discount, self.rng, self.path = discount, rng, path
        self.agent = ppb.Agent(spelling.problem, discount=discount, rng=rng.integers(2**32))
        self.rounds, self.now, self.waiting = [], -1, []

    def run(self):
        steps = [self.choose, self.deliver] * 3 + [self.play, self.log, self.drop]
        restart = self.rng.integers(STEPS)
        for step in range(STEPS):
            (self.restart if step == restart else pick(self.rng, steps))()
            self.check_posterior(self.spelling, self.agent, self.now)
        self.check_history()
        self.check_scores()

    def check_posterior(self, spelling, agent, now):
        expected = self.case.posterior(self.rounds, self.discount, now)
        for ours, theirs in zip(spelling.moments(agent), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-8, err_msg="posterior")

    def begin(self, action, context, gap=1):
        self.now += gap
        self.rounds.append(Round(self.now, action, context))
        return self.rounds[-1]

    def some_of(self, seen):
        return {key: value for key, value in seen.items() if self.rng.random() < 0.7} or seen

    def choose(self):
        case, context = self.case, self.case.random_context(self.rng)
        available = random_mask(case, self.rng)
        if not case.actions(available):
            with pytest.raises(ppb.ActionError):
                self.agent.choose(context, available)
            return
        if self.rng.random() < 0.3:
            decisions = self.agent.choose_many(2, context, available)
        else:
            decisions = [self.agent.choose(context, available)]
        for decision in decisions:
            action = self.spelling.read_action(decision.action)
            scores = dict(zip(self.spelling.labels, decision.scores, strict=True))
            assert action in case.actions(available)
            assert case.regret(action, scores, available) < 1e-7, "best action"
            unseen = case.random_sight(action, self.rng)
            self.waiting.append((decision, self.begin(action, context), unseen))

    def deliver(self):
        if self.waiting:
            decision, round_, unseen = self.waiting.pop(self.rng.integers(len(self.waiting)))
            part = self.some_of(unseen)
            self.agent.observe(decision, self.spelling.write_outcome(round_.action, part, self.rng))
            round_.seen |= part
            if rest := {key: value for key, value in unseen.items() if key not in part}:
                self.waiting.append((decision, round_, rest))
            if self.case.feedback != "function":
                assert (decision in self.agent.pending) == bool(rest)

    def drop(self):
        if self.waiting and not self.waiting[0][1].seen:
            self.agent.drop(self.waiting.pop(0)[0])

    def random_round(self, gap=1):
        case, rng = self.case, self.rng
        action = pick(rng, [action for action in case.actions() if action])
        round_ = self.begin(action, case.random_context(rng), gap)
        round_.seen = self.some_of(case.random_sight(action, rng))
        return round_

    def play(self):
        round_, spelling = self.random_round(), self.spelling
        action = round_.action
        if self.case.set == "knapsack":  # its components come in the model's order
            action = [label for label in spelling.labels if label in action]
        outcome = spelling.write_outcome(action, round_.seen, self.rng)
        self.agent.observe(spelling.write_action(round_.action), outcome, round_.context)

    def log(self):
        case, rng = self.case, self.rng
        form = pick(rng, [None, None, "%Y-%m-%d", "%d %b %Y", "%Y%m%d"])
        offsets = rng.integers(1, 4, size=4).cumsum()
        gaps = [1] * 4 if form else [1, *np.diff(offsets)]
        rounds = [self.random_round(int(gap)) for gap in gaps]
        days = pd.Timestamp("2025-12-26") + pd.to_timedelta(offsets, unit="D")
        if not case.shocked and case.family != "lognormal" and rng.random() < 0.4:
            for round_ in rounds:
                round_.count = int(rng.integers(1, 4))
                round_.seen = {
                    key: value * rng.integers(1, round_.count + 1)
                    for key, value in round_.seen.items()
                }
        table, columns = self.spelling.write_log(
            rounds, days.strftime(form) if form else offsets, rng
        )
        holds_points = case.set == "knapsack" and case.feedback == "sum"
        self.agent.observe_log(table if holds_points else through_csv(table), **columns)

    def restart(self):
        context = self.case.random_context(self.rng)
        self.agent.save(self.path)
        old, self.agent = self.agent, ppb.Agent.load(self.path, self.spelling.problem)
        assert self.agent.pending == old.pending
        pd.testing.assert_frame_equal(self.agent.history, old.history)
        ours, theirs = self.agent.choose(context), old.choose(context)
        assert (ours.action, ours.scores.tolist()) == (theirs.action, theirs.scores.tolist())
        self.begin({}, context)

    def check_history(self):
        last = max((round_.number for round_ in self.rounds if round_.seen), default=0)
        for spelling in self.spelling, self.twin:
            for table in self.agent.history, through_csv(self.agent.history):
                heir = ppb.Agent(spelling.problem, discount=self.discount)
                heir.observe_log(table)
                self.check_posterior(spelling, heir, last)

    def check_scores(self, draws=400):
        """Thompson's draws follow the posterior, and a recommendation is best for its mean."""
        case, context = self.case, self.case.random_context(self.rng)
        mean, _ = case.posterior(self.rounds, self.discount, self.now)
        scores = case.scores(dict(zip(case.unknowns, mean, strict=True)), context)
        if case.family != "lognormal":  # the score is linear in θ
            available = feasible_mask(case, self.rng)
            action = self.spelling.read_action(
                self.agent.recommend(context, available, draws=200).action
            )
            assert action in case.actions(available)
            assert case.feedback == "cascade" or case.regret(action, scores, available) < 1e-7
        drawn = np.array([each.scores for each in self.agent.choose_many(draws, context)])
        expected = np.array([scores[label] for label in self.spelling.labels])
        if case.family == "lognormal":  # and here its log is
            drawn, expected = np.log(drawn), np.log(expected)
        assert (abs(drawn.mean(axis=0) - expected) < 5.5 * drawn.std(axis=0) / draws**0.5).all()


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)))


def random_mask(case, rng):
    return shuffled(rng, case.labels)[: rng.integers(2, 5)] if rng.random() < 0.5 else None


def feasible_mask(case, rng):
    available = random_mask(case, rng)
    return available if case.actions(available) else None


def check_regrets(spelling, rng):
    case = spelling.case
    theta = {name: rng.uniform(-0.9 * case.gaussian, 0.9) for name in case.unknowns}
    world = ppb.Environment(spelling.problem, spelling.write_truth(theta), rng=0)
    for _ in range(20):
        context, available = case.random_context(rng), feasible_mask(case, rng)
        action = pick(rng, case.actions(available))
        expected = case.regret(action, case.scores(theta, context), available)
        found = world.regret(spelling.write_action(action), context, available)
        assert found == pytest.approx(expected, abs=1e-7), "regret"


def check_case(seed, folder):
    """Two spellings that both agree with the reference agree with each other."""
    first, second = spellings(seed)
    for spelling, twin in (first, second), (second, first):
        rng = np.random.default_rng([seed, 2, spelling is first])
        check_regrets(spelling, rng)
        for discount in DISCOUNTS:
            Episode(spelling, twin, discount, rng, folder / "agent.nc").run()


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: " ".join([str(seed), *Case(seed).traits]))
def test_random_use_agrees_with_the_reference(seed, tmp_path):
    check_case(seed, tmp_path)


def test_the_quick_cases_hold_every_trait():
    anywhere = {trait for seed in range(50 * len(SETS)) for trait in Case(seed).traits}
    assert {trait for seed in QUICK for trait in Case(seed).traits} == anywhere


def _closing_gaps(read_times):
    def faulty(*arguments):
        times = read_times(*arguments)
        return times._replace(rounds=np.unique(times.rounds, return_inverse=True)[1])

    return faulty


def _ageing_too_little(advance):
    def faulty(learner, rounds):
        learner.rounds += rounds - 1
        advance(learner, 1)

    return faulty


def _ignoring_the_mask(regret):
    return lambda world, action, context, available: regret(world, action, context)


@pytest.mark.parametrize(
    ("owner", "name", "bug", "symptom"),
    [
        (lines, "read_times", _closing_gaps, "posterior"),
        (Learner, "_advance", _ageing_too_little, "posterior"),
        (ppb.Environment, "regret", _ignoring_the_mask, "regret"),
    ],
    ids=["gaps", "batches", "mask"],
)
def test_a_planted_bug_is_found(owner, name, bug, symptom, monkeypatch, tmp_path):
    monkeypatch.setattr(owner, name, bug(getattr(owner, name)))
    with pytest.raises(AssertionError, match=symptom):
        check_case(QUICK[0], tmp_path)
