"""A policy for each combination of some settings."""

import functools
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

MAX_POLICIES = 10_000


class Name(str):
    """A policy's name that carries its settings, so that they pass through any union of dicts."""

    settings: dict[str, Any]


def grid(policy: Callable[..., Any], name: str | None = None, /, **settings: Any) -> dict[str, Any]:
    """A policy for each combination of the settings that are given as lists, in a dict for `compare`.

    The results keep those settings, and their tables have a column for each. Join several grids with `|`.

    Parameters
    ----------
    policy : class or function
        It is called with each combination, by keyword.
    name : str, optional
        What the names start with. By default, the name of the class or function.
    **settings
        A list, tuple, range or vector holds the values to try. Anything else goes to every policy as it is, and so
        does a flat list of `rewards`. To pass any other list as one value, put it in a list.

    Returns
    -------
    dict from str to policy
        The last setting varies fastest.

    Examples
    --------
    >>> import fastcs
    >>> list(fastcs.grid(fastcs.policies.Thompson, dim=2, radius_scale=[0.3, 1]))
    ['Thompson(radius_scale=0.3)', 'Thompson(radius_scale=1)']
    """
    if not callable(policy):
        raise TypeError(f"policy must be a class, or a function that makes a policy, not {policy!r}")
    stem = _text(policy.func if isinstance(policy, functools.partial) else policy) if name is None else name
    varied = {key: list(value) for key, value in settings.items() if _is_list(value)}
    if "rewards" in varied and all(isinstance(value, numbers.Real) for value in varied["rewards"]):
        settings["rewards"] = varied.pop("rewards")
    if (size := math.prod(map(len, varied.values()))) > MAX_POLICIES:
        raise ValueError(f"the grid has {size:,} combinations, and the limit is {MAX_POLICIES:,}")
    field: dict[str, Any] = {}
    for combination in itertools.product(*(_labelled(key, values).items() for key, values in varied.items())):
        chosen = {key: value for key, (_, value) in zip(varied, combination, strict=True)}
        label = Name(f"{stem}({', '.join(text for text, _ in combination)})" if varied else stem)
        label.settings = {key: _cell(value) for key, value in chosen.items()}
        field[label] = policy(**settings | chosen)
    return field


def _is_list(value: Any) -> bool:
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) and getattr(value, "ndim", 1) == 1
    )


def _labelled(key: str, values: list[Any]) -> dict[str, Any]:
    """Each value under its part of a name. Numbers have 6 digits, unless it takes more to tell them apart."""
    if not values:
        raise ValueError(f"{key} must have at least one value to try")
    cells = list(map(_cell, values))
    for digits in "6", "17":
        texts = [f"{key}={cell:.{digits}g}" if isinstance(cell, float) else f"{key}={cell}" for cell in cells]
        if len(set(texts)) == len(texts):
            return dict(zip(texts, values, strict=True))
    raise ValueError(f"{key} lists {next(cell for cell in cells if cells.count(cell) > 1 or cell != cell)} twice")


def _cell(value: Any) -> Any:
    """A setting as a table or a file can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if type(value) in (bool, int, float, type(None)) else _text(value)


def _text(value: Any) -> str:
    return str(getattr(value, "__name__", value))
