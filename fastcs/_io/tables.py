"""Whatever users pass for an array, read as numbers and the labels that came with them.

narwhals reads polars, Arrow and the like. It and scipy.sparse are imported only once something needs them.
"""

import functools
import itertools
import numbers
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcs._io.entries import INDICATORS, Classes, floats

_SCALARS = float, int, np.generic, str, type(None), numbers.Number
_CODED = "category", "dictionary"  # how the names of pandas' categorical types begin
_PLAIN = np.ndarray, list, tuple, *_SCALARS


class Table(NamedTuple):
    """Numbers in any shape, and their labels."""

    values: Any  # a C-contiguous float64 array, never to be written to; or a SciPy matrix in CSR format
    columns: list[str] | None = None  # the labels of the last axis, as files store them
    row_index: Any = None  # pandas' labels of the first axis

    def as_row(self) -> "Table":
        """With the index of a Series taken for the names of columns."""
        if self.values.ndim != 1 or self.row_index is None:
            return self
        return Table(self.values, list(map(str, self.row_index.tolist())))

    def matched(self, name: str, known: Sequence[str]) -> "Table":
        """With its columns in the order of the `known` labels, and labelled as later tables must be.

        Where only one side has names, columns go by position.
        """
        values, own, known = self.values, self.columns or [], list(known)
        if own == known:
            return self
        if not own:
            return Table(values, known, self.row_index)
        if sorted(own) == sorted(known) and len(set(own)) == len(own):
            place = {label: j for j, label in enumerate(own)}
            return Table(np.take(values, [place[label] for label in known], axis=-1), known, self.row_index)
        if are_names(own) and are_names(known):
            raise ValueError(
                f"{name} has the columns {own}, but must have {known}, each once and in any order: "
                "rename or select them, or pass an array to go by position"
            )
        return Table(values, own if are_names(own) else known or own, self.row_index)


def densified(name: str, values: Any) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else floats(name, values.toarray())


def are_names(labels: Sequence[str]) -> bool:
    """Whether there are labels, other than pandas' default of 0, 1, 2 and so on."""
    return any(label != str(j) for j, label in enumerate(labels))


def read(name: str, value: Any, classes: Classes = None) -> Table:
    """Read a number, an array, a table, a sparse matrix, a dict, or a list of those. Outcomes come with `classes`."""
    if isinstance(value, (list, tuple)) and not all(map(_bare, set(map(type, value)))):
        return _from_rows(name, value, classes)
    if isinstance(value, _PLAIN):
        return Table(floats(name, value, classes))
    if isinstance(value, Mapping) and classes is None:
        if all(isinstance(entry, _SCALARS) for entry in value.values()):
            return Table(floats(name, list(value.values()), labels=list(value)), [str(key) for key in value])
        return _from_columns(name, list(value), value.values(), classes)
    if (pd := sys.modules.get("pandas")) and isinstance(value, pd.DataFrame | pd.Series):
        return _from_pandas(name, value, value.index, classes)
    if pd and isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return _from_pandas(name, value, None, classes)
    return _from_library(name, value, classes)


def check_order(indexes: Mapping[str, Any]) -> None:
    """Refuse pandas objects whose rows would pair one way by position, and another by label."""
    labelled = [(name, index) for name, index in indexes.items() if index is not None]
    for (name, index), (other_name, other) in itertools.combinations(labelled, 2):
        differ = index.nlevels == other.nlevels and not index.equals(other)
        if differ and index.isin(other).all() and other.isin(index).all():
            raise ValueError(
                f"{name} and {other_name} have the same index labels in different orders: pair the rows by label "
                "with second.loc[first.index], or by position with second.to_numpy()"
            )


def match_all(tables: Mapping[str, Table]) -> list[Table]:
    """Each table with its columns in the order of the first that has names."""
    result: list[Table] = []
    for name, table in tables.items():
        result.append(table.as_row().matched(name, (result[-1].columns or []) if result else []))
    return result


