"""One plain form for every object that can be saved, pickled or copied."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastcs import _sources
from fastcs._numba import State


class Contents(NamedTuple):
    """An object's state, beyond its settings."""

    lasting: dict[str, np.ndarray]  # what every later release must be able to read
    working: dict[str, np.ndarray]  # what this release needs besides, to resume exactly; it may be discarded


class Persistent(ABC):
    """An object that `cls(**settings)` followed by `_restore(contents)` rebuilds."""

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
        return rebuild, (type(self), self._settings(), self._contents(), sources())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._settings().items())})"


@functools.cache
def sources() -> str:
    """A hash of the package's code as imported. Working state means something only to the code that wrote it."""
    return _sources.digest(_sources.MODULES)


def rebuild(cls: type[Persistent], settings: dict[str, Any], contents: Contents, written_by: str) -> Persistent:
    """Pickles name this function, so its place and arguments are as lasting as the file format."""
    result = cls(**settings)
    result._restore(contents if written_by == sources() else Contents(contents.lasting, {}))
    return result


def export(root: State, skip: Iterable[State] = ()) -> Contents:
    """A copy of the fields of a state and of those below it, except `skip`, under dotted names."""
    contents = Contents({}, {})
    for prefix, state in root.parts(skip).items():
        for name, value in state.export().items():
            (contents.lasting if name in state.lasting else contents.working)[prefix + name] = value.copy()
    return contents


def restore(root: State, contents: Contents, skip: Iterable[State] = ()) -> None:
    """The inverse of `export`."""
    groups: dict[str, dict[str, np.ndarray]] = {}
    for path, value in (contents.lasting | contents.working).items():
        prefix, dot, name = path.rpartition(".")
        groups.setdefault(prefix + dot, {})[name] = value
    for prefix, state in root.parts(skip).items():
        state.restore(groups.get(prefix, {}))
