"""An ellipsoid |R theta - z| <= radius, cut by the ball.

For any nu > 0, the cut set lies within the surrogate |R theta - z|^2 + nu (|theta|^2 - ball^2) <= radius^2. That is
another ellipsoid, so it bounds every x.theta at once, and the best nu for an x gives its maximum. This is bound (6) of
docs/proofs.md.
"""

import math

from fastcs._math.linalg import combine, copy, dot, fill
from fastcs._math.tolerances import FIT_GAP, LAST_DIGITS, ROUNDING, SUM_ROUNDING
from fastcs._math.triangular import add_ridge, unwhiten, whiten
from fastcs._numba import Matrix, State, Vector, inline, kernel, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, first, load, splat, sqrt, store, total, zeros
from fastcs._solvers.certificate import inward_share

_PATIENCE = 8  # steps before every other one is a bisection
_STEPS = 150


class Cut(State):
    """Call `prepare` whenever R changes. A point's misfit is |R theta - z|^2."""

    top: Matrix  # [R, z]
    ball: float
    lengths: Vector  # of top's columns
    inner: Vector  # the point of the ball with the least misfit,
    floor: float  # which is at most this
    floor_multiplier: float
    # The surrogate is |T (theta - centre)|^2 <= radius^2 - bottom
    multiplier: float  # nu
    surrogate: Matrix  # [T, T centre]
    centre: Vector
    bottom: float
    rounding: float  # the allowance in `bottom`
    drift: float  # and in T centre
    # The search for nu
    steps: int
    least: float  # a nu too small to matter
    below: float
    above: float
    proposal: float
    # The bracket on max x.theta
    x: Vector
    low: float
    high: float
    wanted: float  # the gap between them that would do
    best: Vector  # a point of the set with x.best = low
    point: Vector
    along: Vector
    normal: Vector
    spare: Matrix
    work: int  # the count for `poll`

    def __init__(self, top: Matrix, ball: float) -> None:
        dim = len(top)
        self.top, self.ball, self.surrogate, self.spare = top, ball, zeros(dim, dim + 1), zeros(dim + 1, dim + 1)
        self.lengths, self.inner, self.centre, self.x = zeros(4, dim + 1)
        self.best, self.point, self.along, self.normal = zeros(4, dim + 1)

    @method
    def prepare(self, centre: Vector, unit: float) -> bool:
        """From a point with no misfit, find `inner` to within FIT_GAP unit. Returns False if that fails."""
        top, dim, square = self.top, len(self.top), self.ball**2
        for j in range(0, top.shape[1], WIDTH):
            sums = splat(0.0)
            for i in range(min(dim, j + WIDTH)):
                sums += load(top, i, j) * load(top, i, j)
            store(self.lengths, j, sqrt(sums))
        self.multiplier = self.floor = self.floor_multiplier = 0.0
        if dot(centre, centre) <= square:
            _widen(self.inner, centre)
            return True
        fill(self.inner, 0.0)
        self.floor, gradient = self.lengths[dim] ** 2, self.lengths[dim] * math.sqrt(dot(self.lengths, self.lengths))
        _restart(self, ROUNDING * min(unit / square, gradient / self.ball), dim * unit / square)
        while self.steps < _STEPS:
            _surrogate(self)
            copy(self.point, self.centre)
            _propose(self, 0.0)
            free = self.above <= self.least  # the ball holds some other point with no misfit
            if free:
                copy(self.point, self.centre)
            _confine(self, self.point)
            value, rounding = _misfit(self, self.point)
            if value < math.inf:
                self.floor, self.floor_multiplier = value + rounding, self.multiplier
                copy(self.inner, self.point)
            if free or value - self.bottom <= FIT_GAP * min(unit, self.multiplier * square) + rounding + self.rounding:
                return True
        return False

    @method
    def begin(self, x: Vector, radius: float, tol: float, start: float) -> bool:
        """Bracket max x.theta by the ball alone, and return whether that settles it. If not, `narrow` it.

        The first nu tried is `start`; or if that is 0, one that depends on the set alone.
        """
        _widen(self.x, x)
        length = math.sqrt(dot(x, x))
        combine(self.best, self.ball / length, self.x, 0.0, self.x)
        self.low = self.high = self.ball * length
        self.wanted = LAST_DIGITS * self.high
        value, rounding = _misfit(self, self.best)
        if value + rounding <= radius * radius:
            return True
        self.low = dot(x, self.inner)
        copy(self.best, self.inner)
        natural = max(radius * radius - self.floor, 0.0) / self.ball**2
        _restart(self, (0.1 * tol + LAST_DIGITS) * natural, start if start > 0 else max(self.floor_multiplier, natural))
        return False

    @method
    def narrow(self, radius: float, tol: float) -> bool:
        """Try one nu. Returns whether the search has ended; it has failed if high - low > wanted."""
        x, point, along, toward, level = self.x, self.point, self.along, self.normal, radius * radius
        _surrogate(self)
        _whiten(self, along, x)
        unwhiten(toward, self.surrogate, along)
        width, middle, far = math.sqrt(dot(along, along)), dot(x, self.centre), outer_radius(self, radius)
        if middle + far * width < self.high:
            self.high = middle + far * width
        # Aim short of the level by the misfit's rounding there, so that the point can be shown to lie in the set.
        combine(point, math.sqrt(max(level - self.bottom, 0.0)) / width, toward, 1.0, self.centre)
        _confine(self, point)
        error, room = _error(self, point), max(level - self.floor, 0.0)
        margin = 2 * error * (2 * radius + error)
        near = math.sqrt(max(level - min(margin, room / 2) - self.bottom, 0.0))
        combine(point, near / width, toward, 1.0, self.centre)
        _attain(self, level)
        _propose(self, near / width)
        _attain(self, level)
        self.wanted = tol * (self.low - dot(x, self.inner)) + LAST_DIGITS * abs(self.low)
        if middle + near * width <= self.high and far * width < math.inf:
            self.wanted += 2 * (far - near) * width
        if margin > room / 2 and abs(self.proposal - self.multiplier) <= 1e-6 * self.multiplier:
            self.wanted = math.inf  # rounding hides which points are in the set, and no other nu would lower `high`
        return self.high - self.low <= self.wanted or self.steps >= _STEPS


