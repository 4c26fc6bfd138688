"""The round loop, compiled end to end."""

import math

from fastcs._math.linalg import dot
from fastcs._math.random import Random, uniforms
from fastcs._numba import Indices, Matrix, State, Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import first, row
from fastcs.arms.base import Source
from fastcs.components.agent import Agent
from fastcs.components.learner import acceptable_outcome
from fastcs.components.observation import Observation
from fastcs.simulation.oracle import Oracle, pick


class Loop(State):
    """One policy playing in one environment."""

    agent: Agent
    source: Source
    oracle: Oracle
    noise: Random
    batch: int
    delay: int

    played: int  # rounds
    delivered: int  # outcomes that the agent has seen
    regret: float
    covered: bool
    seconds: float
    checksum: float  # of all the arms offered, which shows whether two studies had the same
    waiting: Matrix  # a ring of the arms whose outcomes are not yet delivered
    waiting_outcomes: Vector
    head: int  # where the next arm goes in the ring
    tail: int  # where the next to be delivered is
    due: int  # the number of rounds played at the next delivery

    marks: Indices  # the numbers of rounds after which regret and radius are noted
    marked: int
    regrets: Vector
    radii: Vector
    choices: Indices  # one entry a round, or none; `vectors` stands in for it on an infinite arm set
    vectors: Matrix
    outcomes: Vector

    @method
    def advance(self, stop: int) -> None:
        """Play until `stop` rounds are done. After an exception the loop cannot go on."""
        agent, source, oracle, sampler = self.agent, self.source, self.oracle, self.oracle.sampler
        dim, ring, work = agent.dim, len(self.waiting), 0
        for t in range(self.played, stop):
            x, choice = row(self.waiting, self.head), 0
            if source.infinite:
                best = oracle.survey_sphere()
                agent.select_vector(source.solid, x)
                oracle.z[0] = dot(row(oracle.theta, 0), x)
            else:
                source.fill(agent, t)
                best = oracle.survey(agent.columns, agent.count)
                self.checksum += (1 + (t & 63)) * oracle.checksum
                choice = agent.select()
                if not 0 <= choice < agent.count:
                    raise ValueError("the policy's select must return the index of one of the arms")
                for j in range(dim):
                    x[j] = agent.columns[j, choice]
                pick(oracle, choice)
            y = sampler.draw(oracle.z, first(uniforms(self.noise)), first(uniforms(self.noise)))
            gap = best - sampler.reward(oracle.z)
            if not (acceptable_outcome(agent, y, 1.0) and gap < math.inf):
                raise ValueError("theta and the arms give outcomes too large to represent: rescale them")
            self.regret += max(gap, 0.0)
            if len(self.outcomes):
                self.outcomes[t] = y
                if source.infinite:
                    for j in range(dim):
                        self.vectors[t, j] = x[j]
                else:
                    self.choices[t] = choice
            self.waiting_outcomes[self.head] = y
            self.head = self.head + 1 if self.head + 1 < ring else 0
            self.played = t + 1

            if self.played == self.due:
                self.due += self.batch
                while self.delivered < self.played - self.delay:
                    work = poll(work + agent.effort)
                    agent.observe(Observation(row(self.waiting, self.tail), self.waiting_outcomes[self.tail], 1.0, 0.0))
                    self.tail = self.tail + 1 if self.tail + 1 < ring else 0
                    self.delivered += 1
                self.covered = self.covered and agent.covers()
            if self.played == self.marks[self.marked]:
                self.regrets[self.marked], self.radii[self.marked] = self.regret, agent.radius()
                self.marked += 1
