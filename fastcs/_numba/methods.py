"""Compiled methods, and the tables through which kernels call them.

The slot of a method that is not in the cache holds null, and the method is compiled when it is first called. That may
be in the middle of a row's update, where no exception is allowed and the state is not fit to be seen. So a new thread
compiles, while the caller waits without running any Python code: signals stay pending until its next poll.
"""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Collection
from types import MethodType
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types

from fastcs._numba.cache import is_kept
from fastcs._numba.compiler import Routine, kernel, signature
from fastcs._numba.internals import call_address, cgutils, holds_compiler_lock, return_raised
from fastcs._numba.lanes import address, primitive
from fastcs._numba.timing import stopped

_WORD, _INT, _POINTER = ir.IntType(64), cgutils.int32_t, cgutils.voidptr_t
_FILLER = ir.FunctionType(_POINTER, [_POINTER.as_pointer()])


class _Method(Routine):
    """A method with one compiled signature. Python and kernels call the same machine code."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner = owner

    @functools.cached_property
    def signature(self) -> Any:
        return signature(self.function, self=self.owner)

    def __get__(self, state: Any, owner: type) -> Any:
        return self if state is None else MethodType(self.entry_point or self.enter(), state)


_EMPTY: dict[int, _Method] = {}  # by the addresses of slots that began empty


def table(methods: Collection[_Method]) -> np.ndarray:
    """The address of `_filler`'s function, then the slots. Users' methods are compiled now, to show their errors."""
    found = [member.cached_address() if is_kept(member.function) else member.address() for member in methods]
    slots = np.array([_filler_address(), *found], np.int64)
    _EMPTY.update({address(slots[i:]): member for i, member in enumerate(methods, 1) if not slots[i]})
    return slots


def call_slot(context: Any, builder: Any, slots: Any, place: int, sig: Any, args: Any) -> tuple[Any, Any]:
    """Call one of a table's methods. Returns the call's status and value."""
    slot, start = builder.gep(slots, [_WORD(1 + place)], inbounds=True), builder.block
    found = builder.load(slot)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, found)):
        fill = builder.bitcast(builder.load(slots), _FILLER.as_pointer())
        filled, end = builder.call(fill, [slot]), builder.block
    code = builder.phi(_POINTER)
    code.add_incoming(found, start)
    code.add_incoming(filled, end)
    return call_address(context, builder, code, sig, args)


def _fill(slot: int) -> None:
    ctypes.c_int64.from_address(slot).value = _EMPTY[slot].address()


_release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_release_lock", ctypes.pythonapi))


@ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_uint64))
def _fill_aside(request: Any) -> None:
    """What the new thread runs. The request holds a slot's address, a lock to release, and the waiting thread."""
    with contextlib.suppress(BaseException), stopped(request[2]):  # the caller tries again, and so raises it
        _fill(request[0])
    _release(request[1])


# Compiled code finds these by name, so that none of this process's addresses goes into the disk cache.
_HOOKS = {"fill": _fill, "compiling": holds_compiler_lock, "exiting": sys.is_finalizing}
_CELLS = {name: ctypes.py_object(hook) for name, hook in _HOOKS.items()} | {"fill_aside": _fill_aside}
for _name, _cell in _CELLS.items():
    binding.add_symbol(f"fastcs_{_name}", ctypes.addressof(_cell))


def _hook(context: Any, builder: Any, name: str) -> Any:
    return builder.load(context.get_c_value(builder, _POINTER, f"fastcs_{name}"))


def _wait_for_thread(context: Any, builder: Any, slot: Any) -> None:
    """Give up the GIL until `_fill_aside` has run. Unlike Python's own waits, this one handles no signals."""

    def call(name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [x.type for x in args])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"PyThread_{name}"), args)

    python, done = context.get_python_api(builder), call("allocate_lock", _POINTER)
    caller = builder.zext(call("get_thread_ident", python.long), _WORD)
    request = cgutils.pack_array(builder, [builder.ptrtoint(slot, _WORD), builder.ptrtoint(done, _WORD), caller])
    thread = python.save_thread()
    call("acquire_lock", _INT, done, _INT(1))
    work = _hook(context, builder, "fill_aside")
    ident = call("start_new_thread", python.long, work, cgutils.alloca_once_value(builder, request))
    with builder.if_then(builder.icmp_signed("!=", ident, ident.type(-1))):
        call("acquire_lock", _INT, done, _INT(1))
    python.restore_thread(thread)
    call("free_lock", ir.VoidType(), done)


def _define(module: Any, kind: Any, name: str) -> Any:
    function = ir.Function(module, kind, name)
    function.linkage = "internal"
    return ir.IRBuilder(function.append_basic_block())


@primitive(types.int64)
def _filler(context: Any, outer: Any, sig: Any) -> Any:
    """_filler(): the address of a function that fills a slot, and returns the code to call in the method's place.

    If the method does not compile, that code passes on the error, as if the method had raised it.
    """
    failure = _define(outer.module, ir.FunctionType(_INT, []), "failure")
    return_raised(context, failure)
    builder = _define(outer.module, _FILLER, "filler")
    python, (slot,) = context.get_python_api(builder), builder.function.args
    gil = python.gil_ensure()
    with python.err_push(keep_new=True):  # a mutex is released while an exception is on its way
        # In either case a new thread would wait for ever. Both are C functions, so they handle no signals.
        answers = [python.call_function_objargs(_hook(context, builder, x), []) for x in ("compiling", "exiting")]
        with builder.if_then(cgutils.is_null(builder, builder.or_(*map(python.object_istrue, answers)))):
            _wait_for_thread(context, builder, slot)
        for answer in answers:
            python.decref(answer)
        with builder.if_then(cgutils.is_null(builder, builder.load(slot))):
            number = python.long_from_longlong(builder.ptrtoint(slot, _WORD))
            python.decref(python.call_function_objargs(_hook(context, builder, "fill"), [number]))
            python.decref(number)
        failed = cgutils.is_not_null(builder, python.err_occurred())
    python.gil_release(gil)
    builder.ret(builder.select(failed, builder.bitcast(failure.function, _POINTER), builder.load(slot)))
    return outer.ptrtoint(builder.function, _WORD)


@kernel
def _filler_address() -> int:
    return _filler()
