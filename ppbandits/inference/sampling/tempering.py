"""Sequential Monte Carlo: bring new data in by degrees, so that the weights stay even."""

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.sampling import weights
from ppbandits.inference.sampling.population import PARTICLES, Population
from ppbandits.inference.sampling.settling import Cause, failure, settle
from ppbandits.inference.sampling.swarm import EVALUATIONS, UPDATES
from ppbandits.inference.sampling.table import Table

# Where points cannot mix, only their number keeps the weights of the modes accurate. Each size
# is listed with the number of independent families that it must retain.
_SIZES = {PARTICLES: 200, 4096: 200, 16384: 50}
_MAX_STAGES = 2000
_FEW = 16
_TRACE_OF_DATA = 1e-300


def absorb(population: Population, new: Table) -> None:
    """Condition weighted points on `new`, starting again from the prior if they degenerate."""
    old = population.table
    if not _temper(population, new):
        restart(population, old.joined(new), _larger(population.count))
    else:
        _shrink(population)


def stir(population: Population, cause: Cause) -> None:
    """Tune and move the points. If they do not mix, fall back on tempering from the prior."""
    weighted = population.swarm.weighted
    if weighted:
        population.resample(population.count)
    steady = settle(population, cause)
    if steady and (
        population.mixed or (weighted and cause is not Cause.ASTRAY and _is_diverse(population))
    ):
        _shrink(population)
    else:
        restart(population, population.table, _larger(population.count))


def multiply(population: Population) -> None:
    """Turn chains into as many independent, weighted particles as tempering needs."""
    population.resample(PARTICLES, weighted=True, jumps=True)
    population.sweep(2, 0.0)


def restart(population: Population, table: Table, least: int = PARTICLES) -> None:
    """Temper fresh prior draws to the posterior of `table`, with as many as that takes."""
    setup, counters = population.setup, population.swarm.counters
    for count in (size for size in _SIZES if size >= least):
        points = setup.density.prior_points(population.stream.generator, count)
        fresh = Population.at(
            setup, population.stream, setup.nothing, points, setup.blank_tuning(points)
        )
        fresh.swarm.counters[[UPDATES, EVALUATIONS]] = counters[[UPDATES, EVALUATIONS]]
        # Forward draws follow the prior, unless a transform constrains it.
        spec = setup.density.spec
        astray = any(map(spec.is_constrained, spec.theta.variables))
        steady = settle(fresh, Cause.ASTRAY if astray else Cause.SHAKEN)
        if steady and _is_diverse(fresh) and _temper(fresh, table):
            vars(population).update(vars(fresh))
            _shrink(population)
            return
        counters = fresh.swarm.counters
    raise failure(fresh, f"{count:,} particles could neither mix nor keep their variety")


def _larger(count: int) -> int:
    return min((size for size in _SIZES if size > count), default=count)


def _is_diverse(population: Population) -> bool:
    swarm = population.swarm
    families = weights.family_size(swarm.log_weights, swarm.families).min()
    return population.mixed or float(families) >= _SIZES[population.count]


def _shrink(population: Population) -> None:
    """Return to the usual number of points, once they mix."""
    setup = population.setup
    count = setup.count
    if population.mixed and population.count != count:
        jumps = setup.weighted or setup.rough
        population.resample(count, weighted=setup.weighted)
        population.swarm.families[:] = np.arange(count)[:, None]
        population.rebuild(jumps=jumps or population.repeats > 3)
        population.refresh()


def _gains(population: Population, new: Table) -> Floats:
    """Return the log likelihood of `new` at each point, with any prior terms in it."""
    result = population.evaluate(table=new)
    if new.statistics[0]:
        return result.logps - population.evaluate(table=population.setup.nothing).logps
    return result.likelihoods


def _temper(population: Population, new: Table) -> bool:
    """Return whether the points took in all of `new` and stayed a sample of the posterior."""
    return all(
        _temper_piece(population, piece) for piece in new.pieces(population.stream.generator)
    )


def _temper_piece(population: Population, new: Table) -> bool:
    old, done = population.table, 0.0
    for _ in range(_MAX_STAGES):
        swarm, gains = population.swarm, _gains(population, new)
        log_weights = swarm.log_weights + (1 - done) * gains
        if weights.effective_size(log_weights) >= population.count / 2:
            population.table = old.joined(new)
            swarm.log_weights[:] = log_weights - log_weights.max(axis=0)
            if new.statistics[0]:
                population.refresh()
            else:
                swarm.likelihoods[:] += (1 - done) * gains
            return True
        survivors = np.where(gains > -np.inf, swarm.log_weights, -np.inf)
        astray = weights.effective_size(survivors) < _FEW
        if astray:
            done = max(done, _TRACE_OF_DATA)
        else:
            power = weights.largest_power(swarm.log_weights, gains, 1 - done)
            done = 1.0 if power == 1 - done else done + power
            swarm.log_weights[:] += power * gains
        population.table = old.joined(new, done)
        population.resample(population.count)
        cause = Cause.ASTRAY if astray else Cause.SHAKEN
        if not settle(population, cause) or not _is_diverse(population):
            return False
        if done == 1:
            return True
    raise failure(population, f"the data were not absorbed in {_MAX_STAGES:,} stages of tempering")
