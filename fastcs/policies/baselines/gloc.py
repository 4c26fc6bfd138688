"""GLOC: a confidence ellipsoid from the regret of online Newton steps."""

import math
from typing import Any

from fastcs._loss.row import row_loss
from fastcs._math.linalg import dot
from fastcs._math.regression import regress
from fastcs._math.sums import value
from fastcs._math.triangular import unwhiten
from fastcs._numba import Schema, Vector, method
from fastcs._numba.lanes import zeros
from fastcs.components.observation import Observation
from fastcs.families import Family, Gaussian, Logistic
from fastcs.policies._parts.arguments import common, multiplier
from fastcs.policies.base import Policy
from fastcs.policies.baselines._model import curvatures, served
from fastcs.policies.baselines._online import OnlineOptimist


class GLOC(Policy):
    """GLOC (Jun, Bhargava, Nowak and Willett), with online Newton steps. Assumes |x| <= 1, and keeps no rows.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance of failure for which the radius is computed.
    family : Family
        Logistic, or Gaussian with its `sigma`: the noise must be sub-Gaussian.
    radius_scale : float
        Multiplies the set's squared width. Below 1 it voids the guarantee.

    Examples
    --------
    >>> policy = GLOC(dim=2, norm_bound=3)
    >>> policy.update([[1, 0]] * 100, [1] * 100)
    >>> policy.select([[-1, 0], [1, 0]])
    1
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float,
        delta: float = 0.05,
        family: Family = Logistic(),
        radius_scale: float = 1.0,
    ) -> None:
        settings = common(family, dim, norm_bound, delta) | served("GLOC", family, Logistic, Gaussian)
        settings["radius_scale"] = multiplier(radius_scale)
        super().__init__(family, _Agent(**settings), settings)
        self.proven = radius_scale >= 1


class _Agent(OnlineOptimist):
    """The centre is the ridge fit to the learner's predictions. The loss is the family's, not the paper's multiple."""

    flattest: float  # the loss's least curvature
    noise: float  # the sub-Gaussian variance, over the square of the mean's least slope
    learner: Vector
    regret: float  # a bound on the learner's, over `flattest`

    def __init__(self, **settings: Any) -> None:
        super().__init__(ridge=settings["dim"], **settings)
        self.flattest, steepest = curvatures(settings["family"], self.norm_bound)
        self.noise, self.learner = steepest / self.flattest**2, zeros(self.dim)
        self.regret = 2 * self.dim * self.norm_bound**2

    def schema(self) -> Schema:
        return super().schema() | self.scalars(regret="regret") | {"learner": self.learner[: self.dim]}

    @method
    def observe(self, seen: Observation) -> None:
        row_loss(self.row, self.learner, seen)
        prediction, slope, factor = dot(self.learner, seen.x), self.row.terms[1, 0] / self.flattest, self.design.factor
        self.descend(self.learner, seen.x, slope, 1.0)
        self.regret += slope * slope / 2 * (self.step.leverage / (1 + self.step.leverage))
        regress(self.design, seen.x, prediction, 1.0)
        for i in range(self.dim):
            self.centre[i] = factor[i, self.dim]
        unwhiten(self.centre, factor, self.centre)
        self.n += 1

    @method
    def radius(self) -> float:
        """With high probability, alpha bounds the squared errors of the predictions from the true linear predictors."""
        root = math.hypot(math.sqrt(1 + 2 * self.regret) * math.exp(-self.confidence), 2 * self.noise)
        alpha = 1 + 4 * self.regret + 8 * self.noise * (math.log(2 * root) + 2 * self.confidence)
        return self.radius_scale * max(alpha + self.dim * self.norm_bound**2 - value(self.design.squares), 1.0)
