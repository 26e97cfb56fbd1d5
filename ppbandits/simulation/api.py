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

from ppbandits.agent import Agent, check_setup
from ppbandits.checks import generator_of, require_count
from ppbandits.errors import BanditError
from ppbandits.nature import make_nature
from ppbandits.policies import Policy, Thompson, from_text
from ppbandits.problem import Problem
from ppbandits.simulation.drivers import PythonDriver
from ppbandits.simulation.experiment import REGRET, Experiment, read_checkpoints
from ppbandits.simulation.parallel import spread
from ppbandits.simulation.results import Results, require_variable
from ppbandits.simulation.runner import Runner
from ppbandits.simulation.store import Store
from ppbandits.truth import read_truth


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
        seed = store.seed if store and rng is None else None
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
            seed=seed or int.from_bytes(generator_of(rng).bytes(16)),
        )
        results = Results(experiment, int(runs))
        if store:
            store.claim(experiment)
            for task, found in store.finished(int(runs)):
                results.add(task, found)
        _play_missing(experiment, results, store, n_jobs, progress)
    return results.dataset()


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
    driver = PythonDriver(experiment, chosen, make_nature(problem, experiment.truth, horizon))
    driver.begin(experiment.generator(0, int(run)))
    driver.play(0, stop)
    played = experiment.recorded <= stop
    expected = regret.sel(policy=name, run=run, round=experiment.recorded[played])
    if not np.allclose(driver.record[REGRET, played], expected, rtol=1e-6):
        raise BanditError(
            "the replay differs from the result. Pass the same problem, truth, contexts and "
            "available as to simulate, with the same versions of the libraries"
        )
    return driver.agent
