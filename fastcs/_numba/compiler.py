"""How kernels are declared: one signature each, read from the annotations."""

import functools
import inspect
import threading
import typing
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import numpy as np
from numba import types
from numpy.typing import NDArray

from fastcs._numba import cache, shortcuts  # noqa: F401 (it registers them)
from fastcs._numba.internals import Compiled, Linkable, compiler_lock, declared_type
from fastcs._numba.timing import stopped

Vector = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Tensor = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]
AnyVector = Annotated[NDArray[np.float64], types.float64[:]]  # of any strides, as users' arrays come
AnyMatrix = Annotated[NDArray[np.float64], types.float64[:, :]]
Indices = Annotated[NDArray[np.int64], types.int64[::1]]
F = TypeVar("F", bound=Callable[..., Any])

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}


def numba_type(hint: Any) -> Any:
    """The Numba type that an annotation stands for, or None if it has none."""
    if typing.get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    if typing.get_origin(hint) is tuple:
        parts = [numba_type(part) for part in typing.get_args(hint)]
        return None if None in parts else types.Tuple(parts)
    if isinstance(hint, type) and issubclass(hint, tuple):
        return types.BaseTuple.from_types(
            [*map(numba_type, typing.get_type_hints(hint, include_extras=True).values())], hint
        )
    return _SCALARS.get(hint, declared_type(hint))


def signature(function: Callable[..., Any], **known: Any) -> Any:
    """A function's Numba signature, from its annotations and the `known` Python types of unannotated arguments."""
    hints = typing.get_type_hints(function, include_extras=True) | known
    return numba_type(hints["return"])(*(numba_type(hints[name]) for name in inspect.signature(function).parameters))


class Routine:
    """A function with machine code of its own, and a wrapper through which Python calls it, each made on demand."""

    def __init__(self, function: Callable[..., Any], allocates: bool = False) -> None:
        self.function, self.allocates = function, allocates
        self.entry_point: Callable[..., Any] | None = None  # set by `enter`
        self._code: Compiled | None = None

    @functools.cached_property
    def signature(self) -> Any:
        return signature(self.function)

    @functools.cached_property
    def _name(self) -> str:
        return cache.name_of(self.function, self.signature, self.allocates)

    @compiler_lock
    def cached_address(self) -> int:
        """Where the code starts, or 0 if it would have to be compiled."""
        self._code = self._code or cache.load(self.function, self._name)
        return self._code.address() if self._code else 0

    @compiler_lock
    def address(self) -> int:
        """Where the code starts."""
        return self._built().address()

    def _built(self) -> Compiled:
        make = functools.partial(Compiled.compile, self.function, self.signature, self.allocates)
        self._code = self._code or cache.build(self.function, self._name, make)
        return self._code

    def enter(self) -> Callable[..., Any]:
        """What Python calls."""
        with stopped(threading.get_ident()), compiler_lock:
            if self.entry_point is None:
                self._built().publish(self._name)
                make = functools.partial(self._built().wrapper, self._name, self.allocates)
                self._wrapper = cache.build(self.function, f"{self._name}-wrapper", make)
                self.entry_point = self._wrapper.entry_point
        return self.entry_point


class _Kernel(Routine, Linkable):
    """Python calls a copy of its own."""

    def __init__(self, function: Callable[..., Any], inline: bool) -> None:
        super().__init__(function)
        functools.update_wrapper(self, function)
        self.inline = inline

    def __call__(self, *args: Any) -> Any:
        return (self.entry_point or self.enter())(*args)

    def __reduce__(self) -> Any:
        """A user's function that calls it may be sent to a worker, which compiles both afresh."""
        return _Kernel, (self.function, self.inline)


def bind(function: Callable[..., Any], *args: Any) -> Callable[..., Any]:
    """A kernel with its first arguments given, which Python can call with no code of its own in between."""
    routine = cast(Routine, function)
    return functools.partial(routine.entry_point or routine.enter(), *args)


def kernel(function: F) -> F:
    """Make a compiled function that other kernels link in.

    Python may call it too, with positional arguments. Arrays must then be exactly as annotated: C-contiguous and of
    the right dtype. Nothing checks that.

    Parameters
    ----------
    function : function
        Its arguments and result must be annotated.

    Returns
    -------
    function
        It is compiled on first use.

    Examples
    --------
    >>> @kernel
    ... def first(x: Vector) -> float:
    ...     return x[0]
    >>> import numpy as np
    >>> first(np.ones(3))
    1.0
    """
    return cast(F, _Kernel(function, inline=False))


def inline(function: F) -> F:
    """Make a `kernel` that is always inlined: for short functions, and those that take or return lanes."""
    return cast(F, _Kernel(function, inline=True))
