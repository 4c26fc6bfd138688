"""Forecasts for a family that gives only its loss."""

import math

import numpy as np

from fastcs._loss.row import Row, row_loss
from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._numba import Matrix, Vector, method
from fastcs._numba.lanes import zeros
from fastcs.components.loss import Loss
from fastcs.components.observation import Observation
from fastcs.components.score import Score
from fastcs.families._forecasters.belief import project, revise
from fastcs.families._forecasters.filter import Filter

_NODES = 16


class QuadratureFilter(Filter):
    """Forecasts by a mixture of the likelihoods at the belief's Gauss-Hermite nodes, then takes a Laplace step.

    A finite mixture is itself a distribution, so the error of the quadrature costs width, and never validity.
    """

    SPREADS = (1.5, 6.0)

    options = ("offset",)
    row: Row
    nodes: Vector
    costs: Vector  # -log of their weights
    z: Matrix
    y: Vector
    ones: Vector
    terms: Matrix

    def __init__(self, link: Loss, dim: int, scale: float | None) -> None:
        super().__init__(dim, 1, scale)
        self.nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        self.row, self.costs, self.ones = Row(link, 1), -np.log(weights / weights.sum()), np.ones(_NODES)
        self.z, self.y, self.terms = zeros(1, _NODES), zeros(_NODES), zeros(3, _NODES)

    @method
    def step(self, b: int, seen: Observation) -> float:
        (m, v), link, loss = project(self.beliefs, b, seen.x), self.row.link, math.inf
        m, y = m + seen.offset, seen.y
        for i in range(_NODES):
            self.z[0, i], self.y[i] = m + math.sqrt(v) * self.nodes[i], y
        link.terms(self.z, self.y, self.ones, _NODES, self.terms)
        for i in range(_NODES):
            if self.terms[0, i] < math.inf:
                loss = -np.logaddexp(-loss, -self.terms[0, i] - self.costs[i])
        shift, ratio = 0.0, 1.0
        for _ in range(200):  # Newton's method for the mode, with the damping under which each step descends
            self.y[0] = m + shift
            row_loss(self.row, self.y, Observation(self.ones, y, 1.0, 0.0))
            ratio = 1 / (1 + v * self.row.terms[2, 0])
            move = -(v * self.row.terms[1, 0] + shift) * ratio * link.spread
            shift += math.copysign(math.log1p(abs(move)), move) / link.spread
            if not abs(move) > 1e-2:
                break
        if math.isfinite(shift):
            revise(self.beliefs, b, v, shift, ratio)
        return loss


class PredictorScore(Score):
    """A forecast is the linear predictors, and stands for the family's distribution at them."""

    row: Row
    one: Vector

    def __init__(self, link: Loss) -> None:
        super().__init__("the linear predictor" if link.logits == 1 else f"the {link.logits} linear predictors")
        self.row, self.one = Row(link, 1), np.ones(1)

    @method
    def loss(self, forecast: Vector, y: float) -> float:
        acceptable = len(forecast) == len(self.row.z)
        for k in range(len(forecast)):
            acceptable &= abs(forecast[k]) <= LARGEST_ENTRY
        return row_loss(self.row, forecast, Observation(self.one, y, 1.0, 0.0)) if acceptable else math.nan
