"""What only the environment knows: each arm's logits, the best arm, and the problem constants."""

import math

import numpy as np

from fastcs._math.elementary import exp
from fastcs._math.linalg import dot, project
from fastcs._numba import Matrix, State, Vector, inline, interpret, method
from fastcs._numba.lanes import WIDTH, Lanes, iota, largest, load, maximum, row, splat, store, total, where, zeros
from fastcs.arms.contexts import Contexts
from fastcs.components.loss import Sampler


class Oracle(State):
    """For a family with one logit, whose mean rises with it and whose slope is least at an end of any range."""

    sampler: Sampler
    theta: Matrix  # (logits, dim)
    count: int
    logits: Matrix  # of the arms on offer, one a column
    z: Vector  # the logits of one arm
    lowest: float  # of the logits offered so far
    highest: float
    square: float  # the largest squared norm offered so far
    slopes: float  # the sum of the best arms' slopes
    checksum: float  # of the arms on offer: the sum of their first logits and squared norms

    def __init__(self, sampler: Sampler, theta: np.ndarray) -> None:
        self.sampler, self.theta, self.z = sampler, zeros(*theta.shape), zeros(len(theta))
        self.theta[:, : theta.shape[1]] = theta
        self.lowest, self.highest, self.logits = math.inf, -math.inf, zeros(len(theta), WIDTH)

    def make_room(self) -> None:
        self.logits = zeros(len(self.theta), self.count)

    @method
    def survey(self, columns: Matrix, count: int) -> float:
        """Take note of the arms on offer, and return the best mean reward."""
        _find_logits(self, columns, count)
        top = depth = splat(-math.inf)
        square = sums = splat(0.0)
        for s in range(0, count, WIDTH):
            real, logit = iota() < count - s, load(self.logits, 0, s)
            top = where(real, maximum(top, logit), top)
            depth = where(real, maximum(depth, -logit), depth)
            squares = _squares(columns, s)
            square = where(real, maximum(square, squares), square)
            sums += where(real, logit + squares, 0.0)
        self.checksum = total(sums)
        return _note(self, -largest(depth), largest(top), largest(square))

    @method
    def survey_sphere(self) -> float:
        """`survey` for the unit ball or sphere."""
        norm = math.sqrt(dot(row(self.theta, 0), row(self.theta, 0)))
        return _note(self, -norm, norm, 1.0)

    def least_slope(self) -> float:
        """Over all arms offered so far."""
        return min(self.sampler.slope(np.array([z])) for z in (self.lowest, self.highest))

    def flattest(self, radius: float) -> float:
        """The least slope over all logits of norm at most `radius`."""
        return min(self.sampler.slope(np.array([z])) for z in (-radius, radius))


@inline
def _find_logits(oracle: Oracle, columns: Matrix, count: int) -> None:
    if count > oracle.logits.shape[1]:
        oracle.count = count
        interpret(oracle, "make_room")
    for k in range(len(oracle.theta)):
        project(row(oracle.logits, k), columns, row(oracle.theta, k), 0, len(columns), count)


@inline
def _squares(columns: Matrix, s: int) -> Lanes:
    result = splat(0.0)
    for j in range(len(columns)):
        result += load(columns, j, s) * load(columns, j, s)
    return result


@inline
def _note(oracle: Oracle, lowest: float, highest: float, square: float) -> float:
    oracle.lowest, oracle.highest = min(oracle.lowest, lowest), max(oracle.highest, highest)
    oracle.square, oracle.z[0] = max(oracle.square, square), highest
    oracle.slopes += oracle.sampler.slope(oracle.z)
    return oracle.sampler.reward(oracle.z)


@inline
def pick(oracle: Oracle, arm: int) -> None:
    """Set `z` to an arm's logits: the very numbers that `survey` ranked, so the best arm has no regret at all."""
    for k in range(len(oracle.logits)):
        oracle.z[k] = oracle.logits[k, arm]


class SoftmaxOracle(Oracle):
    """For the multinomial family, where the slope is the least eigenvalue of diag(p) - p p^T."""

    rewards: Vector
    means: Vector  # scratch, one per lane
    excess: Vector
    least: float  # of the slopes offered so far

    def __init__(self, sampler: Sampler, theta: np.ndarray, rewards: np.ndarray) -> None:
        super().__init__(sampler, theta)
        self.rewards, self.means, self.excess, self.least = rewards.copy(), zeros(WIDTH), zeros(WIDTH), 1.0

    @method
    def survey(self, columns: Matrix, count: int) -> float:
        _find_logits(self, columns, count)
        K, logits, best, leader = len(self.theta), self.logits, -math.inf, 0
        sums = splat(0.0)
        for s in range(0, count, WIDTH):
            top = splat(0.0)
            for k in range(K):
                top = maximum(top, load(logits, k, s))
            mass = base = exp(-top)
            mean = base * self.rewards[0]
            for k in range(K):
                weight = exp(load(logits, k, s) - top)
                mass, mean = mass + weight, mean + weight * self.rewards[k + 1]
            # An arm's slope is below t only if t sum p/(p - t) > p_0 or some p <= t. Few arms set a new record, so
            # this spares the others the search for their root.
            t, excess = self.least * mass, -base
            for k in range(K):
                weight = exp(load(logits, k, s) - top)
                excess += where(weight > t, t * weight / (weight - t), math.inf)
            store(self.means, 0, mean / mass)
            store(self.excess, 0, excess)
            real, squares = iota() < count - s, _squares(columns, s)
            self.square = max(self.square, largest(where(real, squares, 0.0)))
            sums += where(real, load(logits, 0, s) + squares, 0.0)
            for lane in range(min(WIDTH, count - s)):
                if self.means[lane] > best:
                    best, leader = self.means[lane], s + lane
                if self.excess[lane] > 0:
                    pick(self, s + lane)
                    self.least = min(self.least, self.sampler.slope(self.z))
        self.checksum = total(sums)
        pick(self, leader)
        self.slopes += self.sampler.slope(self.z)
        return self.sampler.reward(self.z)

    def least_slope(self) -> float:
        return self.least

    def flattest(self, radius: float) -> float:
        """The best of local searches from the three kinds of minimum: equal logits, one alone, and two opposed."""
        from scipy.optimize import minimize

        def log_slope(z: np.ndarray) -> float:
            return math.log(max(self.sampler.slope(z * (radius / np.linalg.norm(z))), 5e-324))

        one, other = np.eye(2, len(self.theta))
        return math.exp(min(minimize(log_slope, z).fun for z in (np.ones_like(one), one, other - one)))


class LabelOracle(Oracle):
    """For a classification table. An action's logit is its reward, 1 or 0, which the plain sampler hands on."""

    contexts: Contexts
    right: int  # that of the row on offer

    def __init__(self, contexts: Contexts) -> None:
        super().__init__(Sampler(), np.zeros((1, 1)))
        self.contexts, self.logits, self.slopes = contexts, zeros(1, contexts.actions), math.nan

    @method
    def survey(self, columns: Matrix, count: int) -> float:
        self.logits[0, self.right] = 0.0
        self.right = self.contexts.codes[self.contexts.current]
        self.logits[0, self.right] = 1.0
        return 1.0

    def least_slope(self) -> float:
        return math.nan

    def flattest(self, radius: float) -> float:
        return math.nan
