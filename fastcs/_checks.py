"""Checks of arguments. Each returns the value in the form that kernels need, or raises an error that names it."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcs._io.tables import densified, read

MAX_PARAMETERS = 4096  # each copy of a Hessian then takes 134 MB, and inverting it about a minute
MAX_BYTES = 2**34  # for any one array that a request needs
SCALES = 1e-50, 1e50  # between these, a square neither overflows nor vanishes


def _real(value: Any) -> float:
    """As `float`, but infinite beyond its range."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _shown(value: Any) -> str:
    """As `repr`, which refuses integers of some thousands of digits."""
    vast = isinstance(value, numbers.Rational) and math.isinf(_real(value))
    return "a number beyond 1e308 in size" if vast else repr(value)


def number(name: str, value: Any, above: float = 0.0, below: float = math.inf) -> float:
    """A real number strictly between two limits; by default, a positive one."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not above < _real(value) < below:
        upper = "finite" if below == math.inf else f"less than {below:g}"
        raise ValueError(f"{name} must be greater than {above:g} and {upper}, not {_shown(value)}")
    return float(value)


def count(name: str, value: Any, least: int = 1, most: int = 2**62) -> int:
    """A whole number between two limits. A float such as 1e6 will do."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not (least <= _real(value) <= most and float(value).is_integer()):
        limits = f"of at least {least}" if _real(value) <= most else f"of at most {most}"
        raise ValueError(f"{name} must be a whole number {limits}, not {_shown(value)}")
    return int(value)  # type: ignore[call-overload]


def instance(name: str, value: Any, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {wanted}, not {value!r}")


def delta(value: Any) -> float:
    return number("delta", value, 0, 1)


def scale(name: str, value: Any) -> float:
    """A norm bound, a prior's scale or a ridge."""
    return number(name, value, *SCALES)


def seed(value: Any) -> int:
    return count("seed", value, 0, 2**128)


def dimension(dim: Any, logits: int = 1) -> int:
    size = count("dim", dim) * logits
    if size > MAX_PARAMETERS:
        need = f"each {size} x {size} matrix would need {8 * size**2 / 1e9:.3g} GB"
        raise ValueError(f"dim={dim} gives {size} parameters, and the limit is {MAX_PARAMETERS}: {need}")
    return int(dim)


def fits(what: str, size: float) -> None:
    """Refuse a request for `size` bytes that is over the limit."""
    if size > MAX_BYTES:
        raise ValueError(f"{what} would need {size / 1e9:.3g} GB, and the limit is {MAX_BYTES / 1e9:.3g} GB")


def array(name: str, value: Any, columns: Sequence[str] = ()) -> np.ndarray:
    """A C-contiguous float64 array, which may share the value's memory: never write to it.

    If the value has names, its last axis is put in the order of `columns`.
    """
    table = read(name, value)
    if table.columns and isinstance(value, Mapping) and table.values.ndim == 1 and {*table.columns} != {*columns}:
        known = f"the names are {list(columns)}" if columns else "there are no names to match them to"
        raise ValueError(f"{name} has the keys {table.columns}, but {known}: pass a list to go by position")
    if not isinstance(table.values, np.ndarray):
        fits(f"{name} as a dense array", 8 * math.prod(table.values.shape))
    return densified(name, (table.as_row().matched(name, columns) if columns else table).values)


def plain(name: str, value: Any) -> np.ndarray:
    """As `array`, for calls that must mean the same in compiled code, which knows no labels or sparse matrices."""
    values, columns, index = read(name, value)
    if columns is not None or index is not None or not isinstance(values, np.ndarray):
        raise TypeError(f"{name} must be a plain array here, where columns have no names: convert it to a NumPy array")
    return values


def finite(name: str, value: Any, columns: Sequence[str] = ()) -> np.ndarray:
    """As `array`, with no NaN or infinity."""
    result = array(name, value, columns)
    if not np.isfinite(result).all():
        where = np.argwhere(~np.isfinite(np.atleast_1d(result)))[0].tolist()
        raise ValueError(f"{name} must be finite, but has {np.atleast_1d(result)[tuple(where)]} at index {where}")
    return result
