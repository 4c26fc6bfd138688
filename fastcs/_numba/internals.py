"""All that the package needs of Numba beyond `numba`, `numba.types` and `numba.extending`. Any release may change it.

Importing this module checks that each name is still there. That matters most for the attributes that we assign and the
methods that we override: if Numba renamed one, ours would be ignored without a word.
"""

import copy
import functools
import gc
import importlib
import operator
import os
import pickle
import sys
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any

import numba
from llvmlite import binding
from numba.extending import models, register_model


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
_IDLE = {  # passes that do nothing for the package's kernels
    *("IRProcessing", "AnnotateTypes"),  # an analysis that later passes repeat, and a listing that nobody reads
    *("InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables"),  # they have no closures; LLVM inlines
    *("NopythonRewrites", "IRLegalization"),  # they have no temporary arrays to fuse, or to free
}

AbstractTemplate: Any = _need("core.typing.templates", "AbstractTemplate")
AttributeTemplate: Any = _need("core.typing.templates", "AttributeTemplate", "generic_resolve")
TypingError = _need("core.errors", "TypingError")
SAFE = _need("core.typeconv", "Conversion.safe")
CONSTANT = _need("core.typing.typeof", "Purpose.constant")
cgutils = _need("core", "cgutils")
compiler_lock = _need("core.compiler_lock", "global_compiler_lock")
holds_compiler_lock = _need("core.compiler_lock", "global_compiler_lock._lock._is_owned")
infer_global = _need("core.typing.templates", "infer_global")
lower_getattr_generic = _need("core.imputils", "lower_getattr_generic")
lower_setattr_generic = _need("core.imputils", "lower_setattr_generic")

_Dispatcher: Any = _need("core.registry", "CPUDispatcher", "get_call_template compile disable_compile add_overload")
_Compiler: Any = _need("core.compiler", "Compiler", "define_pipelines")
_Function: Any = _need("core.types", "Function", "get_call_type get_impl_key")
_Library: Any = _need("core.codegen", "JITCodeLibrary", "get_pointer_to_function has_dynamic_globals")
_Environment = _need("core.environment", "Environment", "from_fndesc")
_Result = _need("core.compiler", "CompileResult", "_reduce _rebuild entry_point library fndesc")
_AppDirs = _need("misc.appdirs", "AppDirs", "user_cache_dir")
_config = _need("core", "config", f"CACHE_DIR {_OPTIONS}")
_context = _need("core.registry", "cpu_target.target_context", "call_conv codegen enable_boundscheck get_abi_sizeof")
_dumps = _need("core.serialize", "dumps")
_runtime = _need("core.runtime", "rtsys", "initialize")

_need("core.types", "Type", "key can_convert_to can_convert_from")
_need("core.types", "Callable", "get_call_type get_call_signatures get_impl_key")
_need("core.cgutils", "ValueStructProxy", "_getvalue")
_need("core.codegen", "JITCPUCodegen", "magic_tuple")
_need("core.codegen", "JITCodeLibrary", "add_linking_library _optimize_final_module _finalize_final_module _finalized")
_need("core.cpu", "CPUContext", "create_cpython_wrapper get_executable insert_user_function push_code_library")
_need("core.funcdesc", "FunctionDescriptor", "mangled_name env_name")
_need("core.compiler", "Flags", "nrt no_compile")
_need("core.callconv", "CPUCallConv", "get_function_type call_function")
_need("core.callconv", "CPUCallConv", "return_status_propagate return_exc return_user_exc")

if sys.platform != "win32":  # a child may have to compile, so no thread that it lacks may be holding the lock
    os.register_at_fork(
        before=compiler_lock.acquire, after_in_parent=compiler_lock.release, after_in_child=compiler_lock.release
    )


def _flags(allocates: bool = False, inline: bool = False) -> dict[str, Any]:
    """Without Numba's runtime a kernel cannot allocate, and pays for no reference counts. Flags left unset would be
    inherited from whichever caller came first."""
    fixed = dict(nopython=True, nogil=True, fastmath=False, error_model="numpy", no_cfunc_wrapper=True)
    return fixed | dict(_nrt=allocates, forceinline=inline, no_cpython_wrapper=True)


_need("core.cpu", "CPUTargetOptions", " ".join(_flags()))


SHORTCUTS: dict[Any, Any] = {}  # built-in function: (a call's signature or None, from its arguments; its code)


class _Remembered(_Function):
    """The type of a built-in function or an operator, which works out each signature once, and knows any shortcut."""

    def __init__(self, usual: Any) -> None:
        super().__init__(usual.templates)
        self.signatures: dict[Any, Any] = {}
        self.short_signature, self.shortcut = SHORTCUTS.get(self.typing_key, (lambda *args: None, None))

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        if (key := (*args, *dict(kws).items())) not in self.signatures:
            short = not kws and self.short_signature(*args)
            self.signatures[key] = short or super().get_call_type(_context.typing_context, args, kws)
        return self.signatures[key]

    def get_impl_key(self, sig: Any) -> Any:
        return self.shortcut if self.short_signature(*sig.args) else super().get_impl_key(sig)


register_model(_Remembered)(models.OpaqueModel)


