"""Checks of the arguments that named policies share."""

from collections.abc import Mapping
from typing import Any

from fastcs import _checks
from fastcs.families import Family, Multinomial


def common(family: Any, dim: Any, norm_bound: Any, delta: Any) -> dict[str, Any]:
    """The settings that every named policy starts with."""
    _checks.instance("family", family, Family, "a family such as Logistic()")
    return dict(
        dim=_checks.dimension(dim, family.logits),
        norm_bound=_checks.scale("norm_bound", norm_bound),
        delta=_checks.delta(delta),
    )


def unbounded(family: Any, dim: Any, norm_bound: Any, delta: Any) -> dict[str, Any]:
    """As `common`, for a policy whose norm bound may be None."""
    if norm_bound is None:
        return common(family, dim, 1.0, delta) | dict(norm_bound=None)
    return common(family, dim, norm_bound, delta)


def multiplier(radius_scale: Any) -> float:
    return _checks.number("radius_scale", radius_scale, 1e-6, 1e6)


def payoffs(family: Family, rewards: Any) -> dict[str, Any]:
    """The setting `rewards`, which the multinomial family needs and no other takes."""
    return {} if (paid := family.rewards(rewards)) is None else dict(rewards=tuple(paid.tolist()))


def multinomial(family: Any, dim: Any, norm_bound: Any, delta: Any, rewards: Any) -> dict[str, Any]:
    """The first settings of a policy for that family alone. By default it has a class for each reward."""
    if family is None and isinstance(rewards, Mapping):
        family = Multinomial(list(rewards))
    elif family is None:
        if rewards is None or (values := _checks.finite("rewards", rewards)).ndim != 1 or len(values) < 2:
            raise ValueError("rewards must hold one number for each of at least 2 classes, class 0 first")
        family = Multinomial(len(values))
    _checks.instance("family", family, Multinomial, "a family such as Multinomial(classes=4)")
    return common(family, dim, norm_bound, delta) | dict(family=family) | payoffs(family, rewards)
