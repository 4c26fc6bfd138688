"""Objects that Python allocates and kernels share, with methods that compiled code calls through a table.

A `State` is a block of words: pointers to its class's table of methods and to its Python self, then its annotated
fields. A subclass extends its parent's block and table, so one cached kernel drives every family, rule, policy and arm
set, and only the classes in use are compiled. Kernels see a bare pointer, which costs no reference counts; Python keeps
the arrays alive.
"""

import functools
import inspect
import struct
import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple, Self, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import NativeValue, infer_getattr, lower_builtin, lower_cast, models, register_model, unbox

from fastcs._numba.compiler import F, numba_type
from fastcs._numba.internals import (
    SAFE,
    AttributeTemplate,
    cgutils,
    compiler_lock,
    declare_type,
    lower_getattr_generic,
    lower_setattr_generic,
    propagate,
    raise_if_null,
)
from fastcs._numba.lanes import address, aligned, compact, primitive, view
from fastcs._numba.methods import _Method, call_slot, table

_WORD = ir.IntType(64)
Schema = dict[str, Any]  # of arrays and states: see `State.schema`


def _per_class(function: F) -> F:
    return cast(F, functools.cache(function))


class _StateType(types.Type):
    def __init__(self, cls: type) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__qualname__}")

    @property
    def key(self) -> type:
        return self.cls

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return SAFE if isinstance(other, _StateType) and issubclass(self.cls, other.cls) else None


def method(function: F, *, allocates: bool = False) -> F:
    """Compile a method of a `State`. An override must keep its parent's signature.

    Arguments are positional, and arrays must be exactly as annotated.

    Parameters
    ----------
    function : function
        Its result, and every argument but `self`, must be annotated.
    allocates : bool
        Only a method that does may create arrays, or call users' code that does.

    Returns
    -------
    method
        Python and kernels call it alike.

    Examples
    --------
    >>> class Counter(State):
    ...     count: int
    ...     @method
    ...     def add(self, more: int) -> int:
    ...         self.count += more
    ...         return self.count
    >>> Counter().add(2)
    2
    """
    return cast(F, _Method(function, allocates))


class _Layout(NamedTuple):
    fields: dict[str, tuple[int, Any]]  # name: (first word, Numba type)
    pointers: dict[str, tuple[int, Any, int]]  # of arrays, (first word, dtype, ndim); of states, (word, class, 0)
    words: int
    methods: dict[str, _Method]  # in the order of the table


@_per_class
def _layout(cls: Any) -> _Layout:
    fields, words = {}, 2
    pointers: dict[str, tuple[int, Any, int]] = {}
    for name, hint in typing.get_type_hints(cls, include_extras=True).items():
        if (kind := numba_type(hint)) is not None:
            fields[name] = words, kind
            if isinstance(kind, types.Array):
                pointers[name] = words, np.dtype(kind.dtype.name), kind.ndim
            elif isinstance(kind, _StateType):
                pointers[name] = words, kind.cls, 0
            words += 1 + getattr(kind, "ndim", 0)
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    methods = {name: member for name, member in members.items() if isinstance(member, _Method)}
    return _Layout(fields, pointers, words, methods)


def _scalar(word: int, kind: Any) -> property:
    if kind == types.float64:
        return property(lambda state: state._reals[word], lambda state, x: state._reals.__setitem__(word, float(x)))
    convert = bool if kind == types.boolean else int
    return property(lambda state: convert(state._words[word]), lambda state, x: state._words.__setitem__(word, int(x)))


@_per_class  # so that only a class's first objects wait for the lock
@compiler_lock  # or two threads could each build one, and the loser's be freed while in use
@_per_class
def _table(cls: Any) -> np.ndarray:
    """Make a class's table, and give Python access to its scalar fields."""
    layout = _layout(cls)
    for name, (word, kind) in layout.fields.items():
        if name not in layout.pointers:
            setattr(cls, name, _scalar(word, kind))
    return table(layout.methods.values())


