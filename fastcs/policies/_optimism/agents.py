"""What all agents that play from a confidence sequence share: its stream, and the test of coverage."""

import math
from collections.abc import Callable

import numpy as np

from fastcs._loss.history import LikelihoodStream
from fastcs._loss.row import Row, row_loss
from fastcs._math.linalg import dot, in_ball
from fastcs._numba import Vector, inline, interpret, method
from fastcs._sets.region import Region
from fastcs.components.agent import Agent
from fastcs.components.observation import Observation
from fastcs.components.stream import Stream
from fastcs.policies._optimism.sphere import SphereSearch


class SetAgent(Agent):
    """Rows go to the stream, which may also be given rows directly."""

    stream: Stream
    radius_scale: float
    region: Region  # these two are made on first use, and never saved
    has_region: bool
    sphere: SphereSearch
    has_sphere: bool

    def __init__(self, stream: Stream, logits: int, new_region: Callable[[], Region], radius_scale: float) -> None:
        super().__init__(stream.dim, (stream.lowest, stream.highest, stream.whole), stream.norm_limit, logits)
        self.stream, self.new_region, self.radius_scale = stream, new_region, radius_scale

    def make_region(self) -> None:
        self.region = self.new_region()
        self.region.radius_scale, self.has_region = self.radius_scale, True

    def export(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in super().export().items() if not name.startswith("has_")}

    @method
    def observe(self, seen: Observation) -> None:
        self.stream.observe(seen)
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
    """Choose from the unit sphere, for an agent with a `make_sphere`. The best arm of the ball lies there too."""
    if not agent.has_sphere:
        interpret(agent, "make_sphere")
    agent.sphere.choose(out, exact)
    agent.unsettled += agent.sphere.unsettled
    agent.sphere.unsettled = 0


class RecordAgent(SetAgent):
    """Keeps a running loss for the watched parameter, so that testing coverage needs no pass over the history."""

    record: LikelihoodStream
    watching: bool
    truth_loss: float
    known_floor: float  # a lower bound on the least loss; an old one serves, because losses are not negative
    known_ridge: float  # and on the ridge fit's
    row: Row

    def __init__(self, record: LikelihoodStream, new_region: Callable[[], Region], radius_scale: float) -> None:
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
    def observe(self, seen: Observation) -> None:
        observe_record(self, seen)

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
def observe_record(agent: RecordAgent, seen: Observation) -> None:
    agent.record.observe(seen)
    agent.n = agent.record.n
    if agent.watching:
        agent.truth_loss += row_loss(agent.row, agent.truth, seen.x, seen.y)


@inline
def fitted_radius(agent: RecordAgent) -> float:
    threshold = agent.record.threshold
    threshold.settle(agent.record.n, agent.record.confidence)
    if threshold.absolute == -math.inf and threshold.ridge == 0:
        return agent.radius_scale * threshold.relative
    fit_region(agent, 1e-2)
    return agent.region.level - agent.region.floor
