"""`simulate`, and `replay`, which gives back the agent of any of its runs."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import joblib
import numpy as np
import xarray as xr
from tqdm.auto import tqdm

from ppbandits.agent.agent import Agent, check_setup
from ppbandits.core.checks import generator_of, require_count
from ppbandits.core.errors import BanditError
from ppbandits.policies import Policy, Thompson, from_text
from ppbandits.problem.problem import Problem
from ppbandits.simulation import identity
from ppbandits.simulation.drivers import PythonDriver
from ppbandits.simulation.experiment import Experiment, read_checkpoints
from ppbandits.simulation.numeric_environment import make_environment
from ppbandits.simulation.parallel import spread
from ppbandits.simulation.results import Results, require_variable
from ppbandits.simulation.rounds import OPTIMAL, REGRET, REWARD
from ppbandits.simulation.runner import Runner
from ppbandits.simulation.store import Store
from ppbandits.simulation.truth import read_truth

_ROUNDS_CHECKED_AHEAD = 200


def simulate(
    problem: Problem,
    policies: Policy | Mapping[str, Policy] | Sequence[Policy] | None = None,
    *,
    horizon: int,
    runs: int = 1,
    truth: Any = None,
    contexts: Any = None,
    available: Any = None,
    engine: str = "auto",
    discount: float = 1.0,
    batch: int = 1,
    measures: str | Sequence[str] = ("entropy",),
    checkpoints: Sequence[int] | None = None,
    n_jobs: int = 1,
    resume: str | os.PathLike[str] | None = None,
    progress: bool = True,
    rng: Any = None,
) -> xr.Dataset:
    """Play `runs` runs of `horizon` rounds with each policy.

    Parameters
    ----------
    policies
        One policy, or a mapping from name to policy. They meet the same truths and contexts.
    truth
        As for `Environment`. The default draws θ from the prior for each run.
    contexts
        A function `rng -> mapping`, or a mapping of arrays whose first axis is the round.
    available
        A function `(round, rng) -> labels`. Rounds count from 0.
    batch
        Outcomes arrive after every `batch` decisions.
    measures
        Any of "entropy", "information_ratio" and "probabilities".
    checkpoints
        The numbers of finished rounds after which to measure. By default 11, from 0 to `horizon`.
    n_jobs
        The number of joblib workers. It has no effect on the result.
    resume
        A folder that keeps each run as it finishes. Runs found there are not played again.
    rng
        Whatever `numpy.random.default_rng` takes, or a result's `attrs["seed"]`, to repeat it.

    Returns
    -------
    A Dataset with cumulative `regret` and `reward`, and `optimal`, on `(policy, run, round)`,
    and the measures on `(policy, run, checkpoint)`. At most 1,000 rounds are kept.
    """
    for name, value in ("horizon", horizon), ("runs", runs), ("batch", batch):
        require_count(name, value)
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise BanditError(
            f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}"
        )
    named = _name_policies(policies)
    for policy in named.values():
        check_setup(problem, policy, discount)
    problem.plan(engine)
    with contextlib.ExitStack() as stack:
        store = None if resume is None else stack.enter_context(contextlib.closing(Store(resume)))
        experiment = Experiment(
            problem=problem,
            policies=named,
            horizon=int(horizon),
            truth=read_truth(problem, truth),
            contexts=contexts,
            available=available,
            engine=engine,
            discount=float(discount),
            batch=int(batch),
            measures=(measures,)
            if isinstance(measures, str)
            else tuple(dict.fromkeys(measures or ())),
            checkpoints=read_checkpoints(checkpoints, horizon),
            seed=_read_seed(rng, store and store.seed),
        )
        results = Results(experiment, int(runs))
        if store:
            store.claim(experiment)
            for task, found in store.finished(int(runs)):
                results.add(task, found)
        _play_missing(experiment, results, store, n_jobs, progress)
    return results.dataset()


def _read_seed(rng: Any, kept: int | None) -> int:
    """Return the 128 bits from which all runs follow. Such a seed, even as text, gives itself."""
    if rng is None and kept is not None:
        return kept
    rng = int(rng) if isinstance(rng, str) and rng.isdecimal() else rng
    derived = int.from_bytes(generator_of(rng).bytes(16))
    # Format 1 derived its seed from a long number too.
    return rng if isinstance(rng, int) and rng >= 2**64 and derived != kept else derived


def _play_missing(
    experiment: Experiment, results: Results, store: Store | None, n_jobs: int, progress: bool
) -> None:
    names = list(experiment.policies)
    tasks = [(names[policy], run) for run, policy in np.argwhere(~results.done.T).tolist()]
    # disable=None keeps the bar out of logs and pipes.
    options = {"unit": " rounds", "unit_scale": True, "delay": 1, "leave": False}
    with tqdm(
        total=len(tasks) * experiment.horizon, disable=None if progress else True, **options
    ) as bar:
        alone = joblib.effective_n_jobs(n_jobs) == 1 or len(tasks) < 2
        if alone:
            runner = Runner(experiment)
            finished: Any = ((task, runner.run(*task, bar.update)) for task in tasks)
        else:
            finished = spread(experiment, tasks, n_jobs)
        for task, found in finished:
            if store:
                store.add(task, found)
            results.add(task, found)
            bar.update(0 if alone else experiment.horizon)


def _name_policies(policies: Any) -> dict[str, Policy]:
    if isinstance(policies, list | tuple):
        named = {_default_name(policy): policy for policy in policies}
    elif isinstance(policies, Mapping):
        named = {str(name): policy for name, policy in policies.items()}
    else:
        policy = Thompson() if policies is None else policies
        return {type(policy).__name__: policy}
    if not named or len(named) < len(policies):
        raise BanditError("give at least one policy, and each a name of its own")
    return named


def _default_name(policy: Policy) -> str:
    return (
        repr(policy).removesuffix("()")
        if dataclasses.is_dataclass(policy)
        else type(policy).__name__
    )


def replay(
    problem: Problem,
    result: xr.Dataset,
    run: int = 0,
    round: int | None = None,
    policy: str | None = None,
    *,
    policies: Any = None,
    truth: Any = None,
    contexts: Any = None,
    available: Any = None,
) -> Agent:
    """Return the agent of one simulated run, after `round` rounds or at the end.

    The run is played again from its seed. Pass `truth`, `contexts` and `available` as they were
    passed to `simulate`, and `policies` too unless they are built in.
    """
    regret = require_variable(result, "regret")
    stored, horizon = json.loads(result.attrs["policies"]), int(regret["round"][-1])
    name = next(iter(stored)) if policy is None else policy
    stop = horizon if round is None else round
    if name not in stored or run not in result["run"] or stop not in range(horizon + 1):
        raise BanditError(
            f"the result has the policies {list(stored)}, {result.sizes['run']:,} runs from 0, "
            f"and {horizon:,} rounds; it has no run {run!r} of {name!r} at round {stop!r}"
        )
    chosen = from_text(stored[name]) if policies is None else _name_policies(policies).get(name)
    if chosen is None:
        raise BanditError(f"{name!r} is a policy of your own; pass policies= as for simulate")
    attrs = result.attrs
    experiment = Experiment(
        problem=problem,
        policies={name: chosen},
        horizon=horizon,
        truth=read_truth(problem, truth),
        contexts=contexts,
        available=available,
        engine=attrs["engine_option"],
        discount=float(attrs["discount"]),
        batch=int(attrs["batch"]),
        measures=(),
        checkpoints=(),
        seed=int(attrs["seed"]),
    )
    if "identity" in attrs:  # a result from before format 2 has none
        ours, theirs = identity.brief(experiment), json.loads(attrs["identity"])
        if differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
            raise _replay_differs(f" in its {', '.join(differing)}")
    driver = PythonDriver(experiment, chosen, make_environment(problem, experiment.truth, horizon))
    driver.begin(experiment.generator(0, int(run)))
    # The first rounds may agree by chance, and few rounds of a long run are kept, so go further.
    recorded = experiment.recorded
    kept = np.searchsorted(recorded, min(stop + _ROUNDS_CHECKED_AHEAD, horizon)) + 1
    driver.play(0, int(recorded[kept - 1]))
    for row, variable in (REGRET, "regret"), (REWARD, "reward"), (OPTIMAL, "optimal"):
        if variable in result:
            expected = result[variable].sel(policy=name, run=run, round=recorded[:kept])
            if not np.allclose(
                driver.record.table[row, :kept], expected, rtol=1e-6, equal_nan=True
            ):
                raise _replay_differs("")
    if stop < recorded[kept - 1]:
        driver.begin(experiment.generator(0, int(run)))
        driver.play(0, stop)
    return driver.agent


def _replay_differs(where: str) -> BanditError:
    return BanditError(
        f"the replay differs from the result{where}. Pass the same problem, policies, truth, "
        "contexts and available as to simulate, with the same versions of the libraries"
    )
