"""The loop over a log, compiled end to end."""

import numpy as np

from fastcs._numba import Indices, State, Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import zeros
from fastcs.arms.base import Source
from fastcs.components.observation import Observation
from fastcs.simulation.offline.trials import Trial


class LogLoop(State):
    trial: Trial
    source: Source
    lessons: Indices  # for each row, the logged choice; or -1 if the policy is not to learn from it
    outcomes: Vector
    choices: Indices  # the policy's
    x: Vector

    def __init__(self, trial: Trial, source: Source, lessons: np.ndarray, outcomes: np.ndarray) -> None:
        self.trial, self.source, self.lessons, self.outcomes = trial, source, lessons, outcomes
        self.choices, self.x = np.zeros_like(lessons), zeros(trial.agent.dim)

    @method
    def advance(self, start: int, stop: int) -> None:
        trial, agent, work = self.trial, self.trial.agent, 0
        for t in range(start, stop):
            work = poll(work + agent.effort)
            self.source.fill(agent, t)
            choice = trial.propose()
            self.choices[t] = choice
            if choice == self.lessons[t]:
                trial.confirm()
                for j in range(agent.dim):
                    self.x[j] = agent.columns[j, choice]
                agent.observe(Observation(self.x, self.outcomes[t], 1.0, 0.0))
