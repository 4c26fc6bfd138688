"""The one solver: minimise a convex loss over a ball, or maximise x.theta where the loss is below a level.

Its brackets hold at every iterate, so a solve may stop as soon as its caller's question is answered. Only this file
writes them: whatever else proves a bound hands it in.
"""

import math

from fastcs._loss.quadratic import Quadratic
from fastcs._math.linalg import combine, copy, dot, fill, form, from_white, inverse_trace, to_white, trace, weighted
from fastcs._math.self_concordance import stiffness
from fastcs._math.tolerances import EPSILON, FINEST, LARGEST_ENTRY, LAST_DIGITS, POLISHED, RANK_TOLERANCE
from fastcs._numba import State, Tensor, Vector, inline, kernel, method
from fastcs._numba.lanes import first, flat, zeros
from fastcs._solvers.barrier import Barrier
from fastcs._solvers.certificate import Certificate, dual_bound, inward_share, stride
from fastcs._solvers.newton import NewtonStep
from fastcs._solvers.problem import COARSE, EXACT, Problem, confine, corner
from fastcs._solvers.search import LineSearch, measure

CONVERGED, LIMITED, UNSETTLED = range(3)  # a solve did as asked; did all that rounding allows; or ran out of steps
_ITERATIONS = 400
_PATIENCE = 30  # iterations before a surer method takes over
_CONTRACTION = 0.5  # a Hessian is kept for as long as each step is at most this share of the last,
_MOST_DRIFT = 10.0  # and a certificate can still use it


class Bracket(State):
    """Proven bounds on a number."""

    low: float
    high: float


