"""The entries of an array or a list as float64. A missing one becomes NaN, and one that is no number is refused."""

import datetime
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

# How to read entries. None: as covariates. Otherwise as outcomes: by these labels, or as numbers if there are none.
Classes = Sequence[Any] | None
_TEXT = str, bytes
_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
_NOT_REAL = *_TEXT, *_TIMES, complex, np.complexfloating, np.void  # NumPy would turn many of these into floats
INDICATORS = "encode categories as columns of 0 and 1, with pandas.get_dummies or polars' to_dummies"


def floats(name: str, value: Any, classes: Classes = None, labels: Sequence[Any] | None = None) -> np.ndarray:
    """A C-contiguous array, which may share the value's memory. An error names an entry of a vector by `labels`."""
    try:
        raw = np.asarray(value, object if classes else None)
    except (TypeError, ValueError) as error:
        raise _irregular(name, error) from None
    if raw.dtype.kind not in "biuf" and not classes:
        raw = np.array(value, object) if isinstance(value, list | tuple) else raw  # one string makes strings of all
        raw = _real(name, raw, classes, labels)
    if isinstance(value, np.ma.MaskedArray):
        raw = np.where(np.ma.getmaskarray(value), np.nan, raw)
    try:
        if not classes:
            return np.array(raw, np.float64, order="C", copy=None if raw.flags.aligned else True)
        codes = {label: k for k, label in enumerate(classes)}
        result = np.array([codes.get(entry, -1) for entry in raw.flat], np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise _irregular(name, error) from None
    if (result < 0).any():
        i = int(result.argmin())
        raise ValueError(f"{name} has {raw.flat[i]!r} in row {i}, but the classes are {list(classes)}")
    return result.reshape(raw.shape)


def _irregular(name: str, error: Exception) -> TypeError:
    return TypeError(f"{name} must be a rectangular array of real numbers: {error}")


def _real(name: str, raw: np.ndarray, classes: Classes, labels: Sequence[Any] | None) -> np.ndarray:
    """Refuse text, dates and complex numbers, and replace pandas' missing value, which `float` does not take."""
    if not raw.size:
        return np.empty(raw.shape)
    kinds = set(map(type, raw.flat)) if raw.dtype == object else {raw.dtype.type}
    if any(issubclass(kind, _NOT_REAL) for kind in kinds):
        where, entry = next((where, entry) for where, entry in np.ndenumerate(raw) if isinstance(entry, _NOT_REAL))
        place = f" at index {list(where)}" if where else ""
        place = place if labels is None else f" under the label {labels[where[0]]!r}"
        raise TypeError(f"{name} must hold real numbers, but has {entry!r}{place}{_remedy(entry, classes)}")
    if "pandas" in sys.modules and type(missing := sys.modules["pandas"].NA) in kinds:
        return np.array([None if entry is missing else entry for entry in raw.flat], object).reshape(raw.shape)
    return raw


def _remedy(entry: Any, classes: Classes) -> str:
    if isinstance(entry, _TIMES):
        return ": encode times as numbers, such as the days since a fixed date"
    if not isinstance(entry, _TEXT):
        return ""
    if classes is None:
        return f": convert text that stands for quantities to numbers, and {INDICATORS}"
    return ": list the labels in Multinomial(classes=[...]), or convert the outcomes to numbers"
