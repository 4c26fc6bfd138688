"""A family's compiled side: its loss, and its source of outcomes.

A loss may leave out a term that depends on the outcome alone. The Poisson, and the Gaussian with known sigma, leave out
the negative log-likelihood of the outcome under a mean equal to itself.
"""

import math

from fastcs import _checks
from fastcs._numba import Matrix, State, Vector, method
from fastcs._numba.lanes import WIDTH


class Loss(State):
    """A family's loss psi(z, y), for many rows at once. `ScalarLoss` is easier to write.

    It must be convex in z and not negative; docs/extending.md lists all that the solvers assume.

    Parameters
    ----------
    spread : float
        Along a step, psi'' changes by at most a factor exp(spread |change in z|).
    logits : int
        Linear predictors per row.

    Examples
    --------
    >>> import fastcs
    >>> fastcs.Logistic().loss().has_higher
    True
    """

    logits: int  # linear predictors per row: classes - 1, or else 1
    spread: float

    def __init__(self, spread: float, logits: int = 1) -> None:
        self.spread, self.logits = spread, logits

    @property
    def has_higher(self) -> bool:
        """Whether it offers `higher`. If not, it gets no Taylor model, and every step reads the rows."""
        return type(self).higher is not Loss.higher

    @method
    def terms(self, z: Matrix, y: Vector, count: Vector, length: int, out: Matrix) -> None:
        """For the first `length` columns of logits z, with outcomes y and weights `count`, fill the rows of `out`.

        Row 0 is the loss. Its derivatives in the logits follow, then the lower triangle of its second derivatives.
        """

    @method
    def higher(self, y: Vector, count: Vector, out: Matrix) -> None:
        """After `terms` for all the columns and one logit: put the derivatives of orders 3 to 5 in those rows."""

    @method
    def constant(self, y: float, weight: float) -> float:
        """The negative log-likelihood of a row, less its loss. The weight is 1 unless the family takes weights."""
        return 0.0


class ScalarLoss(Loss):
    """A `Loss` with one linear predictor, written for one row in plain scalar code: override `at`.

    Parameters
    ----------
    spread : float
        A positive bound on |psi'''| / psi'', for every z and y.

    Examples
    --------
    >>> class Cosh(ScalarLoss):
    ...     @method
    ...     def at(self, z: float, y: float) -> tuple[float, float, float]:
    ...         return math.cosh(z - y), math.sinh(z - y), math.cosh(z - y)
    >>> Cosh(spread=1.0).at(2.0, 2.0)
    (1.0, 0.0, 1.0)
    """

    def __init__(self, spread: float) -> None:
        super().__init__(_checks.scale("spread", spread))

    @method
    def at(self, z: float, y: float) -> tuple[float, float, float]:
        """psi, psi' and psi'' at the linear predictor z, for the outcome y."""
        return math.nan, math.nan, math.nan

    @method
    def terms(self, z: Matrix, y: Vector, count: Vector, length: int, out: Matrix) -> None:
        for s in range((length + WIDTH - 1) // WIDTH * WIDTH):
            value, slope, curvature = self.at(z[0, s], y[s]) if count[s] else (0.0, 0.0, 0.0)
            out[0, s], out[1, s], out[2, s] = count[s] * value, count[s] * slope, count[s] * curvature


class Sampler(State):
    """A family's outcomes, given one arm's linear predictors z, of shape (logits,). Override all three methods.

    Examples
    --------
    >>> import fastcs, numpy
    >>> fastcs.Logistic().sampler().reward(numpy.zeros(1))
    0.5
    """

    @method
    def reward(self, z: Vector) -> float:
        """The mean reward. With one logit, it increases with z."""
        return z[0]

    @method
    def slope(self, z: Vector) -> float:
        """mu'(z), whose inverse the problem constants bound; for several logits, the least eigenvalue."""
        return 1.0

    @method
    def draw(self, z: Vector, u: float, v: float) -> float:
        """An outcome, from two independent uniform numbers in (0, 1)."""
        return z[0]
