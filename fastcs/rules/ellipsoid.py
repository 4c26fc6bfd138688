"""What the three ellipsoids around the ridge estimate share."""

import math

from fastcs._math.regression import Regression, regress
from fastcs._numba import Schema, method
from fastcs.components.observation import Observation
from fastcs.components.threshold import Threshold
from fastcs.families import Family, Gaussian
from fastcs.rules.base import Rule


class EllipsoidRule(Rule):
    """A rule for the Gaussian family whose loss includes a ridge. The norm bound enters its radius and cuts nothing."""

    needs_norm_bound = True
    cut_by_ball = False

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return isinstance(family, Gaussian) and family.sigma is not None


def known_sigma(family: Family) -> float:
    assert isinstance(family, Gaussian) and family.sigma is not None
    return family.sigma


class Ellipsoid(Threshold):
    """The set |theta - estimate|^2 <= 2 relative, in the norm of G/sigma^2 + penalty I."""

    options = "weights", "offset"
    fit: Regression
    sigma: float
    norm_bound: float

    def __init__(self, dim: int, sigma: float, norm_bound: float | None, penalty: float) -> None:
        assert norm_bound is not None
        self.fit = Regression(dim, penalty * sigma**2)
        self.sigma, self.norm_bound, self.penalty, self.absolute = sigma, norm_bound, penalty, -math.inf

    def schema(self) -> Schema:
        return {"fit/": self.fit}

    @method
    def observe(self, seen: Observation) -> None:
        regress(self.fit, seen.x, seen.y - seen.offset, seen.weight)
