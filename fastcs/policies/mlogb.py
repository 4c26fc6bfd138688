"""OFUL-MLogB: optimism around an online mirror descent estimate, for multinomial arms."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._math.linalg import add_outer, combine, copy, dot, fill, form, from_white, invert, to_white
from fastcs._numba import Matrix, Schema, Tensor, Vector, kernel, method
from fastcs._numba.lanes import WIDTH, row, store, zeros
from fastcs._solvers.solver import Solver
from fastcs.components.agent import Agent, best, first_copy
from fastcs.components.observation import Observation
from fastcs.families import Multinomial
from fastcs.policies._parts.arguments import multinomial, multiplier
from fastcs.policies._parts.expansion import Expansion
from fastcs.policies._parts.proximal import Proximal, take_step
from fastcs.policies._parts.softmax import Softmax, covary, first_order, mean_reward, top_eigenvalue
from fastcs.policies.base import Policy


class MLogB(Policy):
    """OFUL-MLogB (Zhang and Sugiyama). Assumes |x| <= 1, and keeps no history.

    Its step size and the order of its radius are recalled, not checked against the paper, so it is not proven. The
    squared radius is radius_scale (sqrt(ridge) S + sqrt(K dim) log(K + 1) log((n + 1)/delta))^2, for K + 1 classes.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    rewards : (classes,) array or dict
        What each class pays, class 0 first; or a dict from the classes' labels to what they pay.
    delta : float
        The chance of failure for which the radius is computed.
    family : Multinomial, optional
        By default, one with a class for each reward.
    ridge : float
        The matrix W, which sums the rows' Hessians, starts as this times the identity.
    radius_scale : float
        Multiplies the set's squared width.

    Examples
    --------
    >>> import fastcs
    >>> policy = fastcs.policies.MLogB(dim=2, norm_bound=1, rewards=[0, 1, 5])
    >>> policy.update([[1, 0]] * 100, [0, 1, 2, 2] * 25)
    >>> policy.select([[1, 0], [0, 1]])  # the second arm is still unknown
    1
    """

    proven = False

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float,
        rewards: ArrayLike,
        delta: float = 0.05,
        family: Multinomial | None = None,
        ridge: float = 1.0,
        radius_scale: float = 1.0,
    ) -> None:
        settings = multinomial(family, dim, norm_bound, delta, rewards)
        settings |= dict(ridge=_checks.number("ridge", ridge, 1e-6, 1e50), radius_scale=multiplier(radius_scale))
        super().__init__(settings["family"], _Agent(**settings), settings)


class _Agent(Agent):
    theta: Vector
    W: Matrix
    eta: float
    start: float  # the radius is start + rate (log(n + 1) + confidence)
    rate: float
    confidence: float
    expansion: Expansion
    step: Proximal
    solver: Solver
    softmax: Softmax
    root: Tensor
    white: Vector
    spare: Vector

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float,
        delta: float,
        family: Multinomial,
        rewards: Sequence[float],
        ridge: float,
        radius_scale: float,
    ) -> None:
        K, size = family.logits, family.logits * dim
        super().__init__(dim, family.outcomes, 1.0, K)
        self.eta, self.confidence = math.log(K + 1) / 2 + norm_bound + 1, -math.log(delta)
        self.start = math.sqrt(radius_scale * ridge) * norm_bound
        self.rate = math.sqrt(radius_scale * size) * math.log(K + 1)
        self.expansion, self.step = Expansion(family.loss(), dim), Proximal(size, norm_bound)
        self.softmax, self.W, self.root = Softmax(dim, rewards), zeros(size, size), zeros(2, size, size)
        self.theta, self.white, self.spare = zeros(3, size)
        self.solver = Solver(self.step)
        np.fill_diagonal(self.W, ridge)

    def schema(self) -> Schema:
        return super().schema() | {"theta": self.theta[: len(self.W)], "W": self.W[:, : len(self.W)]}

    @method
    def observe(self, seen: Observation) -> None:
        expansion, step, theta, moved = self.expansion, self.step, self.theta, self.spare
        expansion.expand(theta, seen)
        fill(step.linear, 0.0)
        for k in range(len(expansion.z)):
            combine(step.linear, 1.0, step.linear, self.eta * expansion.slopes[k], row(expansion.directions, k))
        for i in range(len(self.W)):
            copy(row(step.matrix, i), row(self.W, i))
        _add_hessian(self, step.matrix, self.eta)
        invert(self.root, step.matrix, 0.0, step.metric)
        to_white(self.white, self.root, step.linear)
        from_white(moved, self.root, self.white)
        copy(step.origin, theta)
        combine(moved, 1.0, theta, -1.0, moved)
        if not dot(moved, moved) <= step.ball**2:
            self.unsettled += not take_step(self.solver, step)
            copy(moved, self.solver.inner)
        copy(theta, moved)  # only now, since the steps above may be interrupted
        expansion.expand(theta, seen)
        _add_hessian(self, self.W, 1.0)
        self.n += 1

    @method
    def select(self) -> int:
        softmax, arms, square = self.softmax, self.columns, self.radius()
        invert(self.root, self.W, 0.0, self.step.metric)
        for s in range(0, self.count, WIDTH):
            mean = mean_reward(softmax, self.theta, arms, s)
            covary(softmax, self.root, arms, s)
            index = mean + math.sqrt(square) * first_order(softmax, mean)
            store(self.scores, s, index + 3 * softmax.norm * square * top_eigenvalue(softmax))
        return first_copy(arms, self.dim, best(self.scores, self.count, -1)[0])

    @method
    def covers(self) -> bool:
        combine(self.spare, 1.0, self.truth, -1.0, self.theta)
        return form(self.W, self.spare) <= self.radius()

    @method
    def radius(self) -> float:
        return (self.start + self.rate * (math.log(self.n + 1) + self.confidence)) ** 2


@kernel
def _add_hessian(agent: _Agent, A: Matrix, weight: float) -> None:
    """Add a multiple of the Hessian of the row last expanded."""
    expansion = agent.expansion
    for k in range(len(expansion.z)):
        copy(agent.white, row(expansion.directions, k))
        add_outer(A, weight * expansion.weights[k], agent.white)
