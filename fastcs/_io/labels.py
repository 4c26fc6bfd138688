"""A column of labels of any kind, as the distinct labels and each row's number among them."""

import contextlib
from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from fastcs._io.tables import _adapted


class Labels(NamedTuple):
    distinct: np.ndarray  # sorted if they can be, and otherwise in order of appearance
    codes: np.ndarray
    row_index: Any  # pandas' labels of the rows


def read_labels(name: str, value: Any) -> Labels:
    """Read a list, an array, a series or a table of one column. A missing label is refused."""
    entries, missing, index = _column(name, value)
    if entries.shape[1:] not in ((), (1,)) or not entries.ndim:
        raise ValueError(f"{name} must have one label for each row, not shape {entries.shape}")
    _refuse_missing(name, missing)
    if entries.dtype != object:
        distinct, codes = np.unique(entries.ravel(), return_inverse=True)
    else:
        items = entries.ravel().tolist()
        try:
            found = list(dict.fromkeys(items))
        except TypeError as error:
            raise TypeError(f"{name} must have one label for each row, such as a number or text: {error}") from None
        with contextlib.suppress(TypeError):
            found = sorted(found)
        numbers = {label: k for k, label in enumerate(found)}
        distinct, codes = np.fromiter(found, object), np.fromiter(map(numbers.get, items), np.int64)
    _refuse_missing(name, np.array([_is_missing(label) for label in distinct], bool)[codes])
    return Labels(distinct, codes.astype(np.int64, copy=False), index)


def split_off(name: str, table: Any, column: str) -> tuple[Any, Any]:
    """A table without one of its columns, and that column."""
    import narwhals.stable.v2 as nw

    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(f"{column!r} can name a column only if {name} is a pandas, polars or Arrow table")
    if column not in frame.columns:
        raise ValueError(f"{name} has no column {column!r}: its columns are {frame.columns}")
    return frame.drop(column).to_native(), frame[column].to_native()


def _column(name: str, value: Any) -> tuple[np.ndarray, Any, Any]:
    """The entries, which of them their library marks as missing, and any index."""
    import narwhals.stable.v2 as nw

    column = nw.from_native(_adapted(value)[0], allow_series=True, pass_through=True)
    if isinstance(column, nw.DataFrame) and len(column.columns) == 1:
        column = column.get_column(column.columns[0])
    if isinstance(column, nw.Series):
        return column.to_numpy(), column.is_null().to_numpy(), nw.maybe_get_index(column)
    if hasattr(value, "__array__"):
        return np.asarray(value), np.ma.getmask(value), None
    if not isinstance(value, Iterable) or isinstance(value, str | Mapping | Set):
        raise TypeError(f"{name} must be a list, an array or a series, not a {type(value).__name__}")
    return np.fromiter(value, object), False, None


def _is_missing(label: Any) -> bool:
    """None, or what does not equal itself: NaN, NaT and pandas' NA."""
    return label is None or not isinstance(same := label == label, bool | np.bool_) or not same


def _refuse_missing(name: str, missing: Any) -> None:
    if np.any(missing):
        raise ValueError(f"{name} is missing in row {np.argmax(missing)}: drop such rows, or give them a label")
