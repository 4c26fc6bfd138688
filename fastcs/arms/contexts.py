"""Arms made of one context a round: a copy of it for each action, or a block of columns for each."""

import numpy as np

from fastcs._numba import Indices, Matrix, method
from fastcs._numba.lanes import WIDTH, row, splat, store
from fastcs.arms.base import Source
from fastcs.components.agent import Agent, offer


class Contexts(Source):
    """An agent as wide as a context gets the copies. Any other must be `actions` times as wide, and gets the blocks."""

    rows: Matrix
    order: Indices  # each round's row
    actions: int
    codes: Indices  # for a labelled table, each row's right action
    current: int  # the row on offer

    def __init__(self, rows: np.ndarray, order: np.ndarray, actions: int) -> None:
        self.rows, self.order, self.actions = rows, order, actions

    @method
    def fill(self, agent: Agent, round: int) -> None:
        offer(agent, self.actions)
        self.current = self.order[round]
        columns, context = agent.columns, row(self.rows, self.current)
        blocks = agent.dim != len(context)
        for j in range(agent.dim):
            entry = splat(0.0 if blocks else context[j])
            for s in range(0, self.actions, WIDTH):
                store(columns, j, s, entry)
        for action in range(self.actions if blocks else 0):
            for j in range(len(context)):
                columns[action * len(context) + j, action] = context[j]
