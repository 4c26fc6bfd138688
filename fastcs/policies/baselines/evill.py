"""EVILL: greedy play for the minimiser of a linearly perturbed loss."""

import math

import numpy as np

from fastcs import _checks
from fastcs._loss.history import History
from fastcs._loss.quadratic import Quadratic
from fastcs._math.linalg import apply, combine, copy, dot, project
from fastcs._math.random import Random, normals
from fastcs._math.tolerances import ROUNDING
from fastcs._math.triangular import unwhiten
from fastcs._numba import Schema, Vector, inline, method
from fastcs._numba.lanes import zeros
from fastcs._solvers.problem import EXACT, Problem
from fastcs._solvers.solver import UNSETTLED, Solver
from fastcs.components.agent import Agent, best
from fastcs.components.observation import Observation
from fastcs.families import Family, Gaussian, Logistic, Poisson
from fastcs.policies._parts.arguments import multiplier, unbounded
from fastcs.policies._parts.evidence import Evidence, Rows
from fastcs.policies._parts.posterior import Posterior
from fastcs.policies.base import Policy
from fastcs.policies.baselines._fit import catch_up, fit_schema, ridge_fit
from fastcs.policies.baselines._model import served

_GAP = 1e-4  # nats between the perturbed loss at the parameter played and its least


class EVILL(Policy):
    """EVILL (Janz, Liu, Ayoub and Szepesvari), with a ridge of 1 and no warm-up. Assumes |x| <= 1. It is not proven.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound, delta
        Not used. Every named policy takes them.
    family : Family
        Logistic, Poisson, or Gaussian with its `sigma`.
    exact_rows : int
        While it holds at most this many distinct rows, each round reads them all to minimise the perturbed loss. Later
        rounds take only the first Newton step, which is a draw from the Laplace approximation.
    radius_scale : float
        Multiplies the covariance of the perturbation.
    seed : int
        Of the perturbations.

    Examples
    --------
    >>> policy = EVILL(dim=2, norm_bound=3)
    >>> policy.update([[1, 0]] * 100, [1] * 100)
    >>> policy.select([[-1, 0], [1, 0]])
    1
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float | None = None,
        delta: float = 0.05,
        family: Family = Logistic(),
        exact_rows: int = 1024,
        radius_scale: float = 1.0,
        seed: int = 0,
    ) -> None:
        settings = unbounded(family, dim, norm_bound, delta) | served("EVILL", family, Logistic, Poisson, Gaussian)
        own = _checks.count("exact_rows", exact_rows, 0), multiplier(radius_scale), _checks.seed(seed)
        settings |= dict(zip(("exact_rows", "radius_scale", "seed"), own, strict=True))
        super().__init__(family, _Agent(family, settings["dim"], *own), settings)


class _Perturbed(Problem):
    """The loss of the rows, plus |theta|^2 / 2 + W.theta."""

    rows: Evidence
    W: Vector

    def __init__(self, rows: Evidence, dim: int) -> None:
        super().__init__(dim, math.inf)
        self.rows, self.W, self.reach, self.least = rows, zeros(dim), 1.0, -math.inf

    @method
    def evaluate(self, model: Quadratic, source: int, level: float, tolerance: float) -> None:
        self.rows.measure(model)
        ridged, shift = model.value + dot(model.point, model.point) / 2, dot(self.W, model.point)
        model.value, model.rounding = ridged + shift, ROUNDING * (1 + ridged + abs(shift))
        combine(model.gradient, 1.0, model.gradient, 1.0, model.point)
        combine(model.gradient, 1.0, model.gradient, 1.0, self.W)
        for i in range(len(model.hessian)):
            model.hessian[i, i] += 1.0


class _Agent(Agent):
    """The paper's W sums a normal term for each row. Its covariance is the ridged Hessian R^T R, so W = R^T z."""

    fit: Posterior
    exact_rows: int  # -1 for a quadratic loss, whose first Newton step is exact and which has no `history`
    history: History
    problem: _Perturbed
    solver: Solver
    rng: Random
    spread: float
    theta: Vector

    def __init__(self, family: Family, dim: int, exact_rows: int, radius_scale: float, seed: int) -> None:
        super().__init__(dim, family.outcomes, 1.0)
        self.fit, self.theta, self.exact_rows = ridge_fit(family, dim, 1.0), zeros(dim), -1
        self.rng, self.spread = Random(np.random.SeedSequence(seed)), math.sqrt(radius_scale)
        if isinstance(rows := self.fit.evidence, Rows):
            self.exact_rows, self.history, self.problem = exact_rows, rows.record.history, _Perturbed(rows, dim)
            self.solver = Solver(self.problem)

    def schema(self) -> Schema:
        return super().schema() | fit_schema(self.fit) | {"random/": self.rng}

    @method
    def observe(self, seen: Observation) -> None:
        self.unsettled += not catch_up(self.fit)
        self.fit.learn(seen)
        self.n += 1
        self.fit.due |= _is_exact(self)
        self.unsettled += not catch_up(self.fit)

    @method
    def perturb(self) -> None:
        """Set `theta` to the minimiser for a new W. The random numbers are spent only if that is not interrupted."""
        self.unsettled += not catch_up(self.fit)
        theta, factor, before = self.theta, self.fit.factor, self.rng.counter
        normals(self.rng, theta, self.dim)
        after, self.rng.counter = self.rng.counter, before
        combine(theta, self.spread, theta, 0.0, theta)
        if _is_exact(self):
            apply(self.problem.W, factor, theta)
            for j in range(self.dim, len(theta)):  # the factor has a column past its square
                self.problem.W[j] = 0.0
        unwhiten(theta, factor, theta)
        combine(theta, 1.0, self.fit.mean, -1.0, theta)
        if _is_exact(self):
            self.solver.restart(theta)
            self.unsettled += self.solver.minimise(theta, EXACT, _GAP, False) == UNSETTLED
            copy(theta, self.solver.inner)
        self.rng.counter = after

    @method
    def select(self) -> int:
        self.perturb()
        project(self.scores, self.columns, self.theta, 0, self.dim, self.count)
        return best(self.scores, self.count, -1)[0]

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        self.perturb()
        combine(out, 1 / math.sqrt(dot(self.theta, self.theta)), self.theta, 0.0, self.theta)


@inline
def _is_exact(agent: _Agent) -> bool:
    return agent.exact_rows >= 0 and agent.history.size <= agent.exact_rows
