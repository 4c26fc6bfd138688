"""Many runs of one or several policies."""

import contextlib
import os
import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numba
import numpy as np

from fastcs import _checks
from fastcs.arms import Fixed
from fastcs.arms.base import MAX_ROUNDS
from fastcs.policies._parts.interpreter import Interpreter
from fastcs.policies.base import Policy
from fastcs.simulation.admission import admitted, check_norms, check_size
from fastcs.simulation.checkpoint import Checkpoint
from fastcs.simulation.environment import Environment
from fastcs.simulation.jobs import Job, execute
from fastcs.simulation.pairing import Description
from fastcs.simulation.results import Comparison, Result
from fastcs.simulation.run import Plan, Record

MAX_RUNS = 10**6
_KEPT = 2**26  # bytes of drawn problems that wait for their runs; the rest are drawn again


def simulate(policy: Any, environment: Environment, *, horizon: int, **options: Any) -> Result:
    """Play copies of a policy in an environment. The policy itself is left unchanged.

    Parameters
    ----------
    policy : Policy, Jitted, or any object with `select(arms)` and `update(x, y)`
        Each run starts from a copy, with any rows that it has already seen.
    environment : Environment
        The arms, and the source of their outcomes.
    horizon : int
        Rounds in a run.
    **options
        Those of `compare`, such as `runs` and `seed`.

    Returns
    -------
    Result
        It is named after the policy's class.

    Examples
    --------
    >>> import fastcs
    >>> env = fastcs.Environment(fastcs.Logistic(), [2.0, -1.0], fastcs.arms.Fresh(20))
    >>> result = fastcs.simulate(fastcs.policies.Uniform(dim=2), env, horizon=100, runs=3, points=4)
    >>> result.name, result.regret.shape
    ('Uniform', (3, 4))
    """
    name = (policy if isinstance(policy, type) else type(policy)).__name__
    return compare({name: policy}, environment, horizon=horizon, **options)[name]


