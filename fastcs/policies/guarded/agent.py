"""The compiled side of `Guarded`: ask the proposer, price its arm, and overrule it if the account cannot pay."""

import math
from collections.abc import Callable

from fastcs._loss.history import LikelihoodStream
from fastcs._math.linalg import copy, in_ball
from fastcs._math.tolerances import CANCELLATION
from fastcs._numba import Indices, Schema, Vector, inline, interpret, kernel, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, load, store, zeros
from fastcs._sets.gaussian import GaussianRegion
from fastcs._sets.region import Region
from fastcs.components.agent import Agent, best, offer
from fastcs.components.learner import Learner
from fastcs.components.observation import Observation
from fastcs.components.stream import Stream
from fastcs.families import Family
from fastcs.policies._optimism.agents import RunningLoss, SetAgent, observe_watched, pass_on, watched_loss
from fastcs.policies._parts.fits import grown
from fastcs.policies.guarded.account import Account, affords, book
from fastcs.policies.guarded.bounds import Bounds, GaussianBounds, LikelihoodBounds
from fastcs.policies.guarded.softmax import SoftmaxBounds


class Guard(SetAgent):
    """The set holds at all times, so an old ellipsoid is as valid as a new one.

    It is refreshed once the rows have grown by a share, or the leverages of the arms selected add up to 1.
    """

    proposer: Agent
    account: Account
    bounds: Bounds
    refreshed: int  # the rows at the last refresh, or -1 if one is due,
    leverage: float  # and the sum since then
    holds: bool  # whether the set held `truth` then
    keeps_rows: bool  # if so, there is a `running`
    running: RunningLoss
    optimistic: Vector  # the arm of the sphere with the highest upper bound,
    peak: float  # and that bound; NaN until it is needed
    last: Vector  # the last row sent, and its outcome, weight and offset
    told: int  # until the set has it too, the proposer's rows before it; otherwise -1

    def __init__(
        self,
        stream: Stream,
        new_region: Callable[[], Region],
        family: Family,
        proposer: Agent,
        budget: float,
        radius_scale: float,
        rewards: tuple[float, ...] = (),
    ) -> None:
        super().__init__(stream, family.logits, new_region, radius_scale)
        self.proposer, self.account, self.optimistic = proposer, Account(budget), zeros(stream.dim)
        self.norm_limit, self.refreshed, self.holds = proposer.norm_limit, -1, True
        self.last, self.told = zeros(stream.dim + 3), -1
        self.effort, self.options = self.effort + proposer.effort, _common_options(stream, proposer)
        if not isinstance(stream, LikelihoodStream):
            self.make_region()
            assert isinstance(self.region, GaussianRegion)
            self.bounds = GaussianBounds(self.region)
            return
        self.keeps_rows, self.running = True, RunningLoss(stream)
        if rewards:
            self.bounds = SoftmaxBounds(stream, rewards, radius_scale)
        else:
            self.bounds = LikelihoodBounds(stream, family.sampler(), radius_scale)

    def schema(self) -> Schema:
        return super().schema() | {"account/": self.account, "sequence/": self.stream}

    def reserve(self, rows: int) -> None:
        self.proposer.reserve(rows)
        self.stream.reserve(rows)

    def make_sphere(self) -> None:
        self.sphere, self.has_sphere = self.bounds.sphere_search(), True

    def watch(self) -> None:
        self.refreshed, self.holds = -1, True
        if self.keeps_rows:
            self.running.start(self)

    @method
    def observe(self, seen: Observation) -> None:
        """The set takes a row last. If Ctrl-C falls before that, and the row is sent again, nothing counts it twice."""
        if not (_remember(self, seen) and 0 <= self.told < self.proposer.n):
            self.told = self.proposer.n
            self.proposer.observe(seen)
        if self.keeps_rows:
            observe_watched(self, self.running, seen)
        else:
            pass_on(self, seen)
        self.told = -1
        _take_doubts(self)

    @method
    def refresh(self) -> None:
        self.refreshed = -1  # so that it stays due if it raises
        self.bounds.refresh()
        loss = watched_loss(self, self.running) if self.keeps_rows else self.region.loss(self.truth)
        self.holds, self.leverage, self.peak = loss <= self.bounds.level, 0.0, math.nan
        self.refreshed = self.stream.n

    @method
    def select(self) -> int:
        present(self)
        choice = self.proposer.select()
        if not 0 <= choice < self.count:
            raise ValueError("the proposer's select must return the index of one of the arms")
        choice, charge, width, overruled = verdict(self, choice)
        record_play(self, choice, charge, width, overruled)
        return choice

    @method
    def due(self) -> bool:
        """Whether the next choice starts with a refresh."""
        n = self.stream.n
        return n != self.refreshed and (self.leverage >= 1 or grown(n, self.refreshed))

    @method
    def preview(self, played: Indices) -> None:
        """Fill in the arm that the next `select` would play, for each that might be proposed."""
        _catch_up(self)
        self.bounds.survey(self.columns, self.count)
        for i in range(self.count):
            self.work = poll(self.work + self.count)
            played[i] = verdict(self, i)[0]

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        if not self.has_sphere:
            interpret(self, "make_sphere")
        _catch_up(self)
        if math.isnan(self.peak):
            self.sphere.choose(self.optimistic, False)
            _survey_one(self, self.optimistic)
            self.peak = self.bounds.high[0] * (1 + 4 * CANCELLATION)  # the search may shift the centre by that much
        self.proposer.select_vector(solid, out)
        _survey_one(self, out)
        charge, width = _price(self.bounds, 0, self.peak)
        overruled = not affords(self.account, charge, width)
        if overruled:
            copy(out, self.optimistic)
            _survey_one(self, out)
            charge, width = _price(self.bounds, 0, self.peak)
        record_play(self, 0, charge, width, overruled)

    @method
    def covers(self) -> bool:
        return self.holds and in_ball(self.truth, self.stream.ball)

    @method
    def radius(self) -> float:
        return self.bounds.height


