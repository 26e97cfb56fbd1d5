"""The probability that a policy plays a given action."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from ppbandits.actions.ordering import ROUNDING
from ppbandits.actions.protocol import Choice
from ppbandits.core.arrays import Floats
from ppbandits.core.checks import CELLS_AT_ONCE
from ppbandits.core.errors import BanditError
from ppbandits.core.estimate import Estimate
from ppbandits.information.belief import Belief
from ppbandits.information.optima import Optima, cells_per_draw, log_count

_ENOUGH_HITS, _FEWEST_HITS = 400, 10
_FEW_ACTIONS = 1_000
_TAIL = 0.005
_REPLAYS, _SAMPLED_REPLAYS = 1_000, 100

# Plays a round afresh about so many times. Returns the choices, each with how often it came up,
# and each one's weight, in independent plays.
Replay = Callable[[int], tuple[list[tuple[Choice, int]], float]]


def by_round(belief: Belief, choices: list[Choice]) -> Iterator[tuple[Belief, Choice]]:
    """Pair choices that were made at once with the belief of their own rounds."""
    for offset, choice in enumerate(choices):
        then = copy.copy(belief)
        then.rounds += offset
        yield then, choice


def counted(belief: Belief, optima: Optima) -> tuple[list[tuple[Choice, int]], float]:
    """Return `optima` as a `Replay` does."""
    optima = optima.thinned()
    choices = map(belief.problem.objective.unpadded, optima.distinct)
    return list(zip(choices, optima.counts, strict=True)), 1.0 if optima.independent else 0.5


def by_replay(belief: Belief, choices: list[Choice], replay: Replay, most: int) -> list[Estimate]:
    """Replay the round until each choice is well resolved, or about `most` times."""
    keys = [_key(belief, choice) for choice in choices]
    hits, asked, weight = Counter[Any](), 0, 1.0
    while asked < most and min(hits[key] for key in keys) < _ENOUGH_HITS:
        count = min(max(asked, most // 4, 500), max(most - asked, 100))
        played, weight = replay(count)
        for choice, times in played:
            hits[_key(belief, choice)] += int(times)
        asked += count
    total = hits.total()
    if min(hits[key] for key in keys) < _FEWEST_HITS and (
        len(hits) > _FEW_ACTIONS or (len(hits) > 50 and log_count(belief) > np.log(_FEW_ACTIONS))
    ):
        raise BanditError(
            f"the chosen action's propensity is too small to resolve: it came up fewer than "
            f"{_FEWEST_HITS} times in {total:,} replays. Choose without propensity=True, and log "
            "agent.component_probabilities() instead"
        )
    # The real choice counts as one more play, so no propensity is 0.
    return [_share(weight * (hits[key] + 1), weight * (total - hits[key])) for key in keys]


def replays(belief: Belief) -> int:
    """Return how often a policy's own `choose` is replayed."""
    return _REPLAYS if belief.exact else _SAMPLED_REPLAYS


def of_batch(
    belief: Belief, choices: list[Choice], play: Callable[[], list[Choice]]
) -> list[Estimate]:
    """For choices that were made together, and that `play` makes afresh."""
    batches = [play() for _ in range(replays(belief))]

    def at(place: int) -> Estimate:
        played = [(batch[place], 1) for batch in batches]
        return by_replay(belief, [choices[place]], lambda _: (played, 1.0), 1)[0]

    return [at(place) for place in range(len(choices))]


def of_scores(belief: Belief, scores: Any, choices: list[Choice]) -> list[Estimate]:
    """For a policy that hands the oracle these scores, so that only ties are random."""
    solver, constraints = belief.problem.solver, belief.context.constraints
    if solver.structure.single:
        tied = _tied_for_best(-scores if solver.minimize else scores, constraints.available)
        return [Estimate(*[float(tied[arm] / tied.sum())] * 3) for (arm,) in choices]

    def solve(count: int) -> Optima:
        rows = belief.problem.objective.solve_many(
            np.tile(scores, (count, 1)), belief.stream, belief.context
        )
        return Optima.group(rows)

    # With any tie, no action has much more than half the chance, and 40 answers would differ.
    if len(solve(40).counts) == 1:
        return [Estimate(1.0, 1.0, 1.0)] * len(choices)
    return by_replay(belief, choices, lambda count: counted(belief, solve(count)), budget(belief))


def budget(belief: Belief) -> int:
    """Return how many quick replays take a fraction of a second."""
    return int(np.clip(CELLS_AT_ONCE // cells_per_draw(belief), 200, 200_000))


def _tied_for_best(values: Floats, available: Any) -> Any:
    values = values if available is None else np.where(available, values, -np.inf)
    return values >= values.max() - ROUNDING * abs(values.max())


def _key(belief: Belief, choice: Choice) -> tuple[float, ...]:
    solver, entries = belief.problem.solver, choice.tolist()
    return tuple(
        entries if solver.structure.ordered or solver.structure.points else sorted(entries)
    )


def _share(hits: float, misses: float) -> Estimate:
    """Clopper and Pearson's interval."""
    low = special.betaincinv(hits - 1, misses + 1, _TAIL) if hits > 1 else 0.0
    high = special.betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1.0
    return Estimate(hits / (hits + misses), float(low), float(high))
