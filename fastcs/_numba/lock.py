"""A re-entrant lock that Python methods and compiled code without the GIL both take."""

import ctypes
import os
import sys
import threading
import time
import weakref
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastcs._numba.compiler import Indices, inline
from fastcs._numba.internals import cgutils, propagate
from fastcs._numba.interrupts import checks, in_handler
from fastcs._numba.lanes import aligned, primitive
from fastcs._numba.state import State, _BoundType, interpret, invoke, method

_SPINS = 256  # a turn is usually over within a microsecond
_ABANDONED = -1  # the owner, if it was a thread that a fork left behind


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
    """`with` runs compiled code alone: in a Python `__enter__` or `__exit__`, Ctrl-C could leave the lock held."""

    owner: Indices
    depth: int
    checks: int  # the number under way when it was taken

    def __init__(self) -> None:
        self.owner = aligned((1,), np.int64)
        _MUTEXES.add(self)

    def pause(self) -> None:
        """Waiting in Python gives up the GIL, which the owner may need, and hears Ctrl-C."""
        if self.owner[0] == _ABANDONED:
            raise RuntimeError(
                "another thread was using this object when the process forked, so this copy may be half updated: "
                "fork while it is idle, or pass it to the new process by pickling"
            )
        time.sleep(1e-5)

    def refuse_handler(self) -> None:
        if in_handler():
            raise RuntimeError(
                "a signal handler may save or copy an object in the middle of one of its calls, but not update or "
                "query it: raise an exception or set a flag there, and use the object once the call has ended"
            )

    @method
    def __enter__(self) -> None:
        self.acquire()

    @method
    def __exit__(self, kind: None, error: None, trace: None) -> None:
        """Numba does not look at an argument whose type is None."""
        self.release()

    @method
    def acquire(self) -> None:
        _wait(self)
        if self.depth and self.checks != checks():
            interpret(self, "refuse_handler")
        _take(self)

    @method
    def release(self) -> None:
        self.depth -= 1
        if self.depth == 0:
            _vacate(self.owner)


@inline
def _take(mutex: Mutex) -> None:
    """Count one more hold by the thread that has claimed the mutex."""
    mutex.checks, mutex.depth = mutex.checks if mutex.depth else checks(), mutex.depth + 1


@inline
def _wait(mutex: Mutex) -> None:
    tries = 0
    while not _claim(mutex.owner):
        tries += 1
        if tries % _SPINS == 0:
            interpret(mutex, "pause")


class Reading(State):
    """`with Reading(mutex)` holds it for code that changes nothing, and so may also run in a signal handler."""

    mutex: Mutex

    def __init__(self, mutex: Mutex) -> None:
        self.mutex = mutex

    @method
    def __enter__(self) -> None:
        _wait(self.mutex)
        _take(self.mutex)

    @method
    def __exit__(self, kind: None, error: None, trace: None) -> None:
        self.mutex.release()


_MUTEXES: weakref.WeakSet[Mutex] = weakref.WeakSet()


def _abandon() -> None:
    """In the child of a fork, mark the locks that other threads held, before new threads reuse their numbers."""
    for mutex in _MUTEXES:
        if mutex.owner[0] not in (0, threading.get_ident()):
            mutex.owner[0] = _ABANDONED


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_abandon)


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
