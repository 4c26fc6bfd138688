"""Many runs of one or several policies."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcs.simulation.environment import Environment
from fastcs.simulation.results import Comparison, Result
from fastcs.simulation.run import Plan, Run


def compare(
    policies: Mapping[str, Any],
    environment: Environment,
    *,
    horizon: int,
    runs: int = 1,
    seed: int = 0,
    workers: int | None = None,
    batch: int = 1,
    delay: int = 0,
    points: int = 1000,
    record: bool = False,
) -> Comparison:
    plan = Plan(environment, int(horizon), seed, batch, delay, points, record)
    results = {}
    for name, policy in policies.items():
        environment._admit(name, policy)
        records = []
        for index in range(runs):
            run = Run(plan, policy, index)
            list(run.play())
            records.append(run.record())
        results[name] = Result(name, plan.rounds, **{key: np.stack([r[key] for r in records]) for key in records[0]})
    return Comparison(results)


def simulate(policy: Any, environment: Environment, **options: Any) -> Result:
    name = type(policy).__name__
    return compare({name: policy}, environment, **options)[name]
