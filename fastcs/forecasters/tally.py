"""A compensated sum."""

from fastcs._numba import State, inline


class Tally(State):
    """A sum whose rounding error does not grow with the number of terms."""

    lasting = ("rounded", "lost")
    rounded: float
    lost: float


@inline
def add(tally: Tally, term: float) -> None:
    before = tally.rounded
    tally.rounded = after = before + term
    taken = after - before
    tally.lost += (before - (after - taken)) + (term - taken)


@inline
def value(tally: Tally) -> float:
    return tally.rounded + tally.lost
