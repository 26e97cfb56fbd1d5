"""Every use of Numba's private names. tests/jit/test_compat.py says when one of them changes."""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable
from typing import Any

from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.experimental import structref

from ppbandits.jit.counts import has_atomic_counts, use_plain_counts


def entry_address(compiled: Any) -> int:
    """Return where the machine code of one of a dispatcher's `overloads` begins."""
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def llvm_value(proxy: Any) -> Any:
    """Return the whole value behind what `context.make_helper` returned."""
    return proxy._getvalue()


def struct_parts(context: Any, builder: Any, struct_type: Any, value: Any) -> tuple[Any, Any]:
    """Return a struct's fields, to read or set by name, and the memory that holds them."""
    utils = structref._Utils(context, builder, struct_type)
    return utils.get_data_struct(value), utils.get_struct_ref(value).meminfo


def store_by_contents(dispatcher: Any, stamp: str) -> None:
    """Make a cached function compile again whenever `stamp` changes."""
    cache = dispatcher._cache
    cache._cache_file = _CodeStore(cache.cache_path, dispatcher.py_func.__qualname__, stamp)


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

    def _finalize_final_module(self) -> None:
        if has_atomic_counts(self._final_module):
            # Callers link a copy with Numba's counters, which its optimiser knows how to drop.
            self._finalized = True
            if self._get_module_for_linking() is self._final_module:
                self._shared_module = self._final_module.clone()
            self._finalized = False
            use_plain_counts(self._final_module)
        super()._finalize_final_module()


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
        except EOFError, pickle.UnpicklingError, ImportError:
            return missing()

    return read_whole


# Numba does not sync its files, so a power cut can leave them empty, and it then fails for good.
# It also fails on code that names a module of another release of ours.
# PyTensor keeps the models' code through the same class, so the mend is made there.
IndexDataCacheFile._load_index = _missing_if_cut(IndexDataCacheFile._load_index, dict)  # type: ignore[method-assign]
IndexDataCacheFile._load_data = _missing_if_cut(IndexDataCacheFile._load_data, lambda: None)  # type: ignore[method-assign]
