"""Numba plumbing: cached kernels, and classes that Python and compiled code both call."""

import ctypes
import dataclasses
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, dataclass_transform

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.caching import IndexDataCacheFile
from numba.experimental import structref
from numba.extending import NativeValue, intrinsic, models, overload_method, register_model, unbox

from ppbandits.arrays import Floats

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on first use, and keep the machine code on disk.

    Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
    """
    dispatcher = numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    folder = dispatcher._cache.cache_path
    dispatcher._cache._cache_file = _CodeStore(
        folder, function.__qualname__, _source_stamp(function.__module__)
    )
    return dispatcher


def pinned(function: Any, *examples: Any) -> Callable[..., Any]:
    """Return a kernel that skips Numba's choice by type, which costs 2 µs for each struct.

    Nothing is checked then: every call must pass exactly the types of `examples`, with arrays of
    the same dtype, rank and layout.
    """
    return function.compile(tuple(map(numba.typeof, examples)))


class _CodeStore(IndexDataCacheFile):
    """Names each file of machine code by what it holds.

    Numba's own index notices edits to one source file only, and two processes that add to it at
    once can swap each other's entries.
    """

    def _name(self, key: Any) -> str:
        digest = hashlib.sha256(f"{self._version}{self._source_stamp}{key}".encode()).hexdigest()
        return f"{self._index_name.removesuffix('.nbi')}.{digest[:24]}.nbc"

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), data)

    def load(self, key: Any) -> Any:
        try:
            return self._load_data(self._name(key))
        except OSError:
            return None


@functools.cache
def _source_stamp(module_name: str) -> str:
    """Hash a module's source together with that of the package's modules that it imports from."""
    module = sys.modules[module_name]
    homes = {
        value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        for value in vars(module).values()
        if inspect.ismodule(value) or hasattr(value, "py_func") or hasattr(value, "NumbaType")
    }
    ours = sorted(home for home in homes if home and home.startswith("ppbandits."))
    stamps = [_source_stamp(home) for home in {*ours, __name__} - {module_name}]
    return hashlib.sha256(
        "".join([inspect.getsource(module), *sorted(stamps)]).encode()
    ).hexdigest()


class _StructType(types.StructRef):
    """A struct's Numba type. Its name holds the source stamp, so generic kernels see edits."""

    stamp = ""

    def __init__(self, fields: list[tuple[str, Any]]) -> None:
        super().__init__(fields)
        label = f"{type(self).__qualname__}{self.stamp}{self._fields}"
        self.name = "Struct" + hashlib.sha256(label.encode()).hexdigest()[:16]


class _Borrowed(models.StructRefModel):
    """The Python object keeps a struct and its fields alive, so kernels count no references.

    Each count would be an atomic operation, and together they double the cost of a cheap round.
    """

    def traverse(self, builder: Any) -> list[Any]:
        return []

    def traverse_types(self) -> list[Any]:
        return []


def _unbox(struct_type: Any, instance: Any, context: Any) -> Any:
    address = context.pyapi.object_getattr_string(instance, "_address")
    value = context.context.make_helper(context.builder, struct_type)
    pointer = context.pyapi.long_as_voidptr(address)
    value.meminfo = context.builder.bitcast(pointer, value.meminfo.type)
    context.pyapi.decref(address)
    return NativeValue(value._getvalue())


