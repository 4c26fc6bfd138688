"""The package's classes under names that outlive any move between modules, and their pickles."""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastcs import _sources

FORMAT = 2
NAMES: dict[type, str] = {}  # the classes that a file may name
_CLASSES: dict[str, type] = {}
Arrays = dict[str, np.ndarray]


class Contents(NamedTuple):
    """An object's state, beyond its settings."""

    lasting: Arrays  # by the keys of its schema, which every later release reads
    working: Arrays  # a cache, by the names of fields, which only the code that wrote it reads


def register(cls: type, prefix: str = "") -> None:
    """Let files and pickles name a class, if it is a public one of the package."""
    if cls.__module__.startswith("fastcs.") and not cls.__name__.startswith("_"):
        NAMES[cls] = name = prefix + cls.__name__
        _CLASSES[name] = cls


class Portable:
    """An object with no state, pickled as its class's name and its arguments. A user's subclass pickles as usual."""

    _prefix: ClassVar[str] = ""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        register(cls, cls._prefix)

    def _settings(self: Any) -> dict[str, Any]:
        """The constructor's arguments, by name. A class that is no dataclass overrides this."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.init}

    def __reduce_ex__(self, protocol: Any) -> Any:
        if type(self) not in NAMES:
            return super().__reduce_ex__(protocol)
        return _rebuild, (FORMAT, NAMES[type(self)], self._settings())


@functools.cache
def sources() -> str:
    """A hash of the package's code as imported."""
    return _sources.digest(_sources.MODULES)


def construct(version: int, kind: str | type, settings: dict[str, Any]) -> Any:
    """A new object of a class in `NAMES`, or of a user's class."""
    if version > FORMAT:
        raise ValueError(f"this {kind} has the newer format {version}, and this release reads {FORMAT}: upgrade")
    if (cls := _CLASSES.get(kind) if isinstance(kind, str) else kind) is None:
        raise ValueError(f"this release has no {kind}")
    value = cls(**settings)
    # A default must not stand in for a saved value. Format 1 came before some settings.
    if version > 1 and (missing := value._settings().keys() - settings.keys()):
        raise ValueError(f"the setting {min(missing)} of {kind} is missing")
    return value


def _rebuild(version: int, kind: str | type, settings: dict[str, Any], *state: Any) -> Any:
    """Every pickle names this as `fastcs._rebuild`, so that name and these arguments are part of the format."""
    value = construct(version, kind, settings)
    if state:
        lasting, working, written_by = state
        value._restore(Contents(lasting, working if written_by == sources() else {}))
    return value


_rebuild.__module__ = "fastcs"
