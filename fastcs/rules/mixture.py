"""The default rule: the loss of a Bayesian forecaster, plus log(1/delta)."""

import math
from dataclasses import dataclass

from fastcs.engine.interfaces import Threshold
from fastcs.families import Family, Gaussian, Logistic
from fastcs.forecasters.gaussian import NormalPrior
from fastcs.forecasters.logistic import LogisticFilter
from fastcs.rules.base import Rule


@dataclass(frozen=True)
class Mixture(Rule):
    """The parameters whose loss is within log(1/delta) of a Bayesian forecaster's. Needs no bound and no scaling."""

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return True

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        assert norm_bound is not None
        scale = norm_bound / math.sqrt(family.logits * dim + 2)
        if isinstance(family, Gaussian) and family.sigma is not None:
            return NormalPrior(dim, family.sigma, scale)
        assert isinstance(family, Logistic)
        return LogisticFilter(dim, scale)
