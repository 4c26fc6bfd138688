"""A re-entrant lock that Python methods and compiled code without the GIL both take."""

import ctypes
import functools
import threading
import time
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastcs._numba import Indices, State, interpret, method
from fastcs._numba.lanes import aligned, primitive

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


class Lock:
    """A context manager. It is Python's own lock, which is quicker from Python, until compiled code asks to `share`."""

    __slots__ = "__exit__", "_acquire", "_mutex", "_plain"
    __exit__: Any

    def __init__(self) -> None:
        self._plain = threading.RLock()
        self._acquire, self.__exit__ = self._plain.acquire, functools.partial(self._plain.__exit__)
        self._mutex: Mutex | None = None

    def share(self) -> Mutex:
        if self._plain._is_owned():  # type: ignore[attr-defined]
            raise RuntimeError("an object's first handle cannot be made from within one of its own methods")
        with self._plain:
            if self._mutex is None:
                mutex = Mutex()
                # In place, because a thread that waits in `with` has already looked up its exit.
                self.__exit__.__setstate__((lambda *error: mutex.release(), (), {}, None))
                self._mutex = mutex
            return self._mutex

    def __enter__(self) -> None:
        if self._mutex is None:
            self._acquire()
            if self._mutex is None:  # or it was shared while this thread waited
                return
            self._plain.release()
        self._mutex.acquire()
