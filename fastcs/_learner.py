"""The Python face of whatever takes in rows: conversion, column names, error messages and the lock."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcs import storage
from fastcs._chunks import chunks
from fastcs._io.batch import Batch, pieces
from fastcs._io.tables import are_names, read
from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._numba import Schema, State, kernel
from fastcs._numba.compiler import AnyVector, bind
from fastcs._numba.lock import Mutex, Reading, locked
from fastcs._saving import states
from fastcs._saving.objects import Contents
from fastcs.components.learner import Learner, acceptable_row
from fastcs.families import Family

FLOAT = np.dtype(np.float64)
NO_OUTCOMES = np.empty(0)
Rows = Any  # an array, a table, a sparse matrix, a dict, or a list of rows


@kernel
def _update_one(mutex: Mutex, learner: Learner, x: AnyVector, y: float) -> bool:
    return locked(mutex, learner.update, x, y)


class Updatable(storage.Savable):
    """Base of confidence sequences and policies. Threads that share one take turns."""

    _keeps_working = True  # whether it needs more than its schema to go on to the last bit

    def __init__(self, family: Family, learner: Learner, partner: "Updatable | None" = None) -> None:
        """An object that updates a `partner` shares its lock and its column names."""
        self._family, self._learner = family, learner
        self._columns: list[str] = partner._columns if partner else []
        self._lock: Mutex = partner._lock if partner else Mutex()
        self._labels = family.labels or ()
        # Compiled code would take a label that is a number for the class of that number.
        self._update_one = (lambda x, y: False) if self._labels else bind(_update_one, self._lock, learner)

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
        """The column names of the first table seen. Later ones are matched to them by name."""
        return list(self._columns) if are_names(self._columns) else None

    def update(self, X: Rows, y: ArrayLike) -> None:
        """Take in one row and its outcome, or a matrix of rows and a vector of outcomes.

        X may be an array, a pandas, polars or Arrow table, a SciPy sparse matrix, a dict, or a list of rows.
        Neither the order of the rows, nor whether a row arrives at all, may depend on its own outcome.
        """
        plain = type(X) is np.ndarray and X.dtype is FLOAT and X.ndim == 1
        if plain and (isinstance(y, float) or (isinstance(y, int) and abs(y) < 2**53)) and self._update_one(X, y):
            return
        with self._lock:
            batch = self._batch(X, y)
            self._columns[:] = batch.columns
            self._extend(batch, 0, batch.size)

    def _schema(self) -> Schema:
        """The states with lasting data, by the prefix of their keys."""
        return {"": self._learner}

    def _shared(self) -> list[State]:
        """The states below the learner that belong to an object in the settings, which saves them itself."""
        return []

    def _contents(self) -> Contents:
        with Reading(self._lock):
            contents = states.read(self._schema(), self._learner, self._shared(), self._keeps_working)
            contents.lasting["columns"] = np.array(self._columns, str)
            return contents

    def _restore(self, contents: Contents) -> None:
        lasting = dict(contents.lasting)
        columns = states.take(lasting, "columns", np.array([], str))
        states.write(Contents(lasting, contents.working), self._schema(), self._learner, self._shared())
        self._columns[:] = columns.tolist()

    def _batch(self, X: Rows, y: Any) -> Batch:
        """Convert and check all the rows of a call, and change nothing."""
        batch = Batch(X, self.dim, self._columns, y=read("y", y, self._labels))
        for block in pieces(slice(0, batch.size), batch.height):
            self._check_rows("X", *batch[block], first=block.start)
        return batch

    def _extend(self, batch: Batch, start: int, stop: int) -> None:
        """Take in some rows of a checked batch."""
        for part in chunks(stop, start):
            self._learner.reserve(batch.size - part.start)
            for block in pieces(part, batch.height):
                self._learner.extend(*batch[block])

    def _check_rows(self, name: str, rows: np.ndarray, outcomes: np.ndarray = NO_OUTCOMES, *, first: int = 0) -> None:
        """Raise an error that names the first row that is not acceptable, if any. Rows count from `first`."""
        learner = self._learner
        if (i := learner.first_fault(rows, outcomes)) < 0:
            return
        place = f"row {first + i}"
        if acceptable_row(learner, rows[i]):
            kind = "whole numbers" if learner.whole else "numbers"
            allowed = f"{kind} from {learner.lowest:g} to {learner.highest:g}"
            raise ValueError(f"y has {outcomes[i]:g} in {place}, but the outcomes of {self.family} are {allowed}")
        if not np.isfinite(rows[i]).all():
            raise ValueError(f"{name} has a missing value, a NaN or an infinity in {place}: {rows[i]}")
        found = f"{name} has a row of norm {math.hypot(*rows[i]):.8g} ({place})"
        if learner.norm_limit == math.inf:
            raise ValueError(f"{found}, above the limit of {LARGEST_ENTRY:g}: rescale the columns")
        raise ValueError(
            f"{found}, but this method assumes at most {learner.norm_limit:g}: divide all rows by their largest norm "
            "and multiply norm_bound by it, or use the default rule, which needs no scaling"
        )
