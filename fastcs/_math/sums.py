"""A compensated sum."""

from fastcs._math.elementary import compensated
from fastcs._numba import State, inline


class Sum(State):
    """A sum whose rounding error does not grow with the number of terms."""

    lasting = ("rounded", "lost")
    rounded: float
    lost: float


@inline
def add(running: Sum, term: float) -> None:
    running.rounded, running.lost = compensated(running.rounded, running.lost, term)


@inline
def value(running: Sum) -> float:
    return running.rounded + running.lost
