"""The default rule: the loss of a Bayesian forecaster, plus log(1/delta)."""

import math
from dataclasses import dataclass

from fastcs._checks import SCALES
from fastcs.components.threshold import Threshold
from fastcs.families import Family
from fastcs.rules.base import Rule


def prior_scale(p: int, S: float) -> float:
    """The standard deviation of each of p parameters that are uniform on the ball of radius S."""
    return min(max(S / math.sqrt(p + 2), SCALES[0]), SCALES[1])


@dataclass(frozen=True)
class Mixture(Rule):
    """The default rule, which needs no norm bound and no scaling.

    The set is L(theta) <= sum_t -log q_t(y_t) + log(1/delta), where q_t is the family's Bayesian forecast.

    Examples
    --------
    >>> import fastcs
    >>> cs = fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2, rule=Mixture())
    >>> cs.update([0.6, 0.8], 1)
    >>> cs.contains([0.5, 0.5])
    True
    """

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return family.logits == 1 or family.offers("forecaster")

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        scale = None if norm_bound is None else prior_scale(family.logits * dim, norm_bound)
        return family.forecaster(dim, scale)