def _common_options(*learners: Learner) -> tuple[str, ...]:
    """What all of them read. Any that reads weights reads whole ones."""
    read = [{*one.options, "whole weights"} if "weights" in one.options else {*one.options} for one in learners]
    return tuple(sorted(set.intersection(*read)))


@inline
def _remember(guard: Guard, seen: Observation) -> bool:
    """Put a row in `last`, and return whether it was there already."""
    last, dim, same = guard.last, guard.dim, True
    for j in range(dim):
        same, last[j] = same & (last[j] == seen.x[j]), seen.x[j]
    for j, value in enumerate((seen.y, seen.weight, seen.offset)):
        same, last[dim + j] = same & (last[dim + j] == value), value
    return same


@inline
def _catch_up(guard: Guard) -> None:
    if guard.due():
        guard.refresh()


@inline
def _survey_one(guard: Guard, x: Vector) -> None:
    for j in range(guard.dim):
        guard.columns[j, 0] = x[j]
    guard.bounds.survey(guard.columns, 1)


@inline
def _price(bounds: Bounds, i: int, rival: float) -> tuple[float, float]:
    """An arm's charge and width, given the highest upper bound among the others. The width is inf if a bound is."""
    low = bounds.mean(bounds.low[i])
    charge, width = bounds.mean(rival) - low if rival > bounds.low[i] else 0.0, bounds.mean(bounds.high[i]) - low
    bounded = max(rival, bounds.high[i]) < math.inf and charge + width < math.inf
    return charge if charge < math.inf else math.inf, max(width, 0.0) if bounded else math.inf


@inline
def present(guard: Guard) -> None:
    """Bound the arms on offer, and offer them to the proposer."""
    _catch_up(guard)
    proposer, count = guard.proposer, guard.count
    guard.bounds.survey(guard.columns, count)
    offer(proposer, count)
    for j in range(guard.dim):
        for s in range(0, count, WIDTH):
            store(proposer.columns, j, s, load(guard.columns, j, s))


@kernel
def verdict(guard: Guard, proposal: int) -> tuple[int, float, float, bool]:
    """After a survey: the arm to play, its charge and width, and whether the proposal is overruled."""
    bounds, count = guard.bounds, guard.count
    charge, width = _price(bounds, proposal, best(bounds.high, count, proposal)[1])
    if affords(guard.account, charge, width):
        return proposal, charge, width, False
    bounded = width < math.inf
    choice = best(bounds.high if bounded else bounds.squares, count, -1)[0]
    charge, width = _price(bounds, choice, best(bounds.high, count, choice)[1])
    return choice, charge, width if bounded else math.inf, True


@inline
def _take_doubts(guard: Guard) -> None:
    guard.unsettled, guard.proposer.unsettled = guard.unsettled + guard.proposer.unsettled, 0


@inline
def record_play(guard: Guard, i: int, charge: float, width: float, overruled: bool) -> None:
    book(guard.account, charge, width, overruled)
    if guard.bounds.enclosed:  # if not, one more row seldom changes that, and each attempt is a slow fit
        guard.leverage += guard.bounds.leverage(i)
    _take_doubts(guard)
