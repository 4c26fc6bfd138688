"""How a row of any scalar family becomes a row of a linear regression: its working weight and working response."""

import math

from fastcs._numba import Matrix, Schema, State, Vector, inline, kernel, method
from fastcs._numba.lanes import WIDTH, zeros
from fastcs.components.loss import Loss
from fastcs.components.observation import Observation
from fastcs.families._forecasters.belief import project, revise
from fastcs.families._forecasters.filter import Filter, filter_row

_SPREAD = 3.0  # the prior's standard deviation for the predictor of a row unlike any before
_LAST_STEP = 1e-6  # of Newton's method, in the linear predictor
_MOST_STEPS = 200


class Working(State):
    @method
    def linearise(self, seen: Observation, noise: float) -> tuple[float, float]:
        """A precision that does not depend on the outcome, and a response whose mean is about x.theta.

        The response's variance is about noise/precision, where `noise` is what the earlier rows have shown.
        """
        return 0.0, 0.0


class Linear(Working):
    """Gaussian rows, which are linear already."""

    precision: float

    def __init__(self, precision: float) -> None:
        self.precision = precision

    @method
    def linearise(self, seen: Observation, noise: float) -> tuple[float, float]:
        return seen.weight * self.precision, seen.y - seen.offset


class Pilot(Filter):
    """A running fit, at which each row is linearised before the fit learns from it.

    It treats its belief about a row's predictor as earlier outcomes of that row, and pools them with the new one. So
    its information follows the curvature at the current fit. Adding up each row's curvature would not: after n
    failures and no success it would claim the information of sqrt(n) successes.
    """

    SPREADS = (_SPREAD,)

    loss: Loss
    bend: float  # the loss's bound on |psi'''|/psi''
    rows: int
    pearson: float  # the sum of the squared Pearson residuals
    information: float  # the sum of the rows' curvatures
    typical: float  # the mean of their fitted x.theta, with those as weights
    noise: float  # the variance that the earlier rows have shown,
    precision: float  # and what the row in hand becomes
    response: float
    z: Matrix  # the arguments and results of `Loss.terms`
    outcomes: Vector
    weights: Vector
    terms: Matrix

    def __init__(self, loss: Loss, dim: int) -> None:
        super().__init__(dim, 1, None)
        self.loss, self.bend = loss, max(loss.spread, 1e-100)
        self.z, self.terms = zeros(1, WIDTH), zeros(3, WIDTH)
        self.outcomes, self.weights = zeros(2, WIDTH)

    def schema(self) -> Schema:
        sums = self.scalars(count="rows", pearson="pearson", information="information", typical="typical")
        return super().schema() | sums | {"prior_spreads": self.spreads}

    @method
    def centre(self, seen: Observation) -> float:
        return self.typical if self.rows else -seen.offset

    @method
    def step(self, b: int, seen: Observation) -> float:
        mean, variance = project(self.beliefs, b, seen.x)
        for lane in range(3):
            self.outcomes[lane], self.weights[lane] = seen.y, seen.weight
        start = mean + seen.offset
        slope, curvature = _evaluate(self, start, 0.0)
        self.precision, self.response = _working_row(self, mean, seen.offset, variance, curvature)
        if variance * curvature > 0:
            shift, after = _pool(self, start, slope, curvature, variance * curvature)
            revise(self.beliefs, b, variance, shift, curvature / after / (1 + variance * curvature))
            # The residual that would have moved a linear fit as far: y less a wild first forecast would be far larger.
            self.pearson += (shift / variance) ** 2 * (variance + 1 / after)
            self.rows, self.information = self.rows + 1, self.information + after
            self.typical += (mean + shift - self.typical) * (after / self.information)
            # The prior keeps pace with heavy rows. Otherwise the first few would be interpolated, however noisy.
            self.spreads[0] = _SPREAD / math.sqrt(max(self.information / self.rows, 1.0))
        return 0.0


@kernel
def _evaluate(pilot: Pilot, z: float, variance: float) -> tuple[float, float]:
    """The means of the row's loss's two derivatives over N(z, variance), by three-point Gauss-Hermite quadrature."""
    terms, reach = pilot.terms, math.sqrt(3 * variance)
    pilot.z[0, 0], pilot.z[0, 1], pilot.z[0, 2] = z, z - reach, z + reach
    pilot.loss.terms(pilot.z, pilot.outcomes, pilot.weights, 3, terms)
    return (4 * terms[1, 0] + terms[1, 1] + terms[1, 2]) / 6, (4 * terms[2, 0] + terms[2, 1] + terms[2, 2]) / 6


@inline
def _working_row(pilot: Pilot, mean: float, offset: float, variance: float, curvature: float) -> tuple[float, float]:
    """Averaging over the fit's error takes the bias out of the linearisation, and damping allows for the error left."""
    spare = max(pilot.rows - pilot.rank, 0)
    unseen = curvature * 0.5**spare if spare < 100 else 0.0  # until rows are to spare, predictors may scatter by 1
    dispersion = max(pilot.pearson / max(spare, 1) + unseen, 1.0)
    doubt = pilot.bend**2 * dispersion * variance
    if not doubt < 1:
        return 0.0, 0.0
    slope, curvature = _evaluate(pilot, mean + offset, dispersion * variance)
    if not curvature > 1e-100:
        return 0.0, 0.0
    error = 4 * doubt * dispersion * variance * curvature / pilot.noise  # its square, over the response's variance
    return curvature * (1 - doubt * doubt) ** 2 / (1 + error), mean - slope / curvature


@inline
def _pool(pilot: Pilot, start: float, slope: float, curvature: float, leverage: float) -> tuple[float, float]:
    """The shift that takes the mean a share leverage/(1 + leverage) of the way to y, and the curvature there."""
    wanted, bend = -slope * (leverage / (1 + leverage)), pilot.bend
    shift, now, after = 0.0, slope, curvature
    for _ in range(_MOST_STEPS):
        step = (wanted - (now - slope)) / after
        if shift != 0 and abs(step) < _LAST_STEP:
            return shift + step, after
        shift += math.copysign(math.log1p(bend * abs(step)) / bend, step)  # a Newton step that cannot overshoot
        now, after = _evaluate(pilot, start + shift, 0.0)
        if shift == 0 or not 0 < after < 2 * (curvature + bend * abs(wanted)):  # only rounding takes it past half that
            return shift, curvature + bend * abs(wanted)
    return shift, after


class Curved(Working):
    """Rows of any other family, linearised at a running fit."""

    pilot: Pilot

    def __init__(self, loss: Loss, dim: int) -> None:
        self.pilot = Pilot(loss, dim)

    def schema(self) -> Schema:
        return {"pilot/": self.pilot}

    @method
    def linearise(self, seen: Observation, noise: float) -> tuple[float, float]:
        pilot = self.pilot
        pilot.noise = noise
        filter_row(pilot, seen)
        return pilot.precision, pilot.response
