"""Actions that take the best components: one, a set of them, or a ranking."""

from dataclasses import dataclass
from itertools import chain, combinations, permutations
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp

from ppbandits.actions.components import KernelSolver
from ppbandits.actions.ordering import ROUNDING, cheapest, heap_replace, sort_by_cost
from ppbandits.actions.protocol import USUAL, ActionSet, Choice, Constraints, Solver
from ppbandits.actions.structure import Kind, Structure
from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.checks import require_count
from ppbandits.core.errors import ActionError
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream, Struct, kernel, struct


@dataclass(frozen=True)
class Arms(ActionSet):
    """An action is one component's label."""

    def bind(self, labels: Labels, minimize: bool) -> Solver:
        return ArmsSolver(labels, minimize)


@dataclass(frozen=True)
class TopM(ActionSet):
    """An action is a tuple of `m` labels, or with `at_most` of up to `m`, in the model's order."""

    m: int
    at_most: bool = False

    def __post_init__(self) -> None:
        require_count("m", self.m, ActionError)

    def bind(self, labels: Labels, minimize: bool) -> Solver:
        return TopSolver(labels, minimize, int(self.m), at_most=bool(self.at_most))


@dataclass(frozen=True)
class Ranking(ActionSet):
    """An action is a tuple of `m` labels, best first."""

    m: int

    def __post_init__(self) -> None:
        require_count("m", self.m, ActionError)

    def bind(self, labels: Labels, minimize: bool) -> Solver:
        return RankingSolver(labels, minimize, int(self.m), ordered=True)


@struct
class BestOne(Struct):
    sign: float

    @kernel
    def solve(self, scores: Floats, stream: Stream, out: Ints) -> int:
        out[0] = cheapest(scores, self.sign, stream)
        return 1 if out[0] >= 0 else -1


@struct
class BestSet(Struct):
    """Takes the cheapest `len(keys)` components among those that cost no more than `ceiling`."""

    sign: float
    ceiling: float
    keys: Floats

    @kernel
    def solve(self, scores: Floats, stream: Stream, out: Ints) -> int:
        sign, keys, size = self.sign, self.keys, len(self.keys)
        for place in range(size):
            keys[place] = -self.ceiling
        for index in range(len(scores)):
            if -sign * scores[index] > keys[0]:
                heap_replace(keys, out, size, -sign * scores[index], index)
        cutoff = -keys[0]
        if not abs(cutoff) < np.inf:
            return -1
        low, high = cutoff - ROUNDING * abs(cutoff), cutoff + ROUNDING * abs(cutoff)
        sure = tied = 0
        for index in range(len(scores)):
            sure += sign * scores[index] < low
            tied += sign * scores[index] <= high
        tied -= sure
        wanted = size - sure
        if cutoff == self.ceiling:
            # Noise would make each score of zero worth taking half of the time.
            lucky = 0
            for _ in range(tied):
                lucky += stream.generator.random() < 0.5
            wanted = lucky if lucky < wanted else wanted
        count = 0
        for index in range(len(scores)):
            take = sign * scores[index] <= high
            if take and sign * scores[index] >= low:
                take = wanted == tied or stream.generator.random() * tied < wanted
                wanted -= take
                tied -= 1
            if take:
                out[count] = index
                count += 1
        return count


@struct
class BestOrder(Struct):
    best: BestSet

    @kernel
    def solve(self, scores: Floats, stream: Stream, out: Ints) -> int:
        best = self.best
        count = best.solve(scores, stream, out)
        sort_by_cost(scores, best.sign, out, count, best.keys, stream)
        return count


class TopSolver(KernelSolver):
    def __init__(self, labels: Labels, minimize: bool, m: int, **shape: Any) -> None:
        super().__init__(labels, minimize, min(m, len(labels)))
        self.structure = Structure(Kind.TOP, compiled=True, ranks=True, **shape)
        if m > len(labels) and not self.structure.at_most:
            raise ActionError(
                f"an action takes {m} components, but the model has only {len(labels)}; lower m"
            )
        self.kernel = self._build_kernel()

    def _build_kernel(self) -> Any:
        return BestSet(self.sign, 0.0 if self.structure.at_most else np.inf, np.zeros(self.width))

    def kernel_for(self, constraints: Constraints) -> Any:
        if constraints.available is not None:
            self._count_open(constraints)
        return self.kernel

    def _count_open(self, constraints: Constraints) -> int:
        count = len(self.open_components(constraints))
        if count < self.width and not self.structure.at_most:
            remedy = (
                ""
                if self.structure.single or self.structure.ordered
                else ", or use TopM(m, at_most=True)"
            )
            raise ActionError(
                f"an action takes {self.width} of the components, but {count} are available; "
                f"make more available{remedy}"
            )
        return count

    def check(self, choice: Ints, constraints: Constraints) -> None:
        super().check(choice, constraints)
        if len(choice) not in self._sizes():
            most = "at most " if self.structure.at_most else ""
            raise ActionError(f"an action has {most}{self.width} components, not {len(choice)}")

    def _sizes(self) -> range:
        return range(0 if self.structure.at_most else self.width, self.width + 1)

    def enumerate(self, limit: int, constraints: Constraints = USUAL) -> Any | None:
        if self.log_count(constraints) > np.log(limit + 1):
            return None
        pool = self.open_components(constraints).tolist()
        arrange = permutations if self.structure.ordered else combinations
        return self.rows(chain.from_iterable(arrange(pool, size) for size in self._sizes()), limit)

    def log_count(self, constraints: Constraints = USUAL) -> float:
        count = self._count_open(constraints)
        sizes = np.array(self._sizes()[: count + 1])
        orders = 0.0 if self.structure.ordered else gammaln(sizes + 1)
        return float(logsumexp(gammaln(count + 1) - gammaln(count - sizes + 1) - orders))

    def describe(self) -> str:
        most = "at most " if self.structure.at_most else ""
        return f"{most}the top {self.width:,} of {len(self.labels):,} components"

    def identity(self) -> str:
        return self.fingerprint("top", self.width, self.structure.at_most)


class RankingSolver(TopSolver):
    def _build_kernel(self) -> Any:
        return BestOrder(super()._build_kernel())

    def describe(self) -> str:
        return f"a ranking of {self.width:,} of {len(self.labels):,} components"

    def identity(self) -> str:
        return self.fingerprint("ranking", self.width)


class ArmsSolver(TopSolver):
    def __init__(self, labels: Labels, minimize: bool) -> None:
        super().__init__(labels, minimize, 1, single=True)

    def _build_kernel(self) -> Any:
        return BestOne(self.sign)

    def name(self, choice: Choice) -> Any:
        return self.labels.values[choice[0]]

    def parse(self, action: Any, constraints: Constraints = USUAL) -> Choice:
        try:
            index = self.labels.find(action)
        except ActionError:
            if not isinstance(action, list | tuple | set | np.ndarray) or len(action) != 1:
                raise
            return super().parse(action, constraints)
        choice = np.array([index])
        if constraints.available is not None:
            self.check(choice, constraints)
        return choice

    def describe(self) -> str:
        return f"one of {len(self.labels):,} arms"

    def identity(self) -> str:
        return self.fingerprint("arms")
