"""GLB-OMD: optimism around an online mirror descent estimate."""

import math
from typing import Any

from fastcs import _checks
from fastcs._loss.row import row_loss
from fastcs._math.regression import regress
from fastcs._numba import method
from fastcs.components.observation import Observation
from fastcs.families import Family, Gaussian, Logistic, Poisson
from fastcs.policies._parts.arguments import common, multiplier
from fastcs.policies.base import Policy
from fastcs.policies.baselines._model import curvatures, served
from fastcs.policies.baselines._online import OnlineOptimist


class GLBOMD(Policy):
    """GLB-OMD (Zhang, Xu, Zhao and Sugiyama). Assumes |x| <= 1, and keeps no rows.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance of failure for which the radius is computed.
    family : Family
        Logistic, Poisson, or Gaussian with its `sigma`.
    ridge : float, optional
        The matrix starts as this times the identity. The default is the least that the paper's theorem allows, and a
        smaller one voids the guarantee. For the Gaussian family any will do, and the default is 1/S^2.
    radius_scale : float
        Multiplies the set's squared width. Below 1 it voids the guarantee.

    Examples
    --------
    >>> policy = GLBOMD(dim=2, norm_bound=3)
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
        ridge: float | None = None,
        radius_scale: float = 1.0,
    ) -> None:
        settings = common(family, dim, norm_bound, delta) | served("GLBOMD", family, Logistic, Poisson, Gaussian)
        S, R = settings["norm_bound"], family.loss().spread
        eta, L = 1 + R * S, family.curvature or curvatures(family, S)[1]
        least = max(14 * settings["dim"] * eta * R**2, 6 * eta * R * S * L)
        ridge = _checks.number("ridge", (least or S**-2) if ridge is None else ridge, 1e-130, 1e130)
        settings |= dict(ridge=ridge, radius_scale=multiplier(radius_scale))
        super().__init__(family, _Agent(eta, L / ridge, **settings), settings)
        self.proven = radius_scale >= 1 and ridge >= least


class _Agent(OnlineOptimist):
    eta: float
    ridge: float
    rate: float  # the largest curvature, over the ridge

    def __init__(self, eta: float, rate: float, **settings: Any) -> None:
        super().__init__(**settings)
        self.eta, self.rate, self.ridge = eta, rate, settings["ridge"]

    @method
    def observe(self, seen: Observation) -> None:
        terms = self.row.terms
        row_loss(self.row, self.centre, seen)
        self.descend(self.centre, seen.x, self.eta * terms[1, 0], self.eta * terms[2, 0])
        row_loss(self.row, self.centre, seen)
        regress(self.design, seen.x, 0.0, terms[2, 0])
        self.n += 1

    @method
    def radius(self) -> float:
        eta, growth = self.eta, self.dim * math.log1p(self.rate * (self.n + 1))
        square = 4 * self.ridge * self.norm_bound**2 + 2 * eta * self.confidence + (6 * eta**2 + eta) * growth
        return self.radius_scale * square
