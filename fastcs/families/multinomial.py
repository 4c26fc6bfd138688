"""Classes 0 to K, with softmax probabilities: class 0 has logit 0, and class k has x.theta[k - 1]."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastcs import _checks
from fastcs._math.elementary import exp, log
from fastcs._math.linalg import dot
from fastcs._numba import Matrix, Schema, Vector, kernel, method
from fastcs._numba.lanes import WIDTH, load, maximum, splat, store, where, zeros
from fastcs.components.lipschitz import Lipschitz
from fastcs.components.loss import Loss, Sampler
from fastcs.components.observation import Observation
from fastcs.components.score import TINY, Score
from fastcs.components.threshold import Threshold
from fastcs.families._forecasters.multinomial import MultinomialFilter
from fastcs.families.base import Family

Label = str | int | float


@dataclass(frozen=True, init=False, repr=False)
class Multinomial(Family):
    """One of several classes, with the loss log(sum_k e^z_k) - z_y, where z_0 = 0 and z_k = x.theta[k - 1].

    A parameter has shape (classes - 1, dim). The attribute `classes` is the count, and `labels` the labels or None.

    Parameters
    ----------
    classes : int or list
        A count, and then outcomes are numbered from 0; or the labels that outcomes have.

    Examples
    --------
    >>> Multinomial(["none", "click", "buy"]).shape(5)
    (2, 5)
    """

    classes: int
    labels: tuple[Label, ...] | None = field(default=None, kw_only=True)

    def __init__(self, classes: int | Iterable[Label], *, labels: Iterable[Label] | None = None) -> None:
        """Saved files give the count and the `labels` apart."""
        if labels is None and isinstance(classes, Iterable):
            labels = _labels(classes)
            classes = len(labels)
        object.__setattr__(self, "classes", _checks.count("classes", classes, 2, 256))
        object.__setattr__(self, "labels", None if labels is None else _labels(labels))
        if self.labels is not None and len(self.labels) != self.classes:
            raise ValueError(f"labels must name each of the {self.classes} classes, not {len(self.labels)}")

    def __repr__(self) -> str:
        return f"Multinomial(classes={list(self.labels) if self.labels else self.classes})"

    options = ()

    @property
    def logits(self) -> int:
        return self.classes - 1

    def shape(self, dim: int) -> tuple[int, ...]:
        return self.logits, dim

    @property
    def curvature(self) -> float:
        return 0.5

    @property
    def outcomes(self) -> tuple[float, float, bool]:
        return 0.0, float(self.logits), True

    def rewards(self, rewards: object) -> np.ndarray:
        """Check a user's `rewards` argument. A dict or a Series is matched to the classes by label."""
        names = [str(label) for label in self.labels or range(self.classes)]
        if rewards is None or (values := _checks.finite("rewards", rewards, names)).shape != (self.classes,):
            raise ValueError(f"rewards must hold one number for each of the {self.classes} classes, class 0 first")
        return values.copy()

    def loss(self) -> Loss:
        return _Loss(math.sqrt(min(self.logits, 2)), self.logits)

    def sampler(self, rewards: np.ndarray | None = None) -> Sampler:
        sampler = _Sampler()
        sampler.rewards, sampler.chances = self.rewards(rewards), zeros(self.classes)
        return sampler

    def mean(self, z: np.ndarray) -> np.ndarray:
        """Each class's chance, given in the last axis by how much its logit exceeds that of each class."""
        return np.exp(-np.logaddexp.reduce(-z, axis=-1))

    def _contrasts(self) -> np.ndarray:
        codes = np.eye(self.logits + 1)[:, 1:]
        return codes[:, None] - codes

    def forecaster(self, dim: int, scale: float | None) -> Threshold:
        return MultinomialFilter(dim, self.logits, scale)

    def score(self) -> Score:
        score = _Score(f"{self.classes} probabilities that sum to 1, class 0 first")
        score.classes = self.classes
        return score

    def lipschitz(self, dim: int, norm_bound: float) -> Lipschitz:
        return _Lipschitz(self.logits * dim, norm_bound)