@inline
def outer_radius(cut: Cut, radius: float) -> float:
    """The last surrogate's radius, with its allowances."""
    return math.sqrt(radius * radius - cut.bottom + cut.rounding) + cut.drift


@inline
def _widen(out: Vector, x: Vector) -> None:
    """Copy into a vector that may be longer."""
    for j in range(0, len(x), WIDTH):
        store(out, j, load(x, j))


@inline
def _whiten(cut: Cut, out: Vector, x: Vector) -> None:
    whiten(out, cut.surrogate, x)
    out[len(cut.surrogate)] = 0.0


@inline
def _confine(cut: Cut, point: Vector) -> None:
    if dot(point, point) > cut.ball**2:
        combine(point, cut.ball / math.sqrt(dot(point, point)), point, 0.0, point)


@inline
def _error(cut: Cut, point: Vector) -> float:
    """The allowance for rounding in |R point - z|."""
    sizes = splat(0.0)
    for j in range(0, len(point), WIDTH):
        sizes += load(cut.lengths, j) * abs(load(point, j))
    return SUM_ROUNDING * (total(sizes) + cut.lengths[len(cut.top)])


@kernel
def _misfit(cut: Cut, point: Vector) -> tuple[float, float]:
    """|R point - z|^2, and the allowance for its rounding."""
    top, dim, value, error = cut.top, len(cut.top), 0.0, _error(cut, point)
    for i in range(dim):
        sums = splat(0.0)
        for j in range(i - i % WIDTH, dim, WIDTH):
            sums += load(top, i, j) * load(point, j)
        value += (total(sums) - top[i, dim]) ** 2
    return value, error * (2 * math.sqrt(value) + error)


@inline
def _restart(cut: Cut, least: float, start: float) -> None:
    cut.steps, cut.least, cut.below, cut.above = 0, least + 1e-290, 0.0, math.inf
    cut.proposal = max(start, cut.least)


@kernel
def _surrogate(cut: Cut) -> None:
    """Make the surrogate for the nu proposed."""
    nu, T, centre = cut.proposal, cut.surrogate, cut.centre
    if nu == cut.multiplier:
        return
    cut.multiplier, cut.work = 0.0, poll(cut.work + 1000 + len(T) * T.size)  # there is no surrogate until it is whole
    add_ridge(T, cut.top, nu, cut.spare)
    for i in range(len(T)):
        centre[i] = T[i, len(T)]
    unwhiten(centre, T, centre)
    (value, rounding), square, cut.drift = _misfit(cut, centre), dot(centre, centre), _error(cut, centre)
    cut.multiplier, cut.bottom = nu, value + nu * (square - cut.ball**2)
    cut.rounding = rounding + SUM_ROUNDING * nu * max(square, cut.ball**2)


@kernel
def _propose(cut: Cut, pull: float) -> None:
    """`point` solves the problem on the surrogate: it is centre + pull T^-1 along. Replace it by the solution on the
    plane that touches the ball in its direction, and propose to add that plane's multiplier to nu.

    This is Newton's method, so the new point meets both constraints to second order.
    """
    point, along, normal, nu = cut.point, cut.along, cut.normal, cut.multiplier
    _whiten(cut, normal, point)
    norm, square = math.sqrt(dot(point, point)), dot(normal, normal)
    shift, lean, change = norm * (cut.ball - norm) / square, 0.0, 0.0
    if pull > 0:
        for _ in range(2):  # `along` can lie so nearly along the normal that one projection leaves mostly rounding
            part = dot(along, normal) / square
            combine(along, 1.0, along, -part, normal)
            lean += part
        change = math.sqrt(max(pull * pull - shift * (2 * pull * lean + shift) * square / dot(along, along), 0)) - pull
        combine(normal, shift, normal, change, along)
    else:
        combine(normal, shift, normal, 0.0, normal)
    unwhiten(normal, cut.surrogate, normal)
    combine(point, 1.0, point, 1.0, normal)
    below, above = (cut.below, nu) if norm <= cut.ball else (nu, cut.above)
    nu = max(nu + (change * lean - shift) * norm / cut.ball, cut.least)
    if not below <= nu <= above or (cut.steps > _PATIENCE and cut.steps % 2 == 1):
        nu = math.sqrt(max(below, cut.least)) * math.sqrt(above) if above < math.inf else min(1e3 * below, 1e290)
    cut.below, cut.above, cut.proposal, cut.steps = below, above, nu, cut.steps + 1


@kernel
def _attain(cut: Cut, level: float) -> None:
    """Scale a copy of `point` into the ball. By convexity, enough of the way to it from `inner` is in the set."""
    trial = cut.normal
    copy(trial, cut.point)
    _confine(cut, trial)
    value, rounding = _misfit(cut, trial)
    share = first(inward_share(cut.floor, level, value + rounding))
    reached = share * dot(cut.x, trial) + (1 - share) * dot(cut.x, cut.inner)
    if reached > cut.low:
        cut.low = reached
        combine(cut.best, share, trial, 1 - share, cut.inner)
