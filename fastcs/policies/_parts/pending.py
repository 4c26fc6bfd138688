"""The arms that have been selected, and whose outcomes have not come yet."""

import numpy as np

from fastcs._math.linalg import copy, gather
from fastcs._math.triangular import insert
from fastcs._numba import Matrix, Schema, State, inline, interpret, kernel, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros
from fastcs.components.observation import Observation
from fastcs.policies._parts.posterior import Posterior, term

_KEPT = 1024  # the most arms that are counted again after a refit


class Pending(State):
    """A second factor of the posterior, which counts those arms as seen. Each outcome is taken for the oldest's.

    The latest arm enters only when the factor is next needed, so a loop that updates at once pays nothing.
    """

    posterior: Posterior
    factor: Matrix
    arms: Matrix  # a ring
    added: int  # arms since it was last empty,
    answered: int  # how many of them have outcomes,
    entered: int  # and how many the factor accounts for

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.factor, self.arms = posterior, np.zeros_like(posterior.factor), zeros(1, posterior.dim)

    def grow(self) -> None:
        larger = zeros(2 * len(self.arms), self.posterior.dim)
        larger[: len(self.arms)] = self.arms
        self.arms = larger

    def schema(self) -> Schema:
        arrays = {"factor": self.factor[:, : len(self.factor)], "arms": self.arms[:, : self.posterior.dim]}
        return self.scalars(added="added", answered="answered", entered="entered") | arrays

    def adopt(self, values: dict[str, np.ndarray]) -> None:
        self.arms = zeros(len(values["arms"]), self.posterior.dim)
        super().adopt(values)

    @method
    def catch_up(self) -> None:
        """Bring the factor up to date, if any arm is waiting."""
        posterior, work = self.posterior, 0
        if posterior.renewed:
            self.entered, posterior.renewed = 0, False
        if self.entered == 0 and self.added > 0:
            for i in range(len(self.factor)):
                copy(row(self.factor, i), row(posterior.factor, i))
            self.entered = max(self.answered, self.added - _KEPT)
        while self.entered < self.added:
            work = poll(work + len(posterior.expansion.z) * self.factor.size)
            posterior.expansion.expand(posterior.mean, Observation(row(self.arms, self.entered % _KEPT), 0.0, 1.0, 0.0))
            for k in range(len(posterior.expansion.z)):
                entry = term(posterior, k)
                entry[len(self.factor)] = 0.0
                insert(self.factor, entry)
            self.entered += 1


@inline
def planned(pending: Pending) -> Matrix:
    """The factor to explore by."""
    if pending.added == 0:
        return pending.posterior.factor
    pending.catch_up()
    return pending.factor


@kernel
def add(pending: Pending, columns: Matrix, place: int) -> None:
    if len(pending.arms) == pending.added < _KEPT:
        interpret(pending, "grow")
    gather(row(pending.arms, pending.added % _KEPT), columns, pending.posterior.dim, place)
    pending.added += 1


@inline
def answer(pending: Pending) -> None:
    pending.answered += 1
    if pending.answered >= pending.added:
        pending.added = pending.answered = pending.entered = 0
