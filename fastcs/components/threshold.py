"""A rule's compiled side, which sets the level of the confidence set."""

import math

from fastcs._numba import State, inline, method
from fastcs.components.observation import Observation


class Threshold(State):
    """A rule's state. With L the loss, and inf L taken within the ball if one cuts the set, the set's level is

    max(absolute, inf L + relative, min_c [L(c) + ridge |c|^2 / 2] + ridged),

    where `relative` grows by the share `widening`; or for the Gaussian family, the set's squared width does.

    Examples
    --------
    >>> import fastcs
    >>> state = fastcs.rules.Mixture().threshold(fastcs.Logistic(), 2, 3.0)
    >>> state.settle(0, 3.0)
    >>> state.absolute, state.relative
    (3.0, 3.0)
    """

    options: tuple[str, ...] = ()  # as for a `Learner`: rows with any other are refused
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


@inline
def _own_level(threshold: Threshold, ridge_floor: float) -> float:
    return max(threshold.absolute, ridge_floor + threshold.ridged if threshold.ridge > 0 else -math.inf)


@inline
def level(
    threshold: Threshold, scale: float, floor: float, opposite: float, ridge_floor: float, margin: float
) -> float:
    """The level, with its height above inf L multiplied by `scale`, and that at least `margin` more than `relative`.

    Given lower bounds on inf L and on the ridge fit's loss, and the `opposite` bound on inf L, it is a lower bound;
    and likewise for upper ones.
    """
    own = _own_level(threshold, ridge_floor)
    if scale != 1 and abs(own) < math.inf:
        own += (scale - 1) * (own - (floor if scale < 1 else opposite))
    return max(own, floor + (scale * threshold.relative + margin))


@inline
def widened(threshold: Threshold, scale: float) -> float:
    """What an unknown spread adds to the `margin` of a likelihood set's level."""
    return scale * threshold.widening * threshold.relative


@inline
def contradicts(threshold: Threshold, floor: float, ridge_floor: float) -> bool:
    """Whether the rule's own level is below inf L, by more than an unknown spread could explain."""
    return -math.inf < _own_level(threshold, ridge_floor) + threshold.widening * threshold.relative < floor
