"""A rule's compiled side, which sets the level of the confidence set."""

from fastcs._numba import State, method
from fastcs.components.observation import Observation


class Threshold(State):
    """A rule's state. With L the loss, and inf L taken within the ball if one cuts the set, the set's level is

    max(absolute, inf L + relative, min_c [L(c) + ridge |c|^2 / 2] + ridged),

    and then its radius, or for the Gaussian family its squared width, grows by the share `widening`.

    Examples
    --------
    >>> import fastcs
    >>> state = fastcs.rules.Mixture().threshold(fastcs.Logistic(), 2, 3.0)
    >>> state.settle(0, 3.0)
    >>> state.absolute, state.relative
    (3.0, 3.0)
    """

    absolute: float  # -inf where unused
    relative: float  # positive, so that the set is never a point
    ridge: float  # 0 where unused, and otherwise positive from the start
    ridged: float
    widening: float  # 0 unless the spread of the outcomes is unknown
    penalty: float  # the loss itself includes penalty |theta|^2 / 2. It never falls; for a Gaussian it is constant

    @method
    def observe(self, seen: Observation) -> None:
        """Take in a row, leaving x as it is."""

    @method
    def settle(self, n: int, confidence: float) -> None:
        """Set the fields above for n rows at confidence = log(1/delta), and change nothing else."""
