"""A family's compiled side: its loss, and its source of outcomes.

A loss leaves out a term that depends on the outcome alone: none for the logistic and multinomial families; for the
Poisson, and the Gaussian with known sigma, the negative log-likelihood of the outcome under a mean equal to itself.
"""

from fastcs._numba import Matrix, State, Vector, method


class Loss(State):
    """A family's likelihood, across lanes of rows or of parameters."""

    logits: int  # linear predictors per row: classes - 1, or else 1
    spread: float  # along a step, psi'' changes by at most a factor exp(spread |change in the logits|)

    @property
    def has_higher(self) -> bool:
        """Whether it offers `higher`. If not, it gets no Taylor model, and every step reads the rows."""
        return type(self).higher is not Loss.higher

    @method
    def terms(self, z: Matrix, y: Vector, count: Vector, length: int, out: Matrix) -> None:
        """For the first `length` columns of logits z, each seen `count` times with outcome y, fill the rows of `out`.

        Row 0 is the loss. Its derivatives in the logits follow, then the lower triangle of its second derivatives.
        """

    @method
    def higher(self, y: Vector, count: Vector, out: Matrix) -> None:
        """After `terms` for all the columns and one logit: put the derivatives of orders 3 to 5 in those rows."""

    @method
    def constant(self, y: float) -> float:
        """The negative log-likelihood of an outcome, less its loss."""
        return 0.0


class Sampler(State):
    """A family's outcomes, given one arm's logits z."""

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
