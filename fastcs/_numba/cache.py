"""The disk cache of machine code: one file a function, named by a hash of all that the code depends on.

There is no index. A file is written whole under another name and then renamed, and begins with a checksum, so
processes may share a folder, and whatever goes wrong with a file costs only a compilation.
"""

import contextlib
import hashlib
import os
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

from fastcs import _sources
from fastcs._numba.internals import Compiled, compiler_lock, options, processor, user_cache_folder

CAPACITY = 2**28  # bytes in a folder; the files that were used longest ago make way


def _settings() -> str:
    """What shapes machine code, besides its source and the processor."""
    versions = sys.version, sys.flags.optimize, numba.__version__, llvmlite.__version__, np.__version__
    return repr((versions, options()))


_SETTINGS = _settings()


def _folders() -> list[Path]:
    """Where to look, in order. The first that can be written takes new files."""
    usual = Path(_sources.FOLDER, "__pycache__"), user_cache_folder()
    return [Path(root, "fastcs-compiled") for root in ([numba.config.CACHE_DIR] if numba.config.CACHE_DIR else usual)]


def _name(function: Callable[..., Any], sig: Any, allocates: bool) -> str:
    code = _sources.stamp(function.__module__), function.__qualname__, function.__code__.co_firstlineno
    key = code, str(sig), allocates, processor(), _SETTINGS
    return f"{function.__name__.strip('<>')}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.nbc"


def _checksum(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


def _read(name: str) -> bytes | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            whole = (folder / name).read_bytes()
            if whole[:32] == _checksum(name, data := whole[32:]):
                with contextlib.suppress(OSError):
                    os.utime(folder / name)  # marks it as in use, where that is allowed
                return data
    return None


def _write(name: str, data: bytes) -> None:
    for folder in _folders():
        draft = folder / f"{uuid.uuid4().hex}.nbc"  # `_trim` clears away one that a killed process leaves
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(name, data) + data)
            draft.replace(folder / name)
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
        else:
            return _trim(folder)


def _trim(folder: Path) -> None:
    room = CAPACITY
    for status, path in sorted(((path.stat(), path) for path in folder.glob("*.nbc")), key=lambda x: -x[0].st_mtime):
        if (room := room - status.st_size) < 0:
            path.unlink(missing_ok=True)


@compiler_lock
def build(function: Callable[..., Any], sig: Any, allocates: bool = False) -> Compiled:
    """Compile a function, or load it from the cache. Only the package's own functions are kept, and no closures."""
    own = function.__module__ in _sources.MODULES and function.__code__.co_filename.startswith(_sources.FOLDER)
    if not own or function.__closure__:  # code that is executed in a module's namespace has that module's name too
        return Compiled.compile(function, sig, allocates)
    name = _name(function, sig, allocates)
    if data := _read(name):
        with contextlib.suppress(Exception):  # an entry that does not load is a miss
            return Compiled.loads(data)
    compiled = Compiled.compile(function, sig, allocates)
    with contextlib.suppress(OSError):
        # After a change the name may not describe the code: a file can be edited during the import, or reloaded.
        if _sources.unchanged(function.__module__) and _settings() == _SETTINGS and (data := compiled.dumps()):
            _write(name, data)
    return compiled
