"""A new policy: epsilon-greedy play from a fit by stochastic gradient steps."""

import math

import numpy as np

from fastcs.components import Agent, Observation, Random, Sampler, Vector, method
from fastcs.policies import Policy


class EpsilonGreedy(Policy):
    """Plays an arm at random with probability epsilon, and otherwise the best for its fit."""

    def __init__(self, family, dim, epsilon=0.1, seed=0):
        agent = EpsilonGreedyAgent(dim, family.outcomes)
        agent.epsilon, agent.rng = epsilon, Random(np.random.SeedSequence(seed))
        agent.model, agent.theta, agent.z = family.sampler(), np.zeros(dim), np.zeros(1)
        super().__init__(family, agent, dict(family=family, dim=dim, epsilon=epsilon, seed=seed))


class EpsilonGreedyAgent(Agent):
    epsilon: float
    rng: Random
    model: Sampler
    theta: Vector
    z: Vector

    @method
    def select(self) -> int:
        if self.rng.random() < self.epsilon:
            return int(self.rng.random() * self.count)
        choice, best = 0, -math.inf
        for i in range(self.count):
            value = 0.0
            for j in range(self.dim):
                value += self.columns[j, i] * self.theta[j]
            if value > best:
                choice, best = i, value
        return choice

    @method
    def observe(self, seen: Observation) -> None:
        self.n += 1
        self.z[0] = 0.0
        for j in range(self.dim):
            self.z[0] += seen.x[j] * self.theta[j]
        residual = (seen.y - self.model.reward(self.z)) / (1 + self.model.slope(self.z))
        for j in range(self.dim):
            self.theta[j] += residual * seen.x[j] / math.sqrt(self.n)
