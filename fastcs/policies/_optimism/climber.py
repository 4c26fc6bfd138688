"""Local maxima of h(x) = max x.theta over a likelihood set, for x on the unit sphere.

One row moves them little. So each round climbs on from the last round's, on their quadratic models of the loss, and
calls the solver only where a model is expected to be too far off.
"""

import math

from fastcs._loss.quadratic import Quadratic
from fastcs._math.linalg import add_outer, combine, copy, dot, fill, form, from_white, invert, to_white
from fastcs._math.tolerances import FINEST, SPHERE_TOLERANCE, TINY
from fastcs._numba import Matrix, State, Tensor, Vector, inline, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros
from fastcs._solvers.problem import COARSE, confine
from fastcs._solvers.solver import UNSETTLED, radius, start_at, width
from fastcs.policies._optimism.peaks import SLOTS, Peaks, holds, keep, recall, release
from fastcs.policies._optimism.refits import Refits

_ROUGH = 0.02  # the tolerance of what cannot decide the choice, such as a value far below the best
_SAME, _SAME_SLOPE = 0.004, 0.1  # see `_known`: how near a peak is to be the same one, and a new climb to lead to it


class Climber(State):
    """All that lasts from one round to the next is in `peaks`."""

    refits: Refits
    peaks: Peaks
    heights: Vector  # of the peaks that this round has climbed, and otherwise -inf
    theta: Vector  # the maximiser of the last value,
    norm: float  # its norm,
    spread: float  # and how far that value is above the estimate's
    model: Quadratic
    bend: Matrix
    root: Tensor
    other: Vector
    slope: Vector
    direction: Vector  # in the solver's coordinates
    white: Vector
    unsettled: int  # counts solves that did not converge
    work: int  # the count for `poll`

    def __init__(self, refits: Refits) -> None:
        dim = refits.set.likelihood.size
        self.refits, self.peaks, self.heights = refits, refits.peaks, zeros(SLOTS)
        self.model, self.bend, self.root = Quadratic(dim), zeros(dim, dim), zeros(2, dim, dim)
        self.other, self.theta, self.slope, self.direction, self.white = zeros(5, dim)

    @method
    def follow(self) -> None:
        """Climb on from each peak, the leader first, until one reaches the ball's surface. No arm can do better."""
        peaks, first = self.peaks, self.peaks.leader
        fill(self.heights, -math.inf)
        if peaks.reached:  # the lower end of a rough level will usually show that it still does
            _settle(self.refits, _ROUGH)
            self.value(row(peaks.directions, first), first, True, -math.inf)
            peaks.reached = _reaches(self)
        if peaks.reached:
            self.heights[first] = self.norm
            normalise(row(peaks.directions, first), self.theta)
            return
        _settle(self.refits, 0.1 * SPHERE_TOLERANCE)
        for i in range(SLOTS):
            if holds(peaks, (first + i) % SLOTS) and not peaks.reached:
                self.climb((first + i) % SLOTS)

    @method
    def start(self, point: Vector) -> None:
        """After `follow`: climb from a point's direction too, in a free slot or else that of the lowest peak."""
        peaks, heights, slot = self.peaks, self.heights, (self.peaks.leader + 1) % SLOTS
        for i in range(SLOTS):
            if holds(peaks, slot) and i != peaks.leader and not (holds(peaks, i) and heights[i] >= heights[slot]):
                slot = i
        release(peaks, slot)
        heights[slot], peaks.dampings[slot] = -math.inf, 1.0
        normalise(row(peaks.directions, slot), point)
        self.climb(slot)

    @method
    def climb(self, slot: int) -> None:
        """Move a slot's direction to a local maximum of h, by Newton's method damped towards x = theta / |theta|.

        The slot ends up held, and perhaps the leader, unless it comes to a peak that is already known.
        """
        peaks, step, x = self.peaks, self.refits.set.solver.step, row(self.peaks.directions, slot)
        top, damping, old = self.heights[peaks.leader], peaks.dampings[slot], holds(peaks, slot)
        height, reached = self.value(x, slot, old, top), False
        for _ in range(50):
            norm, spread, reached = self.norm, self.spread, _reaches(self)
            if reached or not 0 < step.tau < math.inf:
                normalise(x, self.theta)
                height = norm
                break
            if _known(self, x, height, _SAME):
                release(peaks, slot)
                return
            combine(self.slope, 1.0, self.theta, -dot(x, self.theta), x)
            self.curve()
            damping, gain, share = max(damping / 4, 1e-3), -math.inf, _tolerance((top - height) / 5, spread, _ROUGH / 5)
            while gain <= 0 and damping < 20:
                if invert(self.root, self.bend, norm + damping * spread, step.ones):
                    to_white(self.white, self.root, self.slope)
                    if dot(self.white, self.white) < share * spread * min(1.0, 0.1 / damping):
                        break
                    from_white(self.other, self.root, self.white)
                    combine(self.other, 1.0, self.other, 1.0, x)
                    normalise(self.other, self.other)
                    if not old and _known(self, self.other, height, _SAME_SLOPE):
                        return
                    gain = self.value(self.other, slot, True, top) - height
                damping *= 1 if gain > 0 else 5
            if not gain > 0:
                break
            copy(x, self.other)
            height += gain
        peaks.held |= 1 << slot
        self.heights[slot], peaks.dampings[slot] = height, min(damping, 1.0)
        if reached or not (height <= top or peaks.reached):
            peaks.leader, peaks.reached = slot, reached

    @method
    def value(self, x: Vector, slot: int, modelled: bool, top: float) -> float:
        """h(x), less accurately the further its maximiser's norm is below `top`.

        If the slot is `modelled`, its model gives the answer, or else the solver's start. It keeps the solver's last.
        """
        peaks, solver, direction, model = self.peaks, self.refits.set.solver, self.direction, self.model
        step, nats, share = solver.step, solver.level.low - solver.floor.high, _tolerance(top, 0.0, _ROUGH)
        peaks.likelihood.coordinates.direction(direction, x)
        if modelled:
            recall(peaks, slot, model)
            modelled = step.propose(model, direction, solver.level.low, 0.0) and step.tau > 0
        if modelled:
            confine(solver.problem, step.trial)
            result = _arrive(self, -math.inf, math.inf)
            share = _tolerance(top - self.norm, self.spread, _ROUGH)
            # h is concave in the level, so a share of the radius moves it by at most that share of the spread.
            if peaks.errors[slot] + peaks.cubics[slot] * step.decrement**3 <= share * nats:
                return result
        solver.begin(direction, -math.inf, math.inf)
        if modelled and step.decrement**2 < nats:
            start_at(solver, step.trial, COARSE, step.multiplier)
        else:
            self.refits.screen.aim(direction)
        while True:
            solver.search.decrement, solver.model.keep = 0.0, False  # the climb needs each point's own Hessian
            self.unsettled += solver.maximise(direction, share, 0.0, -math.inf, math.inf) == UNSETTLED
            result = _arrive(self, solver.value.low, solver.value.high)
            asked, share = share, _tolerance(top - max(self.norm, solver.value.high), self.spread, _ROUGH)
            if not share < asked / 2:
                break
        cubic = solver.certificate.leverage / 6 if solver.certificate.valid else 1.0  # as self-concordance allows
        if modelled:  # one miss can be small by chance, so trust grows slowly
            cubic = min(cubic, max(_cubic(model, solver.model, self.white), peaks.cubics[slot] / 2))
        keep(peaks, slot, solver.model, cubic)
        return result

    @method
    def curve(self) -> None:
        """Set `bend` to minus h's Hessian, which is tau times the last step's inverse, less its part along x."""
        coordinates, step, bend = self.peaks.likelihood.coordinates, self.refits.set.solver.step, self.bend
        for i in range(len(bend)):
            fill(row(bend, i), 0.0)
        for i in range(len(bend)):
            self.work = poll(self.work + bend.size)
            coordinates.parameter(self.other, row(step.inverse, 0, i))
            add_outer(bend, -step.tau, self.other)
        to_white(self.white, step.inverse, self.direction)
        from_white(self.direction, step.inverse, self.white)
        coordinates.parameter(self.other, self.direction)
        add_outer(bend, step.tau / dot(self.white, self.white), self.other)


