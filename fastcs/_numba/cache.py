"""The disk cache of machine code: one file a function, named by a hash of all that the code depends on.

There is no index. A file is written whole under another name and then renamed, and begins with a checksum, so
processes may share a folder, and whatever goes wrong with a file costs only a compilation.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

from fastcs import _sources

CAPACITY = 2**28  # bytes in a folder; the files that were used longest ago make way
_OPTIONS = "BOUNDSCHECK OPT LOOP_VECTORIZE SLP_VECTORIZE DEBUGINFO_DEFAULT DEBUG_JIT DEBUG_NRT"


def _settings() -> str:
    """What shapes machine code, besides its source and the processor."""
    versions = sys.version, sys.flags.optimize, numba.__version__, llvmlite.__version__, np.__version__
    return repr((versions, [getattr(numba.config, name) for name in _OPTIONS.split()]))


_SETTINGS = _settings()


def _folders() -> list[Path]:
    """Where to look, in order. The first that can be written takes new files."""
    usual = Path(_sources.FOLDER, "__pycache__"), AppDirs("numba", appauthor=False).user_cache_dir
    return [Path(root, "fastcs-compiled") for root in ([numba.config.CACHE_DIR] if numba.config.CACHE_DIR else usual)]


def _name(function: Callable[..., Any], sig: Any, flags: dict[str, Any]) -> str:
    code = _sources.stamp(function.__module__), function.__qualname__, function.__code__.co_firstlineno
    key = code, str(sig), flags, cpu_target.target_context.codegen().magic_tuple(), _SETTINGS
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


def cached(function: Callable[..., Any], sig: Any, flags: dict[str, Any], compile: Callable[..., Any]) -> Any:
    """The result of `compile(function, sig, flags)`. Only the package's own functions are kept, and no closures."""
    if function.__module__ not in _sources.MODULES or function.__closure__:
        return compile(function, sig, flags)
    name = _name(function, sig, flags)
    if data := _read(name):
        rtsys.initialize(cpu_target.target_context)
        return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(data))
    result = compile(function, sig, flags)
    with contextlib.suppress(OSError):
        # After a change the name may not describe the code: a file can be edited during the import, or reloaded.
        faithful = _sources.unchanged(function.__module__) and _settings() == _SETTINGS
        if faithful and not result.library.has_dynamic_globals:
            _write(name, dumps(result._reduce()))
    return result
