"""Compile functions with Numba, and keep their machine code on disk."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from ppbandits.jit.compat import reproducible, store_by_contents
from ppbandits.jit.installation import require_compilers

require_compilers()

OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}
_PLUMBING = "".join(path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py")))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on first use, and keep the machine code on disk.

    Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
    """
    dispatcher = reproducible(numba.njit(no_cfunc_wrapper=True, **OPTIONS)(function))
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return dispatcher
    store_by_contents(dispatcher, source_stamp(function.__module__))
    return dispatcher


def pinned(function: Any, *examples: Any) -> Callable[..., Any]:
    """Return a kernel that skips Numba's choice by type, which costs 2 µs for each struct.

    Nothing is checked then: every call must pass exactly the types of `examples`, with arrays of
    the same dtype, rank and layout.
    """
    return function.compile(tuple(map(numba.typeof, examples)))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` only into its callers, and keep the order of its arithmetic."""
    options = {**OPTIONS, "fastmath": {"contract"}, "forceinline": True}
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(function)


@functools.cache
def source_stamp(module_name: str) -> str:
    """Hash a module's source together with that of the package's modules that it imports from."""
    module = sys.modules[module_name]
    homes = {
        value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        for value in vars(module).values()
        if inspect.ismodule(value) or hasattr(value, "py_func") or hasattr(value, "NumbaType")
    }
    ours = {home for home in homes if home and home.startswith("ppbandits.")}
    stamps = [source_stamp(home) for home in ours - {module_name}]
    return hashlib.sha256(
        "".join([_PLUMBING, inspect.getsource(module), *sorted(stamps)]).encode()
    ).hexdigest()
