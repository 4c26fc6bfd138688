"""What every family provides."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastcs._saving.objects import Portable
from fastcs.components.loss import Loss, Sampler


class Family(Portable, ABC):
    """The distribution of an outcome given its linear predictor. Subclasses are frozen dataclasses."""

    _prefix = "families."
    labels: tuple[Any, ...] | None = None  # what users call the outcomes 0, 1, 2 and so on, if not that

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

    @abstractmethod
    def loss(self) -> Loss:
        """The compiled likelihood."""

    @abstractmethod
    def sampler(self, rewards: np.ndarray | None = None) -> Sampler:
        """The compiled source of outcomes. `rewards` has one entry per class, for a family with classes."""
