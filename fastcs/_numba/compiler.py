"""How kernels are declared: one signature each, read from the annotations."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import numpy as np
from numba import types
from numpy.typing import NDArray

from fastcs._numba.cache import build
from fastcs._numba.internals import Compiled, LinkedFunction, declared_type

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


class _Kernel(LinkedFunction):
    """Python calls a copy of its own, which is compiled on first use and cached."""

    signature_of = staticmethod(signature)

    @functools.cached_property
    def _compiled(self) -> Compiled:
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
    return cast(F, _Kernel.wrap(function, inline=False))


def inline(function: F) -> F:
    """Make a `kernel` that is always inlined: for short functions, and those that take or return lanes."""
    return cast(F, _Kernel.wrap(function, inline=True))
