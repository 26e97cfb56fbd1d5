"""Play whole runs of an experiment, and measure them at its checkpoints."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ppbandits.actions.gate import is_built_in
from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ActionError, BanditError
from ppbandits.information.belief import Belief
from ppbandits.io.fingerprint.contents import Digester, Incomparable
from ppbandits.jit import Stream
from ppbandits.policies import Policy
from ppbandits.simulation.compiled import NeedsPython
from ppbandits.simulation.drivers import CompiledDriver, PythonDriver
from ppbandits.simulation.experiment import Experiment
from ppbandits.simulation.identity import known_objects
from ppbandits.simulation.measures import MEASURES
from ppbandits.simulation.numeric_environment import make_environment, read_contexts

_SECONDS_PER_STRETCH = 0.2  # how long Ctrl-C and the progress bar may have to wait


class Runner:
    """Holds what runs can reuse, so one thread uses it at a time."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._environment = make_environment(
            experiment.problem, experiment.truth, experiment.horizon
        )
        self._drivers: dict[str, Any] = {}
        self._stream = Stream.seeded(0)
        self._stretch = dict.fromkeys(experiment.policies, 16)
        self._at_prior: Floats | None = None
        self._first_runs: dict[str, tuple[int, Floats]] = {}

    def run(self, policy: str, run: int, report: Callable[[int], Any] | None = None) -> Floats:
        """Return the run's record, and then its measures by checkpoint, as one vector."""
        own = self._experiment.policies[policy]
        if is_built_in(own):
            return self._run(policy, run, report)
        # Each run has a copy of the policy, but no copy takes in closures, globals or the class.
        before, found = self._state_of(own), self._run(policy, run, report)
        first, expected = self._first_runs.setdefault(policy, (run, found))
        untouched = before is not None and self._state_of(own) == before
        if not (untouched or np.array_equal(self._run(policy, first, None), expected, True)):
            raise BanditError(
                f"the policy {policy!r} keeps state in a closure, a global or its class, so its "
                "runs depend on each other. Keep state in attributes of the instance, and draw "
                "random numbers from belief.stream.generator"
            )
        return found

    def _state_of(self, policy: Policy) -> str | None:
        try:
            return Digester(known_objects(self._experiment))(policy)
        except Incomparable:
            return None

    def _run(self, policy: str, run: int, report: Callable[[int], Any] | None) -> Floats:
        # A user's rule may hold state, so it is made anew.
        if policy not in self._drivers or not is_built_in(self._experiment.policies[policy]):
            parts = self._experiment, self._experiment.policies[policy], self._environment
            self._drivers[policy] = (
                CompiledDriver if CompiledDriver.fits(*parts) else PythonDriver
            )(*parts)
        found = self._play(self._drivers[policy], policy, run, report)
        if found is None:
            driver = PythonDriver(
                self._experiment, self._experiment.policies[policy], self._environment
            )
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
                try:
                    driver.play(played, stop)
                except NeedsPython:
                    if report is not None:
                        report(-played)
                    return None
                pace = (stop - played) / max(time.perf_counter() - began, 1e-9)
                self._stretch[policy] = max(16, int(pace * _SECONDS_PER_STRETCH))
                if report is not None:
                    report(stop - played)
                played = stop
            if index < len(checkpoints):
                measured.append(self._measure(driver, run, goal))
        return np.concatenate([driver.record.table.ravel(), *measured])

    def _measure(self, driver: Any, run: int, rounds: int) -> Floats:
        experiment = self._experiment
        available = None if experiment.available is None else driver.available(rounds)
        # An exact engine starts every run from the same prior, which need be measured only once.
        exact = experiment.problem.plan(experiment.engine).name == "conjugate"
        shared = rounds == 0 and exact and experiment.available is None
        if shared and self._at_prior is not None:
            return self._at_prior
        context, _ = read_contexts(self._environment, experiment.measured_context, available)
        parts = []
        for name in experiment.measures:
            key, measure = (
                (list(MEASURES).index(name), 0 if shared else run, rounds),
                MEASURES[name],
            )
            Stream.reseed(experiment.generator(2, *key), [self._stream])
            belief = Belief(experiment.problem, driver.engine, context, self._stream, rounds)
            try:
                parts.append(np.asarray(measure.take(belief), dtype=float))
            except ActionError:
                if available is None or experiment.contexts is None:
                    raise
                # This round's components leave no action in the one context that is measured.
                size = len(experiment.problem.labels if measure.by_component else measure.names)
                parts.append(np.full(size, np.nan))
        found = np.concatenate(parts)
        self._at_prior = found if shared else self._at_prior
        return found
