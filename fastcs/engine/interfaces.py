"""The compiled interfaces along which families, rules and policies vary independently.

Every `x` is one row of covariates, padded with zeros to whole lanes. A parameter, or a direction in parameter space, is
its (logits, dim) entries in C order, padded likewise. Losses leave out a term that depends on the outcomes alone
(`Stream.offset`): none for the logistic and multinomial families; for the Poisson, and the Gaussian with known sigma,
the negative log-likelihood of each outcome under a mean equal to itself.
"""

import math
from typing import ClassVar

from fastcs._numba import Matrix, State, Vector, inline, interpret, kernel, method
from fastcs._numba.compiler import AnyMatrix, AnyVector
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros

SWEEP_TOLERANCE = 1e-4  # from here up, `Region.intervals` may bound its directions together, across lanes
LARGEST_ENTRY = 1e100  # squares and products of larger numbers could overflow
NORM_ROUNDING = 1e-6  # by how much, relatively, a row may exceed a limit on its norm: enough for float32's rounding


class Link(State):
    """A family's likelihood, across lanes of rows or of parameters."""

    logits: int  # linear predictors per row: classes - 1, or else 1
    spread: float  # along a step, psi'' changes by at most a factor exp(spread |change in the logits|)

    @method
    def terms(self, z: Matrix, y: Vector, count: Vector, length: int, out: Matrix) -> None:
        """For the first `length` columns of logits z, each seen `count` times with outcome y, fill the rows of `out`.

        Row 0 is the loss. Its derivatives in the logits follow, then the lower triangle of its second derivatives.
        """

    @method
    def higher(self, y: Vector, count: Vector, out: Matrix) -> None:
        """After `terms` for all the columns and one logit: put the derivatives of orders 3 to 5 in those rows."""

    @method
    def constant(self, y: float) -> float:
        """The negative log-likelihood of an outcome, less its loss."""
        return 0.0


class Sampler(State):
    """A family's outcomes, given one arm's logits z."""

    @method
    def reward(self, z: Vector) -> float:
        """The mean reward. With one logit, it increases with z."""
        return z[0]

    @method
    def slope(self, z: Vector) -> float:
        """mu'(z), whose inverse the problem constants bound; for several logits, the least eigenvalue."""
        return 1.0

    @method
    def draw(self, z: Vector, u: float, v: float) -> float:
        """An outcome, from two independent uniform numbers in (0, 1)."""
        return z[0]


class Threshold(State):
    """A rule's state. With L the loss, and inf L taken within the ball if one cuts the set, the set's level is

    max(absolute, inf L + relative, min_c [L(c) + ridge |c|^2 / 2] + ridged),

    and then its radius, or for the Gaussian family its squared width, grows by the share `widening`.
    """

    absolute: float  # -inf where unused
    relative: float  # positive, so that the set is never a point
    ridge: float  # 0 where unused, and otherwise positive from the start
    ridged: float
    widening: float  # 0 unless the spread of the outcomes is unknown
    penalty: float  # the loss itself includes penalty |theta|^2 / 2. It never falls; for a Gaussian it is constant

    @method
    def observe(self, x: Vector, y: float) -> None:
        """Take in a row, leaving x as it is."""

    @method
    def settle(self, n: int, confidence: float) -> None:
        """Set the fields above for n rows at confidence = log(1/delta), and change nothing else."""