class Solver(State):
    problem: Problem
    model: Quadratic  # the loss where it was last read
    step: NewtonStep
    certificate: Certificate
    search: LineSearch
    barrier: Barrier
    floor: Bracket  # the least loss in the ball
    inner: Vector  # a point of the ball whose loss is at most floor.high
    bounded: bool  # whether a minimiser is known to exist
    level: Bracket
    value: Bracket  # the largest x.theta in the set
    best: Vector  # a point of the set, and the one that gave value.low unless that was handed in

    def __init__(self, problem: Problem) -> None:
        self.problem, self.model, self.step = problem, Quadratic(problem.size), NewtonStep(problem)
        self.certificate, self.barrier = Certificate(self.model, self.step), Barrier(self.model, self.step)
        self.search, (self.inner, self.best) = LineSearch(problem, self.model), zeros(2, problem.size)
        self.floor, self.level, self.value = Bracket(), Bracket(), Bracket()

    @method
    def update(self) -> bool:
        """Catch up with the problem, and forget the floor. Returns False if all points are forgotten too."""
        kept = self.problem.update()
        self.floor.low, self.floor.high = self.problem.least, math.inf
        if not kept:
            fill(self.inner, 0.0)
            self.restart(self.inner)
        return kept

    @method
    def restart(self, point: Vector) -> None:
        """Forget all that earlier solves found, and make this `inner`."""
        self.floor.low, self.floor.high, self.bounded, self.step.multiplier = self.problem.least, math.inf, False, 0.0
        copy(self.inner, point)
        confine(self.problem, self.inner)

    @method
    def minimise(self, start: Vector, source: int, gap: float, polish: bool) -> int:
        """Narrow `floor` to `gap`. With `polish`, go on until the point itself stops moving, and make that `inner`."""
        model, step, last = self.model, self.step, math.inf
        start_at(self, start, source, step.multiplier)
        self.search.decrement = 0.0  # callers read the last Hessian as that at the minimiser
        measure(self.search, math.inf)
        for iteration in range(_ITERATIONS):
            usable, strict = self.iterate(self.inner, -math.inf, 0.0), iteration > _PATIENCE
            # On barely separated data the proven fall stays loose long after the loss has stopped changing. A floor
            # that is too high only widens the set.
            spent = model.error == 0 and strict and step.decrement**2 <= 0.1 * model.rounding
            if usable and (spent or width(self.floor) <= gap + 4 * model.rounding):
                if not polish:
                    return CONVERGED
                moved = self.problem.reach * math.sqrt(dot(step.change, step.change))
                if moved < POLISHED or not step.decrement < 0.95 * last or iteration > 100:
                    if moved < 0.1:
                        copy(self.inner, step.trial)
                    return CONVERGED
                last = step.decrement
            if iteration == _PATIENCE:
                self.search.withdraw()
            elif not _retry(self, usable, -math.inf, math.inf, strict):
                break
        return UNSETTLED

    @method
    def begin(self, x: Vector, low: float, high: float) -> None:
        """Start `value` for a direction, from what the ball and `inner` give and from any bounds already proven."""
        top, self.certificate.valid = 0.0 if dot(x, x) == 0 else math.inf, False
        if top > 0 and self.problem.ball < math.inf:
            corner(self.problem, self.best, x)
            top = dot(x, self.best)
        self.value.low, self.value.high = max(dot(x, self.inner), low), min(top, high)
        copy(self.best, self.inner)

    @method
    def lend(self, model: Quadratic, inverse: Tensor, shift: float) -> None:
        """After `start_at`: offer the first steps the Hessian of a model that is `keep`, which covers all the rows, and
        the inverse of a matrix that is at most that Hessian + shift metric."""
        own = self.model
        own.keep = self.problem.keeps and model.keep
        if own.keep:
            own.error, own.drift, self.step.shift = model.error, model.drift, shift
            copy(own.origin, model.point)
            copy(flat(own.hessian, 0), flat(model.hessian, 0))
            copy(flat(self.step.inverse, 0), flat(inverse, 0))

    @method
    def aim(self, x: Vector, model: Quadratic, inverse: Tensor, shift: float, multiplier: float) -> None:
        """Guess where `maximise` should start, from a model near `inner` and roughly the inverse of its Hessian, and
        `lend` them."""
        problem, start, white = self.problem, self.model.point, self.step.along
        start_at(self, self.inner, COARSE, multiplier)
        self.lend(model, inverse, shift)
        to_white(white, inverse, x)
        from_white(start, inverse, white)
        combine(start, math.sqrt(2 * (self.level.low - self.floor.high) / dot(white, white)), start, 1.0, self.inner)
        if not weighted(problem.metric, start, start) <= min(problem.ball**2, LARGEST_ENTRY**2):
            usable = problem.ball < math.inf and self.step.propose(model, x, self.level.low, 0.0)
            copy(start, self.step.trial if usable else self.inner)

    @method
    def maximise(self, x: Vector, share: float, gap: float, below: float, above: float) -> int:
        """After `begin`, and `aim` or `start_at`: narrow `value` to `gap`, or to `share` of its distance from x.inner,
        or until it lies under `below` or over `above`."""
        model, step, value, level, centre = self.model, self.step, self.value, self.level.low, dot(x, self.inner)
        radius = level - self.floor.high
        confine(self.problem, model.point)
        self.search.approach(self.inner, level + 3 * radius, 0.2 * radius)
        # Newton's own steps come first, and again at the end of the barrier's path.
        left, following, stalled, spare = _PATIENCE, False, False, 0.0
        for iteration in range(5 * _ITERATIONS):
            usable = self.iterate(x, level - 2 * model.rounding - 1.2 * model.error, spare)
            wanted, fall = gap + share * (value.low - centre) + LAST_DIGITS * abs(value.low), self.certificate.fall
            if value.high <= below or value.low >= above or width(value) <= wanted:
                return CONVERGED
            if usable and model.error <= model.rounding and 0 < step.tau < math.inf and fall <= model.rounding:
                blur = width(self.level) + 8 * model.rounding
                if width(value) <= blur * (1 / step.tau + (value.high - centre) / radius):
                    return LIMITED
            # The steps have all but stopped, yet prove too little: some rows have lost their curvature, as in a
            # category with one outcome only. Spend a part of the tolerance on a multiplier that gives them the ball's.
            stalled |= usable and model.drift == 0 and 1e3 * step.decrement**2 < step.tau * wanted < fall
            if stalled:  # a nat costs either end of the bracket at most about (high - centre) / radius
                spare = 0.1 * radius * wanted / (value.high - centre)
            if iteration == _PATIENCE:
                self.search.source, self.search.decrement, following, left = EXACT, 0.0, True, 3 * _PATIENCE
                goal = value.high if self.problem.ball < math.inf else value.low
                self.barrier.enter(x, level, self.inner, self.best, goal)
            elif following:
                self.barrier.follow(x)
                following = self.barrier.weight > FINEST * abs(value.low - centre)
            elif left > 0 and _retry(self, usable, level, 0.2 * radius, False):
                left -= 1
            else:
                break
        return UNSETTLED

    @method
    def iterate(self, x: Vector, level: float, spare: float) -> bool:
        """Propose a step from the model, and narrow `value` by what it proves; or `floor`, if the level is -inf.

        Returns False if the model is too poor to prove anything. If its errors hold the bracket open, the next comes
        from a better source.
        """
        model, step, certificate, aiming = self.model, self.step, self.certificate, level > -math.inf
        search, certificate.valid, certificate.error, certificate.fall = self.search, False, 0.0, 0.0
        usable = step.propose(model, x, level, spare)
        if usable and step.tau < math.inf:
            certificate.certify(x)
            usable = certificate.valid
        if certificate.valid and not aiming:
            prove_floor(self, certificate.bottom - certificate.fall)
            condition = inverse_trace(step.inverse) * abs(trace(model.hessian))
            self.bounded |= stride(certificate) < 0.5 and condition < 1 / RANK_TOLERANCE
        elif certificate.valid and step.tau > 0:
            bound = dual_bound(dot(x, model.point), self.level.high - certificate.bottom, certificate.fall, step.tau)
            self.value.high = min(self.value.high, first(bound))
        if usable:
            _attain_step(self, x, aiming)
        share = 1.0 if certificate.fall < math.inf else 0.02  # a fall that is not yet trusted needs a few more steps
        if model.error > 0 and (not usable or step.decrement <= share * (math.sqrt(model.error) + certificate.error)):
            search.source = model.source + 1
        search.decrement = step.decrement if usable and step.decrement < _CONTRACTION * search.decrement else 0.0
        model.keep |= certificate.valid
        model.keep &= self.problem.keeps and search.decrement > 0 and model.drift < _MOST_DRIFT
        return usable


