"""How an agent asks a policy. All that passes to and from a user's own is checked."""

import copy
from typing import Any

import numpy as np

from ppbandits.actions.gate import is_built_in
from ppbandits.core.errors import ModelError
from ppbandits.information.belief import Belief
from ppbandits.policies.propensity import of_batch
from ppbandits.policies.protocol import Pick, Policy, inherits, own_copy

# A pick's probability, and a bound on that figure's error.
Propensity = tuple[float, float]


def ask(policy: Policy, belief: Belief, count: int | None) -> list[Pick]:
    """Return the picks for one round, or for `count` at once."""
    if is_built_in(policy):
        return [policy.choose(belief)] if count is None else policy.choose_many(belief, count)
    source = type(policy).__name__
    if count is None or _goes_one_by_one(policy):
        rounds = (_later(belief, offset) for offset in range(count or 1))
        return [then.admit(policy.choose(then), source) for then in rounds]
    picks: Any = policy.choose_many(_later(belief, 0), count)
    picks = [belief.admit(pick, source) for pick in picks] if np.iterable(picks) else []
    if len(picks) != count:
        raise ModelError(f"{source}.choose_many must return {count} picks, not {len(picks)}")
    return picks


def ask_with_propensities(
    policy: Policy, belief: Belief, look: Belief, count: int | None
) -> tuple[list[Pick], list[Propensity]]:
    if is_built_in(policy) or not inherits(policy, "propensities"):
        picks = ask(policy, belief, count)
        choices = [choice.copy() for _, choice in picks]
        estimates = own_copy(policy).propensities(look, choices)
    elif count is None or _goes_one_by_one(policy):
        picks, estimates = [], []
        for offset in range(count or 1):
            before = own_copy(policy)
            picks += ask(policy, _later(belief, offset), None)
            estimates += Policy.propensities(before, _later(look, offset), [picks[-1][1]])
    else:
        before, picks = own_copy(policy), ask(policy, belief, count)
        estimates = of_batch(
            look,
            [choice for _, choice in picks],
            lambda: [choice for _, choice in ask(own_copy(before), look, count)],
        )
    return picks, _propensities(policy, estimates, len(picks))


def _goes_one_by_one(policy: Policy) -> bool:
    return inherits(policy, "choose_many")


def _later(belief: Belief, offset: int) -> Belief:
    then = copy.copy(belief)
    then.rounds += offset
    return then


def _propensities(policy: Policy, estimates: Any, count: int) -> list[Propensity]:
    try:
        table = np.array(estimates, dtype=float)
    except TypeError, ValueError:
        table = np.empty(0)
    if table.shape != (count, 3) or not (is_built_in(policy) or _are_chances(table)):
        raise ModelError(
            f"{type(policy).__name__}.propensities must return an Estimate(value, low, high) for "
            f"each choice, with a value above 0 and at most 1, not {estimates!r}"
        )
    return [(value, max(high - value, value - low)) for value, low, high in table.tolist()]


def _are_chances(table: Any) -> bool:
    return bool(np.isfinite(table).all() and ((table[:, 0] > 0) & (table[:, 0] <= 1)).all())