def _declared(function: Callable[..., Any]) -> list[Any]:
    """A method's annotations as written: those of the arguments after `self`, then the result's."""
    names = function.__code__.co_varnames[1 : function.__code__.co_argcount]
    return [function.__annotations__.get(name) for name in (*names, "return")]


def _same(ours: Any, theirs: Any, cls: type, base: type) -> bool:
    """Whether annotations in two classes look alike to kernels. Few need resolving, which would slow the import."""

    def resolve(hint: Any, owner: type) -> Any:
        holder = SimpleNamespace(__annotations__={"hint": hint})
        scope = vars(sys.modules[owner.__module__]), {owner.__name__: owner}
        return numba_type(typing.get_type_hints(holder, *scope, include_extras=True)["hint"])

    return (ours is theirs and not isinstance(ours, str)) or resolve(ours, cls) == resolve(theirs, base)


def _conflicts(cls: type) -> Iterator[str]:
    """The ways in which a class would mislead kernels that were compiled for its ancestors."""
    if len(cls.__bases__) > 1:
        yield "it may have only one base class, whose fields and methods keep their places"
    members, fields = vars(cls), cls.__annotations__
    compiled = {name for name, member in members.items() if isinstance(member, _Method)}
    for base in cls.__mro__[1:-1]:
        inherited, inherited_fields = vars(base), base.__annotations__
        for name in inherited.keys() & (members.keys() | fields.keys()):
            if isinstance(inherited[name], _Method) != (name in compiled):
                yield f"{name} must be a compiled method in both it and {base.__name__}, or in neither"
            elif name in compiled:
                ours, theirs = _declared(members[name].function), _declared(inherited[name].function)
                if len(ours) != len(theirs) or not all(
                    _same(a, b, cls, base) for a, b in zip(ours, theirs, strict=True)
                ):
                    yield f"{name} must have the signature of {base.__name__}.{name}"
        for name in inherited_fields.keys() & (fields.keys() | compiled):
            if name in compiled or not _same(fields[name], inherited_fields[name], cls, base):
                yield f"{name} must keep the type of the field {base.__name__}.{name}"