def _labels(classes: Any) -> tuple[Label, ...]:
    """As Python's own strings and numbers, which a saved file can hold."""
    if (listed := np.asarray(classes, object)).ndim != 1:
        raise TypeError(f"classes must be a whole number, or a list of labels in order, not {classes!r}")
    labels = tuple(label.item() if isinstance(label, np.generic) else label for label in listed)
    for label in labels:
        if not isinstance(label, Label) or label != label:
            raise TypeError(f"classes must be labelled by strings or numbers, with none missing, not by {label!r}")
    if len(labels) < 2 or min(len(set(labels)), len(set(map(str, labels)))) < len(labels):
        raise ValueError(f"classes must list at least 2 labels, each once, not {list(labels)}")
    return labels


class _Loss(Loss):
    @method
    def terms(self, z: Matrix, y: Vector, count: Vector, length: int, out: Matrix) -> None:
        K = self.logits
        for s in range(0, length, WIDTH):
            outcome, times = load(y, s), load(count, s)
            top = chosen = splat(0.0)
            for k in range(K):
                top = maximum(top, load(z, k, s))
                chosen = where(abs(outcome - (k + 1)) < 0.5, load(z, k, s), chosen)
            mass = base = exp(-top)
            for k in range(K):
                store(out, 1 + k, s, exp(load(z, k, s) - top))
                mass += load(out, 1 + k, s)
            store(out, 0, s, times * (top - chosen + log(mass)))
            share = 1.0 / mass
            for k in range(K - 1, -1, -1):  # downwards, so that the classes still needed are not yet overwritten
                chance, pairs = load(out, 1 + k, s) * share, 1 + K + k * (k + 1) // 2
                store(out, pairs + k, s, base * share * chance * times)
                for other in range(k):
                    store(out, pairs + other, s, -times * chance * load(out, 1 + other, s) * share)
                store(out, 1 + k, s, times * chance)
            for k in range(K):  # p (1 - p) as a sum over the other classes, which does not cancel as p nears 1
                pairs = 1 + K + k * (k + 1) // 2
                for other in range(k):
                    for own in (pairs + k, 1 + K + other * (other + 3) // 2):
                        store(out, own, s, load(out, own, s) - load(out, pairs + other, s))
                store(out, 1 + k, s, load(out, 1 + k, s) - where(abs(outcome - (k + 1)) < 0.5, times, 0.0))


@kernel
def softmax(chances: Vector, z: Vector, classes: int) -> None:
    """Fill in each class's probability, class 0 first, from the other classes' logits."""
    top = 0.0
    for k in range(classes - 1):
        top = max(top, z[k])
    mass = 0.0
    for k in range(classes):
        chances[k] = math.exp((z[k - 1] if k else 0.0) - top)
        mass += chances[k]
    for k in range(classes):
        chances[k] /= mass


class _Sampler(Sampler):
    rewards: Vector
    chances: Vector

    @method
    def reward(self, z: Vector) -> float:
        softmax(self.chances, z, len(self.rewards))
        result = 0.0
        for k in range(len(self.rewards)):
            result += self.rewards[k] * self.chances[k]
        return result

    @method
    def slope(self, z: Vector) -> float:
        """The least eigenvalue of diag(p) - p p^T: the root of sum p/(p - t) = p_0/t below the least p."""
        p, classes = self.chances, len(self.rewards)
        softmax(p, z, classes)
        low, high = 0.0, 1.0
        for k in range(classes):
            high = min(high, p[k])
        for _ in range(50):
            t = (low + high) / 2
            excess = -p[0]
            for k in range(1, classes):
                excess += t * p[k] / (p[k] - t)
            low, high = (t, high) if excess < 0 else (low, t)
        return high

    @method
    def draw(self, z: Vector, u: float, v: float) -> float:
        softmax(self.chances, z, len(self.rewards))
        for k in range(len(self.rewards) - 1):
            u -= self.chances[k]
            if u < 0:
                return k
        return len(self.rewards) - 1


class _Score(Score):
    classes: int

    @method
    def loss(self, forecast: Vector, y: float) -> float:
        mass = 0.0
        for k in range(len(forecast)):
            mass += forecast[k] if forecast[k] >= 0 else math.nan
        if not (len(forecast) == self.classes and abs(mass - 1) <= 1e-5):
            return math.nan
        return -math.log(max(forecast[int(y)] / mass, TINY))


class _Lipschitz(Lipschitz):
    norms: float  # sum |x|

    def schema(self) -> Schema:
        return self.scalars(norms="norms")

    @method
    def observe(self, seen: Observation) -> None:
        self.norms += math.sqrt(dot(seen.x, seen.x))

    @method
    def log_lipschitz(self, n: int) -> float:
        return math.log(math.sqrt(2) * self.norms)
