"""The policies that the flags ask for. Each takes those of the settings that its signature names."""

import argparse
import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from fastcs import _checks, policies
from fastcs.families import Family
from fastcs.policies.base import Policy
from fastcs.policies.scoring import Scoring
from fastcs.sequence import ConfidenceSequence
from fastcs.simulation import Environment, grid

NORM_BOUND = 5.0
_OF_THE_ENVIRONMENT = "dim", "family", "rewards"


def _optimistic(
    *,
    family: Family,
    dim: int,
    norm_bound: float,
    delta: float = 0.05,
    rewards: Any = None,
    exact: bool = True,
    tol: float = 1e-6,
    radius_scale: float = 1.0,
) -> Policy:
    cs = ConfidenceSequence(family, dim=dim, norm_bound=norm_bound, delta=delta)
    return policies.Optimistic(cs, rewards=rewards, exact=exact, tol=tol, radius_scale=radius_scale)


POLICIES: dict[str, Callable[..., Policy]] = {"Optimistic": _optimistic} | {
    cls.__name__.replace("Plus", "+"): cls for cls in policies.NAMED
}


def field_of(environment: Environment, options: argparse.Namespace) -> dict[str, Policy]:
    family = type(environment.family).__name__.lower()
    usual = options.usual_on_a_table if options.table else options.usual
    names = options.policy or [name for name in usual if made_for(name) in (None, family)] or ["Optimistic"]
    asked = _asked(options)
    taken = {key for name in names for key in _arguments(name)}
    if unknown := asked.keys() - taken:
        known = ", ".join(sorted(taken.difference(_OF_THE_ENVIRONMENT)))
        raise ValueError(f"{min(unknown)} is not a setting of {' or '.join(names)}: the settings are {known}")
    return {key: policy for name in names for key, policy in _grid(name, environment, options, asked).items()}


def norm_bounds(options: argparse.Namespace) -> list[float]:
    return [_checks.number("--norm-bound", bound) for bound in options.norm_bound or [NORM_BOUND]]


def made_for(name: str) -> str | None:
    """A policy's one family, or None if it serves them all."""
    taken = _arguments(name)
    if "family" in taken:
        return "multinomial" if taken["family"].default is None else None
    return "gaussian" if "sigma" in taken else "logistic"


def _arguments(name: str) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(POLICIES[name]).parameters


def _asked(options: argparse.Namespace) -> dict[str, Any]:
    """The settings on the command line. A list makes a column of the results, which a lone bound or delta does not."""
    flags = {"norm_bound": options.norm_bound and norm_bounds(options), "delta": options.delta}
    asked = {key: values if values[1:] else values[0] for key, values in flags.items() if values}
    if options.radius_scale:
        asked["radius_scale"] = options.radius_scale
    for name, *values in options.set:
        if not values:
            raise ValueError(f"--set {name} needs a name and then its values, as in --set tol 1e-3 1e-6")
        if (key := name.replace("-", "_")) in _OF_THE_ENVIRONMENT:
            raise ValueError(f"--set cannot change {key}, which the environment has too: use --{key}")
        if key in asked:
            raise ValueError(f"{key} is set twice: list all its values after one flag")
        asked[key] = list(map(_value, values))
    return asked


def _value(text: str) -> Any:
    for kind in int, float:
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def _grid(name: str, environment: Environment, options: argparse.Namespace, asked: dict[str, Any]) -> dict[str, Policy]:
    make, taken, family = POLICIES[name], _arguments(name), environment.family
    settings = dict(vars(family), family=family, dim=environment.dim, rewards=environment.rewards)
    settings |= dict(horizon=options.horizon) | ({} if options.sigma is None else dict(sigma=options.sigma))
    if not (options.table and taken["norm_bound"].default is None):  # no bound is known to suit a table
        settings["norm_bound"] = NORM_BOUND
    given = {key: value for key, value in settings.items() if key in taken}

    def shared(**chosen: Any) -> Policy:
        return make(**given | chosen)

    def per_action(**chosen: Any) -> Policy:
        model: Any = shared(**chosen, dim=environment.context_dim)
        return policies.PerAction(model, actions=len(environment.labels or ()))

    separate = options.table and not options.shared_model and isinstance(make, type) and issubclass(make, Scoring)
    return grid(per_action if separate else shared, name, **{key: asked[key] for key in asked if key in taken})
