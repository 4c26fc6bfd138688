"""The rows of one call, paired with their outcomes, and handed out in dense blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcs._io.tables import Table, check_order, densified, read
from fastcs.components.options import NEUTRAL, NO_OPTIONS, Options

BLOCK = 2**20  # the most entries of a sparse matrix that are dense at once


class Batch:
    """The rows of X, in the order of the `known` columns, and the arguments that have an entry for each row."""

    def __init__(self, X: Any, dim: int, known: Sequence[str], **per_row: Table) -> None:
        table, outcomes = read("X", X), per_row["y"].values if "y" in per_row else np.zeros(())
        if dim > 1 or _is_named_row(table, outcomes):
            table = table.as_row()
        table = table.matched("X", known)
        rows = table.values
        if rows.ndim < 2:
            rows = rows.reshape(-1, dim) if dim == 1 or rows.size == outcomes.size == 0 else rows.reshape(1, -1)
        if rows.ndim != 2 or rows.shape[1] != dim:
            raise ValueError(f"X must have rows of dim={dim} numbers, but its shape is {table.values.shape}")
        self.size: int = rows.shape[0]
        self._rows, self._per_row, indexes = rows, {}, {"X": table.row_index}
        for name, (values, _, index) in per_row.items():
            values = np.broadcast_to(values, self.size) if name != "y" and values.ndim == 0 else values
            if values.size != self.size or values.shape[1:] not in ((), (1,)):
                wanted = f"one {'outcome' if name == 'y' else 'entry'} for each of the {self.size} rows"
                raise ValueError(f"{name} must have {wanted}, not shape {values.shape}")
            self._per_row[name] = values.reshape(-1)
            if index is not None and self.size > 1:
                check_order(indexes := indexes | {name: index})
        self.single = table.values.ndim == 0 or (table.values.ndim == 1 and dim > 1)  # a row, and no table of one
        self.columns = table.columns or []  # the labels that later tables must match
        self.height = max(1, BLOCK // max(dim, len(Options._fields)))  # the most rows to ask for at once

    def __getitem__(self, part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some rows as a dense matrix, their outcomes, and the table of their options."""
        rows, given = densified("X", self._rows[part]), self._per_row
        options = NO_OPTIONS if given.keys() <= {"y"} else np.empty((len(rows), len(NEUTRAL)))
        for k, name in enumerate(Options._fields if len(options) else ()):
            options[:, k] = given[name][part] if name in given else NEUTRAL[k]
        return rows, given["y"][part] if "y" in given else np.zeros(len(rows)), options


def read_options(*given: Any) -> dict[str, Table]:
    """Those of the `Options`, given in their order, that are not None."""
    return {name: read(name, value) for name, value in zip(Options._fields, given, strict=True) if value is not None}


def _is_named_row(table: Table, outcomes: np.ndarray) -> bool:
    """With dim=1 a Series is a column, unless it has one named entry and its outcome is a lone number."""
    index = table.row_index
    return outcomes.ndim == 0 and index is not None and len(index) == 1 and isinstance(index[0], str)
