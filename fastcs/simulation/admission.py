"""Whether a study can be played: each policy must take all that it will meet, and the whole must fit in memory."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from fastcs import _checks
from fastcs._loss.history import History
from fastcs._numba.lanes import padded
from fastcs.arms import ArmSet, Fresh
from fastcs.arms.infinite import Infinite
from fastcs.arms.labelled import Labelled
from fastcs.components.agent import Agent
from fastcs.components.learner import longest_row
from fastcs.families import Family
from fastcs.policies.base import Policy
from fastcs.policies.custom import adapt
from fastcs.policies.per_action import PerAction
from fastcs.simulation.environment import Environment
from fastcs.simulation.run import Plan

_FIGURES = 6  # of a run's result that are single numbers


def admitted(policies: Mapping[str, Any], environment: Environment, runs: int) -> dict[str, Policy]:
    """Each policy, checked. Several runs start from one private copy, so that they all start alike."""
    if not isinstance(policies, Mapping) or not policies or not all(isinstance(name, str) for name in policies):
        raise TypeError(f"policies must be a dict from names to policies, with at least one, not {policies!r}")
    templates, arms = {}, environment.arms
    for name, given in policies.items():
        policy = adapt(f"the policy {name!r}", given, environment.family, environment.dim)
        if isinstance(arms, Labelled):
            _check_table(name, policy, arms)
        elif policy.dim != environment.dim:
            raise ValueError(f"{name} has dim={policy.dim}, but the environment has dim={environment.dim}")
        if isinstance(arms, Infinite) and type(policy._agent).select_vector is Agent.select_vector:
            raise ValueError(f"{name} needs a finite arm set, not {arms}")
        check_outcomes(name, policy, environment.family)
        check_norms(name, policy, arms)
        try:
            templates[str(name)] = policy if runs == 1 and policy is given else copy.deepcopy(policy)
        except TypeError as error:
            raise TypeError(f"each run needs its own copy of {name}, but copy.deepcopy failed: {error}") from error
    return templates


def check_outcomes(name: str, policy: Policy, family: Family) -> None:
    agent, (lowest, highest, _) = policy._agent, family.outcomes
    within = agent.lowest <= lowest and highest <= agent.highest and (family.discrete or not agent.whole)
    labels = {policy.family.labels, family.labels} - {None}
    if not within or policy.family.logits != family.logits or len(labels) > 1:
        raise ValueError(f"{name} is for {policy.family}, and cannot take the outcomes of {family}")


def check_norms(name: str, policy: Policy, arms: ArmSet, what: str = "arms") -> None:
    agent = policy._agent
    if arms.longest <= (limit := longest_row(agent)):
        return
    remedy = "rescale the columns"
    if isinstance(arms, Labelled):
        what, remedy = "X", "pass rescale=True to from_table"
    elif agent.norm_limit < math.inf:
        remedy = "divide the arms by their largest norm, and multiply theta and norm_bound by it"
    most = min(agent.norm_limit, limit)
    raise ValueError(f"{what} has a row of norm {arms.longest:.8g}, but {name} assumes at most {most:g}: {remedy}")


def _check_table(name: str, policy: Policy, table: Labelled) -> None:
    width, actions, separate = table.width, table.actions, isinstance(policy, PerAction)
    if isinstance(policy, PerAction) and policy.actions != actions:
        raise ValueError(f"{name} has actions={policy.actions}, but the table has {actions} labels")
    if policy.dim != width * actions and not (separate and policy.dim == width):
        raise ValueError(
            f"{name} has dim={policy.dim}, but the table needs dim={width} within PerAction(..., actions={actions}), "
            f"or dim={width * actions} for one model of all {actions} labels"
        )
    _checks.fits(f"{actions} arms of dim={policy.dim}", 8.0 * actions * policy.dim)


def check_size(plan: Plan, runs: int, templates: dict[str, Policy]) -> None:
    arms, horizon, dim = plan.environment.arms, plan.horizon, max(policy.dim for policy in templates.values())
    if horizon > arms.rounds:
        given = "the table has rows" if isinstance(arms, Labelled) else "the arms are given"
        raise ValueError(f"horizon is {horizon}, but {given} for only {arms.rounds} rounds")
    recorded = plan.record * horizon * (1 + (dim if isinstance(arms, Infinite) else 1))
    one_run = 2 * min(plan.points, horizon) + _FIGURES + recorded  # numbers in its results
    asked = f"record=True at horizon={horizon}" if plan.record else f"points={plan.points}"
    _checks.fits(f"{asked} for {len(templates) * runs} runs in all", 8.0 * len(templates) * runs * one_run)
    waiting, feedback = plan.backlog * (padded(dim) + 1), f"batch={plan.batch} with delay={plan.delay}"
    _checks.fits(feedback, 8.0 * waiting)
    for name, policy in templates.items():
        # Other arm sets may repeat their arms, which a history merges.
        if isinstance(arms, Fresh) and any(isinstance(part, History) for part in policy._agent.parts().values()):
            numbers = (policy.n + horizon) * (dim + 2) + waiting + one_run
            _checks.fits(f"a run of {name}, with its history at horizon={horizon},", 8.0 * numbers)
