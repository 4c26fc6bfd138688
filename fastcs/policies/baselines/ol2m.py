"""OL2M: optimism around an online Newton estimate, for logistic arms."""

import math
from typing import Any

from fastcs._loss.row import row_loss
from fastcs._math.regression import regress
from fastcs._math.sums import value
from fastcs._numba import method
from fastcs.components.observation import Observation
from fastcs.families import Logistic
from fastcs.policies._parts.arguments import common, multiplier
from fastcs.policies.base import Policy
from fastcs.policies.baselines._model import curvatures
from fastcs.policies.baselines._online import OnlineOptimist


class OL2M(Policy):
    """OL2M (Zhang, Yang, Jin, Xiao and Zhou), for logistic outcomes. Assumes |x| <= 1, and keeps no rows.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance of failure for which the radius is computed.
    radius_scale : float
        Multiplies the set's squared width. Below 1 it voids the guarantee.

    Examples
    --------
    >>> policy = OL2M(dim=2, norm_bound=3)
    >>> policy.update([[1, 0]] * 100, [1] * 100)
    >>> policy.select([[-1, 0], [1, 0]])
    1
    """

    def __init__(self, *, dim: int, norm_bound: float, delta: float = 0.05, radius_scale: float = 1.0) -> None:
        settings = common(Logistic(), dim, norm_bound, delta) | dict(radius_scale=multiplier(radius_scale))
        super().__init__(Logistic(), _Agent(**settings), settings)
        self.proven = radius_scale >= 1


class _Agent(OnlineOptimist):
    beta: float  # 1/(2 (1 + e^S))

    def __init__(self, **settings: Any) -> None:
        super().__init__(family=Logistic(), ridge=settings["dim"], **settings)
        self.beta = curvatures(Logistic(), self.norm_bound)[0] * (1 + math.exp(-self.norm_bound)) / 2

    @method
    def observe(self, seen: Observation) -> None:
        row_loss(self.row, self.centre, seen)
        self.descend(self.centre, seen.x, self.row.terms[1, 0], self.beta / 2)
        regress(self.design, seen.x, 0.0, self.beta / 2)
        self.n += 1

    @method
    def radius(self) -> float:
        S, beta, t = self.norm_bound, self.beta, max(self.n, 2.0)
        tau = math.log(2 * math.ceil(2 * math.log2(t)) * t * t) + self.confidence
        square = 8 * S + self.dim * S * S + (8 / beta + 16 * S / 3) * tau + 2 / beta * value(self.design.log_det)
        return self.radius_scale * square
