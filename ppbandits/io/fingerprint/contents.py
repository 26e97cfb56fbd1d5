"""Digest a user's object by all that it holds and runs: attributes, code, closures and globals.

Libraries' functions and classes go by name. The digest is the same in every process.
"""

import copyreg
import dataclasses
import dis
import functools
import hashlib
import importlib
import importlib.util
import inspect
import io
import itertools
import logging
import random
import site
import sys
import sysconfig
import threading
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr

from ppbandits import policies

_PACKAGE = __name__.partition(".")[0]
_LIBRARIES = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)
_PLAIN = type(None), bool, int, float, complex, str, bytes, range, type(...)
_INERT = logging.Logger, type(threading.Lock()), type(threading.RLock())
_RANDOM = np.random.Generator, np.random.RandomState, random.Random
_GENERATED = {"__init__", "__eq__", "__hash__", "__setattr__", "__delattr__"}
_IRRELEVANT = {"__repr__", "__replace__", "__annotate_func__", "_abc_impl"}
_READS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"}


class Incomparable(Exception):
    """An object cannot be seen into."""


def sha256(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode(errors="surrogatepass") if isinstance(part, str) else part)
    return digest.hexdigest()


def describe(value: Any, known: Mapping[int, str], *, lenient: bool = False) -> dict[str, Any]:
    """Return what `same` compares. Bytecode holds within one version of Python, and source beyond.

    `known` names objects, by their `id`, that are compared elsewhere. With `lenient`, generators
    of random numbers and all that cannot be seen into go by their type.
    """
    digester = functools.partial(Digester, known, lenient=lenient, ignored=_RANDOM * lenient)
    try:
        return {
            "python": sys.implementation.cache_tag,
            "bytecode": digester()(value),
            "source": digester(by_source=True)(value),
        }
    except Incomparable as error:
        return {"incomparable": str(error)}


def same(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    if "incomparable" in ours or "incomparable" in theirs:
        return False
    key = "bytecode" if ours["python"] == theirs["python"] else "source"
    return bool(ours[key] == theirs[key])


class Digester:
    def __init__(
        self,
        known: Mapping[int, str],
        *,
        lenient: bool = False,
        by_source: bool = False,
        ignored: tuple[type, ...] = (),
    ) -> None:
        """With `lenient`, what cannot be seen into goes by its type, as the `ignored` types do."""
        self._lenient, self._by_source, self._ignored = lenient, by_source, ignored
        self._done = dict(known)
        self._alive: list[Any] = []  # so that no id is used twice
        self._depth = 0

    def __call__(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) not in self._done:
            self._alive.append(value)
            self._done[id(value)] = f"cycle {self._depth}"
            self._depth += 1
            try:
                self._done[id(value)] = sha256("\0".join(self._parts(value)))
            except Exception as error:  # pickling refuses in many ways
                if not self._lenient:
                    held = error if isinstance(error, Incomparable) else type(value).__name__
                    raise Incomparable(str(held)) from error
                self._done[id(value)] = type(value).__name__
            finally:
                self._depth -= 1
        return self._done[id(value)]

    def _parts(self, value: Any) -> list[str]:
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *map(self, value)]
        if kind in (set, frozenset):
            return ["set", *sorted(map(self, value))]
        if kind in (dict, types.MappingProxyType):
            keys = sorted(value, key=self)
            return ["dict", *(self(part) for key in keys for part in (key, value[key]))]
        if isinstance(value, np.generic) or kind in (np.ndarray, np.memmap):
            if value.dtype.hasobject:
                return ["objects", self(value.tolist())]
            return [value.dtype.str, str(value.shape), sha256(value.tobytes())]
        if isinstance(value, types.ModuleType):
            return ["module", _PACKAGE if _is_ours(value.__name__) else value.__name__]
        if isinstance(value, types.CodeType):
            return self._code(value)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if kind in policies.POLICIES.values():
            return [policies.to_text(value)]
        if _is_inert(value) or isinstance(value, self._ignored):
            return [kind.__name__]
        return [self(kind), self(_contents(value))]

    def _code(self, code: types.CodeType) -> list[str]:
        if self._by_source:
            try:
                return [inspect.getsource(code)]
            except OSError:  # typed at a prompt
                pass
        steps = [step for step in dis.get_instructions(code) if step.opname != "NOP"]
        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return [*arguments, *(f"{step.opname} {self(step.argval)}" for step in steps)]

    def _function(self, function: types.FunctionType) -> list[str]:
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if _is_ours(home := function.__globals__.get("__name__", "")):
            return [_PACKAGE, function.__name__]
        if _is_library(home):
            # A library's decorator or factory may hold the user's own values.
            made = "<locals>" in code.co_qualname
            held = [cell.cell_contents for cell in cells.values() if made]
            return [home.partition(".")[0], function.__qualname__, self(held)]
        names, attributes, imports = _names_read(code)
        scope = function.__globals__
        read = {name: scope[name] for how, name in names if how != "LOAD_DEREF" and name in scope}
        read |= {name: cells[name].cell_contents for name in cells if ("LOAD_DEREF", name) in names}
        read |= {f"import {name}": importlib.import_module(name) for name in imports}
        modules = {name: value for name, value in read.items() if inspect.ismodule(value)}
        while modules:  # of the user's own modules, whatever the code names
            path, module = modules.popitem()
            for name in () if _is_library(module.__name__) else attributes & vars(module).keys():
                value = vars(module)[name]
                if inspect.ismodule(value) and path.count(".") < len(attributes):
                    modules[f"{path}.{name}"] = value
                read[f"{path}.{name}"] = value
        held = [code, function.__defaults__, function.__kwdefaults__, vars(function), read]
        return list(map(self, held))

    def _class(self, kind: type) -> list[str]:
        if _is_ours(kind.__module__):
            return [_PACKAGE, kind.__name__]
        if _is_library(kind.__module__) and not issubclass(kind, policies.Policy):
            return [kind.__module__.partition(".")[0], kind.__qualname__]
        skipped = _IRRELEVANT | (_GENERATED if dataclasses.is_dataclass(kind) else set())
        members = {
            name: member
            for name, member in vars(kind).items()
            if name not in skipped
            and (not name.startswith("__") or inspect.isfunction(member))
            and not inspect.ismemberdescriptor(member)
            and member is not vars(policies.Policy).get(name, kind)  # a default that we put back
        }
        return [self(kind.__bases__), self(members)]


