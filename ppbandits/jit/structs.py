"""Classes that Python and compiled code both call."""

import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

import numba
from numba.core import cgutils, types
from numba.experimental import structref
from numba.extending import NativeValue, intrinsic, models, overload_method, register_model, unbox

from ppbandits.jit.compat import llvm_value, struct_parts
from ppbandits.jit.kernels import OPTIONS, kernel, source_stamp


class _StructType(types.StructRef):
    """A struct's Numba type. Its name holds the source stamp, so generic kernels see edits."""

    stamp = ""

    def __init__(self, fields: list[tuple[str, Any]]) -> None:
        super().__init__(fields)
        label = f"{type(self).__qualname__}{self.stamp}{fields}"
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
    return NativeValue(llvm_value(value))


@intrinsic
def _fill(typing_context: Any, empty: Any, values: Any) -> Any:
    """Store `values` in a new struct's fields, and return its memory and that memory's address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        payload, memory = struct_parts(context, builder, empty, arguments[0])
        for (name, field_type), value in zip(
            empty.field_dict.items(), cgutils.unpack_tuple(builder, arguments[1]), strict=True
        ):
            if isinstance(field_type, types.Array | types.NumPyRandomGeneratorType):
                borrowed = context.make_helper(builder, field_type, value)
                borrowed.meminfo = cgutils.get_null_value(borrowed.meminfo.type)
                value = llvm_value(borrowed)
            context.nrt.incref(builder, field_type, value)
            setattr(payload, name, value)
        address = builder.ptrtoint(memory, context.get_value_type(types.intp))
        return context.make_tuple(builder, signature.return_type, [memory, address])

    return types.Tuple([types.MemInfoPointer(types.voidptr), types.intp])(empty, values), generate


@kernel
def _allocate(struct_type: Any, values: Any) -> Any:
    return _fill(structref.new(struct_type), values)


@functools.cache
def _struct_type(type_class: type, fields: tuple[tuple[str, Any], ...]) -> tuple[Any, Any]:
    """Also return its allocator, since Numba would work out every field's type twice more."""
    numba_type = type_class(list(fields))
    values = types.BaseTuple.from_types([kind for _, kind in fields])
    allocate: Any = _allocate
    return numba_type, allocate.compile((numba.typeof(numba_type), values))


class Struct:
    """Base of the classes decorated with `struct`."""

    NumbaType: ClassVar[type]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __post_init__(self) -> None:
        values = self._values()
        kinds = tuple((name, numba.typeof(value)) for name, value in values.items())
        numba_type, allocate = _struct_type(self.NumbaType, kinds)
        memory, address = allocate(numba_type, tuple(values.values()))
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
                "stamp": source_stamp(cls.__module__),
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

    options = {**OPTIONS, "no_cpython_wrapper": True}
    overload_method(type_class, name, jit_options=options, strict=False)(choose_implementation)
