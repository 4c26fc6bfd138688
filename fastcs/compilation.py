"""Filling the compile cache ahead of time."""

import ast
import importlib
import inspect
from types import ModuleType

from fastcs import _sources
from fastcs._numba import State
from fastcs._numba.compiler import Routine
from fastcs._numba.state import _layout

_COMPILED = {"kernel", "inline", "method"}


def precompile(*, progress: bool = False) -> None:
    """Compile every family, rule, policy and arm set into the disk cache, so that no later process has to.

    Call it when building a container image. The cache may then be read-only. It serves the type of CPU, and the
    versions of Python, NumPy and Numba, with which it was made.

    Parameters
    ----------
    progress : bool
        Draw a progress bar on standard error.

    Examples
    --------
    This takes minutes if the cache is empty.

    >>> import fastcs
    >>> fastcs.precompile(progress=True)  # doctest: +SKIP
    """
    from tqdm import tqdm

    for name in tqdm(sorted(_sources.MODULES.keys() - {"fastcs.__main__"}), unit=" modules", disable=not progress):
        module = importlib.import_module(name)
        for value in list(vars(module).values()):
            if isinstance(value, type) and issubclass(value, State):
                for member in _layout(value).methods.values():
                    member.enter()
        for entry in _python_names(module):
            if isinstance(value := vars(module).get(entry), Routine):
                value.enter()


def _python_names(module: ModuleType) -> set[str]:
    """The names that a module exports or that its uncompiled code uses. Other kernels are linked into their callers."""
    names = set(getattr(module, "__all__", ()))
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.FunctionDef) and not _COMPILED & {ast.unparse(mark) for mark in node.decorator_list}:
            names |= {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
    return names
