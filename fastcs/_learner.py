"""The Python face of whatever takes in rows: conversion, column names, error messages and the lock."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks, storage
from fastcs._chunks import chunks
from fastcs._numba import State, kernel
from fastcs._numba.compiler import AnyVector, bind
from fastcs._numba.lock import Mutex, Reading, locked
from fastcs._persistent import Contents, export, restore
from fastcs.engine.interfaces import LARGEST_ENTRY, Learner, acceptable_row
from fastcs.families import Family

FLOAT = np.dtype(np.float64)
NO_OUTCOMES = np.empty(0)


@kernel
def _update_one(mutex: Mutex, learner: Learner, x: AnyVector, y: float) -> bool:
    return locked(mutex, learner.update, x, y)


class Updatable(storage.Savable):
    """Base of confidence sequences and policies. Threads that share one take turns."""

    def __init__(self, family: Family, learner: Learner, partner: "Updatable | None" = None) -> None:
        """An object that updates a `partner` shares its lock and its column names."""
        self._family, self._learner = family, learner
        self._columns: list[str] = partner._columns if partner else []
        self._lock: Mutex = partner._lock if partner else Mutex()
        self._update_one = bind(_update_one, self._lock, learner)

    @property
    def family(self) -> Family:
        return self._family

    @property
    def dim(self) -> int:
        return self._learner.dim

    @property
    def n(self) -> int:
        """The number of rows seen."""
        return self._learner.n

    @property
    def columns(self) -> list[str] | None:
        """The column names of the first DataFrame seen. Later ones are matched to them by name."""
        return list(self._columns) or None

    def update(self, X: ArrayLike, y: ArrayLike) -> None:
        """Take in one row and its outcome, or a matrix of rows and a vector of outcomes.

        Neither the order of the rows, nor whether a row arrives at all, may depend on its own outcome.
        """
        plain = type(X) is np.ndarray and X.dtype is FLOAT and X.ndim == 1
        if plain and (isinstance(y, float) or (isinstance(y, int) and abs(y) < 2**53)) and self._update_one(X, y):
            return
        with self._lock:
            rows, outcomes = self._accept(X, y)
            for part in chunks(len(rows)):
                self._learner.reserve(len(rows) - part.start)
                self._learner.extend(rows[part], outcomes[part])

    def _shared(self) -> list[State]:
        """The states below the learner that belong to an object in the settings, which saves them itself."""
        return []

    def _contents(self) -> Contents:
        with Reading(self._lock):
            contents = export(self._learner, self._shared())
            contents.lasting["names.columns"] = np.array(self._columns, str)
            return contents

    def _restore(self, contents: Contents) -> None:
        self._columns[:] = contents.lasting["names.columns"].tolist()
        restore(self._learner, contents, self._shared())

    def _names(self, table: Any) -> list[str] | None:
        """The labels of a DataFrame's columns or of a Series that stands for a row, unless they are all numbers."""
        labels = getattr(table, "columns", getattr(table, "index", None))
        if labels is None or callable(labels) or all(isinstance(label, int | np.integer) for label in labels):
            return None
        return [str(label) for label in labels]

    def _aligned(self, name: str, table: Any) -> np.ndarray:
        """An array whose last axis is in the order of `columns`."""
        values, names = _checks.array(name, table), self._names(table)
        if names is None or not self._columns or names == self._columns:
            return values
        if sorted(names) != sorted(self._columns) or len(set(names)) < len(names):
            raise ValueError(f"{name} has the columns {names}, but earlier rows had {self._columns}")
        return np.ascontiguousarray(values[..., [names.index(column) for column in self._columns]])

    def _accept(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Convert and check a batch, and adopt its column names."""
        rows, outcomes = self._aligned("X", X), _checks.array("y", y)
        names = self._names(X) if rows.shape[-1:] == (self.dim,) and (rows.ndim == 2 or outcomes.size == 1) else None
        if rows.ndim < 2 and (self.dim == 1 or rows.size == outcomes.size == 0):
            rows = rows.reshape(-1, self.dim)
        rows = np.atleast_2d(rows)
        if rows.ndim != 2 or rows.shape[1] != self.dim:
            raise ValueError(f"X must have rows of dim={self.dim} numbers, but its shape is {np.shape(X)}")
        if outcomes.size != len(rows) or outcomes.shape[1:] not in ((), (1,)):
            raise ValueError(f"y must have one outcome for each of the {len(rows)} rows, not shape {outcomes.shape}")
        outcomes = outcomes.reshape(-1)
        self._check_rows("X", rows, outcomes)
        self._columns[:] = self._columns or names or []
        return rows, outcomes

    def _check_rows(self, name: str, rows: np.ndarray, outcomes: np.ndarray = NO_OUTCOMES) -> None:
        """Raise an error that names the first row that is not acceptable, if any."""
        learner = self._learner
        if (i := learner.first_fault(rows, outcomes)) < 0:
            return
        if acceptable_row(learner, rows[i]):
            kind = "whole numbers" if learner.whole else "numbers"
            allowed = f"{kind} from {learner.lowest:g} to {learner.highest:g}"
            raise ValueError(f"y has {outcomes[i]:g} in row {i}, but the outcomes of {self.family} are {allowed}")
        if not np.isfinite(rows[i]).all():
            raise ValueError(f"{name} has a NaN or an infinity in row {i}: {rows[i]}")
        found = f"{name} has a row of norm {math.hypot(*rows[i]):.8g} (row {i})"
        if learner.norm_limit == math.inf:
            raise ValueError(f"{found}, above the limit of {LARGEST_ENTRY:g}: rescale the columns")
        raise ValueError(
            f"{found}, but this method assumes at most {learner.norm_limit:g}: divide all rows by their largest norm "
            "and multiply norm_bound by it, or use the default rule, which needs no scaling"
        )
