"""Where the solver reads the loss next. Nothing here enters a proof."""

import math

from fastcs._loss.quadratic import Quadratic
from fastcs._math.linalg import combine, copy, dot, form
from fastcs._numba import State, Vector, inline, method
from fastcs._numba.lanes import zeros
from fastcs._solvers.problem import Problem


class LineSearch(State):
    """Moves a model's point, and has the problem fill in the model there."""

    problem: Problem
    model: Quadratic
    source: int  # the cheapest that may be used
    level: float  # that the solve aims at
    decrement: float  # of the last step, while each has been far shorter than the one before; after that, 0
    recalled: bool  # whether the model is already filled in for the first point
    start: Vector

    def __init__(self, problem: Problem, model: Quadratic) -> None:
        self.problem, self.model, self.start = problem, model, zeros(problem.size)

    @method
    def advance(self, step: Vector, level: float, tolerance: float, strict: bool) -> None:
        """Move along a step: all the way, or by bisection to where the model was not much too hopeful.

        Far out, the loss is nearly piecewise linear, and steps that cross a kink can zigzag for ever. A `strict`
        search is slower, but stops inside the kink.
        """
        problem, model, start = self.problem, self.model, self.start
        value, slope, curve = model.value, dot(model.gradient, step), abs(form(model.hessian, step))
        change = max(level - value, slope + curve / 2)
        allowed = change + max(0.4 * curve, -0.8 * change)
        noise, most = model.error + 4 * model.rounding, 1.0
        copy(start, model.point)
        if problem.ball == math.inf:  # a nearly flat loss proposes absurd steps
            most = min(1.0, (30 / problem.reach + 2 * math.sqrt(dot(start, start))) / math.sqrt(dot(step, step)))
        short, long, t = 0.0, most, most
        for _ in range(60):
            combine(model.point, 1.0, start, t, step)
            measure(self, tolerance)
            bend = (dot(model.gradient, step) - slope) / (allowed - slope)
            too_far = not model.value - value <= t * allowed + noise + model.error
            too_far |= strict and t < most and bend > 0.55
            too_near = t < most and bend < (0.45 if strict else 0.1)
            if not (too_far or too_near):
                return
            short, long = (short, t) if too_far else (t, long)
            t = (short + long) / 2

    @method
    def withdraw(self) -> None:
        """Halve the point for as long as that lowers the loss. High on an exponential, Newton's steps are short."""
        model = self.model
        for _ in range(60):
            value = model.value
            combine(model.point, 0.5, model.point, 0.0, model.point)
            measure(self, math.inf)
            if value < 1e80 and not model.value < value:  # beyond that the exponential is clamped
                combine(model.point, 2.0, model.point, 0.0, model.point)
                measure(self, math.inf)
                return

    @method
    def approach(self, inner: Vector, highest: float, tolerance: float) -> None:
        """Halve the way to `inner` until the loss is low. Above, a step gains only one unit of an exponent."""
        for _ in range(200):
            measure(self, tolerance)
            if self.model.value <= highest:
                break
            combine(self.model.point, 0.5, self.model.point, 0.5, inner)


@inline
def measure(search: LineSearch, tolerance: float) -> None:
    if search.recalled:
        search.recalled, search.decrement, search.model.keep = False, 0.0, True
    else:
        search.problem.evaluate(search.model, search.source, search.level, tolerance)
