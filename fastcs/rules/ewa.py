"""The likelihood set that the regret of exponential weights gives (Clerico, Flynn, Kotlowski and Neu)."""

import math
from dataclasses import dataclass

from fastcs._math.regression import Regression, regress
from fastcs._math.sums import value
from fastcs._numba import Schema, kernel, method
from fastcs.components.observation import Observation
from fastcs.components.threshold import Threshold
from fastcs.families import Family
from fastcs.rules.base import Rule, check_scale


@kernel
def radius(log_det: float, K: int, A: float) -> float:
    """The level less min_c [L(c) + |c|^2/(2 g^2)], for K logits and log_det = log det(I + g^2 M G)."""
    return K * log_det / 2 + A


@dataclass(frozen=True)
class EWA(Rule):
    """Bounds the loss of Bayesian forecasts from the prior N(0, g^2 I). Needs a bounded curvature M.

    The level is min_c [L(c) + |c|^2/(2 g^2)] + logits log det(I + g^2 M G)/2 + log(1/delta), with G = sum x x^T.

    Parameters
    ----------
    prior_scale : float
        The prior's standard deviation g, for each coefficient.

    Examples
    --------
    >>> import fastcs
    >>> cs = fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2, rule=EWA(2.0))
    >>> cs.update([0.6, 0.8], 1)
    >>> cs.contains([0.5, 0.5])
    True
    """

    prior_scale: float = 1.0

    def __post_init__(self) -> None:
        check_scale(self, "prior_scale")

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return family.curvature is not None

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        if family.quadratic:  # here the bound is the forecasts' loss exactly
            return family.forecaster(dim, self.prior_scale)
        assert family.curvature is not None
        state = _EWA()
        state.ridge, state.logits, state.absolute = self.prior_scale**-2, family.logits, -math.inf
        state.fit = Regression(dim, state.ridge / family.curvature)
        return state


class _EWA(Threshold):
    options = "whole weights", "offset"
    fit: Regression
    logits: int

    def schema(self) -> Schema:
        return {"fit/": self.fit}

    @method
    def observe(self, seen: Observation) -> None:
        regress(self.fit, seen.x, 0.0, seen.weight)

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.ridged, self.relative = radius(value(self.fit.log_det), self.logits, confidence), confidence
