"""A simulation's result as a plain Dataset, and its summary."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from ppbandits import policies
from ppbandits.core.arrays import Floats
from ppbandits.core.checks import require_room
from ppbandits.core.errors import BanditError
from ppbandits.io.export.datasets import storable
from ppbandits.simulation import identity
from ppbandits.simulation.experiment import Experiment
from ppbandits.simulation.measures import MEASURES
from ppbandits.simulation.rounds import OPTIMAL, REGRET, REWARD


class Results:
    """Collects the vectors that `Runner.run` returns."""

    def __init__(self, experiment: Experiment, runs: int) -> None:
        self._experiment, self._runs = experiment, runs
        self._policies = {name: index for index, name in enumerate(experiment.policies)}
        self._measures = [MEASURES[name] for name in experiment.measures]
        components = len(experiment.problem.labels)
        width = sum(components if m.by_component else len(m.names) for m in self._measures)
        shape = len(self._policies), runs, len(experiment.recorded)
        per_run = 2 * shape[2] + width * len(experiment.checkpoints)
        require_room(shape[0] * runs * per_run, f"the result of {runs:,} runs")
        self._regret, self._reward, self._optimal = (
            np.empty(shape),
            np.empty(shape),
            np.empty(shape, bool),
        )
        self._measured = np.empty((*shape[:2], len(experiment.checkpoints), width))
        self._identity = json.dumps(identity.brief(experiment))
        self.done = np.zeros(shape[:2], dtype=bool)

    def add(self, task: tuple[str, int], found: Floats) -> None:
        at, length = (self._policies[task[0]], task[1]), self._regret.shape[2]
        record = found[: 3 * length].reshape(3, length)
        self._regret[at], self._reward[at], self._optimal[at] = (
            record[REGRET],
            record[REWARD],
            record[OPTIMAL],
        )
        self._measured[at] = found[3 * length :].reshape(self._measured.shape[2:])
        self.done[at] = True

    def dataset(self) -> xr.Dataset:
        experiment, problem = self._experiment, self._experiment.problem
        by_round, by_checkpoint = ("policy", "run", "round"), ("policy", "run", "checkpoint")
        result = xr.Dataset(
            {
                "regret": (by_round, self._regret),
                "reward": (by_round, self._reward),
                "optimal": (by_round, self._optimal),
            },
            {
                "policy": list(self._policies),
                "run": np.arange(self._runs),
                "round": experiment.recorded,
            },
            {
                "seed": str(experiment.seed),
                "policies": json.dumps(
                    {name: policies.to_text(p) for name, p in experiment.policies.items()}
                ),
                "engine": problem.plan(experiment.engine).name,
                "engine_option": experiment.engine,
                "discount": experiment.discount,
                "batch": experiment.batch,
                "identity": self._identity,
            },
        )
        if self._measures:
            result.coords["checkpoint"] = np.array(experiment.checkpoints, dtype=np.int64)
            if context := experiment.measured_context:
                result.attrs["context"] = json.dumps(
                    context, default=lambda value: getattr(value, "tolist", value.__str__)()
                )
        column = 0
        for measure in self._measures:
            for name in measure.names:
                if measure.by_component:
                    result.coords["component"] = storable(problem.labels.values)
                    values = self._measured[..., column : column + len(problem.labels)]
                    result[name], column = (
                        ((*by_checkpoint, "component"), values),
                        column + len(problem.labels),
                    )
                else:
                    result[name], column = (by_checkpoint, self._measured[..., column]), column + 1
        return result


def require_variable(result: xr.Dataset, name: str) -> xr.DataArray:
    if not isinstance(result, xr.Dataset) or "regret" not in result:
        raise BanditError("expected the Dataset that simulate returns")
    if name not in result:
        raise BanditError(f"the result has no {name!r}; pass measures=({name!r},) to simulate")
    return result[name]


def with_all_dims(values: xr.DataArray) -> xr.DataArray:
    """Put back the policy or run that a user's `sel` removed."""
    absent = [dim for dim in ("policy", "run") if dim not in values.dims]
    return values.expand_dims(absent).transpose("policy", "run", ...)


def summary(result: xr.Dataset) -> pd.DataFrame:
    """Return one row for each policy, with means over the runs.

    `regret` is cumulative, and `regret_se` is its standard error. `early_regret` and
    `late_regret` are per round, over the first and the last tenth of the horizon, and `optimal`
    is the share of optimal actions in the last tenth. `entropy_start` and `entropy` are those of
    A* at the first and the last checkpoint, and `entropy_low` and `entropy_high` bracket the last.
    """
    regret = with_all_dims(require_variable(result, "regret"))
    rounds, values = regret["round"].to_numpy(), regret.to_numpy()
    runs, tenth = values.shape[1], max(1, len(rounds) // 10)
    before = (rounds[-tenth - 1], values[..., -tenth - 1]) if len(rounds) > 1 else (0, 0.0)
    columns = {
        "runs": runs,
        "regret": values[..., -1].mean(axis=1),
        "regret_se": values[..., -1].std(axis=1, ddof=1) / np.sqrt(runs) if runs > 1 else np.nan,
        "early_regret": values[..., tenth - 1].mean(axis=1) / rounds[tenth - 1],
        "late_regret": (values[..., -1] - before[1]).mean(axis=1) / (rounds[-1] - before[0]),
        "optimal": with_all_dims(result["optimal"]).to_numpy()[..., -tenth:].mean(axis=(1, 2)),
        "reward": with_all_dims(result["reward"]).to_numpy()[..., -1].mean(axis=1),
    }
    if "entropy" in result and result.sizes["checkpoint"]:
        entropy = with_all_dims(result["entropy"]).to_numpy().mean(axis=1)
        columns |= {"entropy_start": entropy[:, 0], "entropy": entropy[:, -1]}
        for end in sorted({"entropy_low", "entropy_high"} & set(result), reverse=True):
            columns[end] = with_all_dims(result[end]).to_numpy()[..., -1].mean(axis=1)
    return pd.DataFrame(columns, pd.Index(regret["policy"].to_numpy(), name="policy"))
