"""How kernels are compiled: one signature each, read from the annotations; one set of flags; one disk cache."""

import contextlib
import functools
import hashlib
import inspect
import re
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numpy.typing import NDArray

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
_PACKAGE = Path(__file__).parent.parent
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}


def numba_type(hint: Any) -> Any:
    """The Numba type that an annotation stands for, or None if it has none."""
    if typing.get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    if typing.get_origin(hint) is tuple:
        parts = [numba_type(part) for part in typing.get_args(hint)]
        return None if None in parts else types.Tuple(parts)
    return _SCALARS.get(hint, getattr(hint, "_numba_type_", None))


@functools.cache
def _imports(path: Path) -> set[Path]:
    """The files of the package that one file imports from."""
    found = re.findall(r"^from fastcs\.([\w.]+) import (\w*)", path.read_text("utf-8"), re.MULTILINE)
    stems = [_PACKAGE.joinpath(*module.split(".")) for module, _ in found]
    files = [stem.with_suffix(".py") for stem in stems] + [file for stem in stems for file in stem.glob("*.py")]
    return {file for file in files if file.exists()}


@functools.cache
def _stamp(path: Path) -> str:
    """A hash of a file and all it imports. Numba's own stamp misses an edit to a callee in another file."""
    files = {path}
    while more := set().union(*map(_imports, files)) - files:
        files |= more
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _stamp(Path(inspect.getfile(function)))

    def load_overload(self, sig: Any, context: Any) -> Any:
        """Numba's own first imports all that it can compile, which would be a third of a warm start."""
        rtsys.initialize(context)
        return self._load_overload(sig, context)


def signature(function: Callable[..., Any], **known: Any) -> Any:
    """A function's Numba signature, from its annotations and the `known` Python types of unannotated arguments."""
    hints = typing.get_type_hints(function, include_extras=True) | known
    return numba_type(hints["return"])(*(numba_type(hints[name]) for name in inspect.signature(function).parameters))


@global_compiler_lock
def build(function: Callable[..., Any], sig: Any, **flags: bool) -> Any:
    """Compile a function, or load it from the disk cache if it is one of the package's own."""
    dispatcher = CPUDispatcher(function, targetoptions=FLAGS | flags)
    if function.__module__.startswith("fastcs.") and function.__closure__ is None:
        with contextlib.suppress(RuntimeError):  # raised where no cache directory is writable
            dispatcher._cache = _Cache(function)
    dispatcher.compile(sig)
    return dispatcher.overloads[sig.args]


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