@functools.cache
def _bare(kind: type) -> bool:
    """Whether NumPy loses nothing of a list's items of this type."""
    return issubclass(kind, _PLAIN) and not issubclass(kind, np.ma.MaskedArray)


def _from_rows(name: str, rows: Sequence[Any], classes: Classes) -> Table:
    tables = match_all({(item := f"{name} (row {i})"): read(item, row, classes) for i, row in enumerate(rows)})
    return Table(floats(name, [densified(name, table.values) for table in tables]), tables[-1].columns)


def _from_columns(name: str, labels: Sequence[Any], columns: Iterable[Any], classes: Classes) -> Table:
    names = [f"{name} (column {label!r})" for label in labels]
    tables = [read(item, column, classes) for item, column in zip(names, columns, strict=True)]
    indexes = {item: table.row_index for item, table in zip(names, tables, strict=True) if table.row_index is not None}
    for item in indexes:
        check_order(dict([next(iter(indexes.items())), (item, indexes[item])]))
    shapes = {table.values.shape for table in tables}
    if len(shapes) != 1 or len(min(shapes)) > 1:
        raise ValueError(f"{name} must have columns of one length, with one number a row, not shapes {sorted(shapes)}")
    values = np.stack([table.values for table in tables], axis=-1)
    return Table(values, [str(label) for label in labels], next(iter(indexes.values()), None))


def _categorical(name: str) -> TypeError:
    return TypeError(f"{name} is categorical, and must hold real numbers: {INDICATORS}")


def _from_pandas(name: str, value: Any, index: Any, classes: Classes) -> Table:
    """Through narwhals, a short table would take several times as long."""
    if value.ndim == 1:
        if classes is None and not isinstance(dtype := value.dtype, np.dtype) and dtype.name.startswith(_CODED):
            raise _categorical(name)
        return Table(floats(name, value.to_numpy(), classes, index), None, index)
    labels = value.columns.tolist()
    if not classes and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in value.dtypes.tolist()):
        values = floats(name, value.to_numpy(np.float64))
    else:
        values = _from_columns(name, labels, (column for _, column in value.items()), classes).values
    return Table(values, [str(label) for label in labels], index)


def _from_library(name: str, value: Any, classes: Classes) -> Table:
    import narwhals.stable.v2 as nw

    native = _adapted(value)
    table = nw.from_native(native, allow_series=True, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy table, whose rows have no fixed order: collect or compute it first")
    if isinstance(table, nw.Series):
        if classes is None and table.dtype in (nw.Categorical, nw.Enum):
            raise _categorical(name)
        index = nw.maybe_get_index(table)
        table = table.cast(nw.Float64) if table.dtype in (nw.Int128, nw.UInt128) else table  # NumPy has neither
        return Table(floats(name, table.to_numpy(), classes, index), None, index)
    if isinstance(table, nw.DataFrame):
        labels = table.columns
        if all(dtype == nw.Float64 for dtype in table.schema.values()):
            values = floats(name, table.to_numpy(), classes)
        else:  # column by column, since their common type may be Python objects, or text
            values = _from_columns(name, labels, table.iter_columns(), classes).values
        return Table(values, [str(label) for label in labels], nw.maybe_get_index(table))
    from scipy import sparse

    if sparse.issparse(native) and native.ndim == 2 and classes is None:
        return Table(native.tocsr())
    return Table(floats(name, native.toarray() if sparse.issparse(native) else native, classes))


def _adapted(value: Any) -> Any:
    """The forms of Arrow that narwhals does not take, as ones that it does."""
    if pa := sys.modules.get("pyarrow"):
        if isinstance(value, pa.RecordBatch):
            return pa.Table.from_batches([value])
        if isinstance(value, pa.Array):
            return pa.chunked_array([value])
        if isinstance(value, pa.Scalar):
            return value.as_py()
    return value
