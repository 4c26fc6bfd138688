"""The file format: an .npz archive of plain arrays, one of which is a JSON header. See docs/scaling.md."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastcs import _checks
from fastcs._persistent import Contents, Persistent, sources
from fastcs.families import Family
from fastcs.rules.base import Rule

FORMAT = 1
_PARTS = "lasting", "working"
Arrays = dict[str, np.ndarray]


class NotSavable(TypeError):
    """Raised for what a file cannot hold without pickle."""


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
    with open(path, "rb") as file, _blaming(path, "is truncated, damaged or not a fastcs file"):
        archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
        _checks.fits("its arrays", sum(entry.file_size for entry in archive.zip.infolist()))
        header = json.loads(archive["header"].item())
        newer = header["format"] > FORMAT
        arrays = {} if newer else {name: archive[name] for name in archive if name != "header"}
    if newer:
        raise ValueError(f"{path} has the newer format {header['format']}, and this release reads {FORMAT}: upgrade")
    with _blaming(path, "cannot be opened"):
        if header["sources"] != sources():
            arrays = _part("lasting", arrays)
        found = _digests(header["object"], arrays)
        if any(found[part] != header["digests"][part] for part in _PARTS if part == "lasting" or _part(part, arrays)):
            raise ValueError("it was altered after it was written")
        return _decode(header["object"], arrays)


@contextlib.contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on disk."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its directory does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it exists and is not a regular file")
    temporary = target.with_name(f"{target.name[:40]}.{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def _blaming(path: Any, fault: str) -> Iterator[None]:
    """Damage surfaces as almost any exception of zipfile, NumPy or a constructor. Turn them all into one."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"{path} {fault}: {error}") from error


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
