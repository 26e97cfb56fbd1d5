"""Finished runs, kept in a folder as they come. docs/storage.md describes the format."""

import contextlib
import json
import os
import sqlite3
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import StorageError
from ppbandits.io.fingerprint.contents import sha256
from ppbandits.simulation import format1, identity
from ppbandits.simulation.experiment import Experiment

FORMAT = 2
FILE = "runs.sqlite"
_SECONDS_TO_WAIT = 5.0  # for another process's lock


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder)
        if self._folder.is_file():
            raise StorageError(f"{self._folder} is a file, but runs are kept in a folder")
        self._rounds: dict[int, str] = {}
        with self._plain_errors(), contextlib.ExitStack() as on_failure:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                self._folder / FILE, timeout=_SECONDS_TO_WAIT, isolation_level=None
            )
            on_failure.callback(self.close)
            self._database.executescript(
                """
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS experiment (description TEXT);
                CREATE TABLE IF NOT EXISTS runs
                    (policy TEXT, run INTEGER, data BLOB, UNIQUE (policy, run));
                """
            )
            self._read()
            on_failure.pop_all()

    def _read(self) -> None:
        found = self._database.execute(
            "SELECT description FROM experiment WHERE EXISTS (SELECT 1 FROM runs)"
        ).fetchone()
        self._text, self._stored, self.seed = found and found[0], None, None
        if found:
            try:
                self._stored = json.loads(self._text)
                newer, self.seed = self._stored["format"] > FORMAT, self._stored["settings"]["seed"]
            except (KeyError, TypeError, ValueError) as error:
                raise self._damaged() from error
            if newer:
                raise StorageError(
                    f"{self._folder} has a newer format than this release; upgrade ppbandits"
                )
            self._key = self._stored.pop("checksum", None)
            if self._key != _checksum(self._stored) and (self._key or self._stored["format"] != 1):
                raise self._damaged()

    def claim(self, experiment: Experiment) -> None:
        """Mark an empty folder as this experiment's, and refuse one that holds another's runs."""
        self._experiment, stored = experiment, self._stored
        if stored and stored["format"] == FORMAT:
            self._refuse(identity.differences(experiment, stored))
            return
        described = json.loads(json.dumps({"format": FORMAT, **identity.take(experiment)}))
        if stored:
            self._refuse(format1.differences(experiment, stored))
        for name, code in described["code"].items():
            if held := code.get("incomparable"):
                warnings.warn(
                    f"the {name} holds a {held}, which cannot be compared, so {self._folder} "
                    "cannot be resumed later",
                    stacklevel=3,
                )
        self._write_description(described)

    def _write_description(self, described: dict[str, Any]) -> None:
        """Begin a folder, or bring one of format 1 up to date, in one transaction."""
        database, before = self._database, self._text
        with self._plain_errors(), database:
            database.execute("BEGIN IMMEDIATE")
            self._read()
            if self._text != before:
                raise self._taken()
            self._key = _checksum(described)
            database.execute("DELETE FROM experiment")
            text = json.dumps({"checksum": self._key} | described)
            database.execute("INSERT INTO experiment VALUES (?)", [text])
            database.execute(
                "CREATE TABLE IF NOT EXISTS checks "
                "(policy TEXT, run INTEGER, rounds TEXT, checksum TEXT, UNIQUE (policy, run))"
            )
            database.execute("DELETE FROM checks")
            for row in database.execute("SELECT policy, run, data FROM runs").fetchall():
                self._add_check(*row)

    def finished(self, runs: int) -> Iterator[tuple[tuple[str, int], Floats]]:
        query = "SELECT * FROM runs LEFT JOIN checks USING (policy, run)"
        with self._plain_errors():
            for policy, run, data, rounds, checksum in self._database.execute(query):
                if checksum != sha256(f"{self._key}{policy}{run}{rounds}", data):
                    raise self._damaged()
                if run < runs:
                    if rounds != self._rounds_of(run):
                        self._refuse(["contexts or available"])
                    yield (policy, run), np.frombuffer(data, dtype="<f8")

    def add(self, task: tuple[str, int], found: Floats) -> None:
        database, row = self._database, (*task, found.astype("<f8").tobytes())
        self._rounds_of(task[1])  # before the lock is taken, since it may be slow
        with self._plain_errors(), database:
            database.execute("BEGIN IMMEDIATE")
            ours = "SELECT 1 FROM experiment WHERE instr(substr(description, 1, 100), ?)"
            if not database.execute(ours, [self._key]).fetchone():
                raise self._taken()
            if database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?)", row).rowcount:
                self._add_check(*row)

    def _add_check(self, policy: str, run: int, data: bytes) -> None:
        rounds = self._rounds_of(run)
        row = policy, run, rounds, sha256(f"{self._key}{policy}{run}{rounds}", data)
        self._database.execute("INSERT OR REPLACE INTO checks VALUES (?, ?, ?, ?)", row)

    def _rounds_of(self, run: int) -> str:
        if run not in self._rounds:
            self._rounds[run] = identity.of_rounds(self._experiment, run)
        return self._rounds[run]

    def close(self) -> None:
        self._database.close()

    def _refuse(self, differing: list[str]) -> None:
        if differing:
            raise StorageError(
                f"{self._folder} holds another experiment, which differs in its "
                f"{', '.join(dict.fromkeys(differing))}. Use another folder"
            )

    def _damaged(self) -> StorageError:
        return StorageError(
            f"{self._folder / FILE} is damaged; restore a copy, or use another folder"
        )

    def _taken(self) -> StorageError:
        return StorageError(f"another process has begun to use {self._folder}; use another folder")

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            locked = "locked" in str(error)
            remedy = "Close the other program that has it open" if locked else "Use another folder"
            raise StorageError(
                f"{self._folder / FILE} cannot be used: {error}. {remedy}"
            ) from error


def _checksum(described: dict[str, Any]) -> str:
    return sha256(json.dumps(described, sort_keys=True))
