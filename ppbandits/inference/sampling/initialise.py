"""Compile a model's density once, and start engines at its prior."""

import threading

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import DataError, InferenceError, ModelError
from ppbandits.inference.sampling import smc
from ppbandits.inference.sampling.adaptation import warm_up
from ppbandits.inference.sampling.diagnostics import failure
from ppbandits.inference.sampling.engine import SampledEngine
from ppbandits.inference.sampling.metric import robust_spreads
from ppbandits.inference.sampling.sampler import Sampler
from ppbandits.inference.sampling.settings import PARTICLE_COUNT, Scores, Settings
from ppbandits.inference.sampling.table import Table
from ppbandits.jit import Stream
from ppbandits.model.density.posterior import Density
from ppbandits.model.spec import ModelSpec

_PARTING_SWEEPS = 4  # after these, engines that began alike are as good as independent
_OVERFLOW = 1e3  # stands for a prior draw that rounded to the edge of its support


class Starter:
    """The first call warms up at the prior, from a fixed seed. Every engine reuses that tuning."""

    def __init__(
        self, spec: ModelSpec, *, multimodal: bool, count: int, weighted: bool, effort: int,
        scores: Scores | None,
    ) -> None:  # fmt: skip
        self._spec, self._multimodal = spec, multimodal
        self._options = count, weighted, effort, scores
        self._prior: Sampler | None = None
        self._lock = threading.Lock()

    def __call__(self, stream: Stream) -> SampledEngine:
        with self._lock:
            if self._prior is None:
                self._prior = self._warm_up()
        sampler = self._prior.clone(stream)
        with sampler.working():
            if self._spec.prior_is_forward and not sampler.tuning.centring.any():
                _redraw(sampler)
            else:
                sampler.sweep(_PARTING_SWEEPS)
        return SampledEngine(sampler)

    def _warm_up(self) -> Sampler:
        spec, density, stream = self._spec, Density(self._spec), Stream.seeded(0)
        positions = density.prior_points(stream.generator, PARTICLE_COUNT)
        multimodal = self._multimodal or not density.smooth
        ranges = _ranges(density, positions)
        settings = Settings(density, Table.empty(density), ranges, multimodal, *self._options)
        table = Table.empty(density, prior_terms=float(bool(spec.prior_terms)))
        table.load_kernels()
        prior = Sampler(settings, stream, table, positions)
        try:
            with prior.working():
                smc.restart(prior, table)
                # Under an improper prior, the particles never stop spreading.
                if set(spec.prior_terms) & set(spec.model.potentials) and prior.tuning.mixed:
                    prior.resample(prior.count)
                    if not warm_up(prior, converged=False):
                        raise failure(prior, "its particles never come to rest")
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


def _ranges(density: Density, positions: Floats) -> Floats:
    positions = np.nan_to_num(positions, posinf=_OVERFLOW, neginf=-_OVERFLOW)
    ranges = np.where(density.discrete, np.ptp(positions, axis=0), 4 * robust_spreads(positions))
    return np.where(ranges > 0, ranges, 1.0)


def _redraw(sampler: Sampler) -> None:
    """Replace the particles by exact draws from the prior."""
    density = sampler.settings.density
    positions = density.prior_points(sampler.stream.generator, sampler.count)
    # A draw can round to the edge of its support.
    possible = sampler.evaluate(positions).logdensities > -np.inf
    where = np.repeat(possible, np.diff(density.starts), axis=1)
    np.copyto(sampler.particles.positions, positions, where=where)
    sampler.refresh()
