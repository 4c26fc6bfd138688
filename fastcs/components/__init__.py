"""The compiled base classes of families, rules and policies, and what it takes to subclass them. See docs/extending.md.

Every `x` is one row of covariates, padded with zeros to whole lanes. A parameter, or a direction in parameter space, is
its (logits, dim) entries in C order, padded likewise.
"""

from fastcs._math.random import Random
from fastcs._numba import Indices, Matrix, State, Tensor, Vector, kernel, method
from fastcs._numba.lanes import zeros
from fastcs.components.agent import Agent
from fastcs.components.checks import check_loss
from fastcs.components.lipschitz import Lipschitz
from fastcs.components.loss import Loss, Sampler, ScalarLoss
from fastcs.components.observation import Observation
from fastcs.components.score import Score
from fastcs.components.threshold import Threshold

__all__ = [
    "Agent",
    "Indices",
    "Lipschitz",
    "Loss",
    "Matrix",
    "Observation",
    "Random",
    "Sampler",
    "ScalarLoss",
    "Score",
    "State",
    "Tensor",
    "Threshold",
    "Vector",
    "check_loss",
    "kernel",
    "method",
    "zeros",
]
