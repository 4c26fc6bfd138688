"""What a result notes of its study, so that results can be seen to be paired: to have met the same arms and noise."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcs.arms import Custom
from fastcs.arms.labelled import Labelled
from fastcs.simulation.environment import Environment
from fastcs.simulation.run import Plan

Study = dict[str, Any]


class Description:
    """Theta and the arms count by their numbers, however they were made."""

    def __init__(self, plan: Plan, runs: int) -> None:
        self.plan, self.runs, self.thetas = plan, runs, hashlib.sha256()

    def add(self, instance: Environment) -> None:
        """Take note of a run's problem, or of the one that all runs have."""
        self.thetas.update(instance._theta.tobytes())

    def study(self, checksums: np.ndarray) -> Study:
        """The round loop leaves a checksum of each run's arms. Its last digits may depend on the processor."""
        plan, environment = self.plan, self.plan.environment
        arms, rewards = environment.arms, environment.rewards
        found: Study = dict(seed=plan.seed, runs=self.runs, horizon=plan.horizon, batch=plan.batch, delay=plan.delay)
        found |= dict(family=repr(environment.family), rewards=None if rewards is None else rewards.tolist())
        if isinstance(arms, Labelled):
            return found | dict(theta=None, arms=f"{arms} with the checksum {arms.checksum}")
        plug_in = isinstance(arms, Custom) or not type(arms).__module__.startswith("fastcs.")  # its repr has an address
        return found | dict(
            theta=f"numbers with the hash {self.thetas.hexdigest()[:12]}",
            arms=f"{type(arms).__name__ if plug_in else arms} with the checksum {checksums.sum():.12g}",
        )


def why_unpaired(studies: Mapping[str, Study | None]) -> str | None:
    """The first difference between the studies of some named results, or None if they are paired."""
    first = next(iter(studies), "")
    for name, study in studies.items():
        if study is None:
            return f"{name!r} has no record of its seed and environment, which release 0.1.0 did not save"
        for key, value in (studies[first] or {}).items():
            if study.get(key) != value:
                return f"they differ in {key}: {first!r} has {value}, and {name!r} has {study.get(key)}"
    return None