@functools.cache
def _remembering() -> Any:
    """Numba's typing context, but with `_Remembered` functions."""
    usual = _context.typing_context

    @functools.cache
    def resolve_function(function: Any) -> Any:
        return _Remembered(kind) if type(kind := usual.resolve_value_type(function)) is _Function else kind

    context = copy.copy(usual)
    context.resolve_value_type = lambda x: resolve_function(x) if callable(x) else usual.resolve_value_type(x)
    return context


_size_of = functools.cache(_context.get_abi_sizeof)  # Numba asks LLVM afresh for each variable


class _Emitted(_Library):
    """LLVM code that becomes machine code."""

    def __init__(self, name: str, allocates: bool) -> None:
        super().__init__(_context.codegen(), name)
        self.allocates = allocates
        self.enable_object_caching()

    def add_linking_library(self, library: Any) -> None:
        if self.allocates or library is not _runtime.library:
            super().add_linking_library(library)


class _Linked(_Emitted):
    """LLVM code that is only ever linked into other code, and optimised and emitted with that."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Pipeline(_Compiler):
    """Numba's compiler, less the work that the package's kernels do not need. Users' functions get all its passes."""

    library = _Emitted

    def define_pipelines(self) -> Any:
        state, (pipeline,) = self.state, super().define_pipelines()
        state.library = self.library(state.func_id.func_qualname, state.flags.nrt)
        state.flags.no_compile = self.library is _Linked
        nests = any(isinstance(constant, CodeType) for constant in state.func_id.code.co_consts)
        if state.func_id.modname.startswith("fastcs.") and not (state.flags.nrt or nests):
            state.typingctx = state.targetctx.typing_context = _remembering()
            state.targetctx.get_abi_sizeof = _size_of
            pipeline.passes = [step for step in pipeline.passes if step[0].__name__ not in _IDLE]
        return [pipeline]


class _LinkedPipeline(_Pipeline):
    library = _Linked


class _LinkedDispatcher(_Dispatcher):
    """It has one signature alone, so that literals make no copies of it."""

    def __init__(self, function: Callable[..., Any], sig: Any, inline: bool) -> None:
        returns_array = isinstance(sig.return_type, numba.types.Array)  # the runtime is needed even to return a view
        super().__init__(function, targetoptions=_flags(returns_array, inline), pipeline_class=_LinkedPipeline)
        self.sole_signature = sig

    def add_overload(self, result: Any) -> None:
        """Callers find a function by its entry point. It has none, so its library stands in."""
        self.targetctx.insert_user_function(result.library, result.fndesc, [result.library])
        self.overloads[result.signature.args] = result._replace(entry_point=result.library)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        if not self.overloads:
            self.compile(self.sole_signature)
            self.disable_compile()
        return super().get_call_template(args, kws)


class Linkable:
    """Base of functions that are compiled into their callers. Numba learns of one only when a caller is compiled."""

    function: Callable[..., Any]
    signature: Any
    inline: bool
    _dispatcher: Any = None

    @property
    @compiler_lock
    def _numba_type_(self) -> Any:
        self._dispatcher = self._dispatcher or _LinkedDispatcher(self.function, self.signature, self.inline)
        return numba.types.Dispatcher(self._dispatcher)


class Compiled:
    """The machine code of a function, or of its `wrapper`."""

    def __init__(self, result: Any) -> None:
        self._result = result

    @classmethod
    def compile(cls, function: Callable[..., Any], sig: Any, allocates: bool) -> "Compiled":
        dispatcher = _Dispatcher(function, targetoptions=_flags(allocates), pipeline_class=_Pipeline)
        collecting = gc.isenabled()
        try:
            gc.disable()  # nearly all that the compiler makes stays in use until it has finished
            dispatcher.compile(sig)
        finally:
            if collecting:
                gc.enable()
        return cls(dispatcher.overloads[sig.args])

    def publish(self, name: str) -> None:
        """Let a wrapper that was made for this name, in any process, call this code."""
        binding.add_symbol(_symbol(name), self.address())

    def wrapper(self, name: str, allocates: bool) -> "Compiled":
        """Code whose `entry_point` converts Python's arguments, gives up the GIL, and calls the published function."""
        result, fndesc = self._result, copy.copy(self._result.fndesc)
        fndesc.mangled_name, fndesc.env_name = _symbol(name), f"fastcs_environment_{name}"
        library, env = _Emitted(name, allocates), _Environment.from_fndesc(fndesc)
        _context.refresh()
        context = _context.subtarget(enable_nrt=allocates, environment=env, fndesc=fndesc)
        with context.push_code_library(library):
            context.create_cpython_wrapper(library, fndesc, env, None, release_gil=True)
        library.add_linking_library(_runtime.library)
        entry_point = context.get_executable(library, fndesc, env)
        return Compiled(result._replace(library=library, fndesc=fndesc, environment=env, entry_point=entry_point))

    @property
    def entry_point(self) -> Callable[..., Any]:
        """What Python calls. Only a wrapper has one that works."""
        return self._result.entry_point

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


def _symbol(name: str) -> str:
    return f"_ZN6fastcs{len(name)}{name}E"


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


def return_raised(context: Any, builder: Any) -> None:
    """Return the status which says that Python has set an error."""
    context.call_conv.return_exc(builder)


def raise_if_null(context: Any, builder: Any, pointer: Any, error: Exception | None = None) -> None:
    """Raise this error, or else the one that Python has already set."""
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, pointer)):
        if error is None:
            return_raised(context, builder)
        else:
            context.call_conv.return_user_exc(builder, type(error), error.args)
