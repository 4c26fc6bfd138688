"""How kernels are compiled: one signature each, read from the annotations; one set of flags; one disk cache."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import numpy as np
from numba import config, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numpy.typing import NDArray

from fastcs._numba.cache import cached

if config.DISABLE_JIT:
    raise ImportError("fastcs cannot run with NUMBA_DISABLE_JIT set, since its kernels exist only as compiled code")

Vector = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Tensor = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]
AnyVector = Annotated[NDArray[np.float64], types.float64[:]]  # of any strides, as users' arrays come
AnyMatrix = Annotated[NDArray[np.float64], types.float64[:, :]]
Indices = Annotated[NDArray[np.int64], types.int64[::1]]
F = TypeVar("F", bound=Callable[..., Any])

# Without Numba's runtime a kernel cannot allocate, and pays for no reference counts. Flags left unset would be
# inherited from whichever caller came first.
FLAGS = dict(
    nopython=True, nogil=True, _nrt=False, fastmath=False, forceinline=False, error_model="numpy", no_cfunc_wrapper=True
)
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}


def numba_type(hint: Any) -> Any:
    """The Numba type that an annotation stands for, or None if it has none."""
    if typing.get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    if typing.get_origin(hint) is tuple:
        parts = [numba_type(part) for part in typing.get_args(hint)]
        return None if None in parts else types.Tuple(parts)
    return _SCALARS.get(hint, getattr(hint, "_numba_type_", None))


def signature(function: Callable[..., Any], **known: Any) -> Any:
    """A function's Numba signature, from its annotations and the `known` Python types of unannotated arguments."""
    hints = typing.get_type_hints(function, include_extras=True) | known
    return numba_type(hints["return"])(*(numba_type(hints[name]) for name in inspect.signature(function).parameters))


def _compile(function: Callable[..., Any], sig: Any, flags: dict[str, Any]) -> Any:
    dispatcher = CPUDispatcher(function, targetoptions=flags)
    dispatcher.compile(sig)
    return dispatcher.overloads[sig.args]


@global_compiler_lock
def build(function: Callable[..., Any], sig: Any, **flags: bool) -> Any:
    """Compile a function, or load it from the disk cache if it is one of the package's own."""
    return cached(function, sig, FLAGS | flags, _compile)


class _Kernel(CPUDispatcher):
    """A function compiled on first use for its annotated signature alone, so that literals make no copies of it."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        if not self.overloads:
            sig = signature(self.py_func)
            self.targetoptions["_nrt"] = isinstance(sig.return_type, types.Array)  # needed even to return a view
            self.compile(sig)
            self.disable_compile()
        return super().get_call_template(args, kws)

    @functools.cached_property
    def _compiled(self) -> Any:
        return build(self.py_func, signature(self.py_func))

    def __call__(self, *args: Any) -> Any:
        return self._compiled.entry_point(*args)


def bind(function: Callable[..., Any], *args: Any) -> Callable[..., Any]:
    """A kernel with its first arguments given, which Python can call with no code of its own in between."""
    return functools.partial(cast(_Kernel, function)._compiled.entry_point, *args)


def kernel(function: F) -> F:
    """Make a compiled function that other kernels link in.

    Python may call it too, with positional arguments. Arrays must then be exactly as annotated: C-contiguous and of
    the right dtype. Nothing checks that.
    """
    return cast(F, _Kernel(function, targetoptions=FLAGS | {"no_cpython_wrapper": True}))


def inline(function: F) -> F:
    """Make a `kernel` that is always inlined: for short functions, and those that take or return lanes."""
    return cast(F, _Kernel(function, targetoptions=FLAGS | {"no_cpython_wrapper": True, "forceinline": True}))
