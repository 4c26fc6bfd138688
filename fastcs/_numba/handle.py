"""Handles, through which users' code calls the methods of a state, and the conversion of its arrays.

Each function here has a Python body and a compiled one, so that what is written with them runs either way.
"""

import inspect
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import (
    NativeValue,
    box,
    intrinsic,
    models,
    overload,
    register_jitable,
    register_model,
    typeof_impl,
    unbox,
)

from fastcs import _checks, _sources
from fastcs._numba.compiler import F
from fastcs._numba.internals import CONSTANT, TypingError, cgutils, raise_if_null, struct_value
from fastcs._numba.lock import Mutex, invoke_locked
from fastcs._numba.state import State, _BoundType, _layout, _per_class, _word

_SHAPES = "a number", "a vector", "a matrix"


def embeddable(function: F) -> F:
    """Let users' compiled code call a Python function, which is then compiled into it."""
    return cast(F, register_jitable(function))


class Port(State):
    """A state whose methods are safe for any arguments of the right types. `call` runs each under the mutex."""

    mutex: Mutex


class Opaque:
    """Base of handles. Unlike a state, a handle is counted: compiled code that holds one keeps its port alive."""

    def __init__(self, port: Port) -> None:
        self._port, self._port_address = port, vars(port)["_address"]


class _HandleType(types.Type):
    """Its name holds a hash of the code behind it. Numba files users' cached functions under their arguments' types,
    so one compiled against other layouts is never found. Old names are still unpickled, so it holds nothing else."""


_PORTS: dict[str, type[Port]] = {}


@_per_class
def _handle_type(cls: type[Opaque], port: type[Port]) -> _HandleType:
    owner = next(base for base in cls.__mro__ if base.__module__.startswith("fastcs."))
    kind = _HandleType(f"{owner.__module__}.{owner.__name__}-{_sources.stamp(owner.__module__)[:16]}")
    _PORTS[kind.name] = port
    return kind


@typeof_impl.register(Opaque)
def _typeof(handle: Any, context: Any) -> _HandleType:
    if context.purpose is CONSTANT:
        raise TypingError("pass a fastcs handle as an argument: a global's address would be frozen into the code")
    return _handle_type(type(handle), type(handle._port))


@register_model(_HandleType)
class _HandleModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        members = [("meminfo", types.MemInfoPointer(types.voidptr)), ("handle", types.voidptr)]
        super().__init__(manager, kind, [*members, ("port", types.CPointer(types.int64))])


@unbox(_HandleType)
def _unbox(kind: _HandleType, handle: Any, c: Any) -> Any:
    value = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    address = c.pyapi.object_getattr_string(handle, "_port_address")
    with c.builder.if_then(cgutils.is_not_null(c.builder, address)):
        value.port = c.builder.bitcast(c.pyapi.long_as_voidptr(address), value.port.type)
        value.handle = c.builder.bitcast(handle, cgutils.voidptr_t)
        value.meminfo = c.pyapi.nrt_meminfo_new_from_pyobject(value.handle, handle)
        c.pyapi.decref(address)
    return NativeValue(struct_value(value), is_error=c.pyapi.c_api_error())


@box(_HandleType)
def _box(kind: _HandleType, native: Any, c: Any) -> Any:
    handle = c.builder.bitcast(cgutils.create_struct_proxy(kind)(c.context, c.builder, native).handle, c.pyapi.pyobj)
    handle = c.builder.select(cgutils.is_null(c.builder, handle), c.pyapi.borrow_none(), handle)  # a field never set
    c.pyapi.incref(handle)
    c.context.nrt.decref(c.builder, kind, native)
    return handle


def _mismatch(port: Any, name: str, given: list[int | None]) -> str | None:
    """What is wrong with a call whose arguments have these numbers of axes: 0 for a number, and None for neither."""
    if port is None or name not in _layout(port).methods:
        return "the first argument must be a jit.handle(...) for fastcs.jit, and a Workspace for fastcs.kernels"
    member = _layout(port).methods[name]
    names = list(inspect.signature(member.function).parameters)
    for label, kind, axes in zip(names[1:], member.signature.args[1:], given, strict=True):
        if axes != (wanted := getattr(kind, "ndim", 0)):
            return f"{label} must be {_SHAPES[wanted]}"
    return None


