"""What all agents that play from a confidence sequence share: its stream, and the test of coverage."""

from collections.abc import Callable

import numpy as np

from fastcs._loss.history import History, LikelihoodStream
from fastcs._loss.row import Row, row_loss
from fastcs._math.linalg import dot, in_ball
from fastcs._math.tolerances import TOLERANCE
from fastcs._numba import State, Vector, inline, interpret, method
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
        self.options = stream.options

    def make_region(self) -> None:
        self.region = self.new_region()
        self.region.radius_scale, self.has_region = self.radius_scale, True

    def watch(self) -> None:
        """Prepare to test `truth`, which has just been set."""

    def export(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in super().export().items() if not name.startswith("has_")}

    @method
    def observe(self, seen: Observation) -> None:
        pass_on(self, seen)

    @method
    def fit(self, tol: float) -> None:
        if not self.has_region:
            interpret(self, "make_region")
        self.region.fit(self.stream.confidence, tol)

    @method
    def covers(self) -> bool:
        self.fit(TOLERANCE)
        return in_ball(self.truth, self.stream.ball) and self.region.loss(self.truth) <= self.region.level

    @method
    def radius(self) -> float:
        self.fit(TOLERANCE)
        return self.region.level - self.region.floor


@inline
def pass_on(agent: SetAgent, seen: Observation) -> None:
    agent.stream.observe(seen)
    agent.n = agent.stream.n


@inline
def steer(agent: SetAgent, out: Vector, exact: bool) -> None:
    """Choose from the unit sphere, for an agent with a `make_sphere`. The best arm of the ball lies there too."""
    if not agent.has_sphere:
        interpret(agent, "make_sphere")
    agent.sphere.choose(out, exact)
    agent.unsettled += agent.sphere.unsettled
    agent.sphere.unsettled = 0


class RunningLoss(State):
    """The loss of the agent's `truth`, summed row by row so that testing coverage needs no pass over the history."""

    row: Row
    history: History
    watching: bool
    value: float  # without the rule's penalty

    def __init__(self, stream: LikelihoodStream) -> None:
        self.row, self.history = Row(stream.link, stream.dim), stream.history

    def start(self, agent: SetAgent) -> None:
        self.watching, self.value = True, 0.0
        if agent.stream.n:
            agent.make_region()
            penalty = agent.stream.threshold.penalty * float(agent.truth @ agent.truth) / 2
            self.value = agent.region.loss(agent.truth) - penalty


@inline
def observe_watched(agent: SetAgent, running: RunningLoss, seen: Observation) -> None:
    pass_on(agent, seen)
    if running.watching:
        weight = running.history.weight(agent.n - 1)  # a stream may give the row a weight of its own
        running.value += row_loss(running.row, agent.truth, Observation(seen.x, seen.y, weight, seen.offset))


@inline
def watched_loss(agent: SetAgent, running: RunningLoss) -> float:
    return running.value + agent.stream.threshold.penalty * dot(agent.truth, agent.truth) / 2
