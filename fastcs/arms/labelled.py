"""A classification table, as the arms of a bandit with an action for each label."""

import functools
import zlib
from typing import Any

import numpy as np

from fastcs import _checks
from fastcs._io.labels import read_labels, split_off
from fastcs._io.tables import check_order, densified, read
from fastcs.arms.base import ArmSet
from fastcs.arms.contexts import Contexts
from fastcs.arms.listed import longest_norm


class Labelled(ArmSet):
    """Each run meets the rows once, in an order of its own. `Environment.from_table` describes the arguments."""

    def __init__(self, X: Any, labels: Any, rescale: bool = False) -> None:
        if isinstance(labels, str):
            X, labels = split_off("X", X, labels)
        table, (self.labels, self.codes, index) = read("X", X), read_labels("labels", labels)
        check_order({"X": table.row_index, "labels": index})
        shape = table.values.shape
        if len(shape) not in (1, 2) or 0 in shape or shape[0] != len(self.codes):
            raise ValueError(f"X must have a row for each of the {len(self.codes)} labels, not shape {shape}")
        if len(self.labels) < 2:
            raise ValueError(f"labels must have at least 2 different values, but all are {self.labels.tolist()[0]!r}")
        _checks.fits("X as a dense array", 8.0 * np.prod(shape, dtype=float))
        rows = densified("X", table.values).reshape(shape[0], -1)
        if not (finite := np.isfinite(rows)).all():
            i, j = divmod(int(finite.argmin()), rows.shape[1])
            column = table.columns[j] if table.columns else j
            raise ValueError(f"X must be finite, but has {rows[i, j]} in row {i} of column {column!r}")
        self.rows = _rescaled(rows) if rescale else rows.copy()

    @functools.cached_property
    def longest(self) -> float:
        return longest_norm(self.rows)

    @property
    def rounds(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        """The numbers in a context."""
        return self.rows.shape[1]

    @property
    def actions(self) -> int:
        return len(self.labels)

    @functools.cached_property
    def checksum(self) -> int:
        return zlib.crc32(self.codes.data, zlib.crc32(self.rows.data))

    def source(self, seed: np.random.SeedSequence) -> Contexts:
        order = np.random.default_rng(seed).permutation(self.rounds).astype(np.int64, copy=False)
        source = Contexts(self.rows, order, self.actions)
        source.codes = self.codes
        return source

    def _settings(self) -> dict[str, Any]:
        return {"X": self.rows, "labels": self.labels[self.codes]}

    def __repr__(self) -> str:
        return f"<{self.rounds} rows, {self.width} columns, {self.actions} labels>"


def _rescaled(rows: np.ndarray) -> np.ndarray:
    """An intercept and the standardised columns, over the largest norm of a row. A constant column becomes 0."""
    result = np.ones((len(rows), 1 + rows.shape[1]))
    columns, size = result[:, 1:], np.maximum(rows.max(axis=0), -rows.min(axis=0))
    np.divide(rows, np.where(size > 0, size, 1.0), out=columns)  # so that no square overflows, and constants are exact
    columns -= columns.mean(axis=0)
    deviations = np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(rows))
    columns /= np.where(deviations > 0, deviations, 1.0)
    result /= longest_norm(result)
    return result
