"""The default rule: the loss of a Bayesian forecaster, plus log(1/delta)."""

import math
from dataclasses import dataclass

from fastcs._checks import SCALES
from fastcs.components.threshold import Threshold
from fastcs.families import Family, Gaussian, Logistic, Multinomial, Poisson
from fastcs.families._forecasters.gaussian import FlatPrior, NormalPrior, UnknownSigma
from fastcs.families._forecasters.logistic import LogisticFilter
from fastcs.families._forecasters.multinomial import MultinomialFilter
from fastcs.families._forecasters.poisson import PoissonFilter
from fastcs.rules.base import Rule


def prior_scale(p: int, S: float) -> float:
    """The standard deviation of each of p parameters that are uniform on the ball of radius S."""
    return min(max(S / math.sqrt(p + 2), SCALES[0]), SCALES[1])


@dataclass(frozen=True)
class Mixture(Rule):
    """The parameters whose loss is within log(1/delta) of a Bayesian forecaster's. Needs no bound and no scaling."""

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return isinstance(family, Gaussian | Logistic | Multinomial | Poisson)

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        scale = None if norm_bound is None else prior_scale(family.logits * dim, norm_bound)
        if isinstance(family, Logistic):
            return LogisticFilter(dim, 1, scale)
        if isinstance(family, Poisson):
            return PoissonFilter(dim, family.dispersion, scale)
        if isinstance(family, Multinomial):
            return MultinomialFilter(dim, family.logits, scale)
        assert isinstance(family, Gaussian)
        if family.sigma is None:
            return UnknownSigma(dim)
        return FlatPrior(dim, family.sigma**-2) if scale is None else NormalPrior(dim, family.sigma, scale)
