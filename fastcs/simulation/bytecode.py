"""What a function does and what it reads besides its arguments, as far as its bytecode shows."""

import contextlib
import dis
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_BY_TEXT = {"eval", "exec", "globals"}


def installed(package: str) -> bool:
    """Whether a top-level package is fastcs, part of Python or an installed library, as opposed to the user's own."""
    if package == "fastcs" or package in sys.stdlib_module_names:
        return True
    if package in sys.modules:
        spec = getattr(sys.modules[package], "__spec__", None)
    else:
        spec = importlib.util.find_spec(package) if package else None
    if spec is None or package == "__main__":
        return False
    place = next(iter(spec.submodule_search_locations or ()), spec.origin or "")
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)


def code_hash(code: CodeType) -> str:
    """A hash of what the code does, whatever its file and line."""
    arguments = code.co_varnames, code.co_argcount, code.co_kwonlyargcount
    steps = code.co_code, code.co_exceptiontable, code.co_names, [_constant(x) for x in code.co_consts]
    return hashlib.sha256(repr((arguments, steps)).encode()).hexdigest()[:16]


def _constant(value: Any) -> str:
    if isinstance(value, CodeType):
        return code_hash(value)
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)


def held(function: FunctionType) -> dict[str, Any]:
    """A function's defaults, the variables that it closes over, and its attributes."""
    found = {f"default {i}": value for i, value in enumerate(function.__defaults__ or ())}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            found[name] = cell.cell_contents
    attributes = {f"attribute {name}": value for name, value in vars(function).items() if not name.startswith("__")}
    return found | (function.__kwdefaults__ or {}) | attributes


def read(function: FunctionType, followed: set[str]) -> dict[str, Any]:
    """The globals that a function names, and what it imports from the user's own or the `followed` packages.

    Where it names an attribute of such a module, as in `config.SCALE`, that stands for the module.
    """

    def is_open(module: str) -> bool:
        return (package := module.partition(".")[0]) in followed or not installed(package)

    found, scope = {}, function.__globals__
    for code in _nested(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for i, step in enumerate(steps):
            name = step.argval
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in scope:
                value = scope[name]
                for after in steps[i + 1 :]:
                    within = isinstance(value, ModuleType) and is_open(value.__name__)
                    if not (within and after.opname in ("LOAD_ATTR", "LOAD_METHOD")):
                        break
                    name, value = f"{name}.{after.argval}", getattr(value, after.argval, None)
                found[name] = value
            elif step.opname == "LOAD_GLOBAL" and name in _BY_TEXT:
                raise TypeError(f"it calls {name}, which may read anything")
            elif step.opname == "IMPORT_NAME":
                level, names = steps[i - 2].argval, steps[i - 1].argval or ()
                if level or is_open(name):
                    with contextlib.suppress(ImportError):  # the function may do without it
                        module = __import__(name, scope, None, names, level)
                        found |= {f"{name}.{x}": getattr(module, x, None) for x in names} or {f"import {name}": module}
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
