"""A re-entrant lock that Python methods and compiled code without the GIL both take."""

import ctypes
import time
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastcs._numba.compiler import Indices
from fastcs._numba.lanes import aligned, primitive
from fastcs._numba.state import State, _BoundType, interpret, invoke, method, propagate

_SPINS = 256  # a turn is usually over within a microsecond


@primitive(types.boolean)
def _claim(context: Any, builder: Any, sig: Any, owner: Any) -> Any:
    """_claim(owner): atomically put this thread in owner[0] if that is 0. Returns whether it is there now."""
    word = context.make_array(sig.args[0])(context, builder, owner).data
    kind = ir.FunctionType(ir.IntType(8 * ctypes.sizeof(ctypes.c_ulong)), [])
    identify = cgutils.get_or_insert_function(builder.module, kind, "PyThread_get_thread_ident")  # needs no GIL
    thread = builder.zext(builder.call(identify, []), ir.IntType(64))
    found, swapped = cgutils.unpack_tuple(builder, builder.cmpxchg(word, thread.type(0), thread, "acquire"), 2)
    return builder.or_(swapped, builder.icmp_unsigned("==", found, thread))


@primitive(types.none)
def _vacate(context: Any, builder: Any, sig: Any, owner: Any) -> Any:
    """_vacate(owner): set owner[0] to 0, after all earlier writes."""
    word = context.make_array(sig.args[0])(context, builder, owner).data
    builder.store_atomic(ir.IntType(64)(0), word, "release", 8)
    return context.get_dummy_value()


class Mutex(State):
    owner: Indices
    depth: int

    def __init__(self) -> None:
        self.owner = aligned((1,), np.int64)

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *error: object) -> None:
        self.release()

    def pause(self) -> None:
        """Waiting in Python gives up the GIL, which the owner may need, and hears Ctrl-C."""
        time.sleep(1e-5)

    @method
    def acquire(self) -> None:
        tries = 0
        while not _claim(self.owner):
            tries += 1
            if tries % _SPINS == 0:
                interpret(self, "pause")
        self.depth += 1

    @method
    def release(self) -> None:
        self.depth -= 1
        if self.depth == 0:
            _vacate(self.owner)


def invoke_locked(context: Any, builder: Any, mutex: Any, bound: Any, args: Any) -> Any:
    """Call a method while holding a mutex, and release it even if the method raises."""
    propagate(context, builder, invoke(context, builder, _BoundType(Mutex, "acquire"), [mutex])[0])
    status, value = invoke(context, builder, bound, args)
    invoke(context, builder, _BoundType(Mutex, "release"), [mutex])
    propagate(context, builder, status)
    return value


@primitive(lambda mutex, bound, *args: bound.signature.return_type)
def locked(context: Any, builder: Any, sig: Any, mutex: Any, *args: Any) -> Any:
    """locked(mutex, state.method, ...): see `invoke_locked`. The arguments must have the method's own types."""
    return invoke_locked(context, builder, mutex, sig.args[1], args)
