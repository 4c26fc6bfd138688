"""Ranges, `min` and `max`, and the lengths and elements of arrays, for the package's own kernels.

They mean what Numba's do, in far less LLVM code, and so compile sooner. Any other use of these functions gets Numba's.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from fastcs._numba.internals import SHORTCUTS, cgutils, raise_if_null
from fastcs._numba.lanes import element, member

_WORD = ir.IntType(64)
_NUMBERS = {types.int64, types.float64}


def _shortcut(function: Any, result: Callable[..., Any]) -> Callable[[Any], Any]:
    """Implement the calls of a built-in function for whose arguments' types `result` gives a type."""

    def signature(*args: Any) -> Any:
        plain = [types.unliteral(x) for x in args]
        return (kind := result(*plain)) and kind(*plain)

    def define(emit: Any) -> Any:
        SHORTCUTS[function] = signature, emit
        return lower_builtin(emit, types.VarArg(types.Any))(emit)

    return define


class _RangeType(types.SimpleIterableType):
    """Its value is the start, the stop and the step."""


class _CounterType(types.SimpleIteratorType):
    """Its value is a pointer to the next number, the stop and the step."""


_COUNTER = _CounterType("Counter", types.int64)
_RANGE = _RangeType("Range", _COUNTER)


@register_model(_RangeType)
@register_model(_CounterType)
class _RangeModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        first = types.int64 if kind == _RANGE else types.CPointer(types.int64)
        super().__init__(manager, kind, [("first", first), ("stop", types.int64), ("step", types.int64)])


@_shortcut(range, lambda *args: len(args) <= 3 and set(args) == {types.int64} and _RANGE)
def _range(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    if len(args) == 3:
        raise_if_null(context, builder, args[2], ValueError("range() arg 3 must not be zero"))
    values = (_WORD(0), *args) if len(args) == 1 else args
    return cgutils.make_anonymous_struct(builder, (*values, _WORD(1))[:3])


@lower_builtin("getiter", _RangeType)
def _start(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    start, *rest = cgutils.unpack_tuple(builder, args[0], 3)
    return cgutils.make_anonymous_struct(builder, [cgutils.alloca_once_value(builder, start), *rest])


@lower_builtin("iternext", _CounterType)
def _next(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    place, stop, step = cgutils.unpack_tuple(builder, args[0], 3)
    number = builder.load(place)
    before, after = builder.icmp_signed("<", number, stop), builder.icmp_signed(">", number, stop)
    within = builder.select(builder.icmp_signed(">", step, _WORD(0)), before, after)
    builder.store(builder.add(number, step, flags=["nsw"]), place)
    return cgutils.make_anonymous_struct(builder, [number, within])


def _common_type(*args: Any) -> Any:
    return len(args) > 1 and set(args) <= _NUMBERS and (types.float64 if types.float64 in args else types.int64)


def _extreme(beyond: str, context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """As in Python, a later argument wins only if it is strictly beyond, which a NaN never is."""
    compare = builder.fcmp_ordered if sig.return_type == types.float64 else builder.icmp_signed
    values = [context.cast(builder, x, kind, sig.return_type) for x, kind in zip(args, sig.args, strict=True)]
    return functools.reduce(lambda best, x: builder.select(compare(beyond, x, best), x, best), values)


_shortcut(min, _common_type)(functools.partial(_extreme, "<"))
_shortcut(max, _common_type)(functools.partial(_extreme, ">"))


def _is_plain(kind: Any) -> bool:
    return type(kind) is types.Array and kind.ndim > 0 and kind.layout == "C" and kind.dtype in _NUMBERS


@_shortcut(len, lambda array: _is_plain(array) and types.int64)
def _length(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return member(context, builder, sig.args[0], args[0], "shape")[0]


def _picks_one(array: Any, index: Any) -> bool:
    indices = tuple(index) if isinstance(index, types.BaseTuple) else (index,)
    return _is_plain(array) and indices == (types.int64,) * array.ndim


def _place(context: Any, builder: Any, sig: Any, array: Any, index: Any) -> Any:
    """The address of an element. A negative index counts from the end."""
    indices = [index] if sig.args[1] == types.int64 else cgutils.unpack_tuple(builder, index, len(sig.args[1]))
    wrapped = [
        builder.select(builder.icmp_signed("<", i, _WORD(0)), builder.add(i, extent), i)
        for i, extent in zip(indices, member(context, builder, sig.args[0], array, "shape"), strict=True)
    ]
    return element(context, builder, sig.args[0], array, wrapped, 0)


@_shortcut(operator.getitem, lambda array, index: _picks_one(array, index) and array.dtype)
def _get(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.load(_place(context, builder, sig, *args))


@_shortcut(
    operator.setitem, lambda array, i, x: _picks_one(array, i) and array.mutable and x in _NUMBERS and types.none
)
def _set(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    value = context.cast(builder, args[2], sig.args[2], sig.args[0].dtype)
    builder.store(value, _place(context, builder, sig, *args[:2]))
    return context.get_dummy_value()
