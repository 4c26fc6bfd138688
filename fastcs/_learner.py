"""The Python face of whatever takes in rows: conversion, column names and the lock."""

from typing import Any

import numpy as np
from numpy import ndarray  # NumPy's attributes are slow to look up
from numpy.typing import ArrayLike

from fastcs import storage
from fastcs._chunks import chunks
from fastcs._io.tables import Table, are_names, read
from fastcs._numba import Schema, State, kernel
from fastcs._numba.compiler import AnyVector, bind
from fastcs._numba.lock import Mutex, Reading, locked
from fastcs._queries.batch import Batch, read_options
from fastcs._queries.faults import RowChecks
from fastcs._saving import states
from fastcs._saving.objects import Contents
from fastcs.components.learner import Learner
from fastcs.families import Family

FLOAT = np.dtype(np.float64)
Rows = Any  # an array, a table, a sparse matrix, a dict, or a list of rows


@kernel
def _update_one(mutex: Mutex, learner: Learner, x: AnyVector, y: float) -> bool:
    return locked(mutex, learner.update, x, y)


class Updatable(storage.Savable):
    """Base of confidence sequences and policies. Threads that share one take turns."""

    _keeps_working = True  # whether it needs more than its schema to go on to the last bit

    def __init__(self, family: Family, learner: Learner, partner: "Updatable | None" = None) -> None:
        """An object that updates a `partner` shares its lock and its column names."""
        self._family, self._learner, self._checks = family, learner, RowChecks(learner)
        family._allow(learner)
        self._columns: list[str] = partner._columns if partner else []
        self._lock: Mutex = partner._lock if partner else Mutex()
        self._labels = family.labels or ()
        # Compiled code would take a label that is a number for the class of that number.
        self._update_one = (lambda x, y: False) if self._labels else bind(_update_one, self._lock, learner)

    @property
    def family(self) -> Family:
        """The distribution of an outcome."""
        return self._family

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self._learner.dim

    @property
    def n(self) -> int:
        """The number of rows seen."""
        return self._learner.n

    @property
    def columns(self) -> list[str] | None:
        """The column names of the first table seen. Later ones are matched to them by name."""
        return list(self._columns) if are_names(self._columns) else None

    def update(
        self,
        X: Rows,
        y: ArrayLike,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> None:
        """Take in one row and its outcome, or a matrix of rows and a vector of outcomes. A bad row changes nothing.

        Neither the order of the rows, nor whether a row arrives at all, may depend on its own outcome.

        Parameters
        ----------
        X : (dim,) or (rows, dim)
            An array, a pandas, polars or Arrow table, a SciPy sparse matrix, a dict, or a list of rows.
        y : a number or a label, or (rows,)
        weights : float or (rows,), optional
            y is the mean of this many independent outcomes. A weight of 0 drops the row.
        offset : float or (rows,), optional
            Added to x.theta.
        trials : int or (rows,), optional
            For `Logistic`: y counts the successes among this many.
        exposure : float or (rows,), optional
            For `Poisson`: the mean of y is this times exp(x.theta).

        Examples
        --------
        >>> cs.update([1, 0], 0.5)
        >>> cs.update({"a": [1, 0], "b": [0, 1]}, [1.5, 2.5])
        >>> cs.n, cs.columns
        (203, ['a', 'b'])
        """
        bare = weights is None and offset is None and trials is None and exposure is None
        plain = bare and type(X) is ndarray and X.dtype is FLOAT and X.ndim == 1
        if plain and (isinstance(y, float) or (isinstance(y, int) and abs(y) < 2**53)) and self._update_one(X, y):
            return
        with self._lock:
            batch = self._batch(X, y, weights, offset, trials, exposure)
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

    def _batch(self, X: Rows, y: Any, *options: Any, **others: Table) -> Batch:
        """Convert and check all the rows of a call, and change nothing. The `others` must have an entry a row too."""
        batch = Batch(X, self.dim, self._columns, y=read("y", y, self._labels), **read_options(*options), **others)
        for start in range(0, batch.size, batch.height):
            self._checks.batch(*batch[start : start + batch.height], start)
        return batch

    def _extend(self, batch: Batch, start: int, stop: int) -> None:
        """Take in some rows of a checked batch."""
        for part in chunks(stop, start, 32, batch.height):
            self._learner.reserve(batch.size - part.start)
            self._learner.extend(*batch[part])
