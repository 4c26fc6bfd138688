"""GLM-UCB and LogUCB1: the fitted probability of a logistic arm, plus a bonus."""

import math

from fastcs._math.linalg import dots
from fastcs._math.regression import regress
from fastcs._math.sums import value
from fastcs._math.triangular import log_determinant
from fastcs._numba import Schema, inline, kernel, method
from fastcs._numba.lanes import WIDTH, store
from fastcs.components.agent import Agent, best
from fastcs.components.observation import Observation
from fastcs.families import Logistic
from fastcs.policies._parts.arguments import common, multiplier
from fastcs.policies._parts.posterior import Posterior
from fastcs.policies.base import Policy
from fastcs.policies.baselines._design import Design, logistic, squared_distance, widths
from fastcs.policies.baselines._fit import catch_up, fit_schema, ridge_fit
from fastcs.policies.baselines._model import curvatures
from fastcs.policies.ofulog.radius import ridge


class GLMUCB(Policy):
    """GLM-UCB (Filippi, Cappe, Garivier and Szepesvari), for logistic outcomes. Assumes |x| <= 1.

    As in the public code, the estimate is not projected on the ball, so it is not proven. It refits rarely.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance of failure for which the radius is computed.
    radius_scale : float
        Multiplies the squared bonus.

    Examples
    --------
    >>> policy = GLMUCB(dim=2, norm_bound=3)
    >>> policy.update([[1, 0]] * 100, [1] * 100)
    >>> policy.select([[-1, 0], [1, 0]])
    1
    """

    def __init__(self, *, dim: int, norm_bound: float, delta: float = 0.05, radius_scale: float = 1.0) -> None:
        settings = common(Logistic(), dim, norm_bound, delta)
        settings["radius_scale"] = multiplier(radius_scale)
        super().__init__(Logistic(), _GLM(settings["dim"], **settings), settings)


class LogUCB1(Policy):
    """Logistic-UCB-1 (Faury, Abeille, Calauzenes and Fercoq). Assumes |x| <= 1.

    It follows the authors' code, whose estimate is not projected on the ball, so it is not proven. It refits rarely.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance of failure for which the radius is computed.
    radius_scale : float
        Multiplies the squared bonus.

    Examples
    --------
    >>> policy = LogUCB1(dim=2, norm_bound=3)
    >>> policy.update([[1, 0]] * 100, [1] * 100)
    >>> policy.select([[-1, 0], [1, 0]])
    1
    """

    def __init__(self, *, dim: int, norm_bound: float, delta: float = 0.05, radius_scale: float = 1.0) -> None:
        settings = common(Logistic(), dim, norm_bound, delta)
        settings["radius_scale"] = multiplier(radius_scale)
        super().__init__(Logistic(), _Log(ridge(0, settings["dim"]), **settings), settings)


class _Agent(Agent):
    """The index is mu(x.theta) + bonus |x| in V^-1, with V = dim I + sum x x^T."""

    norm_bound: float
    confidence: float
    radius_scale: float
    kappa: float
    fit: Posterior
    design: Design

    def __init__(self, first_ridge: float, *, dim: int, norm_bound: float, delta: float, radius_scale: float) -> None:
        super().__init__(dim, Logistic().outcomes, 1.0)
        self.norm_bound, self.confidence, self.radius_scale = norm_bound, -math.log(delta), radius_scale
        self.kappa = 1 / curvatures(Logistic(), norm_bound)[0]
        self.fit, self.design = ridge_fit(Logistic(), dim, first_ridge), Design(dim, dim)

    def schema(self) -> Schema:
        return super().schema() | fit_schema(self.fit) | {"design/": self.design}

    @method
    def penalty(self, n: int) -> float:
        """The ridge of a fit to n rows."""
        return self.dim

    @method
    def bonus(self) -> float:
        return 0.0

    @method
    def observe(self, seen: Observation) -> None:
        _refit(self)
        self.fit.learn(seen)
        regress(self.design, seen.x, 0.0, 1.0)
        self.n += 1
        self.fit.due |= self.penalty(self.n) > 1.01 * self.penalty(self.fit.fitted)
        _refit(self)

    @method
    def select(self) -> int:
        _refit(self)
        arms, bonus = self.columns, math.sqrt(self.radius_scale) * self.bonus()
        for s in range(0, self.count, WIDTH):
            store(self.scores, s, logistic(dots(self.fit.mean, arms, s)) + bonus * widths(self.design, arms, s))
        return best(self.scores, self.count, -1)[0]

    @method
    def covers(self) -> bool:
        return squared_distance(self.design, self.truth, self.fit.mean) <= self.radius()

    @method
    def radius(self) -> float:
        """The squared width of the ellipsoid over which the bonus bounds mu, whose slope is at most 1/4."""
        return self.radius_scale * (4 * self.bonus()) ** 2


@inline
def _refit(agent: _Agent) -> None:
    if agent.fit.due:
        agent.fit.prior.usual = agent.penalty(agent.n)
        agent.unsettled += not catch_up(agent.fit)


class _GLM(_Agent):
    @method
    def bonus(self) -> float:
        noise = math.sqrt(2 * self.confidence + value(self.design.log_det))
        return self.kappa / 4 * noise + math.sqrt(self.dim) * self.norm_bound


class _Log(_Agent):
    """The bonus has the ridge of the last refit, as the Hessian does."""

    tails: float  # log(F(2 ridge)/F(ridge)) for the chi-square distribution F,
    tails_at: float  # at this ridge

    @method
    def penalty(self, n: int) -> float:
        return ridge(n, self.dim)

    @method
    def bonus(self) -> float:
        S, d, lam = self.norm_bound, self.dim, self.penalty(self.fit.fitted)
        if lam != self.tails_at:
            self.tails, self.tails_at = math.log(_chi_square(d, 2 * lam) / _chi_square(d, lam)), lam
        root, u = math.sqrt(lam), self.confidence + (log_determinant(self.fit.factor) - d * math.log(lam)) / 2
        gam = min(root / 2 + 2 * (u + self.tails) / root, 1 + u + self.tails)
        return math.sqrt(self.kappa) / 4 * min(math.sqrt(1 + 2 * S) * gam, gam + gam * gam / root) + root * S


@kernel
def _chi_square(degrees: int, x: float) -> float:
    """The distribution function, by the series of the incomplete gamma function."""
    result = 0.0
    for k in range(int(x) + 50):
        result += math.exp((degrees / 2 + k) * math.log(x / 2) - x / 2 - math.lgamma(degrees / 2 + k + 1))
    return result