class Learner(State):
    """Whatever takes in rows. `update` and `extend` check them first; `observe` trusts them."""

    lasting: ClassVar[tuple[str, ...]] = ("n",)
    n: int  # rows seen; `observe` keeps it
    dim: int
    norm_limit: float  # on |x|; inf where none is assumed
    lowest: float  # the outcomes allowed
    highest: float
    whole: bool
    x: Vector  # scratch
    effort: int  # the work of a row, roughly,
    work: int  # and the count for `poll`

    def __init__(
        self, dim: int, outcomes: tuple[float, float, bool], norm_limit: float = math.inf, logits: int = 1
    ) -> None:
        self.dim, self.norm_limit, self.x = dim, norm_limit, zeros(dim)
        self.effort = logits * (500 + 8 * (logits * dim) ** 2)
        self.lowest, self.highest, self.whole = outcomes

    def reserve(self, rows: int) -> None:
        """A hint that this many rows are about to come."""

    @method
    def observe(self, x: Vector, y: float) -> None:
        """Take in a row, leaving x as it is. If this raises, the row is in all parts of the state or in none."""

    @method
    def update(self, x: AnyVector, y: float) -> bool:
        """Observe an unpadded row, or return False if it is not acceptable."""
        if not (acceptable_row(self, x) and acceptable_outcome(self, y)):
            return False
        self.work = poll(self.work + self.effort)
        for j in range(self.dim):
            self.x[j] = x[j]
        self.observe(self.x, y)
        return True

    @method
    def extend(self, X: Matrix, y: Vector) -> int:
        """`update` with each row in turn, as far as the first that is not acceptable. Returns how many it took."""
        for i in range(len(X)):
            if not self.update(row(X, i), y[i]):
                return i
        return len(X)

    @method
    def first_fault(self, X: Matrix, y: Vector) -> int:
        """The first row that is not acceptable, or -1. An empty y checks the covariates alone."""
        for i in range(len(X)):
            if not (acceptable_row(self, row(X, i)) and (len(y) == 0 or acceptable_outcome(self, y[i]))):
                return i
        return -1


@inline
def longest_row(learner: Learner) -> float:
    return min(learner.norm_limit * (1 + NORM_ROUNDING), LARGEST_ENTRY)


@kernel
def acceptable_row(learner: Learner, x: AnyVector) -> bool:
    square = 0.0
    for j in range(len(x)):
        square += x[j] * x[j]
    return len(x) == learner.dim and square <= longest_row(learner) ** 2


@kernel
def acceptable_outcome(learner: Learner, y: float) -> bool:
    return learner.lowest <= y <= learner.highest and (not learner.whole or y == math.floor(y))


class Stream(Learner):
    """What a confidence sequence has seen: its data and its rule's state."""

    lasting: ClassVar[tuple[str, ...]] = ("n", "offset", "previous", "rises", "falls", "travel")
    threshold: Threshold
    confidence: float  # log(1/delta)
    ball: float  # the radius of the ball that cuts the set; inf where none does
    offset: float  # negative log-likelihood less loss
    previous: float  # the last outcome, and how often and how far in all the outcomes have moved: sorting shows there
    rises: int
    falls: int
    travel: float


@inline
def count_row(stream: Stream, y: float) -> None:
    change = y - stream.previous if stream.n else 0.0
    stream.rises += change > 0
    stream.falls += change < 0
    stream.previous, stream.travel, stream.n = y, stream.travel + abs(change), stream.n + 1


