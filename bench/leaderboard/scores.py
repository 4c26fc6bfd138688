"""Paired comparisons of the cells, and rankings on the problems that policies share."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bench.leaderboard.cells import Cell
from bench.regret import ratio
from bench.suite import Problem
from fastcs import Result
from fastcs.simulation.tidy import standard_error

Board = dict[tuple[str, Problem], Cell]
VARIANTS = "published", "tuned"


def finished(board: Board, problem: Problem, variant: str) -> dict[str, Result]:
    found = {name: cell[variant] for (name, where), cell in board.items() if where == problem}
    return {name: result for name, result in found.items() if isinstance(result, Result)}


def paired(one: Result, other: Result) -> tuple[np.ndarray, np.ndarray]:
    """The final regrets on the runs that both played. A run's instance and noise depend on its index, and the seed."""
    runs = min(len(one.regret), len(other.regret))
    return one.regret[:runs, -1], other.regret[:runs, -1]


def difference(one: Result, other: Result) -> tuple[float, float, bool]:
    """The mean excess of regret, its standard error, and whether a two-sided paired t test at 5% finds one."""
    excess = np.subtract(*paired(one, other))
    mean, error = excess.mean(), float(standard_error(excess))
    return mean, error, bool(abs(mean) > stats.t.ppf(0.975, len(excess) - 1) * error)


def defeats(board: Board, name: str, variant: str, rivals: str) -> dict[Problem, list[str]]:
    """On each problem that the policy finished, the others that had significantly less regret, most so first."""
    found = {}
    for (player, problem), cell in board.items():
        if player == name and isinstance(ours := cell[variant], Result):
            others = {rival: result for rival, result in finished(board, problem, rivals).items() if rival != name}
            gaps = {rival: difference(result, ours) for rival, result in others.items()}
            found[problem] = sorted((rival for rival, (gap, _, sure) in gaps.items() if gap < 0 and sure), key=gaps.get)
    return found


@dataclass(frozen=True)
class Score:
    """Geometric means over problems."""

    ratio: float  # of the regret to that of Thompson as published
    error: float
    seconds: float

    @classmethod
    def of(cls, board: Board, name: str, variant: str, problems: list[Problem]) -> "Score":
        results = [(board[name, problem][variant], board["Thompson", problem]["published"]) for problem in problems]
        ratios, errors = np.transpose([ratio(*paired(*pair)) for pair in results])
        mean, seconds = stats.gmean(ratios), stats.gmean([ours.seconds.mean() for ours, _ in results])
        return cls(mean, mean * np.linalg.norm(errors / ratios) / len(problems), seconds)  # problems are independent


@dataclass(frozen=True)
class Ranking:
    candidates: list[Problem]
    problems: list[Problem]  # those of them that the scores are over
    scores: dict[str, dict[str, Score]]  # by variant and then policy, least regret first

    @classmethod
    def of(cls, board: Board, problems: list[Problem], share: float) -> "Ranking":
        """The policies that finished at least this share of the problems in both ways, on those that all finished."""
        done = {
            problem: finished(board, problem, "published").keys() & finished(board, problem, "tuned").keys()
            for problem in problems
        }
        names = dict.fromkeys(name for name, _ in board)
        ranked = [name for name in names if sum(name in found for found in done.values()) >= share * len(problems)]
        shared = [problem for problem in problems if done[problem] >= {*ranked, "Thompson"}]
        scores = {way: {name: Score.of(board, name, way, shared) for name in ranked if shared} for way in VARIANTS}
        ordered = {way: dict(sorted(scores[way].items(), key=lambda item: item[1].ratio)) for way in VARIANTS}
        return cls(problems, shared, ordered)
