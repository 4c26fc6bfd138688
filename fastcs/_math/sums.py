"""A compensated sum."""

from fastcs._math.elementary import compensated
from fastcs._numba import Schema, State, inline


class Sum(State):
    """A sum whose rounding error does not grow with the number of terms."""

    rounded: float
    lost: float

    def schema(self) -> Schema:
        return self.scalars(sum="rounded", correction="lost")


@inline
def add(running: Sum, term: float) -> None:
    running.rounded, running.lost = compensated(running.rounded, running.lost, term)


@inline
def value(running: Sum) -> float:
    return running.rounded + running.lost
