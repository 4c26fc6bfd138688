"""A compensated sum."""

from fastcs._numba import State, inline
from fastcs.engine.elementary import compensated


class Tally(State):
    """A sum whose rounding error does not grow with the number of terms."""

    lasting = ("rounded", "lost")
    rounded: float
    lost: float


@inline
def add(tally: Tally, term: float) -> None:
    tally.rounded, tally.lost = compensated(tally.rounded, tally.lost, term)


@inline
def value(tally: Tally) -> float:
    return tally.rounded + tally.lost
