"""EMK: optimism over a weighted likelihood-ratio set."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from fastcs._loss.gaussian import GaussianStream
from fastcs._loss.history import LikelihoodStream
from fastcs._loss.row import Row, row_loss
from fastcs._math.regression import Regression, regress
from fastcs._math.sums import Sum, add, value
from fastcs._numba import Schema, Vector, inline, method
from fastcs._numba.lanes import zeros
from fastcs._sets.gaussian import GaussianRegion
from fastcs._sets.likelihood import LikelihoodRegion
from fastcs._sets.region import Region
from fastcs.components.observation import Observation
from fastcs.components.threshold import Threshold
from fastcs.families import Family, Gaussian, Logistic, Poisson
from fastcs.families.base import ConfidenceSet
from fastcs.policies._parts.arguments import common
from fastcs.policies._parts.cholesky import solve_transposed
from fastcs.policies._parts.posterior import Posterior
from fastcs.policies.baselines._fit import catch_up, fit_schema, ridge_fit
from fastcs.policies.baselines._model import curvatures, served
from fastcs.policies.baselines._online import Step
from fastcs.policies.optimistic import Optimistic
from fastcs.rules.base import Rule
from fastcs.sequence import ConfidenceSequence

_NEAR = 1e-4  # the forecast's search ends with a step this short in the linear predictor


class EMK(Optimistic):
    """Exact optimism over the set of Emmenegger, Mutny and Krause. Assumes |x| <= 1.

    The set is sum w_t (l_t(theta) - l_t(theta_t)) <= log(1/delta), within the ball. The estimate theta_t and the weight
    w_t <= 1 are fixed before y_t is read, so the set is valid although the estimate refits rarely. `policy.cs` gives
    its intervals and its radius; its `loss` and `estimate` are those of the weighted rows.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance that the set ever excludes the true parameter.
    family : Family
        Logistic, Poisson, or Gaussian with its `sigma`.
    tol : float
        How far the optimistic value of the arm played may fall short of the best.
    radius_scale : float
        Multiplies the set's radius in nats. Below 1 it voids the guarantee.

    Examples
    --------
    >>> policy = EMK(dim=2, norm_bound=3)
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
        family: Family = Logistic(),
        tol: float = 1e-6,
        radius_scale: float = 1.0,
    ) -> None:
        settings = common(family, dim, norm_bound, delta) | served("EMK", family, Logistic, Poisson, Gaussian)
        super().__init__(ConfidenceSequence(**settings, rule=_EMK()), tol=tol, radius_scale=radius_scale)
        self._own_sequence(family=family)


@dataclass(frozen=True)
class _EMK(Rule):
    needs_norm_bound = True

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return family.logits == 1

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> "_Ratio":
        assert norm_bound is not None
        return _Ratio(family, dim, norm_bound)

    def _confidence_set(self, family: Family, dim: int, norm_bound: float | None) -> ConfidenceSet:
        ratio = self.threshold(family, dim, norm_bound)
        stream: _Squares | _Rows
        if isinstance(family, Gaussian):
            stream = squares = _Squares(family.sigma, ratio, dim, family.outcomes)
            new_region: Callable[[], Region] = functools.partial(GaussianRegion, squares)
        else:
            stream = rows = _Rows(family.loss(), ratio, dim, family.outcomes)
            new_region = functools.partial(LikelihoodRegion, rows)
        stream.ratio, stream.norm_limit, stream.ball = ratio, 1.0, ratio.step.problem.ball
        return stream, new_region


class _Ratio(Threshold):
    """theta_t minimises the unweighted loss, |theta|^2, and the loss of x_t with the outcome that 0 predicts."""

    fit: Posterior
    neutral: float  # that outcome
    step: Step
    row: Row
    design: Regression  # I + flattest sum x x^T
    flattest: float
    bias: float  # 2 S^2 times the largest curvature
    white: Vector
    loss: Sum

    def __init__(self, family: Family, dim: int, norm_bound: float) -> None:
        self.flattest, steepest = curvatures(family, norm_bound)
        self.bias, self.neutral = 2 * norm_bound**2 * steepest, float(family.mean(zeros(1))[0])
        self.fit, self.step, self.row = ridge_fit(family, dim, 2.0), Step(dim, norm_bound), Row(family.loss(), dim)
        self.design, self.white, self.loss = Regression(dim, 1.0), zeros(dim), Sum()

    def schema(self) -> Schema:
        return fit_schema(self.fit) | {"design/": self.design, "loss/": self.loss}

    @method
    def forecast(self, x: Vector) -> None:
        """Leave theta_t in the step's `end`. Any would keep the set valid, so a search may stop short."""
        catch_up(self.fit)
        step, terms, mean, shift = self.step, self.row.terms, self.fit.mean, 0.0
        step.aim(self.fit.factor, x)
        slope = 0.0
        for _ in range(100):  # Newton's method for the change in x.theta
            row_loss(self.row, mean, Observation(x, self.neutral, 1.0, shift))
            slope, last = terms[1, 0] - terms[2, 0] * shift, shift
            shift = -slope * step.leverage / (1 + terms[2, 0] * step.leverage)
            if abs(shift - last) < _NEAR:
                break
        step.take(self.fit.factor, x, mean, slope, terms[2, 0])

    @method
    def observe(self, seen: Observation) -> None:
        self.forecast(seen.x)
        self.fit.learn(Observation(seen.x, seen.y, 1.0, 0.0))
        add(self.loss, row_loss(self.row, self.step.end, seen))
        regress(self.design, seen.x, 0.0, self.flattest)

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative = value(self.loss) + confidence, confidence


@inline
def _weighted(ratio: _Ratio, seen: Observation) -> Observation:
    """A row counts for less while the ridge could bias its forecast."""
    weight = 1 / (1 + ratio.bias * solve_transposed(ratio.white, ratio.design.factor, seen.x))
    return Observation(seen.x, seen.y, weight, 0.0)


# Compiled code has no `super()`, so each stream takes its parent's `observe` under another name.


class _Rows(LikelihoodStream):
    ratio: _Ratio
    store = method(vars(LikelihoodStream)["observe"].function)

    @method
    def observe(self, seen: Observation) -> None:
        self.store(_weighted(self.ratio, seen))


class _Squares(GaussianStream):
    ratio: _Ratio
    store = method(vars(GaussianStream)["observe"].function)

    @method
    def observe(self, seen: Observation) -> None:
        self.store(_weighted(self.ratio, seen))