class State:
    """Base of all compiled state. Fields are annotated `int`, `float`, `bool`, an array alias or another `State`.

    Scalars start at zero, and both sides may assign them. Only Python assigns arrays and states. Fields with other
    annotations are ordinary attributes that kernels cannot see. A subclass keeps the type of each field that it
    inherits, and the signature of each compiled method.

    Examples
    --------
    >>> class Mean(State):
    ...     count: int
    ...     total: float
    >>> Mean().total
    0.0
    """

    _words: memoryview
    _reals: memoryview

    def __init_subclass__(cls) -> None:
        declare_type(cls, _StateType(cls))
        if conflicts := sorted(_conflicts(cls)):
            raise TypeError(f"in the state {cls.__name__}, {'; '.join(conflicts)}")

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        block = np.zeros(_layout(cls).words, np.int64)
        words = block.data
        words[0], words[1] = address(_table(cls)), id(self)
        vars(self).update(_words=words, _reals=words.cast("B").cast("d"), _address=address(block))
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        word, kind, ndim = _layout(type(self)).pointers.get(name, (0, None, 0))
        if ndim:
            if not (isinstance(value, np.ndarray) and value.dtype == kind and value.ndim == ndim and value.flags["C"]):
                raise TypeError(f"{type(self).__name__}.{name} must be a C-contiguous {kind} array with {ndim} axes")
            words = struct.pack(f"{1 + ndim}q", address(value), *value.shape)
        elif word:
            if not isinstance(value, kind):
                raise TypeError(f"{type(self).__name__}.{name} must be a {kind.__name__}, not a {type(value).__name__}")
            words = struct.pack("q", value._address)
        else:
            return object.__setattr__(self, name, value)
        # Python handles no signal between two stores, so Ctrl-C cannot part an address from the object that owns it.
        self._reals[word : word + 1 + ndim], self.__dict__[name] = memoryview(words).cast("d"), value

    def __reduce__(self) -> Any:
        raise TypeError(f"{type(self).__name__} holds addresses; pickle or copy the object that owns it")

    def schema(self) -> Schema:
        """All that the state has learnt from its rows, under the keys that files and pickles keep for good.

        Each value is a view of an array without its padding, one of `scalars`, or a state, whose own keys follow a key
        that ends in "/". Saving copies the views, and loading assigns into those of a newly constructed state.
        """
        return {}

    def scalars(self, **fields: str) -> Schema:
        """A view of each of these scalar fields, by its key. A bool shows as the integer 0 or 1."""
        layout, views = _layout(type(self)).fields, {}
        for key, name in fields.items():
            word, kind = layout[name]
            views[key] = np.ndarray((), np.float64 if kind is types.float64 else np.int64, self._words, 8 * word)
        return views

    def adopt(self, values: dict[str, np.ndarray]) -> None:
        """Take on saved values of the schema's own arrays. A state overrides this if their sizes vary."""
        views = self.schema()
        for key, value in values.items():
            if value.shape != views[key].shape:
                raise ValueError(f"{key} has the shape {value.shape}, not {views[key].shape}")
            views[key][...] = value

    def attributes(self) -> dict[str, Any]:
        """The ordinary attributes, which kernels cannot see, other than functions and states."""
        hidden = {*_layout(type(self)).fields, "_words", "_reals", "_address"}
        found = {name: value for name, value in vars(self).items() if name not in hidden}
        return {name: x for name, x in found.items() if not (inspect.isroutine(x) or isinstance(x, State))}

    def parts(self, skip: "Iterable[State]" = ()) -> "dict[str, State]":
        """This state and those below it, except `skip`, each once under the dotted prefix of its shortest path."""
        seen, found = {self, *skip}, [("", self)]
        for prefix, state in found:
            for name in _layout(type(state)).fields:
                value = getattr(state, name, None)
                if isinstance(value, State) and value not in seen:
                    seen.add(value)
                    found.append((f"{prefix}{name}.", value))
        return dict(found)

    def export(self) -> dict[str, np.ndarray]:
        """This state's own scalar and array fields. The arrays are not copies."""
        values = {name: getattr(self, name, None) for name in _layout(type(self)).fields}
        return {name: np.asarray(x) for name, x in values.items() if not isinstance(x, State | None)}

    def restore(self, values: dict[str, np.ndarray]) -> None:
        """Copy in what `export` gave. An array keeps its place if its shape allows."""
        if foreign := values.keys() - _layout(type(self)).fields.keys():
            raise ValueError(f"{type(self).__name__} has no field {min(foreign)}")
        for name, value in values.items():
            current: Any = getattr(self, name, None)
            if not value.ndim:
                setattr(self, name, value.item())
            elif np.shape(current) == value.shape:
                current[...] = value
            else:
                setattr(self, name, aligned(value.shape, value.dtype))
                getattr(self, name)[...] = value


class _BoundType(types.Callable):
    """The type of `state.method`. Its value is the state's pointer."""

    def __init__(self, cls: type, name: str) -> None:
        methods = _layout(cls).methods
        self.slot, self.signature = list(methods).index(name), methods[name].signature
        super().__init__(f"{cls.__module__}.{cls.__qualname__}.{name}")

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        wanted = self.signature.args[1:]
        if kws or len(args) != len(wanted) or any(map(lambda a, b: context.can_convert(a, b) is None, args, wanted)):
            return None
        return self.signature.replace(args=wanted, recvr=self)

    def get_call_signatures(self) -> Any:
        return [self.signature], False

    def get_impl_key(self, sig: Any) -> Any:
        return _BoundType


