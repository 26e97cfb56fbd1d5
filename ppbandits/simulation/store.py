"""Finished runs, kept in a folder as they come. docs/simulation.md describes the format."""

import contextlib
import hashlib
import inspect
import itertools
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ppbandits import fingerprint, policies
from ppbandits.actions import Oracle
from ppbandits.arrays import Floats
from ppbandits.compiled import Stream
from ppbandits.errors import StorageError
from ppbandits.inputs import Setting
from ppbandits.problem import Problem
from ppbandits.simulation.experiment import Experiment
from ppbandits.truth import ModelTruth

FORMAT = 1
FILE = "runs.sqlite"


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder)
        if self._folder.is_file():
            raise StorageError(f"{self._folder} is a file, but runs are kept in a folder")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(self._folder / FILE, isolation_level=None)
        try:
            self._database.executescript(
                """
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS experiment (description TEXT);
                CREATE TABLE IF NOT EXISTS runs
                    (policy TEXT, run INTEGER, data BLOB, UNIQUE (policy, run));
                """
            )
            found = self._database.execute(
                "SELECT description FROM experiment WHERE EXISTS (SELECT 1 FROM runs)"
            ).fetchone()
        except sqlite3.DatabaseError as error:
            self.close()
            raise StorageError(f"{self._folder / FILE} cannot be read: {error}") from error
        self._stored = json.loads(found[0]) if found else None
        if self._stored and self._stored["format"] > FORMAT:
            self.close()
            raise StorageError(
                f"{self._folder} has a newer format than this release; upgrade ppbandits"
            )

    @property
    def seed(self) -> int | None:
        return self._stored and self._stored["settings"]["seed"]

    def claim(self, experiment: Experiment) -> None:
        """Mark an empty folder as this experiment's, and refuse one that holds another's runs."""
        settings, problems = _settings(experiment), _problems(experiment)
        if self._stored is None:
            prints = {
                role: fingerprint.take(p, _probe(experiment, p).inputs[None])
                for role, p in problems.items()
            }
            settings |= _own_code(experiment, prints["problem"]["theta"])
            described = {"format": FORMAT, "settings": settings, "problems": prints}
            self._database.execute("DELETE FROM experiment")
            self._database.execute(
                "INSERT INTO experiment VALUES (?)",
                [json.dumps(described, default=np.ndarray.tolist)],
            )
            return
        stored, prints = self._stored["settings"], self._stored["problems"]
        differing = [
            role for role in problems if fingerprint.difference(problems[role], prints[role])
        ]
        if not differing:
            settings |= _own_code(experiment, np.array(prints["problem"]["theta"]))
        differing += [key for key, value in settings.items() if stored.get(key, value) != value]
        if differing:
            raise StorageError(
                f"{self._folder} holds another experiment, which differs in its "
                f"{', '.join(dict.fromkeys(differing))}. Use another folder"
            )

    def finished(self, runs: int) -> Iterator[tuple[tuple[str, int], Floats]]:
        for policy, run, data in self._database.execute("SELECT * FROM runs WHERE run < ?", [runs]):
            yield (policy, run), np.frombuffer(data, dtype="<f8")

    def add(self, task: tuple[str, int], found: Floats) -> None:
        row = [*task, found.astype("<f8").tobytes()]
        self._database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?)", row)

    def close(self) -> None:
        self._database.close()


def _problems(experiment: Experiment) -> dict[str, Problem]:
    truth = experiment.truth
    return {
        "problem": experiment.problem,
        "truth": truth.real if isinstance(truth, ModelTruth) else experiment.problem,
    }


def _probe(experiment: Experiment, problem: Problem) -> Setting:
    inputs, context = problem.inputs, experiment.measured_context
    if not problem.solver.reads_any_context:
        context = {name: value for name, value in context.items() if name in inputs.names}
    return inputs.setting(context)


def _own_code(experiment: Experiment, thetas: Floats) -> dict[str, str]:
    """Know the user's oracle and feedback rule by their answers, and policies by their source."""
    problem, found = experiment.problem, {}
    if isinstance(problem.actions, Oracle) or problem.feedback.kind == "function":
        first, second = (_answers(problem, thetas, _probe(experiment, problem)) for _ in range(2))
        if first == second:  # a function with randomness of its own cannot be known
            found["oracle or feedback function"] = _digest(first)
    for name, policy in experiment.policies.items():
        if type(policy) not in policies.POLICIES.values():
            with contextlib.suppress(OSError, TypeError):  # typed at a prompt, it has no source
                found[f"policy {name}"] = _digest(inspect.getsource(type(policy)))
    return found


def _answers(problem: Problem, thetas: Floats, setting: Setting) -> list[Any]:
    stream, support, answers = Stream.seeded(0), problem.feedback.support, []
    for theta in thetas:
        _, choice = problem.objective.best(theta, stream, setting)
        answers.append(choice.tolist())
        if problem.feedback.kind == "function":
            outcomes = stream.generator.integers(2, size=len(support.low))
            slots, _ = problem.feedback.see(choice, outcomes.clip(support.low, support.high))
            answers.append(slots.tolist())
    return answers


def _settings(experiment: Experiment) -> dict[str, Any]:
    truth = experiment.truth
    # A function is known by what it returns.
    sampled = callable(experiment.contexts) or experiment.available is not None
    count = (
        min(experiment.horizon, 1000)
        if sampled or experiment.contexts is None
        else experiment.horizon
    )
    rounds = list(itertools.islice(experiment.rounds(experiment.generator(1)), count))
    return {
        "horizon": experiment.horizon,
        "policies": {
            name: policies.to_text(policy) for name, policy in experiment.policies.items()
        },
        "engine": experiment.engine,
        "discount": experiment.discount,
        "batch": experiment.batch,
        "measures": list(experiment.measures),
        "checkpoints": list(experiment.checkpoints),
        "seed": experiment.seed,
        "resolution": experiment.problem.solver.resolution,
        "truth": _digest(
            [truth.theta, truth.fixed] if isinstance(truth, ModelTruth) else truth.outcomes
        ),
        "contexts": _digest([context for context, _ in rounds]),
        "available": _digest(
            [None if labels is None else sorted(map(str, labels)) for _, labels in rounds]
        ),
    }


def _digest(value: Any) -> str:
    text = json.dumps(
        value,
        sort_keys=True,
        default=lambda part: np.asarray(part).tolist() if hasattr(part, "__array__") else str(part),
    )
    return hashlib.sha256(text.encode()).hexdigest()
