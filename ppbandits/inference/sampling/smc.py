"""Sequential Monte Carlo over the data (Chopin 2002): reweight, resample and move.

Rows that would leave few particles are tempered in (Del Moral, Doucet and Jasra 2006).
"""

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.sampling import weights
from ppbandits.inference.sampling.adaptation import warm_up
from ppbandits.inference.sampling.diagnostics import failure
from ppbandits.inference.sampling.sampler import Sampler
from ppbandits.inference.sampling.settings import PARTICLE_COUNT
from ppbandits.inference.sampling.table import Table

# Where moves cannot mix, only the particles' number keeps the weights of the modes accurate. Each
# number is listed with the distinct ancestors that it must retain: 200 give a share within 4%.
_LEAST_ANCESTORS = {PARTICLE_COUNT: 200, 4096: 200, 16384: 50}
_MAX_STAGES = 2000
_FEWEST_SURVIVORS = 16  # fewer are no sample of anything
_LEAST_POWER = 1e-300  # rules out the impossible, and does nothing else
# Chains that need more transitions than this keep the Metropolis steps as a help.
_FEW_TRANSITIONS = 3


def condition(sampler: Sampler, new: Table) -> None:
    """Take in `new` by weights, starting again from the prior if the particles degenerate."""
    if not sampler.weighted:
        sampler.resample(PARTICLE_COUNT)
        sampler.weighted = True
        sampler.retune(sampler.tuning._replace(metropolis=True))
        sampler.sweep(2)  # the copies of a chain part
    old = sampler.table
    if _temper(sampler, new):
        _return_to_usual_count(sampler)
    else:
        restart(sampler, old.joined(new), _next_count(sampler))


def rejuvenate(sampler: Sampler, *, refit: bool = False, converged: bool = True) -> None:
    """Resample and warm up. If the moves do not mix, fall back on tempering from the prior."""
    if sampler.particles.log_weights.any():
        sampler.resample(sampler.count)
    stationary = warm_up(sampler, refit=refit, converged=converged)
    weights_suffice = sampler.weighted and converged and _is_diverse(sampler)
    if stationary and (sampler.tuning.mixed or weights_suffice):
        _return_to_usual_count(sampler)
    else:
        restart(sampler, sampler.table, _next_count(sampler))


def restart(sampler: Sampler, table: Table, least: int = PARTICLE_COUNT) -> None:
    """Temper fresh prior draws to the posterior of `table`, with as many as that takes."""
    settings, rng = sampler.settings, sampler.stream.generator
    spec = settings.density.spec
    # Forward draws follow the prior, unless a transform constrains it.
    exact = not any(map(spec.is_constrained, spec.theta.variables))
    for count in (count for count in _LEAST_ANCESTORS if count >= least):
        positions = settings.density.prior_points(rng, count)
        fresh = Sampler(settings, sampler.stream, settings.no_rows, positions)
        fresh.work, fresh.recent_inputs = sampler.work, sampler.recent_inputs
        if (
            warm_up(fresh, refit=True, converged=exact)
            and _is_diverse(fresh)
            and all(_temper(fresh, piece) for piece in table.pieces(rng))
        ):
            vars(sampler).update(vars(fresh))
            _return_to_usual_count(sampler)
            return
    raise failure(fresh, f"{count:,} particles could neither mix nor keep their variety")


def forget(sampler: Sampler, factor: float) -> bool:
    """Reweight for a table that was just discounted. Return whether enough particles are left."""
    particles = sampler.particles
    sampler.reweight(particles.log_weights + (factor - 1) * particles.log_likelihoods)
    particles.log_likelihoods[:] *= factor
    return _are_even(sampler.particles.log_weights)


def reweight(sampler: Sampler, log_likelihoods: Floats) -> bool:
    """Multiply the weights by the likelihoods of new rows, if that leaves enough particles."""
    particles = sampler.particles
    log_weights = particles.log_weights + log_likelihoods
    if not _are_even(log_weights):
        return False
    sampler.reweight(log_weights)
    particles.log_likelihoods[:] += log_likelihoods
    return True


def _are_even(log_weights: Floats) -> bool:
    """The usual threshold for resampling (Chopin and Papaspiliopoulos 2020)."""
    return weights.effective_size(log_weights) >= len(log_weights) / 2


def _next_count(sampler: Sampler) -> int:
    larger = (count for count in _LEAST_ANCESTORS if count > sampler.count)
    return min(larger, default=sampler.count)


def _is_diverse(sampler: Sampler) -> bool:
    if sampler.tuning.mixed:
        return True
    sizes = weights.ancestral_size(sampler.particles.log_weights, sampler.particles.ancestors)
    return bool(sizes.min() >= _LEAST_ANCESTORS[sampler.count])


def _return_to_usual_count(sampler: Sampler) -> None:
    settings, tuning = sampler.settings, sampler.tuning
    if tuning.mixed and sampler.count != settings.count:
        sampler.resample(settings.count)
        particles, sampler.weighted = sampler.particles, settings.weighted
        particles.ancestors[:] = np.arange(settings.count)[:, None]
        helps = settings.multimodal or tuning.transitions > _FEW_TRANSITIONS
        sampler.retune(tuning._replace(metropolis=settings.weighted or helps))
        sampler.refresh()


def _log_likelihoods(sampler: Sampler, new: Table) -> Floats:
    """Return those of `new` at each particle, with any prior knowledge in it."""
    found = sampler.evaluate(table=new)
    if new.has_prior_terms:
        return found.logdensities - sampler.evaluate(table=sampler.settings.no_rows).logdensities
    return found.log_likelihoods


def _temper(sampler: Sampler, new: Table) -> bool:
    """Return whether the particles took in all of `new` and stayed a sample of the posterior."""
    old, power = sampler.table, 0.0
    for _ in range(_MAX_STAGES):
        particles, added = sampler.particles, _log_likelihoods(sampler, new)
        if reweight(sampler, (1 - power) * added):
            sampler.table = old.joined(new)
            if new.has_prior_terms:
                sampler.refresh()
            return True
        survivors = np.where(added > -np.inf, particles.log_weights, -np.inf)
        converged = weights.effective_size(survivors) >= _FEWEST_SURVIVORS
        if converged:
            step = weights.largest_power(particles.log_weights, added, 1 - power)
            power = 1.0 if step == 1 - power else power + step
            sampler.reweight(particles.log_weights + step * added)
        else:
            power = max(power, _LEAST_POWER)
        sampler.table = old.joined(new, power)
        sampler.resample(sampler.count)
        if not (warm_up(sampler, refit=True, converged=converged) and _is_diverse(sampler)):
            return False
        if power == 1:
            return True
    raise failure(sampler, f"the data were not absorbed in {_MAX_STAGES:,} stages of tempering")
