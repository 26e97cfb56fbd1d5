"""Play whole runs of an experiment, and measure them at its checkpoints."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ppbandits.arrays import Floats
from ppbandits.belief import Belief
from ppbandits.compiled import Stream
from ppbandits.engines.protocol import Engine
from ppbandits.nature import make_nature, settings
from ppbandits.simulation.drivers import CompiledDriver, PythonDriver
from ppbandits.simulation.experiment import Experiment
from ppbandits.simulation.measures import MEASURES

_SECONDS_PER_STRETCH = 0.2  # how long Ctrl-C and the progress bar may have to wait


class Runner:
    """Holds what runs can reuse, so one thread uses it at a time."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._nature = make_nature(experiment.problem, experiment.truth, experiment.horizon)
        self._drivers: dict[str, Any] = {}
        self._stream = Stream.seeded(0)
        self._stretch = dict.fromkeys(experiment.policies, 16)
        self._at_prior: Floats | None = None

    def run(self, policy: str, run: int, report: Callable[[int], Any] | None = None) -> Floats:
        """Return the run's record, and then its measures by checkpoint, as one vector."""
        if policy not in self._drivers:
            parts = self._experiment, self._experiment.policies[policy], self._nature
            self._drivers[policy] = (
                CompiledDriver if CompiledDriver.fits(*parts) else PythonDriver
            )(*parts)
        found = self._play(self._drivers[policy], policy, run, report)
        if found is None:
            driver = PythonDriver(self._experiment, self._experiment.policies[policy], self._nature)
            found = self._play(driver, policy, run, report)
        assert found is not None
        return found

    def _play(
        self, driver: Any, policy: str, run: int, report: Callable[[int], Any] | None
    ) -> Floats | None:
        experiment = self._experiment
        driver.begin(experiment.generator(0, run))
        checkpoints = experiment.checkpoints if experiment.measures else ()
        measured, played = [], 0
        for index, goal in enumerate((*checkpoints, experiment.horizon)):
            while played < goal:
                stop, began = min(goal, played + self._stretch[policy]), time.perf_counter()
                if not driver.play(played, stop):
                    if report is not None:
                        report(-played)
                    return None
                pace = (stop - played) / max(time.perf_counter() - began, 1e-9)
                self._stretch[policy] = max(16, int(pace * _SECONDS_PER_STRETCH))
                if report is not None:
                    report(stop - played)
                played = stop
            if index < len(checkpoints):
                measured.append(self._measure(driver.engine, run, goal))
        return np.concatenate([driver.record.ravel(), *measured])

    def _measure(self, engine: Engine, run: int, rounds: int) -> Floats:
        experiment = self._experiment
        # An exact engine starts every run from the same prior, which need be measured only once.
        shared = rounds == 0 and experiment.problem.plan(experiment.engine).name == "conjugate"
        if shared and self._at_prior is not None:
            return self._at_prior
        setting, _ = settings(self._nature, experiment.measured_context, None)
        parts = []
        for name in experiment.measures:
            key = list(MEASURES).index(name), 0 if shared else run, rounds
            Stream.reseed(experiment.generator(2, *key), [self._stream])
            belief = Belief(experiment.problem, engine, setting, self._stream, rounds)
            parts.append(np.asarray(MEASURES[name].take(belief), dtype=float))
        found = np.concatenate(parts)
        self._at_prior = found if shared else self._at_prior
        return found
