"""Directions as users give them: vectors, or weights for columns that are known so far only by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcs import _checks
from fastcs._io.tables import are_names, densified, read

Direction = list[float] | dict[str, float]


def parse(value: Any, dim: int) -> tuple[list[Direction], bool]:
    """The directions in an argument, and whether it is a list of them."""
    if isinstance(value, list | tuple) and any(isinstance(item, str | Mapping) or np.ndim(item) for item in value):
        return [_one(item, dim) for item in value], True
    if isinstance(value, str | Mapping) or np.ndim(value) < 2:
        return [_one(value, dim)], False
    values, columns, _ = read("direction", value)
    if not values.shape[0]:
        raise ValueError("direction is empty: give at least one")
    rows = densified("direction", values)
    return [_one(dict(zip(columns, c, strict=True)) if are_names(columns or []) else c, dim) for c in rows], True  # type: ignore[arg-type]


def _one(value: Any, dim: int) -> Direction:
    if isinstance(value, str):
        return {value: 1.0}
    values, columns, _ = read("direction", value).as_row()
    values, named = _checks.finite("direction", values), isinstance(value, Mapping) or are_names(columns or [])
    if values.ndim != 1 or not (named or len(values) == dim):
        raise ValueError(f"direction must be a column's name or a vector of dim={dim} numbers, not {value!r}")
    if not values.any():
        raise ValueError(f"direction must have an entry other than 0, but is {value!r}")
    if not named:
        return values.tolist()
    if len(weights := dict(zip(columns or [], values.tolist(), strict=True))) < len(values):
        raise ValueError(f"direction names a column twice: {columns}")
    return weights


def resolve(directions: list[Direction], columns: list[str]) -> np.ndarray:
    """One vector a row, for a table with these columns."""
    for name in (name for c in directions if isinstance(c, dict) for name in c):
        if not columns:
            raise ValueError(
                f"direction names the column {name!r}, but X has no column names: "
                "pass a table or a dict first, or give the direction as a vector"
            )
        if columns.count(name) != 1:
            raise ValueError(f"direction names the column {name!r}, which must occur once among X's columns {columns}")
    return np.array([[c.get(name, 0.0) for name in columns] if isinstance(c, dict) else c for c in directions])


def label(direction: Direction, columns: list[str]) -> str:
    """Such as "b - a"."""
    pairs = direction.items() if isinstance(direction, dict) else zip(columns, direction, strict=True)
    terms = [("- " if w < 0 else "+ ") + (name if abs(w) == 1 else f"{abs(w):g} {name}") for name, w in pairs if w]
    return " ".join(terms).removeprefix("+ ")
