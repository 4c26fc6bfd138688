"""The environment that the flags ask for."""

import argparse
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastcs import _checks, arms
from fastcs.cli.field import made_for, norm_bounds
from fastcs.cli.table import read_table
from fastcs.families import Family, Gaussian, Logistic, Multinomial, Poisson
from fastcs.simulation import Environment

FAMILIES: dict[str, Callable[[argparse.Namespace], Family]] = {
    "logistic": lambda options: Logistic(),
    "poisson": lambda options: Poisson(),
    "gaussian": lambda options: Gaussian(1.0 if options.sigma is None else options.sigma),
    "multinomial": lambda options: Multinomial(
        len(options.rewards or range(4)) if options.classes is None else options.classes
    ),
}
_OF_A_MODEL = "family", "dim", "arms", "fixed", "random_arms", "random_theta", "theta_norm", "classes", "rewards"
_OF_A_TABLE = "label", "drop", "separator", "shared_model"


def environment_of(options: argparse.Namespace) -> Environment:
    for flag in _OF_A_MODEL if options.table else _OF_A_TABLE:
        if (value := getattr(options, flag)) is not None and value is not False:
            raise ValueError(f"--{flag.replace('_', '-')} {'does not go with' if options.table else 'needs'} --table")
    return _from_table(options) if options.table else _from_model(FAMILIES[_family(options)](options), options)


def _from_table(options: argparse.Namespace) -> Environment:
    if options.label is None:
        raise ValueError("--table needs --label, the name of the column to predict")
    X, labels = read_table(options.table, options.label, options.drop or [], options.separator or ",")
    environment = Environment.from_table(X, labels, rescale=True)
    found = environment.labels or []
    shown = ", ".join(map(repr, found[:10])) + ", ..." * (len(found) > 10)
    print(f"{len(X):,} rows, {X.shape[1]} columns, and {len(found)} labels: {shown}", file=sys.stderr)
    return environment


def _family(options: argparse.Namespace) -> str:
    """The family that the flags ask for, or else the one that the policies are made for."""
    asked = options.family or (None if options.sigma is None else "gaussian")
    if options.classes is not None or options.rewards:
        if asked not in (None, "multinomial"):
            raise ValueError(f"--classes and --rewards are for the multinomial family, not the {asked}")
        return "multinomial"
    made = {name: family for name in options.policy or () if (family := made_for(name))}
    if not asked and len(set(made.values())) > 1:
        found = ", ".join(f"{name} is {family}" for name, family in made.items())
        raise ValueError(f"the policies are for different families ({found}): choose one with --family")
    return asked or next(iter(made.values()), "logistic")


def _from_model(family: Family, options: argparse.Namespace) -> Environment:
    """Unless it is random, theta points along (1, ..., 1); or with several logits, in a direction drawn for good."""
    dim = _checks.dimension(2 if options.dim is None else options.dim, family.logits)
    bound = min(norm_bounds(options))
    norm = max(bound - 1, bound / 2) if options.theta_norm is None else options.theta_norm
    if not 0 <= norm < math.inf:
        raise ValueError(f"--theta-norm must be finite and at least 0, not {norm}")

    def scaled(direction: np.ndarray) -> np.ndarray:
        return direction * (norm / np.linalg.norm(direction))

    def drawn(rng: np.random.Generator) -> np.ndarray:
        return scaled(rng.standard_normal(family.shape(dim)))

    theta, rewards = scaled(np.ones(dim)), None
    if family.offers("rewards"):
        theta, rewards = drawn(np.random.default_rng(0)), options.rewards or np.linspace(0, 1, family.logits + 1)
    return Environment(family, drawn if options.random_theta else theta, _arms(dim, options), rewards=rewards)


def _arms(dim: int, options: argparse.Namespace) -> arms.ArmSet:
    offered: Any = 20 if options.arms is None else options.arms
    if not isinstance(offered, int):
        if options.fixed or options.random_arms:
            flag = "--fixed" if options.fixed else "--random-arms"
            raise ValueError(f"{flag} needs a number of --arms, not the ball or the sphere")
        return offered
    fresh = arms.Fresh(count := _checks.count("--arms", offered))
    fresh.check(dim)

    def in_ball(rng: np.random.Generator) -> np.ndarray:
        points = rng.standard_normal((count, dim + 2))  # a uniform point of a sphere, less two coordinates
        return points[:, :dim] / np.linalg.norm(points, axis=1, keepdims=True)

    if options.random_arms:
        return arms.Fixed(in_ball)
    if options.fixed:
        return arms.Fixed(Environment(Logistic(), np.zeros(dim), fresh).arms_at(0, seed=options.seed))
    return fresh
