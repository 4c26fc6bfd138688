"""What every family provides."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from fastcs._loss.history import LikelihoodStream
from fastcs._math.tolerances import LARGEST_ENTRY, LARGEST_OFFSET
from fastcs._saving.objects import Portable
from fastcs._sets.reduced import likelihood_region
from fastcs._sets.region import Region
from fastcs.components.learner import Learner
from fastcs.components.lipschitz import Lipschitz
from fastcs.components.loss import Loss, Sampler
from fastcs.components.options import Options
from fastcs.components.score import Score
from fastcs.components.stream import Stream
from fastcs.components.threshold import Threshold
from fastcs.families._forecasters.generic import PredictorScore, QuadratureFilter

ALARM = 5.0  # standard errors of excess noise that raise a warning
ConfidenceSet = tuple[Stream, Callable[[], Region]]  # what takes in the rows, and a maker of views of their set


class Family(Portable, ABC):
    """The distribution of an outcome given its linear predictor z = x.theta. Subclasses are frozen dataclasses.

    A new family needs `outcomes` and `loss`. With `sampler` it can be simulated, with `curvature` it gets `rules.EWA`,
    and with `lipschitz` it gets `rules.OFUGLB`. See docs/extending.md.

    Examples
    --------
    >>> import fastcs
    >>> fastcs.Poisson().offers("lipschitz"), fastcs.Poisson().curvature
    (True, None)
    """

    _prefix = "families."
    labels: tuple[Any, ...] | None = None  # what users call the outcomes 0, 1, 2 and so on, if not that
    options: ClassVar[tuple[str, ...]] = ("offset",)  # the keywords of `update` that have a meaning for it
    quadratic: ClassVar[bool] = False  # whether the loss is, so that a normal prior has a normal posterior
    lipschitz_needs_unit_rows: ClassVar[bool] = False  # whether `lipschitz` assumes |x| <= 1

    @property
    def logits(self) -> int:
        """Linear predictors per row."""
        return 1

    def shape(self, dim: int) -> tuple[int, ...]:
        """The shape of a parameter."""
        return (dim,)

    @property
    def curvature(self) -> float | None:
        """An upper bound on the loss's second derivative in the logits, if there is one."""
        return None

    @property
    @abstractmethod
    def outcomes(self) -> tuple[float, float, bool]:
        """The least and greatest outcome, and whether outcomes are whole numbers."""

    @property
    def discrete(self) -> bool:
        """Whether the sampler draws only whole numbers."""
        return self.outcomes[2]

    @abstractmethod
    def loss(self) -> Loss:
        """The compiled likelihood."""

    def offers(self, part: str) -> bool:
        """Whether the family has its own version of the method with this name, such as "lipschitz"."""
        return getattr(type(self), part) is not getattr(Family, part)

    def sampler(self, rewards: np.ndarray | None = None) -> Sampler:
        """The compiled source of outcomes. `rewards` has one entry per class, for a family with classes."""
        raise ValueError(f"family must define sampler() to be simulated, and {self} does not")

    def mean(self, z: np.ndarray) -> np.ndarray:
        """The mean outcome at each linear predictor in z, with which it rises. By default, the sampler's `reward`."""
        reward = self.sampler().reward
        return np.reshape([reward(np.array([value])) for value in z.flat], z.shape)

    def rewards(self, rewards: object) -> np.ndarray | None:
        """Check a user's `rewards` argument. Returns one number per class, or None if the reward is the outcome."""
        if self.logits > 1:
            raise ValueError(f"{self} has several linear predictors and no rewards, so its arms cannot be ranked")
        if rewards is not None:
            raise ValueError(f"rewards is for the multinomial family; the reward of {self} is its outcome")
        return None

    def forecaster(self, dim: int, scale: float | None) -> Threshold:
        """The default rule's state, from the prior N(0, scale^2 I), or with None one that takes the rows' scale."""
        if self.logits > 1:
            raise ValueError(f"{self} has several linear predictors, so it must define its own forecaster()")
        return QuadratureFilter(self.loss(), dim, scale)

    def score(self) -> Score:
        """What scores the forecasts of `rules.Forecaster`. By default, a forecast is the linear predictor."""
        return PredictorScore(self.loss())

    def lipschitz(self, dim: int, norm_bound: float) -> Lipschitz:
        """The bound on the loss's gradient within the ball, which `rules.OFUGLB` needs."""
        raise NotImplementedError

    def _allow(self, learner: Learner) -> None:
        """Let a learner take those of the family's row options that it can read."""
        weights = not {"weights", "whole weights"}.isdisjoint(learner.options)
        offset = "offset" in learner.options and self.logits == 1
        readable = Options(weights=weights, offset=offset, trials=weights, exposure=offset)._asdict()
        learner.takes = sum(1 << k for k, name in enumerate(readable) if readable[name] and name in self.options)
        learner.whole_weights = "weights" not in learner.options
        learner.largest_offset = LARGEST_ENTRY if self.quadratic else LARGEST_OFFSET

    def _contrasts(self) -> np.ndarray:
        """The combinations of a row's linear predictors that `mean` takes, along the last axis."""
        return np.ones(1)

    def _confidence_set(self, threshold: Threshold, dim: int) -> ConfidenceSet:
        stream = LikelihoodStream(self.loss(), threshold, dim, self.outcomes)
        return stream, functools.partial(likelihood_region, stream)

    def _overdispersion(self, region: Any, spare: int) -> str | None:
        """A message, if the residuals of a fitted region, with `spare` degrees of freedom, are clearly too large."""
        return None

    def _noise(self, region: Any) -> float:
        """About how far successive outcomes must differ, if they only ever move one way; 0 if nothing is known."""
        return 0.0
