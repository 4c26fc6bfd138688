"""Copies out of compiled states and back into them: the lasting part by their schemas, the working part by fields.

A user's state that declares no schema is kept whole in the working part, and cannot be opened without that.
"""

import copy
from collections.abc import Iterable, Iterator

import numpy as np

from fastcs._numba import Schema, State
from fastcs._numba.lanes import address
from fastcs._saving.objects import Arrays, Contents

_ATTRIBUTES = "(attributes)"  # stands in for a field's name,
_BY_SCHEMA = "(schema)"  # and this before a key, for a part of a state without a schema


def read(schema: Schema, root: State, skip: Iterable[State] = (), working: bool = True) -> Contents:
    """A copy of what `schema` leads to and, if `working`, of the other fields at and below `root`, except in `skip`."""
    declared = list(_walk(schema))
    views = {prefix + key: view for prefix, _, own in declared for key, view in own.items()}
    contents = Contents({key: view.copy() for key, view in views.items()}, {})
    whole = any(_lacks_schema(state) for _, state, _ in declared)
    if not (working or whole):
        return contents
    kept, reached = set(map(address, views.values())), {state for _, state, _ in declared}
    for path, state in root.parts(skip).items():
        fields = {name: x.copy() for name, x in state.export().items() if not x.ndim or address(x) not in kept}
        if whole and state not in reached:
            fields |= {_BY_SCHEMA + key: x.copy() for key, x in _own(state.schema()).items()}
        if whole and _lacks_schema(state):
            fields[_ATTRIBUTES] = np.array((copy.deepcopy(state.attributes()), sorted(state.export())), object)
        contents.working.update((path + name, x) for name, x in fields.items())
    return contents


def write(contents: Contents, schema: Schema, root: State, skip: Iterable[State] = ()) -> None:
    """The inverse of `read`, for newly constructed states. The working part may be empty."""
    lasting, declared = dict(contents.lasting), []
    for prefix, state, own in _walk(schema):
        declared.append(state)
        if _lacks_schema(state) and not contents.working:
            raise ValueError(
                f"{type(state).__name__} declares no schema, so only the version of fastcs that saved it can open it"
            )
        state.adopt({key: take(lasting, prefix + key, view) for key, view in own.items()})
    if lasting:
        raise ValueError(f"there is no key {min(lasting)} in the schema")
    groups: dict[str, Arrays] = {}
    for name, value in contents.working.items():
        path, dot, field = name.rpartition(".")
        groups.setdefault(path + dot, {})[field] = value
    for path, state in root.parts(skip).items():
        fields = groups.pop(path, {})
        if _ATTRIBUTES in fields:
            attributes, names = fields.pop(_ATTRIBUTES)
            if added := state.export().keys() - names:
                raise ValueError(f"{type(state).__name__} declares no schema, and was saved without {min(added)}")
            vars(state).update(copy.deepcopy(attributes))
        if keys := [name for name in fields if name.startswith(_BY_SCHEMA)]:
            state.adopt({key.removeprefix(_BY_SCHEMA): fields.pop(key) for key in keys})
        state.restore(fields)
    if groups and any(_lacks_schema(state) for state in declared):
        raise ValueError(f"there is no field {min(groups)[:-1]} to take the state saved for it")


def take(arrays: Arrays, key: str, like: np.ndarray) -> np.ndarray:
    """Remove an array, which must be there, with the type and the number of axes of another."""
    if key not in arrays:
        raise ValueError(f"the key {key} is missing")
    found = arrays.pop(key)
    same = found.dtype.kind == like.dtype.kind and (found.itemsize == like.itemsize or like.dtype.kind == "U")
    if not same or found.ndim != like.ndim:
        raise ValueError(f"{key} has {found.ndim} axes of {found.dtype}, not {like.ndim} of {like.dtype}")
    return found


def _walk(schema: Schema, prefix: str = "") -> Iterator[tuple[str, State, Arrays]]:
    """Each state that a schema leads to, with the prefix of its keys and its own arrays."""
    for key, part in schema.items():
        if isinstance(part, State):
            yield prefix + key, part, _own(part.schema())
            yield from _walk(part.schema(), prefix + key)  # asked again, since `adopt` may have made more parts


def _own(schema: Schema) -> Arrays:
    if wrong := [key for key, part in schema.items() if not isinstance(part, np.ndarray | State)]:
        raise TypeError(f"{wrong[0]} in a schema must be an array or a state; for a number, use self.scalars")
    return {key: part for key, part in schema.items() if isinstance(part, np.ndarray)}


def _lacks_schema(state: State) -> bool:
    return not type(state).__module__.startswith("fastcs.") and "schema" not in vars(type(state))
