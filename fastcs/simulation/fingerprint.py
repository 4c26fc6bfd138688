"""A study's settings as named strings that are the same in every process, so that a difference can be named."""

import dataclasses
import functools
import hashlib
import re
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastcs import storage
from fastcs._numba import State
from fastcs._persistent import Persistent

_PLAIN = bool | int | float | str | bytes | np.generic | None


def fingerprint(path: str, value: Any, within: tuple[int, ...] = ()) -> Iterator[tuple[str, str]]:
    """Pairs of a dotted path and what stands there. A plug-in counts by its code and its attributes."""
    value = getattr(value, "py_func", value)
    if id(value) in within or isinstance(value, State | types.ModuleType):
        return
    parts: Mapping[Any, Any] = {}
    if isinstance(value, _PLAIN):
        yield path, repr(value.item() if isinstance(value, np.generic) else value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        summary = f"an array of shape {value.shape} with the hash {storage.digest({'': value})[:16]}"
        yield path, repr(value.tolist()) if value.size <= 8 else summary
    elif isinstance(value, list | tuple | np.ndarray):
        parts = dict(enumerate(value))
    elif isinstance(value, dict):
        parts = value
    elif isinstance(value, set | frozenset):
        yield path, repr(sorted(map(repr, value)))
    elif isinstance(value, types.FunctionType):
        yield path, f"{value.__qualname__} with code of the hash {_code(value.__code__)}"
        cells = zip(value.__code__.co_freevars, (cell.cell_contents for cell in value.__closure__ or ()), strict=True)
        parts = {name: held for name, held in cells if isinstance(held, _PLAIN | np.ndarray)}
        parts = {"defaults": value.__defaults__ or (), **parts, **(value.__kwdefaults__ or {})}
    elif type(value).__module__.startswith("fastcs."):
        yield path, type(value).__name__
        if isinstance(value, Persistent) or dataclasses.is_dataclass(value):
            parts = storage.settings(value)
        else:  # a cached property is no setting
            parts = {name.lstrip("_"): x for name, x in vars(value).items() if not hasattr(type(value), name)}
        if isinstance(value, Persistent):
            numbers = {name: x for name, x in value._contents().lasting.items() if not x.dtype.hasobject}
            parts = {**parts, "rows seen": f"of the hash {storage.digest(numbers)[:16]}"}
    elif isinstance(value, functools.partial):
        parts = {"function": value.func, "arguments": value.args, **value.keywords}
    elif isinstance(value, types.MethodType):
        parts = {"function": value.__func__, "self": value.__self__}
    elif hasattr(value, "__dict__") and type(value).__module__.partition(".")[0] not in sys.stdlib_module_names:
        yield path, type(value).__qualname__
        members = {name: member for cls in type(value).__mro__[::-1] for name, member in vars(cls).items()}
        parts = {name: member for name, member in members.items() if isinstance(member, types.FunctionType)}
        parts = {**parts, **vars(value)}
    else:  # the insides of a logger or a lock differ between processes
        yield path, re.sub(r"0x[0-9a-fA-F]+", "", repr(value))
    for name, part in parts.items():
        yield from fingerprint(f"{path}.{name}", part, (*within, id(value)))


def _code(code: types.CodeType) -> str:
    """A hash of what a function does, whatever its file and line."""
    constants = [_code(x) if isinstance(x, types.CodeType) else list(fingerprint("", x)) for x in code.co_consts]
    return hashlib.sha256(repr((code.co_code, code.co_names, constants)).encode()).hexdigest()[:16]
