"""A study's settings as named strings that are the same in every process, so that a difference can be named.

fastcs's own objects count by their settings. A plug-in counts by its code and all that the code can reach. A library's
functions and classes count by their names, and its objects by what they would pickle. Anything else is refused.
"""

import collections
import copyreg
import dataclasses
import functools
import hashlib
import io
import itertools
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, get_type_hints

import numba
import numpy as np

from fastcs import storage
from fastcs._numba.state import State, _Method
from fastcs._persistent import Persistent
from fastcs.arms import ArmSet
from fastcs.families import Family
from fastcs.policies import Jitted
from fastcs.rules import Rule
from fastcs.simulation import bytecode
from fastcs.simulation.environment import Environment

Description = tuple[str, Mapping[Any, Any]]  # what stands at a path, and the parts below it

_NAMED = 10_000  # paths kept for each setting; the rest share one hash
_LONG = 5000  # a longer list of plain values has one hash
_PLAIN = {bool, int, float, complex, str, bytes, type(None)}
_OWN = Environment | ArmSet | Family | Rule | Jitted
_LOCKS = type(threading.Lock()), type(threading.RLock())
_GLOBAL_GENERATORS = random._inst, np.random.mtrand._rand  # seeded afresh in every process


def learnt(value: Persistent) -> str:
    """A hash of what an object has made of its rows, whatever the names and shapes under which it keeps that."""
    if not (rows := getattr(value, "n", 0)):
        return "none"
    arrays = [array for array in value._contents().lasting.values() if not array.dtype.hasobject]
    return f"{rows} with the hash {_hash(sorted(storage.digest({'': x.ravel()}) for x in arrays))}"


def fingerprint(settings: Mapping[str, Any], rows_seen: Callable[[Persistent], str] = learnt) -> dict[str, str]:
    """What stands at each dotted path. Raises a `TypeError` that names any part whose data cannot be read."""
    found: dict[str, str] = {}
    for name, value in settings.items():
        entries = _Reader(rows_seen).walk(name, value)
        rest = None
        for count, (path, text) in enumerate(entries):
            if count < _NAMED and path not in found:
                found[path] = text
            else:
                rest = _hash((rest, path, text))
        if rest:
            found[f"the hash of the rest of {name}"] = rest
    return found


