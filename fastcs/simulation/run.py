"""One run of one policy: setting it up, playing it in chunks, and reading off its results."""

import copy
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastcs._chunks import chunks
from fastcs._learner import Updatable
from fastcs._math.random import Random
from fastcs._numba.lanes import zeros
from fastcs._saving import states
from fastcs._saving.objects import Contents
from fastcs.policies.base import Policy
from fastcs.simulation.environment import Environment, Seeds
from fastcs.simulation.loop import Loop

Record = dict[str, np.ndarray]  # one run's row of each array of a `Result`


@dataclass(frozen=True)
class Plan:
    """What all the runs of a study share."""

    environment: Environment
    horizon: int
    seed: int
    batch: int
    delay: int
    points: int
    record: bool

    @property
    def rounds(self) -> np.ndarray:
        """The rounds of the snapshots, which are evenly spaced and end at the horizon."""
        step = -(-self.horizon // self.points)
        return np.append(np.arange(step, self.horizon, step), self.horizon)

    @property
    def backlog(self) -> int:
        """The most outcomes that ever await delivery."""
        return min(self.batch + self.delay, self.horizon)

    def of_run(self, index: int) -> "Plan":
        """With that run's instance for its environment."""
        if not self.environment._varies:
            return self
        return replace(self, environment=self.environment.instance(seed=self.seed, run=index))


class Run:
    """A private copy of a policy, and the loop that plays it."""

    def __init__(self, plan: Plan, policy: Policy, seeds: Seeds) -> None:
        environment = plan.environment
        self.plan, self.policy = plan, policy
        self.loop = loop = Loop()
        loop.agent, loop.source = self.policy._agent, environment.arms.source(seeds.arms)
        loop.oracle, loop.noise = environment._oracle(loop.source), Random(seeds.noise)
        loop.batch, loop.due, loop.delay = plan.batch, plan.batch, plan.delay
        loop.waiting, loop.waiting_outcomes = zeros(plan.backlog, policy.dim), np.zeros(plan.backlog)
        loop.marks = plan.rounds
        loop.regrets, loop.radii = np.zeros(len(loop.marks)), np.zeros(len(loop.marks))
        recorded = plan.horizon if plan.record else 0
        loop.outcomes = np.zeros(recorded)
        loop.choices = np.zeros(0 if loop.source.infinite else recorded, np.int64)
        loop.vectors = np.zeros((recorded if loop.source.infinite else 0, policy.dim))

    @classmethod
    def start(cls, plan: Plan, template: Policy, index: int) -> "Run":
        plan, seeds = plan.of_run(index), Seeds.of(plan.seed, index)
        theta = plan.environment._theta  # a table has none, and so nothing to cover
        run = cls(plan, player(template, seeds.policy, theta), seeds)
        run.loop.covered = theta.size > 0 and run.loop.agent.covers()
        return run

    @classmethod
    def resume(cls, plan: Plan, policy: Policy, index: int, position: dict[str, np.ndarray]) -> "Run":
        """Go on from what a run's `policy` and `position()` were."""
        run = cls(plan.of_run(index), policy, Seeds.of(plan.seed, index))
        states.write(Contents({}, position), {}, run.loop, [run.loop.agent, run.loop.source])
        return run

    def position(self) -> dict[str, np.ndarray]:
        """The loop's state. The policy saves itself, and an arm set has none."""
        return states.read({}, self.loop, [self.loop.agent, self.loop.source]).working

    def play(self) -> Iterator[int]:
        """Play to the horizon, pausing about ten times a second to yield the number of rounds done."""
        for part in chunks(self.plan.horizon, self.loop.played):
            began = time.perf_counter()
            self.loop.advance(part.stop)
            self.loop.seconds += time.perf_counter() - began
            yield part.stop

    def record(self) -> Record:
        loop, oracle, theta = self.loop, self.loop.oracle, self.plan.environment._theta
        bound = _norm_bound(self.policy) or math.hypot(*theta.flat)
        slopes = oracle.slopes / loop.played, oracle.least_slope(), oracle.flattest(bound * math.sqrt(oracle.square))
        with np.errstate(divide="ignore", over="ignore"):
            kappa_star, kappa_X, kappa = 1 / np.array(slopes)
        values: dict[str, Any] = dict(
            regret=loop.regrets, radius=loop.radii, covered=loop.covered or not theta.size, seconds=loop.seconds
        )
        values |= dict(kappa_star=kappa_star, kappa_X=kappa_X, kappa=kappa, unsettled=loop.agent.unsettled)
        values["checksum"] = loop.checksum
        if self.plan.record:
            values |= dict(choices=loop.vectors if loop.source.infinite else loop.choices, outcomes=loop.outcomes)
        return {name: np.asarray(value) for name, value in values.items()}


def player(template: Policy, seed: np.random.SeedSequence, theta: np.ndarray) -> Policy:
    """A copy of a policy, ready for a compiled loop."""
    policy = _copy(template)
    policy._reseed(seed)
    policy._watch(theta)
    policy._agent.unsettled = 0
    return policy


def _copy(value: Any) -> Any:
    """A policy's copy. One that has seen no rows is built from its settings alone, which takes half the time."""
    if not isinstance(value, Updatable):
        return value
    if value.n:
        return copy.deepcopy(value)
    return type(value)(**{name: _copy(setting) for name, setting in value._settings().items()})


def _norm_bound(policy: Policy) -> float | None:
    """The norm bound of a policy or of the confidence sequence that it plays."""
    settings = policy._settings()
    bounds = [settings.get("norm_bound"), *(getattr(value, "norm_bound", None) for value in settings.values())]
    return next((bound for bound in bounds if isinstance(bound, float)), None)
