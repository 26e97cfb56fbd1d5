"""Each private name of Numba's still exists. test_kernels.py checks what is built on them."""

import inspect
import operator

import numba
import pytest
from numba.core import cgutils
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.experimental import structref

ADVICE = f"Numba {numba.__version__} has changed this; mend ppbandits/jit/compat.py"


def double(number):
    return 2 * number


@pytest.fixture(scope="module")
def dispatcher():
    function = numba.njit(double)
    function(1)
    function.enable_caching()
    return function


@pytest.mark.parametrize(
    ("owner", "name", "arguments"),
    [
        (IndexDataCacheFile, "__init__", 4),
        (IndexDataCacheFile, "save", 3),
        (IndexDataCacheFile, "load", 2),
        (IndexDataCacheFile, "_load_index", 1),
        (IndexDataCacheFile, "_load_data", 2),
        (IndexDataCacheFile, "_save_data", 3),
        (JITCodeLibrary, "_optimize_final_module", 1),
        (JITCodeLibrary, "get_pointer_to_function", 2),
        (cgutils.ValueStructProxy, "_getvalue", 1),
        (structref, "_Utils", 3),
        (structref, "_Utils.get_data_struct", 2),
        (structref, "_Utils.get_struct_ref", 2),
    ],
)
def test_a_function_takes_the_same_arguments(owner, name, arguments):
    function = find(owner, name)
    assert len(inspect.signature(function).parameters) == arguments, ADVICE


@pytest.mark.parametrize(
    "name",
    [
        "_compiler.compile",
        "_cache.cache_path",
        "_cache._cache_file._version",
        "_cache._cache_file._source_stamp",
        "_cache._cache_file._index_name",
    ],
)
def test_a_dispatcher_has_the_same_parts(dispatcher, name):
    assert find(dispatcher, name), ADVICE


def test_compiled_code_has_the_same_parts(dispatcher):
    (compiled,) = dispatcher.overloads.values()
    assert find(dispatcher.targetctx.codegen(), "_library_class") is JITCodeLibrary, ADVICE
    assert find(compiled, "library._final_module.functions"), ADVICE
    assert find(compiled, "fndesc.llvm_func_name").startswith("_ZN"), ADVICE


def find(owner, name):
    try:
        return operator.attrgetter(name)(owner)
    except AttributeError:
        pytest.fail(f"{name} is gone. {ADVICE}")
