"""Confidence sequences."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._chunks import chunks
from fastcs._io.batch import pieces
from fastcs._learner import FLOAT, Rows, Updatable
from fastcs._numba.lanes import zeros
from fastcs._queries import diagnostics, p_values
from fastcs._queries.answers import TOLERANCE, ends, in_set, least_norm, pad
from fastcs._queries.diagnostics import ModelWarning, may_warn
from fastcs._saving.objects import Contents
from fastcs._sets.region import Region
from fastcs.families import Family
from fastcs.rules import RULES, Mixture, Rule

_LEVEL_TOLERANCE = 1e-8  # a level that is read out, and so compared with others, comes from a closer fit
Query = TypeVar("Query", bound=Callable[..., Any])


def _query(tol: float | None = TOLERANCE) -> Callable[[Query], Query]:
    """Run a method under the lock, with the region fitted unless tol is None. Then warn its caller of any doubts."""

    def decorate(answer: Query) -> Query:
        @functools.wraps(answer)
        def ask(self: "ConfidenceSequence", *args: Any, **options: Any) -> Any:
            with self._lock:
                region = self._region
                if tol is not None:
                    region.fit(self._confidence, tol)
                result = answer(self, *args, **options)
                if self._overdispersed or may_warn(region, self._checked):
                    self._warn(region.contradicted)
                return result

        return cast(Query, ask)

    return decorate


class Summary(str):
    """A table, which shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