def call(handle: Any, name: str, args: tuple[Any, ...]) -> Any:
    """Run a method of a handle's port under its mutex. The arguments are numbers, and arrays from `dense`."""
    port: Any = handle._port if isinstance(handle, Opaque) else None
    if problem := _mismatch(port and type(port), name, [np.ndim(x) for x in args]):
        raise TypeError(problem)
    with port.mutex:
        return getattr(port, name)(*args)


@intrinsic(prefer_literal=True)
def _call(typing: Any, handle: Any, name: Any, args: Any) -> Any:
    port = _PORTS[handle.name]
    bound = _BoundType(port, name.literal_value)

    def emit(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        block = cgutils.create_struct_proxy(handle)(context, builder, values[0]).port
        raise_if_null(context, builder, block, ValueError("this fastcs handle was never assigned"))
        passed = [
            x if isinstance(kind, types.Array) else context.cast(builder, x, kind, wanted)
            for x, kind, wanted in zip(
                cgutils.unpack_tuple(builder, values[2]), args, bound.signature.args[1:], strict=True
            )
        ]
        mutex = builder.load(_word(builder, block, _layout(port).fields["mutex"][0], block.type))
        return invoke_locked(context, builder, mutex, bound, [block, *passed])

    return bound.signature.return_type(handle, name, args), emit


@overload(call, prefer_literal=True, strict=False)
def _compiled_call(handle: Any, name: Any, args: Any) -> Callable[..., Any] | None:
    if not isinstance(name, types.StringLiteral):
        return None
    given = [x.ndim or None if _is_dense(x) else 0 if _is_real(x) else None for x in args]
    if problem := _mismatch(_PORTS.get(handle.name), name.literal_value, given):
        raise TypingError(problem)
    return lambda handle, name, args: _call(handle, name, args)


def _is_real(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Float | types.Boolean)


def _is_float64(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.dtype == types.float64 and kind.aligned


def _is_dense(kind: Any) -> bool:
    return _is_float64(kind) and kind.layout == "C"


def dense(name: str, value: Any) -> Any:
    """A float, or a C-contiguous float64 array that may be the value itself: never write to it."""
    result = _checks.plain(name, value)
    return result if result.ndim else result[()]


@overload(dense, prefer_literal=True, strict=False)
def _compiled_dense(name: Any, value: Any) -> Callable[..., Any]:
    if _is_real(value):
        return lambda name, value: np.float64(value)
    if _is_dense(value):
        return lambda name, value: value
    if isinstance(value, types.Array) and _is_real(value.dtype):
        return lambda name, value: value.copy().astype(np.float64)
    raise TypingError(f"{getattr(name, 'literal_value', 'each argument')} must hold real numbers, and not be {value}")


def writable(name: str, value: Any) -> Any:
    """The value itself, which must be a float64 matrix, of any layout, that may be changed in place."""
    if not (isinstance(value, np.ndarray) and value.dtype == np.float64 and value.ndim == 2 and value.flags.writeable):
        raise TypeError(f"{name} is changed in place, so it must be a writable float64 matrix")
    return value


@overload(writable, prefer_literal=True, strict=False)
def _compiled_writable(name: Any, value: Any) -> Callable[..., Any]:
    if not (isinstance(value, types.Array) and value.dtype == types.float64 and value.ndim == 2 and value.mutable):
        label = getattr(name, "literal_value", "the first argument")
        raise TypingError(f"{label} is changed in place, so it must be a writable float64 matrix")
    return lambda name, value: value


def shaped(name: str, value: Any, axes: int) -> Any:
    """As `dense`, with this many axes, but a float64 array keeps its layout. A kernel may be called with the result."""
    kept = type(value) is np.ndarray and value.dtype == np.float64 and value.ndim and value.flags.aligned
    result = value if kept else dense(name, value)
    if result.ndim != axes:
        raise TypeError(f"{name} must be {_SHAPES[axes]}")
    return result


@intrinsic
def _unprotected(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        context.nrt.incref(builder, value, values[0])
        return values[0]

    return (value.copy(readonly=False) if isinstance(value, types.Array) else value)(value), emit


@overload(shaped, prefer_literal=True, strict=False)
def _compiled_shaped(name: Any, value: Any, axes: Any) -> Callable[..., Any] | None:
    if not isinstance(axes, types.Literal):
        return None
    if getattr(value, "ndim", 0) != axes.literal_value:
        raise TypingError(f"{name.literal_value} must be {_SHAPES[axes.literal_value]}")
    if _is_float64(value):
        return lambda name, value, axes: _unprotected(value)
    return lambda name, value, axes: _unprotected(dense(name, value))
