"""The file format: an .npz archive of plain arrays, one of which is a JSON header. See docs/scaling.md."""

import contextlib
import dataclasses
import errno
import functools
import hashlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastcs import _checks
from fastcs._io.errors import reason
from fastcs._io.files import atomic
from fastcs._persistent import Contents, Persistent, sources
from fastcs.families import Family
from fastcs.rules.base import Rule

FORMAT = 1
_PARTS = "lasting", "working"
Arrays = dict[str, np.ndarray]


class NotSavable(TypeError):
    """Raised for what a file cannot hold without pickle."""


class Damaged(ValueError):
    """Raised for a file that could be read, and does not hold what `save` writes."""


class Savable(Persistent):
    """Base of all that users can save."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file that `fastcs.load` opens, in this release and every later one. It is whole or absent."""
        save(self, path)


def save(value: Any, path: str | os.PathLike[str]) -> None:
    """Write one of the package's objects, or a dict of them and of arrays, to exactly this path."""
    arrays: Arrays = {}
    tree = encode(value, arrays)
    header = {"format": FORMAT, "sources": sources(), "object": tree, "digests": _digests(tree, arrays)}
    with atomic(path) as file:
        np.savez(file, header=np.array(json.dumps(header)), **arrays)  # type: ignore[arg-type]


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` wrote: a confidence sequence, a policy, a result or a comparison. It runs no pickle."""
    header, arrays = _read(path)
    with _blaming(path, "cannot be opened"):
        if header["sources"] != sources():
            arrays = _part("lasting", arrays)
        found = _digests(header["object"], arrays)
        if any(found[part] != header["digests"][part] for part in _PARTS if part == "lasting" or _part(part, arrays)):
            raise ValueError("it was altered after it was written")
        return _decode(header["object"], arrays)


def _read(path: str | os.PathLike[str]) -> tuple[Any, Arrays]:
    """A file's header and arrays."""
    with _Watched(io.FileIO(path)) as file:
        with file.blamed():
            archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
        # What `save` wrote takes no more room in memory than on disk, so it opens at any size.
        unpacked = sum(entry.file_size for entry in archive.zip.infolist())
        _checks.fits(f"unpacking {path}", unpacked - os.fstat(file.fileno()).st_size)
        with file.blamed():
            header = json.loads(_entry(archive, "header").item())
            if header["format"] <= FORMAT:
                return header, {name: _entry(archive, name) for name in archive if name != "header"}
    raise ValueError(f"{path} has the newer format {header['format']}, and this release reads {FORMAT}: upgrade")


def _entry(archive: Any, name: str) -> np.ndarray:
    try:
        return archive[name]
    except MemoryError:
        if bad := archive.zip.testzip():  # a damaged shape may ask for any amount
            raise ValueError(f"{bad} fails its checksum") from None
        raise


class _Watched(io.BufferedReader):
    """A file that remembers a failure of the disk. zipfile reports some of those as damage, and some damage as one."""

    failure: OSError | None = None

    def read(self, *size: Any) -> bytes:
        return self._noting(super().read, *size)

    def seek(self, *place: Any) -> int:
        return self._noting(super().seek, *place)

    def _noting(self, action: Any, *arguments: Any) -> Any:
        try:
            return action(*arguments)
        except OSError as error:
            if error.errno != errno.EINVAL:  # as when a damaged offset points before the start
                self.failure = error
            raise

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            with _blaming(self.name, "is truncated, damaged or not a fastcs file", but=(MemoryError,)):
                yield
        except Damaged:
            if self.failure:
                raise self.failure from None
            raise


@contextlib.contextmanager
def _blaming(path: Any, fault: str, but: tuple[type[Exception], ...] = (MemoryError, OSError)) -> Iterator[None]:
    """Damage surfaces as almost any exception of zipfile, NumPy or a constructor. Turn them all into one."""
    try:
        yield
    except but:
        raise
    except Exception as error:
        raise Damaged(f"{path} {fault}: {reason(error)}") from error


@functools.cache
def _registry() -> dict[str, type]:
    """The classes that a file may name: the package's own, under names that outlive any move between modules."""
    found = {}
    for kind, base in {"": Savable, "families.": Family, "rules.": Rule}.items():
        classes: list[type] = [base]
        for cls in classes:
            classes += cls.__subclasses__()
            if cls.__module__.startswith("fastcs.") and not cls.__name__.startswith("_"):
                found[kind + cls.__name__] = cls
    return found


def encode(value: Any, arrays: Arrays) -> Any:
    """A JSON tree for a value. Its arrays are added to `arrays`, under names that the tree gives."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.generic):
        return encode(value.item(), arrays)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[name := f"lasting/{len(arrays)}"] = value
        return {"array": name}
    if type(value) in (list, tuple):
        return {type(value).__name__: [encode(item, arrays) for item in value]}
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {"dict": {key: encode(item, arrays) for key, item in value.items()}}
    kind = next((name for name, cls in _registry().items() if cls is type(value)), None)
    if kind is None:
        raise NotSavable(f"save writes only fastcs's own objects, and {value!r} is a plug-in: use pickle instead")
    node: dict[str, Any] = {"class": kind}
    if isinstance(value, Persistent):
        node["state"] = label = f"{kind}-{len(arrays)}"
        for part, contents in zip(_PARTS, value._contents(), strict=True):
            arrays |= {f"{part}/{label}/{name}": array for name, array in contents.items()}
    return node | {"settings": {name: encode(item, arrays) for name, item in settings(value).items()}}


def settings(value: Any) -> dict[str, Any]:
    """The constructor's arguments for a persistent object or a dataclass."""
    if isinstance(value, Persistent):
        return value._settings()
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}


def _decode(node: Any, arrays: Arrays) -> Any:
    match node:
        case {"array": name}:
            return arrays[name]
        case {"list": items}:
            return [_decode(item, arrays) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, arrays) for item in items)
        case {"dict": items}:
            return {key: _decode(item, arrays) for key, item in items.items()}
        case {"class": kind, "settings": items}:
            if kind not in _registry():
                raise ValueError(f"this release has no {kind}")
            value = _registry()[kind](**{name: _decode(item, arrays) for name, item in items.items()})
            if isinstance(value, Persistent):
                _restore(value, Contents(*(_below(f"{part}/{node['state']}/", arrays) for part in _PARTS)))
            return value
    return node


def _restore(value: Persistent, contents: Contents) -> None:
    """Restore an object, once the arrays are seen to be of the kinds that a new one has."""
    fresh = value._contents()
    expected = fresh.lasting | fresh.working
    for name, array in (contents.lasting | contents.working).items():
        if name not in expected or (array.dtype.kind, array.ndim) != (expected[name].dtype.kind, expected[name].ndim):
            raise ValueError(f"{type(value).__name__} has no field {name} of type {array.dtype}{list(array.shape)}")
    value._restore(contents)


def _below(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _part(part: str, arrays: Arrays) -> Arrays:
    return {name: array for name, array in arrays.items() if name.startswith("working/") == (part == "working")}


def _digests(tree: Any, arrays: Arrays) -> dict[str, str]:
    """Kernels trust their state, so a file must not reach them with anything but what was written."""
    return {part: digest({"": np.array(json.dumps(tree)), **_part(part, arrays)}) for part in _PARTS}


def digest(arrays: Mapping[str, np.ndarray]) -> str:
    """SHA-256 of the arrays' names, types, shapes and entries."""
    result = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        result.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        result.update(array.ravel().view(np.uint8).data)
    return result.hexdigest()