@inline
def width(bracket: Bracket) -> float:
    return bracket.high - bracket.low


@inline
def radius(solver: Solver) -> float:
    """Roughly the level's height above the floor."""
    return solver.level.high - solver.floor.high


@inline
def confined(solver: Solver) -> bool:
    """Whether the set is known to be bounded within the span of the rows."""
    return solver.bounded or solver.problem.ball < math.inf


@inline
def start_at(solver: Solver, point: Vector, source: int, multiplier: float) -> None:
    copy(solver.model.point, point)
    solver.search.source, solver.search.decrement, solver.step.multiplier = source, math.inf, multiplier
    solver.model.keep = False


@inline
def prove_level(solver: Solver, low: float, high: float) -> None:
    solver.level.low, solver.level.high, solver.search.level = low, high, low


@inline
def prove_floor(solver: Solver, low: float) -> None:
    """Hand in a lower bound on the loss in the ball."""
    solver.floor.low = max(solver.floor.low, low)


@inline
def prove_bounded(solver: Solver, bounded: bool) -> None:
    """Hand in whether a minimiser is known to exist."""
    solver.bounded |= bounded


@inline
def prove_point(solver: Solver, point: Vector, top: float) -> None:
    """Hand in a point of the ball whose loss is at most `top`."""
    if top < solver.floor.high:
        solver.floor.high = top
        copy(solver.inner, point)


@kernel
def _attain(solver: Solver, x: Vector, point: Vector, top: float, aiming: bool) -> None:
    """Use a point of the ball whose loss is at most `top`."""
    if not aiming:
        prove_point(solver, point, top)
    elif top < math.inf:
        share = first(inward_share(solver.floor.high, solver.level.low, top))
        reached = share * dot(x, point) + (1 - share) * dot(x, solver.inner)
        if reached > solver.value.low:
            solver.value.low = reached
            combine(solver.best, share, point, 1 - share, solver.inner)


@inline
def _attain_step(solver: Solver, x: Vector, aiming: bool) -> None:
    """Use both ends of the step, once it is cut back to the ball."""
    model, change, trial = solver.model, solver.step.change, solver.step.trial
    confine(solver.problem, trial)
    combine(change, 1.0, trial, -1.0, model.point)
    square, vague = dot(change, change), abs(form(model.remainder, change)) if model.error > 0 else 0.0
    curve = abs(form(model.hessian, change)) + vague + EPSILON / 2 * abs(trace(model.hessian)) * square
    top = model.value + model.error + model.rounding
    _attain(solver, x, model.point, top, aiming)
    top += dot(model.gradient, change) + math.sqrt(model.slope_error * vague)
    curve *= math.exp(model.drift) if model.drift > 0 else 1.0
    _attain(solver, x, trial, top + stiffness(solver.problem.reach * math.sqrt(square)) * curve / 2, aiming)


@inline
def _retry(solver: Solver, usable: bool, level: float, tolerance: float, strict: bool) -> bool:
    """Get the next model. Returns False if there is nothing left to try."""
    error = solver.model.error
    if usable:
        solver.search.advance(solver.step.change, level, tolerance, strict)
    elif error > 0:
        measure(solver.search, tolerance)
    return usable or error > 0
