"""What a handle calls: the compiled parts of a sequence or a policy, behind methods that check their arguments."""

from fastcs._effect.learner import EffectLearner
from fastcs._numba import Matrix, Vector, inline, interpret, method
from fastcs._numba.handle import Port
from fastcs._queries.faults import ROWS, RowChecks
from fastcs._queries.queries import Queries
from fastcs.components.learner import Learner
from fastcs.components.options import NO_OPTIONS
from fastcs.effect import EffectSequence
from fastcs.policies._parts.actions import Actions
from fastcs.policies.base import Chooser, Policy
from fastcs.sequence import ConfidenceSequence

Owner = ConfidenceSequence | EffectSequence | Policy


class Parts(Port):
    """The compiled parts of a sequence or a policy, which its own methods call too."""

    learner: Learner
    counter: Learner  # the sequence's stream, if there is one
    checks: RowChecks
    chooser: Chooser
    has_chooser: bool
    actions: Actions
    has_actions: bool
    size: int  # parameters; 0 where there is no sequence
    queries: Queries  # made on first use, since they take long to compile
    has_queries: bool
    effects: EffectLearner
    directions: int  # 0 unless there are effects
    no_options: Matrix

    def __init__(self, owner: Owner) -> None:
        self.mutex, self.learner, self.counter, self.checks = owner._lock, owner._learner, owner._learner, owner._checks
        self.no_options = NO_OPTIONS
        if isinstance(owner, EffectSequence):
            self.effects, self.directions = owner._aimed(), len(owner._directions)
        if isinstance(owner, Policy):
            self.chooser, self.has_chooser = owner._chooser, True
        if isinstance(owner._learner, Actions):
            self.actions, self.has_actions = owner._learner, True
        cs = getattr(owner, "cs", owner)
        if isinstance(cs, ConfidenceSequence) and cs._lock is owner._lock:
            self.cs, self.counter, self.size = cs, cs._stream, cs._size

    def open(self) -> None:
        self.queries, self.has_queries = self.cs._queries, True

    @method
    def dim(self) -> int:
        return self.learner.dim

    @method
    def rows(self) -> int:
        return self.counter.n

    @method
    def parameters(self) -> int:
        if not (self.size or self.directions):
            raise TypeError("this policy has no confidence sequence to ask")
        return self.size or self.directions

    @method
    def update(self, x: Vector, y: float) -> None:
        if not self.learner.update(x, y):
            self.checks.refuse(ROWS, x, y, 0)

    @method
    def extend(self, X: Matrix, y: Vector) -> None:
        self.take(X, y, self.no_options)

    @method
    def take(self, X: Matrix, y: Vector, options: Matrix) -> None:
        self.checks.batch(X, y, options, 0)
        self.learner.extend(X, y, options)

    @method
    def take_actions(self, X: Matrix, y: Vector, options: Matrix, actions: Vector) -> None:
        if not self.has_actions:
            raise TypeError("update_action needs the handle of a PerAction policy")
        if len(actions) != len(X):
            raise ValueError("action must have one entry for each row")
        self.checks.batch(X, y, options, 0)
        self.actions.check(actions)
        self.actions.extend_actions(X, y, options, actions)

    @method
    def select(self, arms: Matrix) -> int:
        return _chooser(self).select(arms)

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        _chooser(self).select_vector(solid, out)

    @method
    def estimate(self, out: Vector) -> None:
        if self.directions:
            for i in range(self.directions):
                out[i] = self.effects.slabs.estimate[i]
        else:
            _queries(self).estimate(out)
            self.queries.review(False)

    @method
    def effect(self, which: float) -> tuple[float, float]:
        if not self.directions:
            raise TypeError("x must be a vector or a matrix, unless the handle is of an EffectSequence")
        if not (0 <= which < self.directions and which == int(which)):
            raise ValueError("x must be the place of one of the EffectSequence's directions, counting from 0")
        return self.effects.interval(self.effects.confidence, int(which))

    @method
    def interval(self, x: Vector) -> tuple[float, float]:
        ends = _queries(self).interval(x)
        self.queries.review(False)
        return ends

    @method
    def intervals(self, x: Matrix, low: Vector, high: Vector) -> None:
        _queries(self).intervals(x, low, high)
        self.queries.review(False)

    @method
    def maximize(self, x: Vector, out: Vector) -> float:
        value = _queries(self).maximize(x, out)
        self.queries.review(False)
        return value

    @method
    def contains(self, theta: Vector) -> bool:
        result = _queries(self).contains(theta)
        self.queries.review(False)
        return result


@inline
def _chooser(parts: Parts) -> Chooser:
    if not parts.has_chooser:
        raise TypeError("select needs the handle of a policy, not of a confidence sequence")
    return parts.chooser


@inline
def _queries(parts: Parts) -> Queries:
    if not parts.has_queries:
        if parts.directions:
            raise TypeError("an EffectSequence bounds only its own directions: use estimate(h) or interval(h)")
        parts.parameters()
        interpret(parts, "open")
    return parts.queries
