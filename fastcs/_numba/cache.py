"""The disk cache of machine code: one file a function or wrapper, named by a hash of all that it depends on.

There is no index. A file is written whole under another name and then renamed, and begins with a checksum, so
processes may share a folder, and whatever goes wrong with a file costs only a compilation.
"""

import contextlib
import functools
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
from fastcs._numba.internals import Compiled, options, processor, user_cache_folder

CAPACITY = 2**28  # bytes in a folder; the files that were used longest ago make way
_NOTICE = "fastcs is compiling code on its first use. Later runs load it from a cache."


def _settings() -> str:
    """What shapes machine code, besides its source and the processor."""
    versions = sys.version, sys.flags.optimize, numba.__version__, llvmlite.__version__, np.__version__
    return repr((versions, options()))


_SETTINGS = _settings()


def _folders() -> list[Path]:
    """Where to look, in order. The first that can be written takes new files."""
    usual = Path(_sources.FOLDER, "__pycache__"), user_cache_folder()
    return [Path(root, "fastcs-compiled") for root in ([numba.config.CACHE_DIR] if numba.config.CACHE_DIR else usual)]


def is_kept(function: Callable[..., Any]) -> bool:
    """Whether a function belongs in the cache: only the package's own do, and no closures."""
    # Code that is executed in a module's namespace has that module's name too.
    own = function.__module__ in _sources.MODULES and function.__code__.co_filename.startswith(_sources.FOLDER)
    return own and not function.__closure__


def name_of(function: Callable[..., Any], sig: Any, allocates: bool) -> str:
    """A name for a function's machine code, which no other code has."""
    if not is_kept(function):
        return f"unkept-{uuid.uuid4().hex}"
    code = _sources.stamp(function.__module__), function.__qualname__, function.__code__.co_firstlineno
    key = code, str(sig), allocates, processor(), _SETTINGS
    return f"{function.__name__.strip('<>')}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}"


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
    room, entries = CAPACITY, [entry for entry in os.scandir(folder) if entry.name.endswith(".nbc")]
    for entry in sorted(entries, key=lambda entry: -entry.stat().st_mtime):
        if (room := room - entry.stat().st_size) < 0:
            Path(entry).unlink(missing_ok=True)


def load(function: Callable[..., Any], name: str) -> Compiled | None:
    """The code of this name, which was made from this function, if the cache has it."""
    if is_kept(function) and (data := _read(f"{name}.nbc")):
        with contextlib.suppress(Exception):  # an entry that does not load is a miss
            return Compiled.loads(data)
    return None


def build(function: Callable[..., Any], name: str, make: Callable[[], Compiled]) -> Compiled:
    """`load` the code, or else make it and keep it."""
    if not is_kept(function):
        return make()
    if compiled := load(function, name):
        return compiled
    _announce()
    compiled = make()
    with contextlib.suppress(OSError):
        # After a change the name may not describe the code: a file can be edited during the import, or reloaded.
        if _sources.unchanged(function.__module__) and _settings() == _SETTINGS and (data := compiled.dumps()):
            _write(f"{name}.nbc", data)
    return compiled


@functools.cache
def _announce() -> None:
    """Explain the wait to someone at a terminal, once. A worker leaves that to the process that started it."""
    import multiprocessing

    with contextlib.suppress(AttributeError, OSError, ValueError):  # stderr may be None, broken or closed
        if sys.stderr.isatty() and not multiprocessing.parent_process():
            from tqdm import tqdm  # it writes above any progress bar

            tqdm.write(_NOTICE, sys.stderr, nolock=True)
