"""Checks of the arguments that named policies share."""

from typing import Any

from fastcs import _checks
from fastcs.families import Family, Multinomial


def common(family: Any, dim: Any, norm_bound: Any, delta: Any, kind: type[Family] = Family) -> dict[str, Any]:
    """The settings that every named policy starts with, for a family of the given kind."""
    if not isinstance(family, kind):
        example = "Multinomial(classes=4)" if kind is Multinomial else "Logistic()"
        raise TypeError(f"family must be a family such as {example}, not {family!r}")
    return dict(
        dim=_checks.dimension(dim, family.logits),
        norm_bound=_checks.number("norm_bound", norm_bound, 1e-50, 1e50),
        delta=_checks.number("delta", delta, 0, 1),
    )


def multiplier(radius_scale: Any) -> float:
    return _checks.number("radius_scale", radius_scale, 1e-6, 1e6)


def payoffs(family: Family, rewards: Any) -> dict[str, Any]:
    """The setting `rewards`, which the multinomial family needs and no other takes."""
    if isinstance(family, Multinomial):
        return dict(rewards=tuple(family.rewards(rewards).tolist()))
    if rewards is not None:
        raise ValueError(f"rewards is for the multinomial family; the reward of {family} is its outcome")
    return {}


def classes(family: Any, rewards: Any) -> Any:
    """The family of a multinomial policy: by default, one with a class for each reward."""
    if family is not None:
        return family
    if rewards is None or (values := _checks.finite("rewards", rewards)).ndim != 1 or len(values) < 2:
        raise ValueError("rewards must hold one number for each of at least 2 classes, class 0 first")
    return Multinomial(len(values))


def stream(seed: Any) -> int:
    return _checks.count("seed", seed, 0, 2**128)