def compare(
    policies: Mapping[str, Any],
    environment: Environment,
    *,
    horizon: int,
    runs: int = 1,
    seed: int = 0,
    batch: int = 1,
    delay: int = 0,
    points: int = 1000,
    record: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Comparison:
    """Play copies of several named policies, which meet the same arms and noise in each run.

    Parameters
    ----------
    policies : dict from str to policy
        Each is as for `simulate`, and is left unchanged. `grid` makes such a dict from lists of settings.
    environment : Environment
        The arms, and the source of their outcomes.
    horizon : int
        Rounds in a run.
    runs : int
        Independent runs of each policy.
    seed : int
        A run's random numbers depend on this and on the run's index alone.
    batch : int
        Outcomes are delivered after every `batch` rounds.
    delay : int
        An outcome is held back for at least this many further rounds.
    points : int
        The most snapshots of regret and radius in a run. They are evenly spaced.
    record : bool
        Keep every choice and outcome.
    workers : int, optional
        Threads. By default all cores, or one if a plain Python plug-in would hold the GIL.
    executor : concurrent.futures.Executor, optional
        Play the runs on this instead, such as a Dask client's `get_executor()`.
    checkpoint : str or path, optional
        A directory from which the same call resumes after being killed.
    progress : bool
        Draw a progress bar on standard error.

    Returns
    -------
    Comparison
        The `Result` of each policy, by name.

    Examples
    --------
    >>> import fastcs
    >>> env = fastcs.Environment(fastcs.Logistic(), [2.0, -1.0], fastcs.arms.Fresh(20))
    >>> field = {"OFULog+": fastcs.policies.OFULogPlus(dim=2, norm_bound=3), "Uniform": fastcs.policies.Uniform(dim=2)}
    >>> results = fastcs.compare(field, env, horizon=1000, runs=3, points=4)
    >>> print(results["OFULog+"].mean[-1] < results["Uniform"].mean[-1])
    True
    """
    _checks.instance("environment", environment, Environment, "a fastcs.Environment")
    _checks.instance("executor", executor, Executor | None, "an Executor, such as a Dask client's get_executor()")
    _checks.instance("checkpoint", checkpoint, str | os.PathLike | None, "the path of a directory")
    if executor is not None and workers is not None:
        raise ValueError("pass workers or executor, not both: an executor has its own workers")
    plan = Plan(
        environment,
        _checks.count("horizon", horizon, 1, MAX_ROUNDS),
        _checks.seed(seed),
        _checks.count("batch", batch, 1, MAX_ROUNDS),
        _checks.count("delay", delay, 0, MAX_ROUNDS),
        _checks.count("points", points),
        bool(record),
    )
    runs = _checks.count("runs", runs, 1, MAX_RUNS)
    templates = admitted(policies, environment, runs)
    check_size(plan, runs, templates)
    plans = _survey(plan, runs, templates, description := Description(plan, runs))
    if workers is None:
        parts = [part for policy in templates.values() for part in policy._agent.parts().values()]
        interpreted = environment.arms.interpreted or any(isinstance(part, Interpreter) for part in parts)
        workers = 1 if interpreted else numba.config.NUMBA_NUM_THREADS
    workers = _checks.count("workers", workers)
    store = None if checkpoint is None else Checkpoint(checkpoint, plan, runs, templates)
    jobs = [
        Job(plans[index], name, template, index, store.slot(number, index) if store else None)
        for number, (name, template) in enumerate(templates.items())
        for index in range(runs)
    ]
    arrays = _gather(jobs, runs, workers, executor, progress)
    if store:
        store.tidy()
    study = description.study(np.fmax.reduce([found.pop("checksum") for found in arrays.values()]))
    settings = {str(name): dict(getattr(name, "settings", {})) for name in policies}
    results = {
        name: Result(name, plan.rounds, settings=settings[name], study=dict(study), **arrays[name])
        for name in templates
    }
    for name, result in results.items():
        if count := result.unsettled.sum():
            warnings.warn(f"{count} choices of {name} rest on a solve that did not converge", RuntimeWarning, 2)
    return Comparison(results)


def _survey(plan: Plan, runs: int, templates: dict[str, Policy], description: Description) -> list[Plan]:
    """Each run's plan. Every problem is drawn before any is played, so that a bad one costs no work."""
    strictest = min(templates, key=lambda name: templates[name]._agent.norm_limit)
    plans, room = [plan] * runs, _KEPT
    for run in range(runs if plan.environment._varies else 1):
        description.add(instance := (drawn := plan.of_run(run)).environment)
        check_norms(strictest, templates[strictest], instance.arms, f"arms, in run {run},")
        room -= instance._theta.nbytes + (instance.arms.rows.nbytes if isinstance(instance.arms, Fixed) else 0) + 1000
        if room > 0:
            plans[run] = drawn
    return plans


def _gather(jobs: list[Job], runs: int, workers: int, executor: Executor | None, progress: bool) -> dict[str, Any]:
    """Each policy's arrays, with a row for each run: from the checkpoint if it is there, or else by playing it."""
    arrays: dict[str, Record] = {job.name: {} for job in jobs}

    def enter(job: Job, record: Record) -> None:
        for key, row in ({"checksum": np.array(np.nan)} | record).items():  # release 0.1.0 kept none
            if key not in arrays[job.name]:
                arrays[job.name][key] = np.empty((runs, *row.shape), row.dtype)
            arrays[job.name][key][job.index] = row

    unplayed = []
    for job in jobs:
        if job.slot and (record := job.slot.finished()):
            enter(job, record)
        else:
            unplayed.append(job)
    with contextlib.ExitStack() as stack:
        report: Any = int
        if progress:
            from tqdm import tqdm

            total, done = (count * jobs[0].plan.horizon for count in (len(jobs), len(jobs) - len(unplayed)))
            report = stack.enter_context(tqdm(total=total, initial=done, unit=" rounds", unit_scale=True)).update
        for job, record in stack.enter_context(contextlib.closing(execute(unplayed, workers, executor, report))):
            enter(job, record)
            if job.slot:
                job.slot.finish(record)  # a cluster's worker may not share this disk
    return arrays
