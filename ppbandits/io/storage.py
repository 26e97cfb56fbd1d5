"""An agent as one NetCDF file. docs/storage.md describes the format."""

import ast
import functools
import json
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ppbandits import policies
from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import StorageError
from ppbandits.core.rows import Rows
from ppbandits.inference.protocol import Plan
from ppbandits.io import fingerprint
from ppbandits.io.files import write_netcdf
from ppbandits.io.fingerprint import format1, functions
from ppbandits.io.fingerprint.contents import sha256
from ppbandits.jit import Stream
from ppbandits.policies.sample_means import SampleMeans
from ppbandits.problem.decision import UNSIGNED, Decision, OpenRound
from ppbandits.problem.problem import Problem

FORMAT = 2
_KIND = "ppbandits agent"
# The files' own words never change: "slots" are outcome indices, and "tally" is the sample means.
_ROW_COLUMNS = "starts", "slots", "values", "inputs", "weights"


class AgentState(NamedTuple):
    """All that an agent goes on from, as plain values."""

    policy: str  # as `policies.to_text` writes it
    plan: Plan
    engine_option: str
    engine: Mapping[str, Any] | None  # None: rebuild it from the history
    discount: float
    rounds: int
    history: tuple[Ints, Rows]
    pending: dict[int, OpenRound]
    issuers: list[tuple[int, int]]
    streams: tuple[Any, Any]  # the words of the stream for choices, and of that for looks
    sample_means: SampleMeans | None


def save(path: str | os.PathLike[str], problem: Problem, state: AgentState) -> None:
    (rounds, rows), means = state.history, state.sample_means
    probe = fingerprint.take(problem, rows.inputs)
    outline = probe.pop("outline")
    groups = {
        "problem": probe,
        "history": {"rounds": rounds, **dict(zip(_ROW_COLUMNS, rows, strict=True))},
        "pending": _pack_pending(problem, [entry for _, entry in sorted(state.pending.items())]),
        "issuers": {"since": np.array(state.issuers, dtype=np.int64)},
        "engine": state.engine or {},
        "coordinates": {"probe": _coordinates(state.plan)[0], "order": _order(problem)},
        "streams": {"choices": state.streams[0], "looks": state.streams[1]},
        "tally": {"pulls": means.pulls, "totals": means.totals} if means else {},
    }
    variables, contents = _pack(groups)
    dataset = xr.Dataset(
        {dtype: (f"{dtype}_entry", values) for dtype, values in variables.items()},
        attrs={
            "kind": _KIND,
            "format_version": FORMAT,
            "contents": json.dumps(contents),
            "problem": outline,
            "functions": json.dumps(functions.take(problem)),
            "policy": state.policy,
            "engine": state.engine_option,
            "discount": state.discount,
            "rounds": state.rounds,
            "tally_cap": float(means.cap if means else 0),
        },
    )
    write_netcdf(dataset.assign_attrs(checksum=_checksum(dataset)), path)


def _checksum(dataset: xr.Dataset) -> str:
    """HDF5's own checksums cover neither text attributes nor the shortest arrays."""
    attrs = {name: value for name, value in dataset.attrs.items() if name != "checksum"}
    arrays = (dataset[name].to_numpy() for name in sorted(map(str, dataset)))
    return sha256(
        json.dumps(attrs, sort_keys=True, default=lambda value: value.tolist()),
        *(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes() for array in arrays),
    )


@functools.lru_cache(maxsize=8)
def _coordinates(plan: Plan) -> tuple[Floats, set[str]]:
    """Show how an engine maps its state to θ, and name the state's arrays."""
    engine = plan.start(Stream.seeded(0))
    draw, state = engine.draw(), engine.state()
    return np.append(draw, [np.size(array) for array in state.values()]), set(state)


def _order(problem: Problem) -> Any:
    return np.argsort(problem.spec.theta.names)