def _contents(value: Any) -> Any:
    """Return what an object holds, without the caches that some libraries keep in theirs."""
    match value:
        case types.MethodType():
            return value.__func__, value.__self__
        case property():
            return value.fget, value.fset
        case functools.cached_property():
            return value.func
        case pd.DataFrame():
            return list(value.items()), value.index
        case pd.Series():
            return value.to_numpy(), value.index, value.name
        case pd.Index():
            return value.tolist()
        case xr.DataArray() | xr.Dataset():
            return value.to_dict("array")
        case nx.Graph():
            return list(value.nodes(data=True)), list(value.edges(data=True)), value.graph
    # Cached, compiled, static and class methods all name the function that they wrap.
    wraps = callable(value) or isinstance(value, classmethod)
    if wraps and _is_library(type(value).__module__) and hasattr(value, "__wrapped__"):
        return value.__wrapped__
    reduce = copyreg.dispatch_table.get(type(value))  # as pickle does, for ufuncs and patterns
    if isinstance(recipe := reduce(value) if reduce else value.__reduce_ex__(4), str):
        return str(getattr(value, "__module__", "")).partition(".")[0], recipe
    return [list(part) if isinstance(part, Iterator) else part for part in recipe[1:]]


def _is_inert(value: Any) -> bool:
    """Whether `value` is for output or for locking, or is the generator in each SciPy object."""
    if isinstance(value, io.IOBase):
        return value.closed or not value.readable() or value in (sys.stdout, sys.stderr)
    return isinstance(value, _INERT) or value is np.random.mtrand._rand


def _names_read(code: types.CodeType) -> tuple[set[Any], set[Any], set[Any]]:
    """Return the outer names that `code` reads, its attributes, and the user's modules it imports.

    A list that is only appended to is a log, and is not read.
    """
    names, attributes, imports = set(), set(code.co_names), set()
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for step, following in itertools.pairwise(steps):
        if step.opname in _READS and (following.opname, following.argval) != (
            "LOAD_ATTR",
            "append",
        ):
            names.add((step.opname, step.argval))
        elif step.opname == "IMPORT_NAME" and not _is_library(step.argval):
            imports.add(step.argval)
    for inner in filter(inspect.iscode, code.co_consts):
        more_names, more_attributes, more_imports = _names_read(inner)
        names |= more_names
        attributes |= more_attributes
        imports |= more_imports
    return names, attributes, imports


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == _PACKAGE


def _is_library(module: str) -> bool:
    top = module.partition(".")[0]
    if top == _PACKAGE or top in sys.stdlib_module_names:
        return True
    if top in sys.modules or not top.isidentifier():
        file = getattr(sys.modules.get(top), "__file__", None)
    else:
        file = getattr(importlib.util.find_spec(top), "origin", None)
    # A notebook's or a test runner's __main__ lies among the libraries, but the code is the user's.
    return top != "__main__" and file is not None and _is_installed(file)


@functools.cache
def _is_installed(file: str) -> bool:
    return any(Path(file).resolve().is_relative_to(Path(root).resolve()) for root in _LIBRARIES)
