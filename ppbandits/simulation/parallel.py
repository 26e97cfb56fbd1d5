"""Spread runs over joblib's workers: processes, or a Dask cluster."""

import hashlib
import itertools
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle
import joblib
import numpy as np
from joblib.externals.loky.process_executor import TerminatedWorkerError

from ppbandits.core.arrays import Floats
from ppbandits.simulation.experiment import Experiment
from ppbandits.simulation.runner import Runner

Task = tuple[str, int]  # a policy's name and a run's index

_ATTEMPTS = 3
# A worker keeps its latest experiment, and so compiles once, however many runs it gets.
_runners: dict[str, Runner] = {}
_lock = threading.Lock()


def spread(
    experiment: Experiment, tasks: Sequence[Task], n_jobs: int
) -> Iterator[tuple[Task, Floats]]:
    """Yield finished runs in any order. The runs of a worker that dies are played again."""
    # As an array, a large experiment reaches the workers once, through shared memory or Dask.
    payload = np.frombuffer(cloudpickle.dumps(experiment), dtype=np.uint8)
    token = hashlib.sha256(payload).hexdigest()
    waiting, failures = dict.fromkeys(tasks), 0
    while waiting:
        calls = [joblib.delayed(_work)(token, payload, task) for task in waiting]
        try:
            for task, found in _as_finished(calls, n_jobs):
                del waiting[task]
                failures = 0
                yield task, found
        except TerminatedWorkerError, CancelledError:  # the second is how Dask reports it
            failures += 1
            if failures == _ATTEMPTS:
                raise


def _as_finished(calls: list[Any], n_jobs: int) -> Iterator[Any]:
    backend, _ = joblib.parallel.get_active_backend()
    if backend.supports_return_generator:
        yield from joblib.Parallel(n_jobs, return_as="generator_unordered")(calls)
        return
    # The multiprocessing backend returns only whole lists, so short ones let runs be kept.
    with joblib.Parallel(n_jobs) as parallel:
        for some in itertools.batched(calls, 4 * joblib.effective_n_jobs(n_jobs), strict=False):
            yield from parallel(some)


def _work(token: str, payload: Any, task: Task) -> tuple[Task, Floats]:
    with _lock:
        if token not in _runners:
            _runners.clear()
            _runners[token] = Runner(cloudpickle.loads(payload.tobytes()))
        return task, _runners[token].run(*task)
