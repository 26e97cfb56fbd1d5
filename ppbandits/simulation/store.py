"""Finished runs, kept in a folder as they come. docs/simulation.md describes the format."""

import hashlib
import itertools
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ppbandits import fingerprint, policies
from ppbandits.arrays import Floats
from ppbandits.errors import StorageError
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
                role: fingerprint.take(p, _probe_inputs(experiment, p))
                for role, p in problems.items()
            }
            described = {"format": FORMAT, "settings": settings, "problems": prints}
            self._database.execute("DELETE FROM experiment")
            self._database.execute(
                "INSERT INTO experiment VALUES (?)",
                [json.dumps(described, default=np.ndarray.tolist)],
            )
            return
        differing = [
            key for key, value in settings.items() if self._stored["settings"][key] != value
        ]
        differing += [
            role
            for role, problem in problems.items()
            if fingerprint.difference(problem, self._stored["problems"][role])
        ]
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


def _probe_inputs(experiment: Experiment, problem: Problem) -> Floats:
    context = experiment.measured_context or {}
    return problem.inputs.setting(
        {k: v for k, v in context.items() if k in problem.inputs.names} or None
    ).inputs[None]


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
