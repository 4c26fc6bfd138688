"""How compiled code hears Ctrl-C, or a request that its thread stop.

A loop that may run long counts its work with `poll`, which now and then calls Python, and so may raise. Wherever that
can happen, the state must be valid as it stands, or marked so that its next use rebuilds it. The steps that take in a
row, such as `triangular.insert`, never poll.
"""

import contextlib
import ctypes
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar
from typing import Any

from llvmlite import binding, ir
from numba import types

from fastcs._numba.internals import cgutils, raise_if_null
from fastcs._numba.lanes import primitive

_WORD = ir.IntType(64)
BUDGET = ctypes.c_int64(2**28)  # multiply-adds between calls of Python: about a tenth of a second
_CHECKS = ctypes.c_int64(0)  # under way, in all threads; it changes only under the GIL
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


@contextlib.contextmanager
def until(stopped: threading.Event) -> Iterator[None]:
    """Within this, the thread's work ends in a CancelledError soon after the event is set."""
    token = _stop.set(stopped)
    try:
        yield
    finally:
        _stop.reset(token)


def check() -> None:
    """Raise if this thread is to stop. Like any Python code, it also lets the main thread run its signal handlers."""
    if (stopped := _stop.get()) and stopped.is_set():
        raise CancelledError


HOOK = ctypes.py_object(check)
# Compiled code finds these by name, so that none of this process's addresses goes into the disk cache.
for _name, _cell in {"budget": BUDGET, "checks": _CHECKS, "hook": HOOK}.items():
    binding.add_symbol(f"fastcs_{_name}", ctypes.addressof(_cell))


def in_handler() -> bool:
    """Whether the caller is part of a signal handler that has suspended a compiled loop."""
    return any(frame.f_code is check.__code__ for frame, _ in traceback.walk_stack(None))


@primitive(types.int64)
def checks(context: Any, builder: Any, sig: Any) -> Any:
    """checks(): how many calls of `check` by compiled code are under way."""
    return builder.load_atomic(context.get_c_value(builder, _WORD, "fastcs_checks"), "monotonic", 8)


def _checker(context: Any, module: Any) -> Any:
    """The function that takes the GIL, calls `check`, and returns null if it raised. It stays out of the hot loops."""
    function = cgutils.get_or_insert_function(module, ir.FunctionType(cgutils.voidptr_t, []), "fastcs_check")
    if function.is_declaration:
        function.linkage = "internal"
        for attribute in ("cold", "noinline"):
            function.attributes.add(attribute)
        builder = ir.IRBuilder(function.append_basic_block())
        python, count = context.get_python_api(builder), context.get_c_value(builder, _WORD, "fastcs_checks")
        gil = python.gil_ensure()
        builder.atomic_rmw("add", count, _WORD(1), "monotonic")
        result = python.call_function_objargs(
            builder.load(context.get_c_value(builder, python.pyobj, "fastcs_hook")), []
        )
        python.decref(result)
        builder.atomic_rmw("sub", count, _WORD(1), "monotonic")
        python.gil_release(gil)
        builder.ret(builder.bitcast(result, cgutils.voidptr_t))
    return function


@primitive(types.int64)
def poll(context: Any, builder: Any, sig: Any, work: Any) -> Any:
    """work = poll(work + cost): count multiply-adds, roughly. Past the budget, call `check` and start again from 0.

    A loop that is short but often repeated keeps its count in a state.
    """
    spent = builder.icmp_signed(">=", work, builder.load(context.get_c_value(builder, _WORD, "fastcs_budget")))
    left = cgutils.alloca_once_value(builder, work)
    with cgutils.if_unlikely(builder, spent):
        builder.store(_WORD(0), left)
        raise_if_null(context, builder, builder.call(_checker(context, builder.module), []))
    return builder.load(left)
