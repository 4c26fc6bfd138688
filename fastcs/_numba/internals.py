"""All that the package needs of Numba beyond `numba`, `numba.types` and `numba.extending`. Any release may change it.

Importing this module checks that each name is still there. That matters most for the attributes that we assign and the
methods that we override: if Numba renamed one, ours would be ignored without a word.
"""

import importlib
import operator
import pickle
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba


def _require(present: object, name: str) -> None:
    if not present:
        raise ImportError(
            f"fastcs does not work with Numba {numba.__version__}, which has changed {name}. "
            "Upgrade fastcs, or install an earlier Numba."
        )


def _need(module: str, name: str, attributes: str = "") -> Any:
    """A name in one of Numba's modules, which must have these attributes."""
    try:
        found = operator.attrgetter(name)(importlib.import_module(f"numba.{module}"))
    except (ImportError, AttributeError):
        found = None
    _require(found is not None, f"numba.{module}.{name}")
    for attribute in attributes.split():
        _require(hasattr(found, attribute), f"numba.{module}.{name}.{attribute}")
    return found


if _need("core", "config", "DISABLE_JIT").DISABLE_JIT:
    raise ImportError("fastcs cannot run with NUMBA_DISABLE_JIT set, since its kernels exist only as compiled code")

_OPTIONS = "BOUNDSCHECK OPT LOOP_VECTORIZE SLP_VECTORIZE DEBUGINFO_DEFAULT DEBUG_JIT DEBUG_NRT"

AbstractTemplate: Any = _need("core.typing.templates", "AbstractTemplate")
AttributeTemplate: Any = _need("core.typing.templates", "AttributeTemplate", "generic_resolve")
TypingError = _need("core.errors", "TypingError")
SAFE = _need("core.typeconv", "Conversion.safe")
CONSTANT = _need("core.typing.typeof", "Purpose.constant")
cgutils = _need("core", "cgutils")
compiler_lock = _need("core.compiler_lock", "global_compiler_lock")
infer_global = _need("core.typing.templates", "infer_global")
lower_getattr_generic = _need("core.imputils", "lower_getattr_generic")
lower_setattr_generic = _need("core.imputils", "lower_setattr_generic")

_Dispatcher: Any = _need("core.registry", "CPUDispatcher", "get_call_template compile disable_compile")
_Result = _need("core.compiler", "CompileResult", "_reduce _rebuild entry_point library fndesc")
_AppDirs = _need("misc.appdirs", "AppDirs", "user_cache_dir")
_config = _need("core", "config", f"CACHE_DIR {_OPTIONS}")
_context = _need("core.registry", "cpu_target.target_context", "call_conv codegen enable_boundscheck")
_dumps = _need("core.serialize", "dumps")
_runtime = _need("core.runtime", "rtsys", "initialize")

_need("core.types", "Type", "key can_convert_to can_convert_from")
_need("core.types", "Callable", "get_call_type get_call_signatures get_impl_key")
_need("core.cgutils", "ValueStructProxy", "_getvalue")
_need("core.codegen", "JITCPUCodegen", "magic_tuple")
_need("core.codegen", "JITCodeLibrary", "get_pointer_to_function has_dynamic_globals")
_need("core.callconv", "CPUCallConv", "get_function_type call_function")
_need("core.callconv", "CPUCallConv", "return_status_propagate return_exc return_user_exc")


def _flags(allocates: bool = False, inline: bool = False, linked: bool = False) -> dict[str, Any]:
    """Without Numba's runtime a kernel cannot allocate, and pays for no reference counts. Flags left unset would be
    inherited from whichever caller came first."""
    fixed = dict(nopython=True, nogil=True, fastmath=False, error_model="numpy", no_cfunc_wrapper=True)
    return fixed | dict(_nrt=allocates, forceinline=inline, no_cpython_wrapper=linked)


_need("core.cpu", "CPUTargetOptions", " ".join(_flags()))


class LinkedFunction(_Dispatcher):
    """A function that is compiled into its callers, for one signature alone, so that literals make no copies of it."""

    signature_of: Callable[[Any], Any]  # a subclass says how to find a Python function's signature

    @classmethod
    def wrap(cls, function: Callable[..., Any], inline: bool) -> Any:
        return cls(function, targetoptions=_flags(inline=inline, linked=True))

    def get_call_template(self, args: Any, kws: Any) -> Any:
        if not self.overloads:
            flags = getattr(getattr(self, "_compiler", None), "targetoptions", {})
            _require("_nrt" in flags, "where a function's flags are kept")
            sig = self.signature_of(self.py_func)
            flags["_nrt"] = isinstance(sig.return_type, numba.types.Array)  # needed even to return a view
            self.compile(sig)
            self.disable_compile()
        return super().get_call_template(args, kws)


class Compiled:
    """A function's machine code. Python calls it through `entry_point`."""

    def __init__(self, result: Any) -> None:
        self._result, self.entry_point = result, result.entry_point

    @classmethod
    def compile(cls, function: Callable[..., Any], sig: Any, allocates: bool) -> "Compiled":
        dispatcher = _Dispatcher(function, targetoptions=_flags(allocates))
        dispatcher.compile(sig)
        return cls(dispatcher.overloads[sig.args])

    @classmethod
    def loads(cls, data: bytes) -> "Compiled":
        """Numba's own cache first imports all that it can compile, which would be a third of a warm start."""
        _runtime.initialize(_context)
        return cls(_Result._rebuild(_context, *pickle.loads(data)))

    def dumps(self) -> bytes | None:
        """None if the code holds addresses, which mean nothing to another process."""
        return None if self._result.library.has_dynamic_globals else _dumps(self._result._reduce())

    def address(self) -> int:
        """Where the code starts, for `call_address`."""
        return self._result.library.get_pointer_to_function(self._result.fndesc.llvm_func_name)


def processor() -> tuple[str, str, str]:
    """The platform, the processor and its features, for which code is compiled."""
    return _context.codegen().magic_tuple()


def options() -> list[Any]:
    """The values of those of Numba's settings that change the code it makes."""
    return [getattr(_config, name) for name in _OPTIONS.split()]


def user_cache_folder() -> str:
    return _AppDirs("numba", appauthor=False).user_cache_dir


def declare_type(owner: Any, kind: Any) -> None:
    """Make `numba.typeof` give this type for an object, or for a class's objects."""
    owner._numba_type_ = kind


def declared_type(owner: Any) -> Any:
    return getattr(owner, "_numba_type_", None)


declare_type(_probe := SimpleNamespace(), numba.types.int64)
_require(
    _need("extending", "typeof_impl")(_probe, None) == numba.types.int64, "how an object declares its type to Numba"
)


def struct_value(proxy: Any) -> Any:
    """The LLVM value of an array or other structure whose members have been filled in."""
    return proxy._getvalue()


def call_address(context: Any, builder: Any, address: Any, sig: Any, args: Any) -> tuple[Any, Any]:
    """Call the compiled function at an address. Returns the call's status and value."""
    pointer = context.call_conv.get_function_type(sig.return_type, sig.args).as_pointer()
    return context.call_conv.call_function(builder, builder.bitcast(address, pointer), sig.return_type, sig.args, args)


def propagate(context: Any, builder: Any, status: Any) -> None:
    """Pass on a call's exception, if it raised one."""
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)


def raise_if_null(context: Any, builder: Any, pointer: Any, error: Exception | None = None) -> None:
    """Raise this error, or else the one that Python has already set."""
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, pointer)):
        if error is None:
            context.call_conv.return_exc(builder)
        else:
            context.call_conv.return_user_exc(builder, type(error), error.args)
