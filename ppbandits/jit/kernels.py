"""Compile functions with Numba, and keep their machine code on disk."""

import contextlib
import functools
import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary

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
    folder = dispatcher._cache.cache_path
    dispatcher._cache._cache_file = _CodeStore(
        folder, function.__qualname__, source_stamp(function.__module__)
    )
    return dispatcher


def pinned(function: Any, *examples: Any) -> Callable[..., Any]:
    """Return a kernel that skips Numba's choice by type, which costs 2 µs for each struct.

    Nothing is checked then: every call must pass exactly the types of `examples`, with arrays of
    the same dtype, rank and layout.
    """
    return function.compile(tuple(map(numba.typeof, examples)))


def reproducible(dispatcher: Any) -> Any:
    """Make a Numba function round alike whether it was compiled just now or read from disk.

    Numba puts a copy of each callee into its callers and optimises each copy anew, so their sums
    run in different orders. It then calls whichever copy the process met first.
    """
    compile_ = dispatcher._compiler.compile

    def compile_with_private_copies(*signature: Any) -> Any:
        codegen = dispatcher.targetctx.codegen()  # Numba's compiler lock is held here
        usual, codegen._library_class = codegen._library_class, _PrivateCopies
        try:
            return compile_(*signature)
        finally:
            codegen._library_class = usual

    dispatcher._compiler.compile = compile_with_private_copies
    return dispatcher


class _PrivateCopies(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # Unmangled names belong to Numba's runtime, whose optimiser looks for them.
            if function.name.startswith("_ZN") and function.linkage.name == "linkonce_odr":
                # Not "internal": the loader would hand such a copy to other code by its name.
                function.linkage = "private"
        super()._optimize_final_module()


class _CodeStore(IndexDataCacheFile):
    """Names each file of machine code by what it holds.

    Numba's own index notices edits to one source file only, and two processes that add to it at
    once can swap each other's entries.
    """

    def _name(self, key: Any) -> str:
        digest = hashlib.sha256(f"{self._version}{self._source_stamp}{key}".encode()).hexdigest()
        return f"{self._index_name.removesuffix('.nbi')}.{digest[:24]}.nbc"

    def save(self, key: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only the next process's time
            self._save_data(self._name(key), data)

    def load(self, key: Any) -> Any:
        try:
            return self._load_data(self._name(key))
        except OSError:
            return None


def _missing_if_cut(read: Callable[..., Any], missing: Callable[[], Any]) -> Callable[..., Any]:
    @functools.wraps(read)
    def read_whole(*arguments: Any) -> Any:
        try:
            return read(*arguments)
        except EOFError, pickle.UnpicklingError:
            return missing()

    return read_whole


# Numba does not sync its files, so a power cut can leave them empty, and it then fails for good.
# PyTensor keeps the models' code through the same class, so the mend is made there.
IndexDataCacheFile._load_index = _missing_if_cut(IndexDataCacheFile._load_index, dict)  # type: ignore[method-assign]
IndexDataCacheFile._load_data = _missing_if_cut(IndexDataCacheFile._load_data, lambda: None)  # type: ignore[method-assign]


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