@inline
def normalise(out: Vector, x: Vector) -> None:
    combine(out, 1 / math.sqrt(dot(x, x)), x, 0.0, x)


@inline
def _settle(refits: Refits, share: float) -> None:
    """Know the level to this share of the radius."""
    if width(refits.set.solver.level) > share * radius(refits.set.solver):
        refits.tighten(share * radius(refits.set.solver))


@inline
def _tolerance(shortfall: float, spread: float, most: float) -> float:
    """As a share of the spread, for a value that is this far below the best."""
    share = 0.1 * shortfall / (max(spread, 0.0) + TINY)
    return min(share, most) if share > SPHERE_TOLERANCE else SPHERE_TOLERANCE


@inline
def _arrive(climber: Climber, low: float, high: float) -> float:
    """Take the end of the solver's last step for the maximiser, and return its value, held within a bracket."""
    solver, theta = climber.refits.set.solver, climber.theta
    result = min(max(dot(climber.direction, solver.step.trial), low), high)
    climber.peaks.likelihood.coordinates.parameter(theta, solver.step.trial)
    climber.norm, climber.spread = math.sqrt(dot(theta, theta)), result - dot(climber.direction, solver.inner)
    return result


@inline
def _reaches(climber: Climber) -> bool:
    """Whether the last maximiser is on the ball's surface."""
    return climber.norm >= climber.peaks.likelihood.ball * (1 - 10 * FINEST) - 0.1 * SPHERE_TOLERANCE * climber.spread


@inline
def _known(climber: Climber, x: Vector, height: float, closeness: float) -> bool:
    """Whether a direction is near a peak of at least this height. The smaller the set, the nearer it must be."""
    result, cosine = False, 1 - closeness * min(climber.spread / climber.norm, 1.0)
    for slot in range(SLOTS):
        result |= height <= climber.heights[slot] and dot(x, row(climber.peaks.directions, slot)) > cosine
    return result


@inline
def _cubic(old: Quadratic, new: Quadratic, step: Vector) -> float:
    """How far one model is off at another's point, over the cube of the distance in its Hessian's norm."""
    combine(step, 1.0, new.point, -1.0, old.point)
    square = abs(form(old.hessian, step))
    return abs(old.value + dot(old.gradient, step) + square / 2 - new.value) / (square**1.5 + TINY)
