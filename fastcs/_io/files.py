"""Writing a file whole or not at all."""

import contextlib
import os
import re
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

Where = str | os.PathLike[str]


@contextlib.contextmanager
def atomic(path: Where) -> Iterator[BinaryIO]:
    """A file that takes the place, the mode and if it may the owner of `path`, once it is whole and on disk."""
    target = replaceable(path)
    old = target.stat() if target.exists() else None
    temporary = target.with_name(f"{target.name[:40]}.{uuid.uuid4().hex}.tmp")
    try:
        # Until it has the old file's mode, nobody else may open it.
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            _inherit(temporary, old)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def output(path: Where) -> contextlib.AbstractContextManager[BinaryIO]:
    """As `atomic`, but a pipe, a device or an open descriptor is written to as it stands."""
    if (descriptor := _descriptor(path)) is not None:  # opened anew, a redirection's file would be cut or written over
        return open(descriptor, "wb", closefd=False)
    return open(path, "wb") if is_stream(path) else atomic(path)


def is_stream(path: Where) -> bool:
    return _descriptor(path) is not None or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)))


def replaceable(path: Where) -> Path:
    """The file behind any links, or an error if `atomic` cannot write it."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its directory does not exist")
    if is_stream(path) or target.is_dir():
        raise ValueError(f"cannot write {path}: it exists and is not a regular file")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is read-only")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: its directory is read-only")
    return target


def _descriptor(path: Where) -> int | None:
    name = os.path.abspath(path)
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name)
    return int(numbered[1]) if numbered else {"/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def _inherit(path: Path, old: os.stat_result) -> None:
    new = path.stat()
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        with contextlib.suppress(OSError):  # a member may keep the group, and only root the owner
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    if new.st_mode != old.st_mode:  # some file systems have one mode for all, and refuse to set it
        path.chmod(stat.S_IMODE(old.st_mode))