class _Reader:
    def __init__(self, rows_seen: Callable[[Persistent], str], ranking: bool = False) -> None:
        self.rows_seen, self.ranking = rows_seen, ranking
        self.followed: set[str] = set()  # the packages of the plug-ins themselves, which are read even if installed

    def walk(self, path: str, value: Any) -> Iterator[tuple[str, str]]:
        """Breadth first, so that no chain is too deep and the nearest parts are the ones named."""
        waiting = collections.deque([(path, value)])
        met: dict[int, tuple[Any, str]] = {}  # holding each object keeps its id from being reused
        while waiting:
            path, value = waiting.popleft()
            if id(value) in met:
                yield path, met[id(value)][1]
                continue
            try:
                text, parts = self.describe(value)
            except (MemoryError, OSError):
                raise
            except Exception as error:
                raise TypeError(
                    f"a checkpoint cannot tell whether {path}, a {type(value).__name__}, has changed ({error}). "
                    "Give the plug-in its data as arrays, tables or other objects that can be pickled"
                ) from error
            if type(value) not in _PLAIN | {tuple, frozenset} and not _is_own(value):  # whose sharing means nothing
                met[id(value)] = value, f"the same as {path}" if parts else text
            yield path, text
            stem = path if len(path) < 300 else f"{path[:200]}...{_hash(path)}"
            waiting.extend((f"{stem}.{name}", part) for name, part in parts.items())

    def describe(self, value: Any) -> Description:
        value, kind = _unwrapped(value), type(_unwrapped(value))
        if kind in _PLAIN:
            return text if len(text := repr(value)) < 200 else f"{text[:40]}... with the hash {_hash(text)}", {}
        if isinstance(value, np.generic):
            return repr(value.item()), {}
        if kind is np.ndarray:
            return _array(value)
        if kind in (list, tuple):
            return _sequence(f"a {kind.__name__} of {len(value)}", value)
        if kind in (dict, MappingProxyType):
            if len(value) <= _LONG and all(type(key) is str for key in value):
                return f"a dict of {len(value)} with keys of the hash {_hash(list(value))}", value
            return f"a dict of {len(value)}", {"keys": list(value), "values": list(value.values())}
        if isinstance(value, set | frozenset):
            members = sorted((x for x in value if type(x) in _PLAIN or not self.ranking), key=self.rank)
            return f"a set of {len(value)}", {"members": members, "class": kind, "state": getattr(value, "__dict__", 0)}
        if isinstance(value, Persistent) or _is_own(value):
            return self.own(value)
        if isinstance(value, FunctionType):
            return self.function(value)
        if isinstance(value, type):
            return self.members(value)
        if isinstance(value, ModuleType):
            names = [x for x in vars(value) if not x.startswith("__")] if self.is_open(value.__name__) else []
            return f"the module {value.__name__}", {name: vars(value)[name] for name in sorted(names)}
        return _routine(value) or _generator(value) or _table(value) or _reduced(value)

    def rank(self, member: Any) -> str:
        """A set's own order differs between processes. This one rests on the nearest parts of each member."""
        if type(member) in _PLAIN:
            return repr(member)
        return repr(list(itertools.islice(_Reader(self.rows_seen, ranking=True).walk("", member), 100)))

    def is_open(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        return package in self.followed or not bytecode.installed(package)

    def own(self, value: Any) -> Description:
        if isinstance(value, Persistent) or dataclasses.is_dataclass(value):
            parts = dict(storage.settings(value))
        else:  # a cached property is no setting
            parts = {name.lstrip("_"): x for name, x in vars(value).items() if not hasattr(type(value), name)}
        for part in parts.values():
            plug_in = _unwrapped(part.func if isinstance(part, functools.partial) else part)
            if callable(plug_in) or hasattr(plug_in, "select"):
                package = (getattr(plug_in, "__module__", None) or "").partition(".")[0]
                self.followed |= {package} - {"fastcs", *sys.stdlib_module_names}
        if isinstance(value, Persistent):
            parts["rows seen"] = self.rows_seen(value)
            if getattr(parts.get("rule"), "plug_in", False):
                lasting, working = value._contents()
                parts["models"] = [array for array in (lasting | working).values() if array.dtype.hasobject]
        return type(value).__name__, parts if _is_own(value) else parts | {"class": type(value)}

    def function(self, function: FunctionType) -> Description:
        module, name = function.__globals__.get("__name__"), function.__qualname__
        if self.is_open(module):
            parts = {f"global {name}": x for name, x in bytecode.read(function, self.followed).items()}
            return f"{name} with code of the hash {bytecode.code_hash(function.__code__)}", bytecode.held(
                function
            ) | parts
        if not self.is_open(home := function.__module__) and getattr(sys.modules.get(home), name, None) is function:
            return f"{home}.{name}", {}
        return f"{module}.{function.__code__.co_qualname}", bytecode.held(function)  # as a library's decorator makes

    def members(self, cls: type) -> Description:
        """The methods and attributes of a class and its bases. Python's own notes on a class are left out."""
        parts = {}
        for depth, base in enumerate(cls.__mro__):
            for name, member in vars(base).items() if self.is_open(base.__module__) else ():
                note = name == "_abc_impl" or (name.startswith("__") and name.endswith("__"))
                if issubclass(base, State):  # and so are its Numba type and its fields' accessors, which come on use
                    accessor = isinstance(member, property) and name in get_type_hints(base)
                    note |= accessor or isinstance(member, numba.types.Type)
                if isinstance(member, FunctionType | staticmethod | classmethod) or not note:
                    parts[f"{name} of base {depth}" if depth else name] = member
        if parts or self.is_open(cls.__module__):
            return f"the class {cls.__qualname__}({', '.join(base.__name__ for base in cls.__bases__)})", parts
        return f"{cls.__module__}.{cls.__qualname__}", {}


def _hash(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _package(value: Any) -> str:
    return str(value.__module__).partition(".")[0]


def _is_own(value: Any) -> bool:
    return isinstance(value, Persistent | _OWN) and _package(type(value)) == "fastcs"


def _unwrapped(value: Any) -> Any:
    """The function behind `@njit`, `@vectorize` or `@functools.cache`, whose own state is only what it has kept."""
    wraps = callable(value) and _package(type(value)) in ("numba", "fastcs", "functools")
    return getattr(value, "__wrapped__", value) if wraps and not isinstance(value, functools.partial) else value


def _sequence(text: str, items: Any) -> Description:
    if len(items) > _LONG and set(map(type, items)) <= _PLAIN:
        return f"{text} with the hash {_hash(items)}", {}
    return text, dict(enumerate(items))


def _array(array: np.ndarray) -> Description:
    if array.dtype.hasobject:
        return _sequence(f"an array of shape {array.shape} and {array.dtype}", array.ravel().tolist())
    dtype = "" if array.dtype in (np.float64, np.int64) else f" of {array.dtype}"
    if array.dtype.names:  # the padding between fields may hold anything
        return f"an array{dtype}", {name: array[name] for name in array.dtype.names}
    if 0 < array.size <= 8:
        return f"{array.tolist()!r}{dtype}", {}
    return f"an array{dtype} of shape {array.shape} with the hash {storage.digest({'': array})[:16]}", {}


def _routine(value: Any) -> Description | None:
    """Code that is not a plain function, and the tools that hold no data."""
    name = type(value).__name__
    if isinstance(value, MethodType):
        return name, {"function": value.__func__, "self": value.__self__}
    if isinstance(value, staticmethod | classmethod):
        return name, {"function": value.__func__}
    if isinstance(value, _Method):
        return "a compiled method", {"function": value.function}
    if isinstance(value, property):
        return name, {"get": value.fget, "set": value.fset}
    if isinstance(value, functools.cached_property):
        return name, {"get": value.func}
    if isinstance(value, _LOCKS):
        return "a lock", {}
    if isinstance(value, io.IOBase) and not value.readable():
        return "a file to write to", {}
    return None


def _generator(value: Any) -> Description | None:
    """A generator counts by its place in its stream, and not by the seed that it had before it was reseeded."""
    if any(value is shared for shared in _GLOBAL_GENERATORS):
        return "a global generator", {}
    if isinstance(value, np.random.BitGenerator):
        return type(value).__name__, {"state": value.state}
    if type(value) is random.Random:
        return f"Random with the hash {_hash(value.getstate())}", {}
    return None


def _table(value: Any) -> Description | None:
    """Tables count by their values. They pickle by their layout in memory, which depends on how they were read."""
    name = f"{_package(type(value))} {type(value).__name__}"
    if name == "pandas DataFrame":
        columns = [(str(column.dtype), column.values) for _, column in value.items()]
        return name, {"index": value.index, "labels": value.columns, "attrs": value.attrs, "columns": columns}
    if name == "polars DataFrame":
        return name, {"columns": value.get_columns()}
    if name == "polars Series":
        return _sequence(f"{name} {value.name!r} of {len(value)} {value.dtype}", value.to_list())
    if name in ("pyarrow Table", "pyarrow RecordBatch"):
        return name, {"labels": value.column_names, "metadata": value.schema.metadata, "columns": value.columns}
    if name.startswith("pyarrow") and name.endswith("Array"):
        return _sequence(f"an Arrow array of {len(value)} {value.type}", value.to_pylist())
    return None


def _reduced(value: Any) -> Description:
    """Any other object, by the parts from which pickle would rebuild it."""
    if isinstance(value, np.dtype):
        return repr(value), {}
    reduce = copyreg.dispatch_table.get(type(value))
    reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        pickle.dumps(value)  # fails unless the name leads to it
        return f"{getattr(value, '__module__', None)}.{reduced}", {} if callable(value) else {"class": type(value)}
    maker, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    parts = {"class": type(value), "made by": maker, "made from": arguments}
    parts |= {name: list(found) for name, found in {"its items": items, "its pairs": pairs}.items() if found}
    if type(state) is dict and all(type(name) is str and name not in parts for name in state):
        return type(value).__qualname__, parts | dict(sorted(state.items()))
    return type(value).__qualname__, parts | {"state": state}
