"""One policy on one problem: timed, tuned, and then played, within a budget of CPU time."""

import dataclasses
import functools
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import fastcs
from bench.leaderboard.limit import TOO_SLOW, limited
from bench.suite import PROBLEMS, Problem
from fastcs import Result, arms
from fastcs.cli import field

POLICIES = field.POLICIES | {"Optimistic(exact=False)": functools.partial(field.POLICIES["Optimistic"], exact=False)}
YARDSTICKS = "Thompson", "Uniform"
SCALES = 1e-5, 1e-4, 1e-3, 0.01, 0.1, 0.3, 1.0

Cell = dict[str, Any]  # "published" and "tuned" are each a Result, or a text that says why there is none


@dataclass(frozen=True)
class Budget:
    """What each policy may spend on one problem, in one stage. Times are CPU seconds."""

    rounds: int
    limit: float  # for a run that is being timed
    share: float  # for the runs that follow
    fewest: int  # of those runs
    most: int

    def runs(self, seconds: float) -> int:
        """As many as fit in the share, if each takes this long."""
        return int(np.clip(self.share / seconds, self.fewest, self.most))


def budgets(problem: Problem, factor: float) -> tuple[Budget, Budget]:
    """For the runs that are reported, and for tuning."""
    rounds, most = problem.horizon, max(3, round(factor * (3 if large(problem) else 20)))
    if large(problem):
        return Budget(rounds, 3 * factor, 3 * factor, 3, most), Budget(rounds // 10, factor, factor, 1, most)
    return Budget(rounds, 1.5 * factor, 0.5 * factor, 3, most), Budget(rounds, 1.5 * factor, factor, 1, most)


def large(problem: Problem) -> bool:
    return problem.horizon * problem.dim > 10**6


def seeds(problem: Problem) -> tuple[int, int]:
    """That of the runs that are reported, and that for timing and tuning. No two problems share one."""
    number = PROBLEMS.index(problem)
    return 2 * number, 2 * number + 1


def maker(name: str, problem: Problem) -> functools.partial:
    """The policy's constructor, given those facts of the problem that it takes."""
    env, taken = problem.study(), inspect.signature(POLICIES[name]).parameters
    facts = dict(dim=env.dim, norm_bound=problem.norm_bound, family=env.family, rewards=env.rewards)
    facts["horizon"] = problem.horizon
    return functools.partial(POLICIES[name], **{key: fact for key, fact in facts.items() if key in taken})


def unsupported(name: str, problem: Problem) -> str | None:
    """Why the policy cannot play the problem, if so. It plays two rounds to find out."""
    other_family = "not for this family"
    if field.made_for(name.partition("(")[0]) not in (None, problem.family):
        return other_family
    try:
        policy = maker(name, problem)()
    except (TypeError, ValueError) as error:
        if "family" not in str(error):
            raise
        return other_family
    try:
        fastcs.simulate(policy, env := problem.study(), horizon=2, workers=1)
    except ValueError as error:
        if not (isinstance(env.arms, arms.Ball) and "needs a finite arm set" in str(error)):
            raise
        return "not for the ball"
    return None


def play(name: str, problem: Problem, scale: float, horizon: int, seed: int, runs: int, limit: float) -> Result | str:
    """All the runs, with their mean CPU time as `seconds`; or none, if that would pass the limit."""

    def work() -> Result:
        settings = {"radius_scale": [scale]} if tunable(name) else {}
        named, env = fastcs.grid(maker(name, problem), name, **settings), problem.study()
        options = dict(seed=seed, batch=problem.batch, points=1, workers=1)
        fastcs.compare(named, env, horizon=2, **options)  # a new process is slow to touch its memory at first
        began = time.thread_time()  # while the limit is set, the clock of the process moves only by milliseconds
        (result,) = fastcs.compare(named, env, horizon=horizon, runs=runs, **options).values()
        return dataclasses.replace(result, seconds=np.full(runs, (time.thread_time() - began) / runs))

    return limited(work, runs * limit)


def tunable(name: str) -> bool:
    return "radius_scale" in inspect.signature(POLICIES[name]).parameters


def measure(name: str, problem: Problem, budget: Budget, tuning: Budget) -> Cell:
    if reason := unsupported(name, problem):
        return dict(published=reason, tuned=reason, tuning_runs=0)
    (reported, apart), playing = seeds(problem), functools.cache(functools.partial(play, name, problem))

    def final(scale: float) -> Result | str:
        if name in YARDSTICKS and scale == 1:  # every other policy's runs must have a partner
            return playing(scale, budget.rounds, reported, budget.most, 10 * budget.limit)
        if isinstance(timed := playing(scale, budget.rounds, apart, 1, budget.limit), str):
            return timed
        runs = budget.runs(timed.seconds[0])
        return playing(scale, budget.rounds, reported, runs, 2 * budget.limit)

    def trial(scale: float, runs: int) -> Result | str:
        return playing(scale, tuning.rounds, apart, runs, tuning.limit * min(runs, 2))

    published = final(1.0)
    best, runs = tune(trial, tuning, patient=published != TOO_SLOW) if tunable(name) else (1.0, 0)
    return dict(published=published, tuned=best if isinstance(best, str) else final(best), tuning_runs=runs)


def tune(trial: Callable[[float, int], Result | str], budget: Budget, patient: bool) -> tuple[float | str, int]:
    """The scale with the least regret, or why there is none; and the number of runs that each scale played.

    A scale that is too slow is passed over. Unless the search is `patient`, so are all larger ones.
    """
    times = {}
    for scale in SCALES:
        if isinstance(result := trial(scale, 1), Result):
            times[scale] = result.seconds[0]
        elif result != TOO_SLOW:
            return result, 0
        elif not patient:
            break
    if not times:
        return TOO_SLOW, 0
    runs, regrets = budget.runs(sum(times.values())), {}
    for scale in reversed(times):  # so that a tie goes to the scale nearest the published one
        if isinstance(result := trial(scale, runs), str):
            return result, 0
        regrets[scale] = result.mean[-1]
    return min(regrets, key=regrets.get), runs