class ConfidenceSequence(Updatable):
    """Sets that, with probability at least 1 - delta, hold the true parameter of a GLM after every row.

    The set is {theta: loss(theta) <= level}, cut by the ball of radius `norm_bound` if one is given (except under the
    three ellipsoid rules). The covariates may be chosen adaptively, and you may look or stop whenever you like.

    A parameter or a direction has shape (dim,), or (classes - 1, dim) for the multinomial family.
    """

    _keeps_working = False

    def __init__(
        self,
        family: Family,
        *,
        dim: int,
        delta: float = 0.05,
        norm_bound: float | None = None,
        rule: Rule | None = None,
    ) -> None:
        rule = Mixture() if rule is None else rule
        _checks.instance("family", family, Family, "a family such as Logistic()")
        _checks.instance("rule", rule, Rule, "a rule such as rules.Mixture()")
        dim, self._delta = _checks.dimension(dim, family.logits), _checks.delta(delta)
        self._norm_bound = None if norm_bound is None else _checks.scale("norm_bound", norm_bound)
        if not rule.applies_to(family):
            usable = ", ".join(other.__name__ for other in RULES if other.applies_to(family))
            raise ValueError(f"rule {type(rule).__name__} does not apply to {family}; these do: {usable}")
        if rule.needs_norm_bound and norm_bound is None:
            raise ValueError(f"rule {type(rule).__name__} needs a norm_bound; the default rule, Mixture, does not")
        self._stream, self._new_region = rule._confidence_set(family, dim, self._norm_bound)
        self._stream.confidence = self._confidence = -math.log(self._delta)
        super().__init__(family, self._stream)
        self._rule, self._shape, self._size = rule, family.shape(dim), dim * family.logits
        self._point = zeros(self._size)  # the argument of the query that holds the lock
        self._checked = 0  # rows at the last test for overdispersion
        self._overdispersed: str | None = None
        self._fitted = -1, np.zeros(self._shape), False

    def _settings(self) -> dict[str, Any]:
        return dict(family=self.family, dim=self.dim, delta=self.delta, norm_bound=self.norm_bound, rule=self.rule)

    def _restore(self, contents: Contents) -> None:
        super()._restore(contents)
        if self.n:  # a policy may have been saved between settling the threshold and reading it
            self._stream.threshold.settle(self.n, self._confidence)

    @property
    def delta(self) -> float:
        return self._delta

    @property
    def norm_bound(self) -> float | None:
        return self._norm_bound

    @property
    def rule(self) -> Rule:
        return self._rule

    @property
    @_query(None)
    def estimate(self) -> np.ndarray:
        """A minimiser of `loss`, in the ball if that cuts the set; of several, the least after scaling the columns.

        On separated data there is none, and this is a finite point within 1e-6 of the infimum.
        """
        return self._exact_fit()[0].copy()

    @property
    @_query(_LEVEL_TOLERANCE)
    def level(self) -> float:
        """The largest loss in the set."""
        return self._region.level + self._stream.offset

    @property
    @_query(_LEVEL_TOLERANCE)
    def radius(self) -> float:
        """level - loss(estimate), in nats."""
        return self._region.level - self._region.floor

    @property
    def inflation(self) -> float:
        """How many times the squared widths have grown to allow for an unknown spread; 1 where they do not."""
        with self._lock:
            self._stream.threshold.settle(self.n, self._confidence)
            return 1 + self._stream.threshold.widening

    @property
    @_query(None)
    def separated(self) -> bool:
        """Whether the loss has no minimiser, because some direction fits ever better the further it goes."""
        return self._exact_fit()[1]

    @property
    def contradicted(self) -> bool:
        """Whether the forecasts beat every parameter by log(1/delta): evidence against the model or the norm bound."""
        with self._lock:
            self._region.fit(self._confidence, TOLERANCE)
            return self._region.contradicted

    def loss(self, theta: ArrayLike) -> float:
        """The negative log-likelihood of the rows so far; under an ellipsoid rule, with its ridge penalty."""
        with self._lock:
            self._stream.threshold.settle(self.n, self._confidence)
            return self._region.loss(self._parameter(theta)) + self._stream.offset

    @_query()
    def contains(self, theta: ArrayLike) -> bool:
        """Whether a parameter is in the set now."""
        return in_set(self._parameter(theta), self._region)

    @_query()
    def interval(self, x: ArrayLike | None = None) -> tuple[Any, Any]:
        """The range of x.theta over the set. A stack of directions gives two arrays, as does no x: all coefficients."""
        return ends(self._region, self._point) if self._take("x", x) else self._interval(x)

    @_query()
    def maximize(self, x: ArrayLike) -> tuple[float, np.ndarray]:
        """The largest x.theta over the set, and a parameter in it that attains that. If it is inf: the estimate."""
        value = self._region.bound(self._parameter(x, "x"), 1.0, TOLERANCE)
        theta = self._region.reached[: self._size].reshape(self._shape) if value < math.inf else self._exact_fit()[0]
        return value, theta.copy()

    @_query()
    def p_value(self, theta: ArrayLike, *, equals: float | None = None) -> float:
        """The least delta at which the set excludes a parameter now. It is valid at any stopping time.

        With `equals=c`, the first argument is a direction x, and the hypothesis is x.theta = c.
        """
        region, point = self._region, self._parameter(theta)
        if equals is None:
            result = p_values.of_point(region, point)
        else:
            result = p_values.of_plane(region, point, _checks.number("equals", equals, -math.inf))
        region.fit(self._confidence, TOLERANCE)  # doubts are judged at the sequence's own delta
        return result

    def track(
        self,
        X: Rows,
        y: ArrayLike,
        directions: ArrayLike | None = None,
        *,
        every: int = 1,
        tol: float = 1e-3,
        intersect: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`update` with X and y, and give the bounds after each `every` of their rows: two arrays (looks, directions).

        No directions means all coefficients. Bounds err outwards by at most `tol` of their distance from the estimate.
        With `intersect`, each is the tightest of this call's so far, which is just as valid.
        """
        every, tol = _checks.count("every", every), _checks.number("tol", tol, 1e-10, 1)
        with self._lock:
            region, batch, contradicted = self._region, self._batch(X, y), False
            stack, looks = self._directions("directions", directions, batch.columns)[0], batch.size // every
            _checks.fits(f"{looks} looks at {len(stack)} directions", 16 * looks * len(stack))
            low, high = np.empty((2, looks, len(stack)))
            self._columns[:] = batch.columns
            for chunk in chunks(looks):
                for part in pieces(chunk, max(1, batch.height // every)):
                    start, stop = part.start * every, part.stop * every
                    last = max(start, stop - batch.height)  # one look may span many blocks
                    self._extend(batch, start, last)
                    rows, outcomes = batch[last:stop]
                    contradicted |= region.track(rows, outcomes, stack, tol, low[part], high[part])
            self._extend(batch, looks * every, batch.size)
            region.fit(self._confidence, tol)
            self._warn(contradicted)
        return (np.maximum.accumulate(low), np.minimum.accumulate(high)) if intersect else (low, high)

    @_query()
    def summary(self) -> str:
        """A table of the coefficients and their bounds."""
        (low, high), estimate, n = self._interval(None), self._exact_fit()[0], self.n
        names = self.columns or [f"x{j}" for j in range(self.dim)]
        if estimate.ndim == 2:
            classes = self._labels[1:] or range(1, len(estimate) + 1)
            names = [f"class {label}: {name}" for label in classes for name in names]
        width = max(map(len, names))
        lines = [f"{self.family}, {type(self.rule).__name__} rule, n = {n}, delta = {self.delta:g}"]
        lines.append(f"{'':{width}}{'estimate':>14}{'lower':>14}{'upper':>14}")
        for name, *values in zip(names, estimate.flat, low.flat, high.flat, strict=True):
            lines.append(f"{name:{width}}" + "".join(f"{value:14.6g}" for value in values))
        return Summary("\n".join(lines))

    @functools.cached_property
    def _region(self) -> Region:
        return self._new_region()

    def _warn(self, contradicted: bool) -> None:
        """Warn the caller's caller of any doubts about the fitted region."""
        region = self._region
        if region.unsettled:
            region.unsettled = 0
            warnings.warn(diagnostics.UNSETTLED, RuntimeWarning, stacklevel=3)
        if contradicted or diagnostics.is_sorted(self.family, region):
            message = diagnostics.CONTRADICTED if contradicted else diagnostics.SORTED
            warnings.warn(message, ModelWarning, stacklevel=3)
        if self.n > diagnostics.RECHECK * self._checked:
            self._checked, self._overdispersed = self.n, diagnostics.overdispersion(self.family, region)
        if self._overdispersed:
            warnings.warn(self._overdispersed, ModelWarning, stacklevel=3)

    def _exact_fit(self) -> tuple[np.ndarray, bool]:
        """The estimate, and whether the data are separated. Bounds need less accuracy than these do."""
        if self._fitted[0] != (n := self._stream.n):
            region = self._region
            region.fit(self._confidence, 0.0)
            theta = region.estimate[: self._size].reshape(self._shape).copy()
            self._fitted = n, least_norm(theta, region), region.separated
        return self._fitted[1:]

    def _interval(self, x: Any) -> tuple[Any, Any]:
        directions, shape = self._directions("x", x, self._columns)
        low, high = np.empty((2, len(directions)))
        for part in chunks(len(directions)):
            self._region.intervals(directions[part], TOLERANCE, low[part], high[part])
        return (low.reshape(shape), high.reshape(shape)) if shape else (low.item(), high.item())

    def _directions(self, name: str, x: Any, columns: list[str]) -> tuple[np.ndarray, tuple[int, ...]]:
        """One flat direction a row, and the shape of the stack that they came in."""
        if x is None:
            return np.eye(self._size), self._shape
        values = _checks.finite(name, x, columns)
        values = values.reshape(self._shape) if values.ndim <= 1 and values.size == self._size else values
        if values.shape[-len(self._shape) :] != self._shape:
            raise ValueError(f"{name} must have shape {self._shape}, not {values.shape}")
        return values.reshape(-1, self._size), values.shape[: -len(self._shape)]

    def _take(self, name: str, x: Any) -> bool:
        """Put one parameter or direction in `_point`, if it is acceptable and comes as a list or a float64 array."""
        x = _checks.array(name, x, self._columns) if type(x) is list else x
        return type(x) is np.ndarray and x.dtype is FLOAT and x.shape == self._shape and pad(self._point, x.ravel())

    def _parameter(self, theta: Any, name: str = "theta") -> np.ndarray:
        """One parameter or direction, flat and padded. The next query overwrites it."""
        if not self._take(name, theta):
            values, stack = self._directions(name, math.nan if theta is None else theta, self._columns)
            if stack or not pad(self._point, values[0]):
                raise ValueError(f"{name} must be one array of shape {self._shape}, with entries below 1e100 in size")
        return self._point
