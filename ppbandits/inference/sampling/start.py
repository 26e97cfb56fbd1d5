"""Compile a model's density once, and start engines at its prior."""

import threading

import numpy as np

from ppbandits.core.errors import DataError, InferenceError, ModelError
from ppbandits.inference.sampling.engine import SampledEngine
from ppbandits.inference.sampling.metric import spreads
from ppbandits.inference.sampling.population import PARTICLES, Population, Setup
from ppbandits.inference.sampling.settling import Cause, failure, settle
from ppbandits.inference.sampling.table import Table
from ppbandits.inference.sampling.tempering import restart
from ppbandits.jit import Stream
from ppbandits.model.density.posterior import Density
from ppbandits.model.spec import ModelSpec

_FRESHENING_SWEEPS = 4


class Starter:
    """The first call tunes the moves at the prior, from a fixed seed. Every engine reuses that."""

    def __init__(
        self, spec: ModelSpec, *, rough: bool, count: int, weighted: bool, effort: int
    ) -> None:
        self._spec = spec
        self._rough, self._count, self._weighted, self._effort = rough, count, weighted, effort
        self._prior: Population | None = None
        self._lock = threading.Lock()

    def __call__(self, stream: Stream) -> SampledEngine:
        with self._lock:
            if self._prior is None:
                self._prior = self._tune()
        population = self._prior.clone(stream)
        if not (self._spec.prior_is_forward and _redraw(population)):
            population.sweep(_FRESHENING_SWEEPS, 0.0)
        population.clear_sums()
        return SampledEngine(population)

    def _tune(self) -> Population:
        density, stream = Density(self._spec), Stream.seeded(0)
        points = density.prior_points(stream.generator, PARTICLES)
        with np.errstate(all="ignore"):
            spans = 4 * spreads(np.nan_to_num(points, posinf=1e3, neginf=-1e3))
            spans = np.where(density.discrete, np.ptp(points, axis=0), spans)
            spans = np.where(spans > 0, spans, 1.0)
            rough = self._rough or not density.smooth
            setup = Setup(
                density,
                spans,
                Table.empty(density),
                rough,
                self._count,
                self._weighted,
                self._effort,
            )
            table = Table.empty(density, prior_terms=float(bool(self._spec.prior_terms)))
            prior = Population.at(setup, stream, table, points, setup.blank_tuning(points))
            try:
                restart(prior, table)
                # Under an improper prior, the points never stop spreading.
                potentials = set(self._spec.prior_terms) & set(self._spec.model.potentials)
                if potentials and prior.mixed:
                    prior.resample(prior.count)
                    if not settle(prior, Cause.ASTRAY):
                        raise failure(prior, "its points never come to rest")
            except DataError as error:
                raise ModelError(
                    "the prior is impossible: no value of the variables satisfies its potentials, "
                    "observed variables and transforms. Remove or relax one of them"
                ) from error
            except InferenceError as error:
                raise ModelError(
                    "the prior cannot be sampled, and may be improper. Check that its potentials "
                    f"leave a finite total probability. In detail, {error}"
                ) from error
        return prior


def _redraw(population: Population) -> bool:
    """Replace the points by exact draws from the prior, unless they have other coordinates."""
    swarm = population.swarm
    if swarm.centring.any():
        return False
    points = population.setup.density.prior_points(population.stream.generator, population.count)
    # A draw can round to the edge of its support.
    possible = population.evaluate(points).logps > -np.inf
    np.copyto(swarm.points, points, where=np.repeat(possible, np.diff(swarm.starts), axis=1))
    population.refresh()
    return True
