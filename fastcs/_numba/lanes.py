"""Explicit SIMD: `Lanes` is eight doubles that kernels treat as one number. LLVM splits it for narrower hardware.

Loops over five coefficients or twenty arms are too short for the automatic vectoriser, whose order of summation also
varies with the trip count. Arrays read this way are padded to a whole number of lanes.
"""

import ctypes
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, lower_cast, models, register_model

from fastcs._numba.internals import SAFE, AbstractTemplate, cgutils, infer_global, processor, struct_value

WIDTH = 8
_FUSE = ["contract"]  # a product and a sum may become one instruction
REALS, WORDS, _FLAGS, _ORDER = (ir.VectorType(t, WIDTH) for t in (ir.DoubleType(), *map(ir.IntType, (64, 1, 32))))


class _LanesType(types.Type):
    def can_convert_from(self, context: Any, other: Any) -> Any:
        """A number stands for itself in every lane, so that one formula serves both."""
        return SAFE if self == LANES and isinstance(other, types.Float) else None


LANES, _MASK = _LanesType("Lanes"), _LanesType("Mask")
Lanes = Annotated[Any, LANES]


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, REALS if kind == LANES else _FLAGS)


def padded(size: int) -> int:
    """The least whole number of lanes' worth that holds `size` numbers."""
    return -(-size // WIDTH) * WIDTH


def address(array: np.ndarray) -> int:
    """array.ctypes.data, at a tenth of the cost. NumPy's ABI keeps the pointer right after the object's header."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no load of lanes straddles two."""
    block = np.zeros(math.prod(shape) + WIDTH, dtype)
    return np.ndarray(shape, dtype, block, -address(block) % (8 * WIDTH))


def zeros(*shape: int) -> np.ndarray:
    """An array of zeros for a compiled class: aligned, and with its last axis padded to a multiple of eight.

    Parameters
    ----------
    *shape : int
        The length of each axis, before padding.

    Returns
    -------
    float64 array

    Examples
    --------
    >>> zeros(2, 3).shape
    (2, 8)
    """
    return aligned((*shape[:-1], padded(shape[-1])))


def compact(builder: Any) -> None:
    """Stop LLVM unrolling and vectorising the current function's short loops, which slows them and the compiler."""
    builder.function.attributes.add("optsize")


def view(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A C-contiguous array of eight-byte items that owns nothing."""
    strides = [cgutils.intp_t(8)]
    for extent in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], extent))
    array = context.make_array(kind)(context, builder)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return struct_value(array)


def primitive(result: Any, key: Any = None) -> Callable[[Any], Callable[..., Any]]:
    """Define a compiled-only function by its LLVM code. `result` is its type, or computes it from the arguments'."""

    def define(emit: Any) -> Callable[..., Any]:
        def generic(self: Any, args: Any, kws: Any) -> Any:
            kind = result if isinstance(result, types.Type) else result(*args)
            return kind and kind(*(types.int64 if isinstance(x, types.Integer) else x for x in args))

        def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            compact(builder)
            return emit(context, builder, sig, *args)

        template = type("Template", (AbstractTemplate,), {"key": key or emit, "generic": generic})
        infer_global(key or emit, types.Function(template))
        mixed = [(LANES, LANES), (LANES, types.Number), (types.Number, LANES), (LANES,)]
        for pattern in mixed if key else [(types.VarArg(types.Any),)]:
            lower_builtin(key or emit, *pattern)(lower)
        return emit

    return define


def broadcast(builder: Any, value: Any) -> Any:
    """One LLVM value in every lane."""
    single = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(single, single, _ORDER(None))


@lower_cast(types.Float, _LanesType)
def _to_lanes(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return broadcast(builder, context.cast(builder, value, source, types.float64))


def _spread(context: Any, builder: Any, sig: Any, *args: Any) -> list[Any]:
    """The arguments, with each plain number copied into every lane."""
    return [
        x if isinstance(kind, _LanesType) else broadcast(builder, context.cast(builder, x, kind, types.float64))
        for kind, x in zip(sig.args, args, strict=True)
    ]


def _llvm(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(REALS, [REALS] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), args)


def _operator(key: Any, result: Any, emit: Callable[..., Any]) -> None:
    def accepts(*args: Any) -> Any:
        return result if LANES in args and all(x == LANES or isinstance(x, types.Number) for x in args) else None

    primitive(accepts, key)(lambda context, builder, *rest: emit(builder, *_spread(context, builder, *rest)))


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _key in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _operator(_key, LANES, lambda builder, a, b, code=_code: getattr(builder, code)(a, b, flags=_FUSE))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _operator(getattr(operator, _name), _MASK, lambda builder, a, b, code=_code: builder.fcmp_ordered(code, a, b))
_operator(operator.neg, LANES, lambda builder, a: builder.fneg(a))
_operator(abs, LANES, lambda builder, a: _llvm(builder, "fabs", a))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, reach: int) -> Any:
    """The address of an element, with no wraparound. Under NUMBA_BOUNDSCHECK, `reach` more must follow it."""
    array = context.make_array(kind)(context, builder, array)
    shape = cgutils.unpack_tuple(builder, array.shape)
    offset = cgutils.intp_t(0)
    for axis, extent in enumerate(shape):
        offset = builder.mul(offset, extent)
        if axis < len(index):
            offset = builder.add(offset, index[axis])
            if context.enable_boundscheck:
                last = builder.add(index[axis], cgutils.intp_t(reach * (axis == kind.ndim - 1)))
                cgutils.do_boundscheck(context, builder, last, extent, axis)
    return builder.gep(array.data, [offset], inbounds=True)


def _lanes_at(context: Any, builder: Any, sig: Any, array: Any, index: Any, kind: Any = REALS) -> Any:
    if sig.args[0].layout != "C" or len(index) != sig.args[0].ndim:
        raise TypeError("lanes need a C-contiguous array and an index for each axis")
    return builder.bitcast(_address(context, builder, sig.args[0], array, index, kind.count - 1), kind.as_pointer())


@primitive(lambda array, *index: array.copy(ndim=array.ndim - len(index)))
def row(context: Any, builder: Any, sig: Any, array: Any, *index: Any) -> Any:
    """row(A, i, ...): the same view as A[i, ...], in far less code."""
    shape = cgutils.unpack_tuple(builder, context.make_array(sig.args[0])(context, builder, array).shape)
    data = _address(context, builder, sig.args[0], array, index, 0)
    return view(context, builder, sig.return_type, data, shape[len(index) :])


@primitive(lambda array, index: array.copy(ndim=1))
def flat(context: Any, builder: Any, sig: Any, array: Any, index: Any) -> Any:
    """flat(A, i): the view A[i:].ravel()."""
    shape = cgutils.unpack_tuple(builder, context.make_array(sig.args[0])(context, builder, array).shape)
    size = functools.reduce(builder.mul, shape[1:], builder.sub(shape[0], index))
    return view(context, builder, sig.return_type, _address(context, builder, sig.args[0], array, [index], 0), [size])


@primitive(LANES)
def load(context: Any, builder: Any, sig: Any, array: Any, *index: Any) -> Any:
    """load(A, ..., j): the lanes A[..., j : j + WIDTH]."""
    return builder.load(_lanes_at(context, builder, sig, array, index), align=8)


@primitive(types.none)
def store(context: Any, builder: Any, sig: Any, array: Any, *rest: Any) -> Any:
    """store(A, ..., j, lanes): write A[..., j : j + WIDTH]."""
    builder.store(rest[-1], _lanes_at(context, builder, sig, array, rest[:-1]), align=8)
    return context.get_dummy_value()


@primitive(types.none)
def prefetch(context: Any, builder: Any, sig: Any, array: Any, offset: Any) -> Any:
    """prefetch(A, k): start to fetch the k-th entry from A's first into the cache. It may lie beyond A's end."""
    data = context.make_array(sig.args[0])(context, builder, array).data
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(
        hint, [builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t), *map(cgutils.int32_t, (0, 2, 1))]
    )
    return context.get_dummy_value()


@primitive(LANES)
def splat(context: Any, builder: Any, sig: Any, x: Any) -> Any:
    """splat(x): one number in every lane."""
    return _spread(context, builder, sig, x)[0]


@primitive(LANES)
def iota(context: Any, builder: Any, sig: Any) -> Any:
    """iota(): the lanes 0, 1, ..., WIDTH - 1."""
    return REALS([float(lane) for lane in range(WIDTH)])


@primitive(LANES)
def where(context: Any, builder: Any, sig: Any, *args: Any) -> Any:
    """where(mask, a, b), for a mask made by a comparison."""
    return builder.select(*_spread(context, builder, sig, *args))


@primitive(LANES)
def maximum(context: Any, builder: Any, sig: Any, *args: Any) -> Any:
    """maximum(a, b), which is b where either is NaN."""
    return _larger(builder, *_spread(context, builder, sig, *args))


@primitive(LANES)
def minimum(context: Any, builder: Any, sig: Any, *args: Any) -> Any:
    """minimum(a, b), which is b where either is NaN."""
    a, b = _spread(context, builder, sig, *args)
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@primitive(LANES)
def sqrt(context: Any, builder: Any, sig: Any, x: Any) -> Any:
    """sqrt(lanes)."""
    return _llvm(builder, "sqrt", x)


@primitive(LANES)
def rint(context: Any, builder: Any, sig: Any, x: Any) -> Any:
    """rint(lanes): the nearest whole numbers."""
    return _llvm(builder, "rint", x)


@primitive(LANES)
def power_of_two(context: Any, builder: Any, sig: Any, k: Any) -> Any:
    """power_of_two(lanes), for whole numbers from -1022 to 1023."""
    biased = builder.bitcast(builder.fadd(k, REALS([2.0**52 + 1023] * WIDTH)), WORDS)
    return builder.bitcast(builder.shl(biased, WORDS([52] * WIDTH)), REALS)


@primitive(LANES)
def exponent(context: Any, builder: Any, sig: Any, x: Any) -> Any:
    """exponent(lanes): floor(log2), for positive normal numbers."""
    biased = builder.lshr(builder.bitcast(x, WORDS), WORDS([52] * WIDTH))
    shifted = builder.bitcast(builder.or_(biased, builder.bitcast(REALS([2.0**52] * WIDTH), WORDS)), REALS)
    return builder.fsub(shifted, REALS([2.0**52 + 1023] * WIDTH))


def _pick(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(cgutils.int32_t, len(order))(order))


def _reduce(builder: Any, x: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while half := x.type.count // 2:
        x = combine(*(_pick(builder, x, x, list(range(start, start + half))) for start in (0, half)))
    return builder.extract_element(x, cgutils.int32_t(0))


@primitive(types.float64)
def total(context: Any, builder: Any, sig: Any, x: Any) -> Any:
    """total(lanes): their sum."""
    return _reduce(builder, x, builder.fadd)


@primitive(types.float64)
def largest(context: Any, builder: Any, sig: Any, x: Any) -> Any:
    """largest(lanes): their maximum."""
    return _reduce(builder, x, lambda a, b: _larger(builder, a, b))


@primitive(types.float64)
def first(context: Any, builder: Any, sig: Any, x: Any) -> Any:
    """first(lanes): lane 0."""
    return builder.extract_element(x, cgutils.int32_t(0))


@primitive(types.none)
def add_tile(context: Any, builder: Any, sig: Any, array: Any, i: Any, j: Any, length: Any, *six: Any) -> Any:
    """add_tile(C, i, j, length, a0, a1, b0, ..., b3): C[i + p, j + q] += ap[:length] . bq[:length].

    It works in the processor's own width: eight sums of eight lanes would not fit in narrower registers.
    """
    width = WIDTH if "+avx512f" in processor()[2] else 4
    kind, four = ir.VectorType(ir.DoubleType(), width), ir.VectorType(ir.DoubleType(), 4)
    sums = [cgutils.alloca_once(builder, kind) for _ in range(8)]
    for place in sums:
        builder.store(kind(None), place)
    with cgutils.for_range_slice(builder, length.type(0), length, length.type(width)) as (s, _):
        places = [_address(context, builder, sig.args[-1], vector, [s], width - 1) for vector in six]
        loaded = [builder.load(builder.bitcast(place, kind.as_pointer()), align=8) for place in places]
        for place, (a, b) in zip(sums, itertools.product(loaded[:2], loaded[2:]), strict=True):
            builder.store(builder.fadd(builder.load(place), builder.fmul(a, b, flags=_FUSE), flags=_FUSE), place)

    def fold(a: Any, b: Any, order: list[int], gap: int) -> Any:
        return builder.fadd(_pick(builder, a, b, order), _pick(builder, a, b, [lane + gap for lane in order]))

    for p in range(2):  # the four totals of a row share their shuffles
        a, b, c, d = map(builder.load, sums[4 * p : 4 * p + 4])
        order = [lane + side for lane in range(0, width, 2) for side in (0, width)]
        quads = [lane + side for lane in range(0, width, 4) for side in (0, 1, width, width + 1)]
        totals = fold(fold(a, b, order, 1), fold(c, d, order, 1), quads, 2)
        totals = fold(totals, totals, [0, 1, 2, 3], 4) if width > 4 else totals
        target = _lanes_at(context, builder, sig, array, (builder.add(i, i.type(p)), j), four)
        builder.store(builder.fadd(builder.load(target, align=8), totals), target, align=8)
    return context.get_dummy_value()