def _pack(groups: Mapping[str, Mapping[str, Any]]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Join the arrays of each type, since each NetCDF variable costs milliseconds to write."""
    parts: dict[str, list[Any]] = {}
    contents: dict[str, Any] = {group: {} for group in groups}
    for group, arrays in groups.items():
        for name, values in arrays.items():
            array = np.asarray(values)
            same_type = parts.setdefault(array.dtype.name, [])
            contents[group][name] = array.dtype.name, sum(map(len, same_type)), array.shape
            same_type.append(array.ravel())
    return {dtype: np.concatenate(arrays) for dtype, arrays in parts.items()}, contents


class Saved:
    """A file that has been read whole, and found to belong to `problem`."""

    def __init__(self, path: str | os.PathLike[str], problem: Problem) -> None:
        self._name, self._problem = os.fspath(path), problem
        with open(path, "rb") as file:
            try:
                self._dataset = xr.load_dataset(file, engine="h5netcdf", mask_and_scale=False)
            except Exception as error:  # HDF5 reports damage through many kinds of error
                raise StorageError(
                    f"{self._name} is truncated, damaged or not a saved agent; restore a copy"
                ) from error
        attrs = self._dataset.attrs
        if str(attrs.get("kind")) != _KIND:
            raise StorageError(f"{self._name} is not a saved agent")
        try:
            self._read(attrs)
        except StorageError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise self._damaged() from error
        if difference := self._difference():
            raise StorageError(
                f"{self._name} was saved for another problem: {difference}. To change a problem, "
                "load with the old one, and pass agent.history to a new agent's observe_log"
            )

    def _read(self, attrs: Mapping[str, Any]) -> None:
        self._version = attrs["format_version"]
        if self._version > FORMAT:
            raise StorageError(
                f"{self._name} has the format version {self._version}, which is "
                f"newer than this release's {FORMAT}. Upgrade ppbandits"
            )
        checked = self._version != 1 or "checksum" in attrs
        if checked and attrs["checksum"] != _checksum(self._dataset):
            raise self._damaged()
        self.engine, self.discount = str(attrs["engine"]), float(attrs["discount"])
        self._rounds, self._policy = int(attrs["rounds"]), policies.from_text(attrs["policy"])
        self._groups = {
            group: {name: self._array(*place) for name, place in places.items()}
            for group, places in json.loads(attrs["contents"]).items()
        }
        self._groups["problem"]["outline"] = json.dumps(json.loads(attrs["problem"]))

    def _array(self, dtype: str, start: int, shape: list[int]) -> Any:
        entries = self._dataset[dtype].to_numpy()[start : start + math.prod(shape)]
        return entries.astype(dtype).reshape(shape)

    def _damaged(self) -> StorageError:
        return StorageError(f"{self._name} is damaged; restore a copy")

    def _difference(self) -> str | None:
        problem, stored = self._problem, self._groups["problem"]
        if self._version == 1:
            return format1.difference(problem, stored, all_means=False)
        if difference := fingerprint.difference(problem, stored):
            return difference
        if not functions.fit(problem, json.loads(self._dataset.attrs["functions"])):
            return "it has another oracle or feedback function"
        return None

    def policy(self) -> policies.Policy:
        if self._policy is None:
            text = self._dataset.attrs["policy"]
            raise StorageError(f"{self._name} has a policy of your own, {text}; pass it as policy=")
        return self._policy

    def _engine_fits(self, plan: Plan) -> bool:
        """A respelled model, or a later release, can give the stored state another meaning."""
        stored, order = self._groups["coordinates"], _order(self._problem)
        probe, names = _coordinates(plan)
        return (
            names == set(self._groups["engine"])
            and np.array_equal(stored.get("order", order), order)
            and stored["probe"].shape == probe.shape
            and np.allclose(stored["probe"], probe, rtol=1e-9, atol=0)
        )

    def state(self, plan: Plan) -> AgentState:
        groups = self._groups
        history = groups["history"]
        issuers = groups.get("issuers", {"since": np.array([(0, UNSIGNED)])})
        return AgentState(
            policy=self._dataset.attrs["policy"],
            plan=plan,
            engine_option=self.engine,
            engine=groups["engine"] if self._engine_fits(plan) else None,
            discount=self.discount,
            rounds=self._rounds,
            history=(history["rounds"], Rows(*(history[name] for name in _ROW_COLUMNS))),
            pending=_unpack_pending(self._problem, groups["pending"]),
            issuers=issuers["since"].tolist(),
            streams=(groups["streams"]["choices"], groups["streams"]["looks"]),
            sample_means=self._sample_means(),
        )

    def _sample_means(self) -> SampleMeans | None:
        # Format 1 kept no cap, but a built-in policy implies it.
        cap = self._dataset.attrs.get("tally_cap", self._policy and self._policy.sample_means_cap)
        stored = self._groups["tally"]
        if not (cap and stored):
            return None
        return SampleMeans(stored["pulls"], stored["totals"], float(cap))


def _ragged(name: str, parts: Iterable[Any], dtype: type) -> dict[str, Any]:
    arrays: list[Any] = [np.empty(0, dtype), *parts]
    return {name: np.concatenate(arrays), f"{name}_starts": np.cumsum([len(a) for a in arrays])}


def _pack_pending(problem: Problem, entries: list[OpenRound]) -> dict[str, Any]:
    decisions = [entry.decision for entry in entries]
    propensities = [(decision.propensity, decision.propensity_error) for decision in decisions]
    return {
        "ids": np.array([decision.id for decision in decisions], dtype=np.int64),
        "propensities": np.array(propensities, dtype=float).reshape(-1, 2),
        **_ragged(
            "choices",
            (e.choice for e in entries),
            float if problem.solver.structure.points else np.int64,
        ),
        **_ragged(
            "scores", (np.empty(0) if d.scores is None else d.scores for d in decisions), float
        ),
        **_ragged("inputs", (entry.inputs for entry in entries), float),
        **_ragged("slots", (entry.indices for entry in entries), np.int64),
        **_ragged("values", (entry.values for entry in entries), float),
        **_ragged("extras", (_pack_extras(problem, d.context) for d in decisions), np.uint8),
    }


def _pack_extras(problem: Problem, context: Mapping[str, Any]) -> Any:
    """Write the context that is not the model's, such as a route's endpoints, as a literal."""
    extras = {
        name: value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        for name, value in context.items()
        if name not in problem.inputs.data_names
    }
    text = repr(extras) if extras else ""
    try:
        ast.literal_eval(text or "0")
    except SyntaxError, ValueError:
        text = repr({name: str(value) for name, value in extras.items()})
    return np.frombuffer(text.encode(), dtype=np.uint8)


def _unpack_pending(problem: Problem, stored: dict[str, Any]) -> dict[int, OpenRound]:
    names = "choices", "scores", "inputs", "slots", "values", "extras"
    columns = [np.split(stored[name], stored[f"{name}_starts"][1:])[:-1] for name in names]
    pending = {}
    for id_, propensity, choice, scores, inputs, indices, values, extras in zip(
        stored["ids"].tolist(), stored["propensities"].tolist(), *columns, strict=True
    ):
        data = problem.spec.inputs.unpack(inputs)
        context = {name: data[name][()] for name in problem.inputs.data_names}
        context |= ast.literal_eval(extras.tobytes().decode()) if len(extras) else {}
        known = () if np.isnan(propensity[0]) else propensity
        decision = Decision(
            id_, problem.solver.name(choice), scores if len(scores) else None, context, *known
        )
        pending[id_] = OpenRound(decision, choice, inputs, indices, values)
    return pending
