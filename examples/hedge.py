"""A new rule: an equal mixture of the family's forecasters under two priors."""

import math
from dataclasses import dataclass

import numpy as np

from fastcs.components import Observation, Threshold, method
from fastcs.rules import Mixture, Rule


@dataclass(frozen=True)
class Hedge(Rule):
    """Mixes the priors N(0, narrow^2 I) and N(0, wide^2 I). Its forecasts lose at most log 2 more than the better's."""

    narrow: float = 0.5
    wide: float = 5.0

    @classmethod
    def applies_to(cls, family):
        return Mixture.applies_to(family)

    def threshold(self, family, dim, norm_bound):
        state = HedgeThreshold()
        state.first, state.second = family.forecaster(dim, self.narrow), family.forecaster(dim, self.wide)
        return state


class HedgeThreshold(Threshold):
    first: Threshold
    second: Threshold

    @method
    def observe(self, seen: Observation) -> None:
        self.first.observe(seen)
        self.second.observe(seen)

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.first.settle(n, confidence)
        self.second.settle(n, confidence)
        self.absolute = math.log(2) - np.logaddexp(-self.first.absolute, -self.second.absolute)
        self.relative = confidence
        self.widening = max(self.first.widening, self.second.widening)
