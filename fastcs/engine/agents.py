"""What all agents that play from a confidence sequence share: its stream, and the test of coverage."""

import math
from collections.abc import Callable

import numpy as np

from fastcs._numba import Matrix, Vector, inline, interpret, method
from fastcs._numba.lanes import WIDTH, iota, largest, load, maximum, splat, where
from fastcs.engine.ascent import Compass
from fastcs.engine.history import Record
from fastcs.engine.interfaces import Agent, Region, Stream
from fastcs.engine.linalg import dot
from fastcs.engine.prover import in_ball
from fastcs.engine.row import Row, row_loss


@inline
def best(scores: Vector, count: int, skip: int) -> tuple[int, float]:
    """The first place and the value of the largest of `count` scores, leaving out place `skip`."""
    top, place = splat(-math.inf), splat(0.0)
    for s in range(0, count, WIDTH):
        here = iota() + s
        values = where(here < count, where(abs(here - skip) > 0.5, load(scores, s), -math.inf), -math.inf)
        top, place = maximum(values, top), where(values > top, here, place)
    value = largest(top)
    return int(-largest(where(top >= value, -place, -math.inf))), value


@inline
def first_copy(arms: Matrix, dim: int, place: int) -> int:
    """The first column that is the same as this one."""
    for i in range(place):
        j = 0
        while j < dim and arms[j, i] == arms[j, place]:
            j += 1
        if j == dim:
            return i
    return place


class SetAgent(Agent):
    """Rows go to the stream, which may also be given rows directly."""

    stream: Stream
    radius_scale: float
    region: Region  # these two are made on first use, and never saved
    has_region: bool
    compass: Compass
    has_compass: bool

    def __init__(self, stream: Stream, logits: int, new_region: Callable[[], Region], radius_scale: float) -> None:
        super().__init__(stream.dim, (stream.lowest, stream.highest, stream.whole), stream.norm_limit, logits)
        self.stream, self.new_region, self.radius_scale = stream, new_region, radius_scale

    def make_region(self) -> None:
        self.region = self.new_region()
        self.region.radius_scale, self.has_region = self.radius_scale, True

    def export(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in super().export().items() if not name.startswith("has_")}

    @method
    def observe(self, x: Vector, y: float) -> None:
        self.stream.observe(x, y)
        self.n = self.stream.n

    @method
    def fit(self) -> None:
        fit_region(self, 1e-6)

    @method
    def covers(self) -> bool:
        self.fit()
        return in_ball(self.truth, self.stream.ball) and self.region.loss(self.truth) <= self.region.level

    @method
    def radius(self) -> float:
        self.fit()
        return self.region.level - self.region.floor


@inline
def fit_region(agent: SetAgent, tol: float) -> None:
    if not agent.has_region:
        interpret(agent, "make_region")
    agent.region.fit(agent.stream.confidence, tol)


@inline
def steer(agent: SetAgent, out: Vector, exact: bool) -> None:
    """Choose from the unit sphere, for an agent with a `make_compass`. The best arm of the ball lies there too."""
    if not agent.has_compass:
        interpret(agent, "make_compass")
    agent.compass.choose(out, exact)
    agent.unsettled += agent.compass.unsettled
    agent.compass.unsettled = 0


class RecordAgent(SetAgent):
    """Keeps a running loss for the watched parameter, so that testing coverage needs no pass over the history."""

    record: Record
    watching: bool
    truth_loss: float
    known_floor: float  # a lower bound on the least loss; an old one serves, because losses are not negative
    known_ridge: float  # and on the ridge fit's
    row: Row

    def __init__(self, record: Record, new_region: Callable[[], Region], radius_scale: float) -> None:
        super().__init__(record, record.link.logits, new_region, radius_scale)
        self.record, self.row = record, Row(record.link, record.dim)

    def watch(self) -> None:
        """Start the running loss, once `truth` is set."""
        self.watching, self.truth_loss = True, 0.0
        if self.record.n:
            self.make_region()
            penalty = self.record.threshold.penalty * float(self.truth @ self.truth) / 2
            self.truth_loss = self.region.loss(self.truth) - penalty

    @method
    def observe(self, x: Vector, y: float) -> None:
        observe_record(self, x, y)

    @method
    def covers(self) -> bool:
        threshold = self.record.threshold
        threshold.settle(self.record.n, self.record.confidence)
        loss = self.truth_loss + threshold.penalty * dot(self.truth, self.truth) / 2
        level = max(threshold.absolute, self.known_floor + (1 + threshold.widening) * threshold.relative)
        if threshold.ridge > 0:
            level = max(level, self.known_ridge + threshold.ridged)
        share = min(self.radius_scale, 1.0)
        if loss > share * level + (1 - share) * self.known_floor:
            self.fit()
            level, self.known_floor = self.region.level, self.region.floor - 1e-3
            return in_ball(self.truth, self.stream.ball) and loss <= level
        return in_ball(self.truth, self.stream.ball)

    @method
    def radius(self) -> float:
        return fitted_radius(self)


@inline
def observe_record(agent: RecordAgent, x: Vector, y: float) -> None:
    agent.record.observe(x, y)
    agent.n = agent.record.n
    if agent.watching:
        agent.truth_loss += row_loss(agent.row, agent.truth, x, y)


@inline
def fitted_radius(agent: RecordAgent) -> float:
    threshold = agent.record.threshold
    threshold.settle(agent.record.n, agent.record.confidence)
    if threshold.absolute == -math.inf and threshold.ridge == 0:
        return agent.radius_scale * threshold.relative
    fit_region(agent, 1e-2)
    return agent.region.level - agent.region.floor
