"""The file format: an .npz archive of plain arrays, one of which is a JSON header. See docs/scaling.md."""

import contextlib
import errno
import hashlib
import io
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastcs import _checks
from fastcs._io.errors import reason
from fastcs._io.files import atomic
from fastcs._saving import format1, objects
from fastcs._saving.objects import FORMAT, Arrays, Contents

_PARTS = "lasting", "working"


class NotSavable(TypeError):
    """Raised for what a file cannot hold without pickle."""


class Damaged(ValueError):
    """Raised for a file that could be read, and does not hold what `save` writes."""


class Savable(ABC):
    """Base of all that users can save. `cls(**settings)` followed by `_restore(contents)` rebuilds one."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        objects.register(cls)

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments, by name."""

    def _contents(self) -> Contents:
        """A copy of the state."""
        return Contents({}, {})

    @abstractmethod
    def _restore(self, contents: Contents) -> None:
        """Take on a state. The object is newly constructed."""

    def __reduce__(self) -> tuple[Any, ...]:
        kind = objects.NAMES.get(type(self), type(self))
        return objects._rebuild, (FORMAT, kind, self._settings(), *self._contents(), objects.sources())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._settings().items())})"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file that `fastcs.load` opens, in this release and every later one. It is whole or absent.

        Parameters
        ----------
        path : str or path
            Used exactly as given, with no suffix added. A file that is already there is replaced.

        Examples
        --------
        >>> import fastcs
        >>> cs = fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=2)
        >>> cs.save("study.npz")
        """
        save(self, path)


def save(value: Any, path: str | os.PathLike[str]) -> None:
    """Write one of the package's objects, or a dict of them and of arrays, to exactly this path."""
    arrays: Arrays = {}
    tree = encode(value, arrays)
    header = {"format": FORMAT, "sources": objects.sources(), "object": tree, "digests": _digests(tree, arrays)}
    with atomic(path) as file:
        np.savez(file, header=np.array(json.dumps(header)), **arrays)  # type: ignore[arg-type]


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` wrote. It runs no pickle.

    Parameters
    ----------
    path : str or path
        A file from this release or an earlier one.

    Returns
    -------
    ConfidenceSequence, Policy, Result or Comparison
        Whatever was saved.

    Raises
    ------
    ValueError
        If the file is damaged, was altered, or has a newer format.

    Examples
    --------
    >>> import fastcs
    >>> cs = fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=2)
    >>> cs.update([1, 0], 0.5)
    >>> cs.save("study.npz")
    >>> fastcs.load("study.npz").n
    1
    """
    header, arrays = _read(path)
    with _blaming(path, "cannot be opened"):
        if header["sources"] != objects.sources():
            arrays = _part("lasting", arrays)
        found = _digests(header["object"], arrays)
        if any(found[part] != header["digests"][part] for part in _PARTS if part == "lasting" or _part(part, arrays)):
            raise ValueError("it was altered after it was written")
        return _decode(header["object"], arrays, header["format"])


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
    if (kind := objects.NAMES.get(type(value))) is None:
        raise NotSavable(f"save writes only fastcs's own objects, and {value!r} is a plug-in: use pickle instead")
    node: dict[str, Any] = {"class": kind}
    if isinstance(value, Savable):
        node["state"] = label = f"{kind}-{len(arrays)}"
        for part, contents in zip(_PARTS, value._contents(), strict=True):
            arrays |= {f"{part}/{label}/{name}": array for name, array in contents.items()}
    return node | {"settings": {name: encode(item, arrays) for name, item in value._settings().items()}}


def _decode(node: Any, arrays: Arrays, version: int) -> Any:
    match node:
        case {"array": name}:
            return arrays[name]
        case {"list": items}:
            return [_decode(item, arrays, version) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, arrays, version) for item in items)
        case {"dict": items}:
            return {key: _decode(item, arrays, version) for key, item in items.items()}
        case {"class": kind, "settings": items}:
            value = objects.construct(version, kind, _decode({"dict": items}, arrays, version))
            if isinstance(value, Savable):
                contents = Contents(*(_below(f"{part}/{node['state']}/", arrays) for part in _PARTS))
                value._restore(format1.upgrade(value, contents) if version == 1 else contents)
            return value
    return node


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