@intrinsic
def _fill(typing_context: Any, empty: Any, values: Any) -> Any:
    """Store `values` in a new struct's fields, and return its memory and that memory's address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        utils = structref._Utils(context, builder, empty)
        payload = utils.get_data_struct(arguments[0])
        for (name, field_type), value in zip(
            empty.field_dict.items(), cgutils.unpack_tuple(builder, arguments[1]), strict=True
        ):
            if isinstance(field_type, types.Array | types.NumPyRandomGeneratorType):
                borrowed = context.make_helper(builder, field_type, value)
                borrowed.meminfo = cgutils.get_null_value(borrowed.meminfo.type)
                value = borrowed._getvalue()
            context.nrt.incref(builder, field_type, value)
            setattr(payload, name, value)
        memory = utils.get_struct_ref(arguments[0]).meminfo
        address = builder.ptrtoint(memory, context.get_value_type(types.intp))
        return context.make_tuple(builder, signature.return_type, [memory, address])

    return types.Tuple([types.MemInfoPointer(types.voidptr), types.intp])(empty, values), generate


@kernel
def _allocate(struct_type: Any, values: Any) -> Any:
    return _fill(structref.new(struct_type), values)


@functools.cache
def _struct_type(type_class: type, fields: tuple[tuple[str, Any], ...]) -> Any:
    return type_class(list(fields))


class Struct:
    """Base of the classes decorated with `struct`."""

    NumbaType: ClassVar[type]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __post_init__(self) -> None:
        values = self._values()
        kinds = tuple((name, numba.typeof(value)) for name, value in values.items())
        numba_type = _struct_type(self.NumbaType, kinds)
        memory, address = _allocate(numba_type, tuple(values.values()))
        vars(self).update(_numba_type_=numba_type, _memory=memory, _address=address)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(self._values().values())

    def _values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@dataclass_transform(frozen_default=True)
def struct[S: Struct](cls: type[S]) -> type[S]:
    """Make a frozen dataclass whose `@kernel` methods compiled code can call too.

    Fields are numbers, arrays or other structs. State changes in place, inside the arrays, so
    Python and compiled code see the same values. Passing a struct costs one pointer, whatever it
    holds. A kernel must copy a field's array before it returns it to Python.
    """
    cls.NumbaType = structref.register(
        type(
            "NumbaType",
            (_StructType,),
            {
                "__module__": cls.__module__,
                "__qualname__": f"{cls.__qualname__}.NumbaType",
                "stamp": _source_stamp(cls.__module__),
            },
        )
    )
    register_model(cls.NumbaType)(_Borrowed)
    unbox(cls.NumbaType)(_unbox)
    for name, method in inspect.getmembers(cls, lambda member: hasattr(member, "py_func")):
        _expose(cls.NumbaType, name, method.py_func)
    return dataclasses.dataclass(frozen=True, eq=False)(cls)


def _expose(type_class: type, name: str, method: Callable[..., Any]) -> None:
    @functools.wraps(method)
    def choose_implementation(*arguments: Any, **keywords: Any) -> Callable[..., Any]:
        return method

    options = {**_OPTIONS, "no_cpython_wrapper": True}
    overload_method(type_class, name, jit_options=options, strict=False)(choose_implementation)


@intrinsic
def call_address(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call a compiled PyTensor function that takes `arguments` and returns one float vector.

    The address is a run-time value, so the caller is compiled once for all models.
    """
    result = types.UniTuple(types.float64[:], 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = context.call_conv.get_function_type(result, [arguments])
        pointer = builder.inttoptr(values[0], function_type.as_pointer())
        status, returned = context.call_conv.call_function(
            builder, pointer, result, [arguments], [values[1]]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return builder.extract_value(returned, 0)

    return result[0](address, arguments), generate


def address_of(dispatcher: Any, examples: tuple[Any, ...]) -> int:
    """Compile a PyTensor function's `jit_fn` for `call_address`. The caller keeps it alive."""
    signature = (numba.typeof(examples),)
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    (returned,) = compiled.signature.return_type
    if (returned.dtype, returned.ndim) != (types.float64, 1):
        raise TypeError(f"expected a float vector, not {returned}")
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@struct
class VectorFunction(Struct):
    """A compiled map from a point and a round's inputs to a vector of `size` floats."""

    address: int
    size: int

    @kernel
    def at(self, point: Floats, inputs: Floats) -> Floats:
        result = np.empty(self.size)
        self.into(point, inputs, result)
        return result

    @kernel
    def into(self, point: Floats, inputs: Floats, result: Floats) -> None:
        values = call_address(self.address, (point, inputs))
        for index in range(self.size):
            result[index] = values[index]

    @kernel
    def each(self, points: Floats, inputs: Floats) -> Floats:
        results = np.empty((len(points), self.size))
        for row in range(len(points)):
            self.into(points[row], inputs, results[row])
        return results


@struct
class Stream(Struct):
    """A NumPy generator that is cheap to pass to a kernel; a bare one costs microseconds."""

    generator: np.random.Generator

    @classmethod
    def seeded(cls, seed: Any = None) -> "Stream":
        return cls(np.random.Generator(np.random.SFC64(seed)))

    @classmethod
    def spawn(cls, rng: Any, count: int) -> list["Stream"]:
        """Return independent streams from whatever `numpy.random.default_rng` takes."""
        streams = [cls.seeded(0) for _ in range(count)]
        cls.reseed(rng, streams)
        return streams

    @staticmethod
    def reseed(rng: Any, streams: Sequence["Stream"]) -> None:
        """Put existing streams where `spawn` would start new ones."""
        seeds = np.random.default_rng(rng).integers(2**64, size=(len(streams), 4), dtype=np.uint64)
        for stream, words in zip(streams, seeds, strict=True):
            stream.memory[:] = words.tobytes() + bytes(8)

    @functools.cached_property
    def memory(self) -> Any:
        """The 40 bytes of state, to copy and put back in a fraction of a microsecond."""
        address = self.generator.bit_generator.ctypes.state_address
        return memoryview((ctypes.c_char * 40).from_address(address)).cast("B")

    def words(self) -> Any:
        """Return the generator's whole state, as six unsigned integers."""
        state = self.generator.bit_generator.state
        spare = np.array([state["has_uint32"], state["uinteger"]], dtype=np.uint64)
        return np.concatenate([state["state"]["state"], spare])

    def reset(self, words: Any) -> None:
        """Continue from what `words` returned, or start from any four random words."""
        has_spare, spare = words[4:] if len(words) > 4 else (0, 0)
        self.generator.bit_generator.state = {
            "bit_generator": "SFC64",
            "state": {"state": words[:4]},
            "has_uint32": int(has_spare),
            "uinteger": int(spare),
        }
