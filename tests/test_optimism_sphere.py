"""The arm chosen from the unit ball or sphere, against a dense grid of directions."""

import numpy as np
import pytest

import fastcs
from fastcs import ConfidenceSequence, Environment, Gaussian, Logistic, Poisson, arms, policies, rules
from fastcs._math.farthest import Farthest
from fastcs._numba.lanes import zeros
from tests.cases import pad, parameter, twin

pytestmark = pytest.mark.filterwarnings("error")
SETS = [(family, S, rules.Mixture()) for family in (Logistic(), Poisson(), Gaussian(1.0)) for S in (None, 2.2, 10.0)]
SETS += [(Logistic(), 10.0, rules.R2CS()), (Logistic(), 10.0, rules.EWA()), (Gaussian(1.0), 3.0, rules.OFUL())]


def grid(dim, count):
    """Evenly spread directions: a circle, or a Fibonacci spiral."""
    k = np.arange(count) + 0.5
    if dim == 2:
        return np.column_stack([np.cos(2 * np.pi * k / count), np.sin(2 * np.pi * k / count)])
    height, angle = 2 * k / count - 1, np.pi * (1 + np.sqrt(5)) * k
    return np.column_stack([np.sqrt(1 - height**2) * np.cos(angle), np.sqrt(1 - height**2) * np.sin(angle), height])


def check_run(family, S, rule, dim, norm, seed, rounds=(0, 1, 3, 10, 40, 200, 1499)):
    policy = policies.Optimistic(ConfidenceSequence(family, dim=dim, norm_bound=S, rule=rule))
    environment = Environment(family, parameter(np.random.default_rng(seed), family, dim, norm), arms.Sphere())
    result = fastcs.simulate(policy, environment, horizon=rounds[-1] + 1, runs=1, seed=seed, record=True, points=1)
    X, y = result.choices[0], result.outcomes[0]
    np.testing.assert_allclose(np.linalg.norm(X, axis=1), 1, rtol=1e-12)
    for t, x in enumerate(X):
        np.testing.assert_array_equal(policy.select(arms.Ball()), x)
        if t in rounds:
            directions = grid(dim, 400 * (dim - 1))  # `interval` gives the opposite directions too
            low, high = policy.cs.interval(directions[: len(directions) // 2])
            top, (problem, radius) = max(-low.min(), high.max()), twin(policy.cs, X[:t], y[:t])
            value = problem.reach(x, radius)[0]
            assert value == np.inf or value >= top - 5e-5 * (top - np.linalg.norm(problem.estimate)) - 1e-8
        policy.update(x, y[t])


@pytest.mark.parametrize(("family", "S", "rule"), SETS, ids=str)
@pytest.mark.parametrize(("dim", "norm"), [(2, 0.3), (3, 2.0)])
def test_no_direction_of_a_grid_is_more_optimistic(family, S, rule, dim, norm):
    check_run(family, S, rule, dim, norm, 0)


@pytest.mark.parametrize("family", [Logistic(), Gaussian(1.0)], ids=str)
def test_the_outer_ellipsoid_finds_the_best_direction_too(family):
    policy = policies.Optimistic(ConfidenceSequence(family, dim=3, norm_bound=3.0), exact=False)
    environment = Environment(family, [0.0, 2.0, 0.0], arms.Ball())
    X = fastcs.simulate(policy, environment, horizon=20000, runs=1, seed=0, record=True, points=1).choices[0]
    assert X[-1000:, 1].mean() > 0.9


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("kind", ["general", "centred", "on the short axis", "round"])
def test_the_farthest_point_of_an_ellipsoid(dim, kind):
    rng = np.random.default_rng(0)
    F = np.eye(dim) if kind == "round" else rng.normal(size=(dim, dim))
    centre = {"centred": np.zeros(dim), "on the short axis": 0.2 * np.linalg.svd(F).Vh[-1]}.get(kind, rng.random(dim))
    farthest, point = Farthest(dim), zeros(dim)
    farthest.factor[:, :dim] = F
    farthest.find(point, pad(centre), 1.5)
    assert np.linalg.norm(np.linalg.solve(F.T, point[:dim] - centre)) == pytest.approx(1.5, rel=1e-9)
    assert np.linalg.norm(point) >= np.linalg.norm(centre + 1.5 * grid(dim, 10**5) @ F, axis=1).max() - 1e-10


@pytest.mark.parametrize(
    ("family", "S", "rule", "dim", "norm", "seed", "round"),
    [
        (Poisson(), None, rules.Mixture(), 2, 0.05, 195, 5),
        (Logistic(), None, rules.Mixture(), 3, 0.05, 27, 100),
        (Logistic(), 10.0, rules.R2CS(), 3, 0.05, 192, 400),
        (Logistic(), 10.0, rules.R2CS(), 2, 1.0, 22, 400),
    ],
    ids=str,
)
def test_sets_with_several_far_corners(family, S, rule, dim, norm, seed, round):
    check_run(family, S, rule, dim, norm, seed, [round])