class Region(State):
    """Answers queries about a stream's set. Answers depend on the rows alone, never on earlier queries."""

    stream: Stream
    radius_scale: float  # multiplies level - floor
    estimate: Vector
    floor: float  # the loss at the estimate
    level: float  # an upper bound on the set's level
    separated: bool  # known only after a fit with tol = 0
    contradicted: bool  # the rule's own level fell below inf L, which is evidence at level delta against the model
    unsettled: int  # counts solves that did not converge; their bounds still err outwards
    heading: Vector
    reached: Vector
    work: int  # the count for `poll`

    def __init__(self, stream: Stream, size: int) -> None:
        self.stream, self.radius_scale = stream, 1.0
        self.estimate, self.heading, self.reached = zeros(3, size)

    @method
    def fit(self, confidence: float, tol: float) -> None:
        """Bring the fields up to date with the stream, at confidence = log(1/delta). Call it before the rest.

        It does enough for bounds accurate to `tol`; with 0, the estimate is as exact as rounding allows.
        """

    @method
    def support(self, x: Vector, tol: float, theta: Vector) -> float:
        """max x.theta over the set, too large by at most tol of its distance from x.estimate.

        If that is finite, theta becomes a point of the set that attains it as closely.
        """
        return math.inf

    @method
    def loss(self, theta: Vector) -> float:
        return 0.0

    @method
    def bound(self, x: Vector, sign: float, tol: float) -> float:
        """The `support` of sign x, for an unpadded x of any size. Leaves the point in `reached`."""
        size, self.work = 0.0, poll(self.work + 200 + 4 * len(x) * len(x))
        for j in range(len(x)):
            size = max(size, abs(x[j]))
        size = math.ldexp(0.5, math.frexp(size)[1])  # a power of two, so that dividing by it is exact
        for j in range(len(x)):
            self.heading[j] = sign * x[j] / size
        return size * self.support(self.heading, tol, self.reached)

    @method
    def intervals(self, directions: Matrix, tol: float, low: Vector, high: Vector) -> None:
        for i in range(len(directions)):
            low[i], high[i] = 0.0 - self.bound(row(directions, i), -1.0, tol), self.bound(row(directions, i), 1.0, tol)

    @method
    def track(self, X: Matrix, y: Vector, directions: Matrix, tol: float, low: Matrix, high: Matrix) -> bool:
        """Take in acceptable rows, with a look after each equal share. Returns whether any look was `contradicted`."""
        contradicted, every = False, len(X) // len(low)
        for look in range(len(low)):
            for i in range(look * every, (look + 1) * every):
                self.stream.update(row(X, i), y[i])
            self.fit(self.stream.confidence, tol)
            self.intervals(directions, tol, row(low, look), row(high, look))
            contradicted |= self.contradicted
        return contradicted


class Agent(Learner):
    """A policy's compiled state. To offer arms, call `offer(agent, count)` and then fill in `columns`."""

    count: int  # arms on offer
    room: int  # for arms, in every array that `make_room` allocates
    columns: Matrix  # (dim, at least count): one arm a column; the columns after them hold any finite numbers
    scores: Vector  # scratch, one per column
    truth: Vector  # the parameter that `covers` tests; `Policy._watch` sets it
    unsettled: int  # counts decisions that rest on a solve that did not converge

    def __init__(
        self, dim: int, outcomes: tuple[float, float, bool], norm_limit: float = math.inf, logits: int = 1
    ) -> None:
        super().__init__(dim, outcomes, norm_limit, logits)
        self.truth = zeros(logits * dim)
        self.make_room()
        self.room = len(self.scores)

    def make_room(self) -> None:
        """Allocate all that has an entry per arm."""
        self.columns, self.scores = zeros(self.dim, max(self.count, 1)), zeros(max(self.count, 1))

    @method
    def select(self) -> int:
        """The column to play, leaving `columns` as it is. Of identical arms, the first."""
        return 0

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        """Fill in the arm to play from the unit ball (`solid`) or the unit sphere."""
        raise ValueError("arms must be a finite set for this policy, not the ball or the sphere")

    @method
    def covers(self) -> bool:
        """Whether `truth` lies in the policy's confidence set now; True if it has none. Changes no later choice."""
        return True

    @method
    def radius(self) -> float:
        """The radius of the policy's set now, in its own units; NaN if it has none. Changes no later choice."""
        return math.nan

    @method
    def choose(self, arms: AnyMatrix) -> int:
        """`select` among the rows of a matrix, or -1 if there are none or one is not acceptable."""
        if arms.shape[1] != self.dim or len(arms) == 0:
            return -1
        offer(self, len(arms))
        columns, limit = self.columns, longest_row(self)
        for i in range(len(arms)):
            square = 0.0
            for j in range(self.dim):
                columns[j, i] = arms[i, j]
                square += arms[i, j] * arms[i, j]
            if not square <= limit * limit:
                for j in range(self.dim):
                    columns[j, i] = 0.0
                return -1
        return self.select()


@kernel
def offer(agent: Agent, count: int) -> None:
    agent.count = count
    if count > agent.room:
        interpret(agent, "make_room")
        agent.room = len(agent.scores)
