"""The user's own rule: any forecaster, or any bound on a forecaster's regret."""

import copy
import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numba.extending import is_jitted

from fastcs import _checks
from fastcs._math.linalg import copy as copy_lanes
from fastcs._math.sums import Sum, add, value
from fastcs._numba import Vector, interpret, method
from fastcs._numba.lanes import zeros
from fastcs.components.observation import Observation
from fastcs.components.score import Score
from fastcs.components.threshold import Threshold
from fastcs.families import Family
from fastcs.rules.base import Rule

Function = Callable[..., Any] | None


@dataclass(frozen=True, eq=False)
class Forecaster(Rule):
    """A rule made from a model and its functions. Those not given are looked for among the model's methods.

    Each sequence works on its own deep copy of the model, so keep all that changes in the model. If the functions are
    all `@njit`, and the model is a float64 array or None, they run in the compiled loop.

    Parameters
    ----------
    model : object, optional
        The first argument of each function.
    predict : callable, optional
        `predict(model, x)`, for x of shape (dim,), forecasts the outcome, which it is not shown: a probability
        (logistic); one for each class (multinomial); a mean, or a mean and a variance (Gaussian: normal; Poisson:
        negative binomial); or for a family of your own, the linear predictor.
    update : callable, optional
        `update(model, x, y)` then learns from the outcome, in place.
    regret : callable, optional
        `regret(model, n)`, in place of `predict`, bounds how far some forecaster's loss on the n rows exceeds that of
        the best parameter, within the norm bound if there is one. The set is valid only if that bound is true.

    Examples
    --------
    >>> import fastcs
    >>> cs = fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2, rule=Forecaster(predict=lambda model, x: 0.5))
    >>> cs.update([0.6, 0.8], 1)
    >>> cs.contains([0.5, 0.5])
    True
    """

    model: Any = None
    _: KW_ONLY
    predict: Function = None
    update: Function = None
    regret: Function = None

    plug_in = True

    def __post_init__(self) -> None:
        if isinstance(self.model, type) or inspect.isroutine(self.model) or is_jitted(self.model):
            raise TypeError(f"model must be an instance, not {self.model!r}; pass a function as predict= or regret=")
        for name in ("update",) if self.predict or self.regret else ("predict", "update", "regret"):
            if getattr(self, name) is None and inspect.isfunction(found := getattr(type(self.model), name, None)):
                object.__setattr__(self, name, found)
        for name in ("predict", "update", "regret"):
            function = getattr(self, name)
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be a function, not {function!r}")
            if inspect.ismethod(function):
                raise TypeError(f"{name} is a bound method, whose object all runs would share: pass that as the model")
        if (self.predict is None) == (self.regret is None):
            raise ValueError(
                "Forecaster needs exactly one of predict and regret, as an argument or a method of the model"
            )
        object.__setattr__(self, "model", copy.deepcopy(self.model))

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return True

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        functions = self.predict, self.update, self.regret
        plain = self.model is None or (type(self.model) is np.ndarray and self.model.dtype == np.float64)
        if plain and all(function is None or is_jitted(function) for function in functions):
            model = np.empty(0) if self.model is None else self.model
            state = _compiled(model.shape, *functions)(self, family, dim)
            state.numbers = model.flatten()
            return state
        return _Interpreted(self, family, dim)


