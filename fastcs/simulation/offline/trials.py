"""Choices that can be dropped. Most rows of a log are passed over, and a policy must not count those as played."""

from fastcs._numba import State, method
from fastcs.components.agent import Agent, best
from fastcs.policies.guarded.agent import Guard, present, record_play, verdict
from fastcs.policies.scoring import Scorer


class Trial(State):
    """For an agent whose `select` keeps no account of what it chose."""

    agent: Agent

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    @method
    def propose(self) -> int:
        """What `select` would play among the arms on offer."""
        choice = self.agent.select()
        if not 0 <= choice < self.agent.count:
            raise ValueError("the policy's select must return the index of one of the arms")
        return choice

    @method
    def confirm(self) -> None:
        """Do the rest of `select`: the last proposal is played."""


def trial_of(agent: Agent) -> Trial:
    if isinstance(agent, Guard):
        return _GuardTrial(agent)
    return _ScorerTrial(agent) if isinstance(agent, Scorer) and type(agent).select is Scorer.select else Trial(agent)


class _ScorerTrial(Trial):
    scorer: Scorer
    choice: int

    def __init__(self, scorer: Scorer) -> None:
        self.agent = self.scorer = scorer

    @method
    def propose(self) -> int:
        self.scorer.score()
        self.choice = best(self.scorer.scores, self.scorer.count, -1)[0]
        return self.choice

    @method
    def confirm(self) -> None:
        self.scorer.commit(self.choice)


class _GuardTrial(Trial):
    guard: Guard
    inner: Trial  # of its proposer
    choice: int
    charge: float
    width: float
    overruled: bool

    def __init__(self, guard: Guard) -> None:
        self.agent = self.guard = guard
        self.inner = trial_of(guard.proposer)

    @method
    def propose(self) -> int:
        present(self.guard)
        self.choice, self.charge, self.width, self.overruled = verdict(self.guard, self.inner.propose())
        return self.choice

    @method
    def confirm(self) -> None:
        self.inner.confirm()
        record_play(self.guard, self.choice, self.charge, self.width, self.overruled)
