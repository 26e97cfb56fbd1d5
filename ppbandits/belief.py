"""A posterior as a policy or a measure meets it: in one round, through the problem's oracle."""

from typing import TYPE_CHECKING, Any

from ppbandits.actions.protocol import Choice
from ppbandits.arrays import Floats
from ppbandits.compiled import Stream
from ppbandits.engines.protocol import Draws, Engine
from ppbandits.errors import ModelError
from ppbandits.inputs import Setting
from ppbandits.tally import Tally

if TYPE_CHECKING:
    from ppbandits.problem import Problem


class Belief:
    """All that a policy may know. The interface is provisional.

    Attributes
    ----------
    rounds
        How many rounds came before this one, with those that a log's totals stand for.
    stream
        The only source of randomness; `stream.generator` is a NumPy generator.
    tally
        Pulls and total scores, if the policy sets `tally_cap`.
    looking
        Whether this is a look, which must leave later choices as they would have been.
    """

    __slots__ = ("_engine", "looking", "problem", "rounds", "setting", "stream", "tally")

    def __init__(
        self,
        problem: Problem,
        engine: Engine,
        setting: Setting,
        stream: Stream,
        rounds: int = 0,
        tally: Tally | None = None,
        looking: bool = True,
    ) -> None:
        self.problem, self._engine, self.setting, self.stream = problem, engine, setting, stream
        self.rounds, self.tally, self.looking = rounds, tally, looking

    @property
    def exact(self) -> bool:
        """Whether draws come from a closed form, and so are cheap."""
        return self._engine.exact

    def draw(self) -> Floats:
        """Return one θ from the posterior."""
        return self.draws(1)[0] if self.looking else self._engine.draw()

    def draws(self, count: int) -> Floats:
        """Return `count` rows of θ, as good as independent if this is not a look."""
        return self.look(count).flat[:count] if self.looking else self._engine.draw_many(count)

    def look(self, count: int) -> Draws:
        """Return at least `count` draws, in chains. Cheaper than `draws` on a sampled engine."""
        return self._engine.look(count, self.stream)

    def quantiles(self, levels: Floats) -> Floats | None:
        """Return θ's quantiles as `(level, entry)`, or None unless its entries are independent."""
        return self._engine.quantiles(levels)

    def marginals(self, levels: Floats) -> Floats | None:
        """Return the same as `quantiles`, but also where the entries depend on each other."""
        return self._engine.marginals(levels)

    def mean(self) -> Floats | None:
        """Return θ's mean, if the engine has it in closed form."""
        return self._engine.mean()

    def scores(self, thetas: Floats) -> Floats:
        """Return each component's mean score under each row of θ."""
        return self.problem.objective.scores(self._checked(thetas, 2), self.setting)

    def solve(self, scores: Floats) -> Choice:
        """Return the oracle's answer for one vector of scores."""
        return self.problem.objective.solve(scores, self.stream, self.setting)

    def best(self, theta: Floats) -> tuple[Floats | None, Choice]:
        """Return the scores under `theta`, if the problem has any, and the best action."""
        return self.problem.objective.best(self._checked(theta, 1), self.stream, self.setting)

    def best_many(self, thetas: Floats) -> Any:
        """Return the best action under each row of θ, as `Solver.solve_many` does."""
        return self.problem.objective.best_many(self._checked(thetas, 2), self.stream, self.setting)

    def values(self, thetas: Floats, choices: Any) -> Floats:
        """Return each action's mean reward, or negated cost, as `(theta, choice)`."""
        return self.problem.objective.values(self._checked(thetas, 2), choices, self.setting)

    def _checked(self, theta: Floats, rank: int) -> Floats:
        size = self.problem.world.theta.size
        if theta.ndim != rank or theta.shape[-1] != size:
            wanted = "one θ, as draw()" if rank == 1 else "rows of θ, as draws(count)"
            raise ModelError(f"expected {wanted} returns, not an array of the shape {theta.shape}")
        return theta