class _PlugIn(Threshold):
    """Calls the user's functions in the order that hides the outcome, and commits nothing until all have returned."""

    lasting: ClassVar[tuple[str, ...]] = ("rows", "owed", "bound")
    dim: int
    rows: int
    forecasts: bool  # as opposed to a regret bound
    score: Score
    loss: Sum
    owed: float  # the loss of a row whose `update` failed
    bound: float  # on the regret
    x: Vector  # the user's copy of the row
    forecast: Vector
    size: int  # how many numbers `predict` returned

    def __init__(self, rule: Forecaster, family: Family, dim: int) -> None:
        self.rule, self.dim, self.forecasts = rule, dim, rule.predict is not None
        self.score, self.loss, self.owed = family.score(), Sum(), -math.inf
        self.x, self.forecast = zeros(dim), np.zeros(family.logits + 2)  # room to notice one number too many

    @method
    def ask(self) -> None:
        """Fill in `forecast` and `size` for `x`."""

    @method
    def tell(self, y: float) -> float:
        """Update the model with `x` and y. Returns the regret bound after it, or 0."""
        return 0.0

    @method
    def observe(self, seen: Observation) -> None:
        x, y = seen.x, seen.y
        if self.forecasts:
            copy_lanes(self.x, x)
            self.ask()
            loss = self.score.loss(self.forecast[: self.size], y)
            if math.isnan(loss):
                interpret(self, "refuse_forecast")
            # A model whose update failed may have seen y, so a second try at the row costs no less than the first.
            self.owed = max(self.owed, loss)
        copy_lanes(self.x, x)
        bound = self.tell(y)
        if not abs(bound) < math.inf:
            raise ValueError("regret must return a finite number")
        if self.forecasts:
            add(self.loss, self.owed)
        self.rows, self.owed, self.bound = self.rows + 1, -math.inf, max(bound, 0.0)

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute = value(self.loss) + confidence if self.forecasts else -math.inf
        self.relative = self.bound + confidence

    def refuse_forecast(self) -> None:
        numbers = self.forecast[: self.size].tolist()
        found = numbers if len(numbers) == self.size else f"{self.size} numbers"
        raise ValueError(f"predict must return {self.score.expects}, but gave {found} after {self.rows} rows")


class _Interpreted(_PlugIn):
    y: float
    answer: float

    def __init__(self, rule: Forecaster, family: Family, dim: int) -> None:
        super().__init__(rule, family, dim)
        self.model = copy.deepcopy(rule.model)

    @method
    def ask(self) -> None:
        interpret(self, "call_predict")

    @method
    def tell(self, y: float) -> float:
        self.y = y
        interpret(self, "call_update")
        return self.answer

    def call_predict(self) -> None:
        assert self.rule.predict is not None
        numbers = _checks.array("the forecast", self.rule.predict(self.model, self.x[: self.dim].copy())).ravel()
        self.size = len(numbers)
        self.forecast[: self.size] = numbers[: len(self.forecast)]

    def call_update(self) -> None:
        if self.rule.update is not None:
            self.rule.update(self.model, self.x[: self.dim].copy(), self.y)
        if self.rule.regret is not None:
            self.answer = _checks.number("the regret bound", self.rule.regret(self.model, self.rows + 1), -math.inf)

    def export(self) -> dict[str, np.ndarray]:
        box = np.empty(1, object)
        box[0] = copy.deepcopy(self.model)
        return super().export() | {"model": box}

    def restore(self, values: dict[str, np.ndarray]) -> None:
        self.model = copy.deepcopy(values["model"][0])
        super().restore({name: array for name, array in values.items() if name != "model"})


class _Numbers(_PlugIn):
    lasting = (*_PlugIn.lasting, "numbers")
    numbers: Vector  # the model, flattened


@functools.cache
def _compiled(shape: tuple[int, ...], predict: Any, update: Any, regret: Any) -> Any:
    """The class of thresholds that call these `@njit` functions. Numba prunes the branches of those that are None."""

    def ask(self: Any) -> None:
        if predict is not None:
            numbers = np.asarray(predict(self.numbers.reshape(shape), self.x[: self.dim])).ravel()
            self.size = len(numbers)
            for i in range(min(len(numbers), len(self.forecast))):
                self.forecast[i] = numbers[i]

    def tell(self: Any, y: float) -> float:
        if update is not None:
            update(self.numbers.reshape(shape), self.x[: self.dim], y)
        if regret is not None:
            return regret(self.numbers.reshape(shape), self.rows + 1)
        return 0.0

    methods = {"ask": method(ask, allocates=True), "tell": method(tell, allocates=True)}
    return type("Compiled", (_Numbers,), methods)
