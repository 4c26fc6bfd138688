"""The package's code as it was when imported, and hashes of it. The files may since have been edited or upgraded."""

import functools
import hashlib
import os
import re
from collections.abc import Iterable, Iterator

# Parsing every file would double a warm start. tests/test_layout.py checks that this finds the same imports.
_IMPORT = re.compile(r"\n *(?:from (fastcs[\w.]*) import (\([^)]*|.*)|import fastcs\b)")


def _find(folder: str, package: str) -> Iterator[tuple[str, str]]:
    """The name and path of each module in a folder and below it."""
    for entry in os.scandir(folder):
        stem = entry.name.removesuffix(".py")
        if not stem.isidentifier() or stem == "__pycache__":
            continue
        if entry.is_dir():
            yield from _find(entry.path, f"{package}.{stem}")
        elif stem != entry.name:
            yield f"{package}.{stem}".removesuffix(".__init__"), entry.path


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


FOLDER = os.path.dirname(__file__)
_PATHS = dict(_find(FOLDER, "fastcs"))
MODULES = {module: _read(path) for module, path in _PATHS.items()}


def _within(package: str) -> set[str]:
    return {module for module in MODULES if f"{module}.".startswith(f"{package}.")}


@functools.cache
def imports(module: str) -> set[str]:
    """The modules that one module's imports give it access to. A package's name gives access to all that is in it."""
    found: set[str] = set()
    for source, names in _IMPORT.findall("\n" + MODULES[module].decode()):
        targets = [f"{source}.{name}" for name in re.findall(r"\w+|\*", names)] if source else ["fastcs"]
        for target in targets:
            found |= _within(target) if target in MODULES else {source}
    return found & MODULES.keys()


def _needed(module: str) -> set[str]:
    """A module and all that it imports, however indirectly."""
    found = {module}
    while more := set().union(*map(imports, found)) - found:
        found |= more
    return found


@functools.cache
def _digest(module: str) -> bytes:
    return hashlib.sha256(module.encode() + b"\0" + MODULES[module]).digest()


def digest(modules: Iterable[str]) -> str:
    """A hash of these modules' names and code."""
    return hashlib.sha256(b"".join(map(_digest, sorted(modules)))).hexdigest()


@functools.cache
def stamp(module: str) -> str:
    """A hash of a module and all that it imports. Numba's own stamp misses an edit to a callee in another file."""
    return digest(_needed(module))


def unchanged(module: str) -> bool:
    """Whether the files behind a stamp still hold the same code. Raises `OSError` if one has gone."""
    return all(_read(_PATHS[name]) == MODULES[name] for name in _needed(module))