@register_model(_StateType)
@register_model(_BoundType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _StateType

    def generic_resolve(self, state: _StateType, name: str) -> Any:
        layout = _layout(state.cls)
        return _BoundType(state.cls, name) if name in layout.methods else layout.fields.get(name, (0, None))[1]


def _word(builder: Any, block: Any, word: int, kind: Any = _WORD) -> Any:
    return builder.bitcast(builder.gep(block, [_WORD(word)], inbounds=True), kind.as_pointer())


@lower_getattr_generic(_StateType)
def _get(context: Any, builder: Any, state: _StateType, block: Any, name: str) -> Any:
    compact(builder)
    if name in _layout(state.cls).methods:
        return block
    word, kind = _layout(state.cls).fields[name]
    if kind == types.boolean:
        return cgutils.is_not_null(builder, builder.load(_word(builder, block, word)))
    if not isinstance(kind, types.Array):
        return builder.load(_word(builder, block, word, context.get_value_type(kind)))
    data = builder.load(_word(builder, block, word, context.get_data_type(kind.dtype).as_pointer()))
    shape = [builder.load(_word(builder, block, word + 1 + axis)) for axis in range(kind.ndim)]
    return view(context, builder, kind, data, shape)


@lower_setattr_generic(_StateType)
def _set(context: Any, builder: Any, sig: Any, args: Any, name: str) -> None:
    word, kind = _layout(sig.args[0].cls).fields[name]
    if isinstance(kind, types.Array | _StateType):
        raise TypeError(f"only Python may assign {name}")
    value = context.cast(builder, args[1], sig.args[1], kind)
    value = builder.zext(value, _WORD) if kind == types.boolean else value
    builder.store(value, _word(builder, args[0], word, value.type))


def invoke(context: Any, builder: Any, bound: _BoundType, args: Any) -> tuple[Any, Any]:
    """Call a method through the table of its first argument. Returns the call's status and value."""
    slots = builder.load(_word(builder, args[0], 0, cgutils.voidptr_t.as_pointer()))
    return call_slot(context, builder, slots, bound.slot, bound.signature, args)


@lower_builtin(_BoundType, _BoundType, types.VarArg(types.Any))
def _call(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    status, value = invoke(context, builder, sig.args[0], args)
    propagate(context, builder, status)
    return value


@primitive(lambda state, name: types.none if isinstance(name, types.StringLiteral) else None)
def interpret(context: Any, builder: Any, sig: Any, block: Any, name: Any) -> Any:
    """interpret(state, "name"): take the GIL and call the plain Python method `state.name()`. Exceptions propagate.

    It may assign the state's arrays, so read them afresh afterwards.
    """
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    result = python.call_method(builder.load(_word(builder, block, 1, python.pyobj)), sig.args[1].literal_value)
    python.decref(result)
    python.gil_release(gil)
    raise_if_null(context, builder, result)
    return context.get_dummy_value()


@lower_cast(_StateType, _StateType)
def _upcast(context: Any, builder: Any, source: Any, target: Any, block: Any) -> Any:
    return block


@unbox(_StateType)
def _unbox(kind: _StateType, state: Any, c: Any) -> Any:
    # Making the attribute's name afresh would take a quarter of a short call. It is kept for good instead.
    name = cgutils.add_global_variable(c.builder.module, c.pyapi.pyobj, c.builder.module.get_unique_name("name"))
    name.initializer, name.linkage = c.pyapi.pyobj(None), "internal"
    with c.builder.if_then(cgutils.is_null(c.builder, c.builder.load(name)), likely=False):
        c.builder.store(c.pyapi.string_from_string(c.context.insert_const_string(c.builder.module, "_address")), name)
    number = c.pyapi.object_getattr(state, c.builder.load(name))
    block = c.builder.bitcast(c.pyapi.long_as_voidptr(number), _WORD.as_pointer())
    c.pyapi.decref(number)
    return NativeValue(block, is_error=c.pyapi.c_api_error())
