"""The likelihood-ratio set of OFUGLB (Lee, Yun and Jun), from a uniform prior on the ball."""

import math
from dataclasses import dataclass

import numpy as np

from fastcs._math.linalg import add_outer, combine, dot
from fastcs._numba import Matrix, Schema, Vector, kernel, method
from fastcs._numba.lanes import WIDTH, largest, load, splat, zeros
from fastcs.components.observation import Observation
from fastcs.components.threshold import Threshold
from fastcs.families import Family, Gaussian, Logistic, Multinomial, Poisson
from fastcs.rules.base import Rule, has_known_sigma


@kernel
def radius(p: int, S: float, log_lipschitz: float, A: float) -> float:
    """A + p log max(e, 2 e S Lip/p), for p parameters and a loss that is Lip-Lipschitz on the ball."""
    return A + p * (1 + max(0.0, math.log(2 * S / p) + log_lipschitz))


@kernel
def logistic_log_lipschitz(n: int, S: float) -> float:
    return math.log((1 + S / 2) * n)


@dataclass(frozen=True)
class OFUGLB(Rule):
    """The parameters in the ball whose loss is within a radius of the least that grows with its Lipschitz constant."""

    needs_norm_bound = True

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return isinstance(family, Logistic | Multinomial | Poisson) or has_known_sigma(family)

    def needs_unit_rows(self, family: Family) -> bool:
        return isinstance(family, Logistic)

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        assert norm_bound is not None
        state: _OFUGLB
        if isinstance(family, Gaussian):
            state = _Gaussian()
            state.gram, state.moment, state.weight = zeros(dim, dim), zeros(dim), family.curvature or 0.0
        elif isinstance(family, Poisson):
            state = _Poisson()
            state.log_means, state.moment, state.weight = -math.inf, zeros(dim), 1 / family.phi
        else:
            state = _Logistic() if isinstance(family, Logistic) else _Multinomial()
        state.size, state.norm_bound, state.absolute = family.logits * dim, norm_bound, -math.inf
        return state


class _OFUGLB(Threshold):
    size: int
    norm_bound: float

    @method
    def log_lipschitz(self, n: int) -> float:
        """The logarithm of a bound on the loss's gradient within the ball. The Poisson bound itself could overflow."""
        return math.inf

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.relative = radius(self.size, self.norm_bound, self.log_lipschitz(n), confidence)


class _Logistic(_OFUGLB):
    @method
    def log_lipschitz(self, n: int) -> float:
        return logistic_log_lipschitz(n, self.norm_bound)


class _Multinomial(_OFUGLB):
    norms: float  # sum |x|

    def schema(self) -> Schema:
        return self.scalars(norms="norms")

    @method
    def observe(self, seen: Observation) -> None:
        self.norms += math.sqrt(dot(seen.x, seen.x))

    @method
    def log_lipschitz(self, n: int) -> float:
        return math.log(math.sqrt(2) * self.norms)


class _Poisson(_OFUGLB):
    log_means: float  # log sum |x| exp(S |x|)
    moment: Vector  # sum y x
    weight: float  # 1/dispersion

    def schema(self) -> Schema:
        return self.scalars(log_means="log_means") | {"moment": self.moment[: self.size]}

    @method
    def observe(self, seen: Observation) -> None:
        x, y = seen.x, seen.y
        norm = math.sqrt(dot(x, x))
        self.log_means = np.logaddexp(self.log_means, math.log(norm) + self.norm_bound * norm)
        combine(self.moment, 1.0, self.moment, y, x)

    @method
    def log_lipschitz(self, n: int) -> float:
        return math.log(self.weight) + np.logaddexp(self.log_means, math.log(dot(self.moment, self.moment)) / 2)


class _Gaussian(_OFUGLB):
    gram: Matrix
    moment: Vector  # sum y x
    weight: float  # 1/sigma^2

    def schema(self) -> Schema:
        return {"gram": self.gram[:, : self.size], "moment": self.moment[: self.size]}

    @method
    def observe(self, seen: Observation) -> None:
        add_outer(self.gram, 1.0, seen.x)
        combine(self.moment, 1.0, self.moment, seen.y, seen.x)

    @method
    def log_lipschitz(self, n: int) -> float:
        # The trace and the largest absolute column sum each bound G's largest eigenvalue, at no more than d^2.
        gram, trace, column, moment = self.gram, 0.0, 0.0, 0.0
        for j in range(0, gram.shape[1], WIDTH):
            sums = splat(0.0)
            for i in range(len(gram)):
                sums += abs(load(gram, i, j))
            column = max(column, largest(sums))
        for i in range(len(gram)):
            trace += gram[i, i]
            moment = math.hypot(moment, self.moment[i])
        return math.log(self.weight) + math.log(self.norm_bound * min(trace, column) + moment)
