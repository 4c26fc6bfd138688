"""A compensated sum, and the threshold that a sum of forecast losses gives."""

from fastcs._numba import State, inline, method
from fastcs.engine.interfaces import Threshold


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


class Scored(Threshold):
    """The level max(the forecasts' loss, inf L) + log(1/delta). `observe` adds each forecast's loss to `loss`."""

    loss: Tally

    def __init__(self) -> None:
        self.loss = Tally()

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative = value(self.loss) + confidence, confidence
