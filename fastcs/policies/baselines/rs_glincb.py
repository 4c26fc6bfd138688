"""RS-GLinCB: a warm-up, and then optimism from an estimate that rarely changes."""

import math

from fastcs import _checks
from fastcs._loss.row import Row, row_loss
from fastcs._math.linalg import copy, dots
from fastcs._math.regression import regress
from fastcs._math.sums import value
from fastcs._numba import Schema, Vector, inline, method
from fastcs._numba.lanes import WIDTH, flat, load, store, where, zeros
from fastcs.components.agent import Agent, best
from fastcs.components.observation import Observation
from fastcs.families import Logistic
from fastcs.policies._parts.arguments import common, multiplier
from fastcs.policies._parts.cholesky import solve_transposed
from fastcs.policies._parts.fits import Mode
from fastcs.policies._parts.posterior import Posterior
from fastcs.policies.base import Policy
from fastcs.policies.baselines._design import Design, bounds, squared_distance, widths
from fastcs.policies.baselines._fit import catch_up, fit_schema, ridge_fit
from fastcs.policies.baselines._model import curvatures


class RSGLinCB(Policy):
    """RS-GLinCB (Sawarni, Das, Barman and Sinha), for logistic outcomes. Assumes |x| <= 1. It is not proven here.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance of failure for which the radius is computed.
    horizon : int
        The number of rounds for which the constants are computed. It may play on beyond them.
    constants : "experiments" or "theory"
        Those that its authors run, or those of their theorem, with which the warm-up outlasts any usual study.
    radius_scale : float
        Multiplies both squared widths, and the length of the warm-up.

    Examples
    --------
    >>> policy = RSGLinCB(dim=2, norm_bound=3)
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
        horizon: int = 10_000,
        constants: str = "experiments",
        radius_scale: float = 1.0,
    ) -> None:
        if not (isinstance(constants, str) and constants in ("experiments", "theory")):
            raise ValueError(f'constants must be "experiments" or "theory", not {constants!r}')
        settings = common(Logistic(), dim, norm_bound, delta)
        settings |= dict(horizon=_checks.count("horizon", horizon), constants=constants)
        settings |= dict(radius_scale=multiplier(radius_scale))
        super().__init__(Logistic(), _Agent(**settings), settings)


class _Agent(Agent):
    """A row belongs to the warm-up if its norm in V^-1 reaches the threshold when its outcome arrives."""

    ridge: float
    threshold: float
    warm_width: float  # gamma sqrt(kappa)
    width: float
    share: float  # of a row's curvature that H gains
    log_ratio: float  # by which det H grows between switches
    warm: Posterior  # theta_o
    V: Design
    rest: Mode  # the other rows
    H: Design
    theta: Vector  # these three are as at the last switch
    last_H: Design
    last_log_det: float
    row: Row
    spare: Vector  # one per arm

    def __init__(
        self, *, dim: int, norm_bound: float, delta: float, horizon: int, constants: str, radius_scale: float
    ) -> None:
        super().__init__(dim, Logistic().outcomes, 1.0)
        S, kappa = norm_bound, 1 / curvatures(Logistic(), norm_bound)[0]
        size = dim * (math.log(max(horizon, 2)) - math.log(delta))
        root = math.sqrt(radius_scale * size)
        if constants == "theory":
            self.ridge, self.warm_width, self.width = size, 25 * S * root * math.sqrt(kappa), 150 * root
            self.threshold, self.share, self.log_ratio = 1 / self.warm_width, 1 / math.e, math.log(2)
        else:
            self.ridge, self.warm_width, self.width = 0.5, S * root * math.sqrt(kappa), 4 * root
            self.threshold, self.share = 10 / (S * math.sqrt(radius_scale * kappa * dim)), 1.0
            self.log_ratio = math.log(1.5)
        self.warm, self.rest = ridge_fit(Logistic(), dim, self.ridge), Mode(Logistic(), dim, S, True)
        self.V, self.H, self.last_H = (Design(dim, self.ridge) for _ in range(3))
        self.theta, self.row = zeros(dim), Row(Logistic().loss(), dim)

    def make_room(self) -> None:
        super().make_room()
        self.spare = zeros(len(self.scores))

    def schema(self) -> Schema:
        last = {"theta": self.theta[: self.dim], "last_factor": self.last_H.factor[:, : self.dim]}
        parts = {"V/": self.V, "H/": self.H, "record/": self.rest.record}
        return super().schema() | self.scalars(last_log_det="last_log_det") | last | fit_schema(self.warm) | parts

    @method
    def observe(self, seen: Observation) -> None:
        _switch(self)
        if math.sqrt(solve_transposed(self.V.error, self.V.factor, seen.x)) >= self.threshold:
            self.warm.learn(seen)
            regress(self.V, seen.x, 0.0, 1.0)
        else:
            self.rest.record.observe(seen)
            row_loss(self.row, self.warm.mean, seen)
            regress(self.H, seen.x, 0.0, self.share * self.row.terms[2, 0])
        self.n += 1
        _switch(self)

    @method
    def select(self) -> int:
        _switch(self)
        arms, count, scores, spare = self.columns, self.count, self.scores, self.spare
        for s in range(0, count, WIDTH):
            store(scores, s, widths(self.V, arms, s))
        choice, widest = best(scores, count, -1)
        if widest >= self.threshold:
            return choice
        for s in range(0, count, WIDTH):
            centre, width = dots(self.warm.mean, arms, s), self.warm_width * load(scores, s)
            store(spare, s, centre - width)
            store(scores, s, centre + width)
        bar = best(spare, count, -1)[1]
        bounds(spare, self.last_H, self.theta, self.width, arms, count)
        for s in range(0, count, WIDTH):
            store(scores, s, where(load(scores, s) >= bar, load(spare, s), -math.inf))
        return best(scores, count, -1)[0]

    @method
    def covers(self) -> bool:
        return squared_distance(self.last_H, self.truth, self.theta) <= self.radius()

    @method
    def radius(self) -> float:
        return self.width**2


@inline
def _switch(agent: _Agent) -> None:
    """Make the refits that are due, as they still are after an attempt that raised."""
    agent.unsettled += not catch_up(agent.warm)
    if value(agent.H.log_det) > agent.last_log_det + agent.log_ratio:
        agent.unsettled += not agent.rest.fit(agent.ridge)
        copy(agent.theta, agent.rest.model.point)
        copy(flat(agent.last_H.factor, 0), flat(agent.H.factor, 0))
        agent.last_log_det = value(agent.H.log_det)
