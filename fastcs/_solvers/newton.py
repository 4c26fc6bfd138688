"""The one solver: minimise a convex loss over a ball, or maximise x.theta where the loss is below a level.

The brackets hold at every iterate, so a solve may stop as soon as its caller's question is answered.
"""

import math

from fastcs._loss.quadratic import Quadratic
from fastcs._math.linalg import combine, copy, dot, form, from_white, to_white, weighted
from fastcs._numba import Tensor, Vector, inline, method
from fastcs._solvers.barrier import Barrier
from fastcs._solvers.prover import confine

_ITERATIONS = 400
_PATIENCE = 30  # iterations before the line search turns strict
_BEST_SOURCE = 99


class Newton(Barrier):
    patient: bool  # whether the usual steps have taken too long

    @method
    def advance(self, level: float, tolerance: float) -> None:
        """Move the model along the step: all the way, or by bisection to where it was not much too hopeful.

        Far out, the loss is nearly piecewise linear, and steps that cross a kink can zigzag for ever. A `patient`
        search is slower, but stops inside the kink.
        """
        model, step = self.model, self.step
        start, slope, curve = model.value, dot(model.gradient, step), abs(form(model.hessian, step))
        change = max(level - start, slope + curve / 2)
        allowed = change + max(0.4 * curve, -0.8 * change)
        noise, most = model.error + 4 * self.rounding, 1.0
        copy(self.base, model.point)
        if self.ball == math.inf:  # a nearly flat loss proposes absurd steps
            most = min(1.0, (30 / self.reach + 2 * math.sqrt(dot(self.base, self.base))) / math.sqrt(dot(step, step)))
        short, long, t = 0.0, most, most
        for _ in range(60):
            combine(model.point, 1.0, self.base, t, step)
            self.evaluate(tolerance)
            bend = (dot(model.gradient, step) - slope) / (allowed - slope)
            too_far = not model.value - start <= t * allowed + noise + model.error
            too_far |= self.patient and t < most and bend > 0.55
            too_near = t < most and bend < (0.45 if self.patient else 0.1)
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
            self.evaluate(math.inf)
            if value < 1e80 and not model.value < value:  # beyond that the exponential is clamped
                combine(model.point, 2.0, model.point, 0.0, model.point)
                self.evaluate(math.inf)
                return

    @method
    def minimise(self, gap: float, polish: bool) -> bool:
        """From `model.point`, bring floor_high - floor_low below `gap`. Returns whether it did.

        With `polish`, go on until the point itself stops moving, and make that `inner`.
        """
        model, last = self.model, math.inf
        self.evaluate(math.inf)
        for iteration in range(_ITERATIONS):
            self.patient = iteration > _PATIENCE
            usable = self.propose(model, self.inner, -math.inf, 0.0) and self.certify(self.inner, False)
            escalate(self, usable)
            # On barely separated data the proven fall stays loose long after the loss has stopped changing. A floor
            # that is too high only widens the set.
            spent = model.error == 0 and self.patient and self.decrement**2 <= 0.1 * self.rounding
            if usable and (spent or self.floor_high - self.floor_low <= gap + 4 * self.rounding):
                if not polish:
                    return True
                moved = self.reach * math.sqrt(dot(self.step, self.step))
                if moved < 1e-5 or not self.decrement < 0.95 * last or iteration > 100:
                    if moved < 0.1:
                        copy(self.inner, self.trial)
                    return True
                last = self.decrement
            if iteration == _PATIENCE:
                self.withdraw()
            elif not retry(self, usable, -math.inf, math.inf):
                break
        return False

    @method
    def maximise(self, x: Vector, share: float, gap: float, below: float, above: float) -> bool:
        """From `model.point`, narrow [low, high] to `gap`, or to `share` of the distance from x.inner, or until it lies
        under `below` or over `above`. Returns whether it did."""
        model, level, centre = self.model, self.level_low, dot(x, self.inner)
        radius = level - self.floor_high
        confine(self, model.point)
        for _ in range(200):  # far outside the set, Newton's method gains only one unit of an exponent a step
            self.evaluate(0.2 * radius)
            if model.value <= level + 3 * radius:
                break
            combine(model.point, 0.5, model.point, 0.5, self.inner)
        left, self.patient = _PATIENCE, False  # Newton's own steps come first, and again at the end of the central path
        stalled, spare = False, 0.0
        for iteration in range(5 * _ITERATIONS):
            target = level - 2 * self.rounding - 1.2 * model.error
            usable = self.propose(model, x, target, spare) and self.certify(x, True)
            escalate(self, usable)
            wanted = gap + share * (self.low - centre) + 1e-14 * abs(self.low)
            if self.high <= below or self.low >= above or self.high - self.low <= wanted:
                return True
            if usable and model.error <= self.rounding and 0 < self.pull < math.inf and self.gain <= self.rounding:
                blur = self.level_high - level + 8 * self.rounding
                if self.high - self.low <= blur * (1 / self.pull + (self.high - centre) / radius):
                    return True
            # The steps have all but stopped, yet prove too little: some rows have lost their curvature, as in a
            # category with one outcome only. Spend a part of the tolerance on a multiplier that gives them the ball's.
            stalled |= usable and 1e3 * self.decrement**2 < self.pull * wanted < self.gain
            if stalled:  # a nat costs either end of the bracket at most about (high - centre) / radius
                spare = 0.1 * radius * wanted / (self.high - centre)
            if iteration == _PATIENCE:
                self.tier, self.patient, left = _BEST_SOURCE, True, 3 * _PATIENCE
                self.retreat(x)
            elif self.patient:
                self.patient = self.follow(x)
            elif left > 0 and retry(self, usable, level, 0.2 * radius):
                left -= 1
            else:
                break
        return False

    @method
    def aim(self, model: Quadratic, inverse: Tensor, x: Vector) -> None:
        """Set the starting point for `maximise`, from a model near `inner` and roughly the inverse of its Hessian."""
        start = self.model.point
        to_white(self.along, inverse, x)
        from_white(start, inverse, self.along)
        length = math.sqrt(2 * (self.level_low - self.floor_high) / dot(self.along, self.along))
        combine(start, length, start, 1.0, self.inner)
        if not weighted(self.metric, start, start) <= min(self.ball**2, 1e200):
            usable = self.ball < math.inf and self.propose(model, x, self.level_low, 0.0)
            copy(start, self.trial if usable else self.inner)
            confine(self, start)


@inline
def escalate(solver: Newton, usable: bool) -> None:
    """Ask for a better source from now on, if this one's errors are what holds the bracket open."""
    error, share = solver.model.error, 1.0 if solver.gain < math.inf else 0.02  # the horizon needs a few more steps
    if error > 0 and (not usable or solver.decrement <= share * (math.sqrt(error) + solver.vagueness)):
        solver.tier = solver.source + 1


@inline
def retry(solver: Newton, usable: bool, level: float, tolerance: float) -> bool:
    """Get the next model. Returns False if there is nothing left to try."""
    error = solver.model.error
    if usable:
        solver.advance(level, tolerance)
    elif error > 0:
        solver.evaluate(tolerance)
    return usable or error > 0
