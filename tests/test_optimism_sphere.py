"""The arm chosen from the unit ball or sphere, against a dense grid of directions and against a search from cold."""

import copy

import numpy as np
import pytest
from scipy.special import expit

import fastcs
from fastcs import ConfidenceSequence, Environment, Gaussian, Logistic, Poisson, arms, policies, rules
from fastcs._math.farthest import Farthest
from fastcs._numba.lanes import zeros
from tests.cases import fitted, pad, parameter, twin
from tests.test_interrupts import at_poll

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


def played(family, S, rule, dim, norm, horizon, seed=0, batch=1):
    """A new policy, and the arms and outcomes of a run of it."""
    policy = policies.Optimistic(ConfidenceSequence(family, dim=dim, norm_bound=S, rule=rule))
    environment = Environment(family, parameter(np.random.default_rng(seed), family, dim, norm), arms.Sphere())
    result = fastcs.simulate(policy, environment, horizon=horizon, seed=seed, batch=batch, record=True, points=1)
    return policy, result.choices[0], result.outcomes[0]


def replay(policy, X, y):
    for x, outcome in zip(X, y, strict=True):
        np.testing.assert_array_equal(policy.select(arms.Ball()), x)
        policy.update(x, outcome)


def shortfall(cs, x):
    """How far an arm's value is below that of a search from cold, as a share of the set's width."""
    top = cs.maximize(policies.Optimistic(copy.deepcopy(cs)).select(arms.Ball()))[0]
    return (top - cs.maximize(x)[0]) / (top - np.linalg.norm(cs.estimate))


def check_run(family, S, rule, dim, norm, seed, rounds=(0, 1, 3, 10, 40, 200, 1499)):
    policy, X, y = played(family, S, rule, dim, norm, rounds[-1] + 1, seed)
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


@pytest.mark.parametrize(("family", "S"), [(Logistic(), None), (Logistic(), 10.0), (Poisson(), 10.0)], ids=str)
@pytest.mark.parametrize("batch", [1, 50])
def test_following_the_peaks_is_as_good_as_searching_from_cold(family, S, batch):
    """Neither is sure to find the highest. Without new starts, a fifth or more of the choices fall short."""
    policy, X, y = played(family, S, rules.Mixture(), 5, 2.0, 4000, batch=batch)
    cs, shortfalls = policy.cs, []
    for t in range(0, len(X) - 100, 100):
        cs.update(X[t : t + 100], y[t : t + 100])
        shortfalls.append(shortfall(cs, X[t + 100]))
    assert np.sum(np.array(shortfalls) > 5e-5) <= 1


@pytest.mark.parametrize(
    ("S", "rule", "dim", "norm", "reaches"),
    [
        (5.0, rules.R2CS(), 6, 4.0, True),
        (5.0, rules.Mixture(), 6, 5.0, True),
        (None, rules.Mixture(), 6, 2.0, False),
        (10.0, rules.Mixture(), 16, 2.0, False),
    ],
    ids=str,
)
def test_an_arm_taken_from_a_kept_model_meets_the_tolerance(S, rule, dim, norm, reaches):
    """At a local maximum the value is the norm of its maximiser; and where the set reaches the ball, that is S."""
    policy, X, y = played(Logistic(), S, rule, dim, norm, 6000 if dim < 10 else 2001)
    for t in range(400, len(X), 400):
        policy.update(X[t - 400 : t], y[t - 400 : t])
        problem, radius = twin(policy.cs, X[:t], y[:t])
        value, theta = problem.reach(X[t], radius)
        assert value >= (S if reaches else np.linalg.norm(theta)) - 2e-5 * (value - X[t] @ problem.estimate) - 1e-8


def test_the_kept_models_take_in_every_row():
    policy, X, y = played(Logistic(), 10.0, rules.Mixture(), 4, 1.0, 200)
    replay(policy, X[:150], y[:150])
    weights, offsets = np.ones(200), np.zeros(200)
    weights[150:], offsets[150:] = np.arange(50) % 3 + 1, np.linspace(-1, 1, 50)
    policy.update(X[150:], y[150:], weights=weights[150:], offset=offsets[150:])
    policy.select(np.eye(4))
    peaks = policy._agent.refits.peaks
    slots = [slot for slot in range(len(peaks.points)) if peaks.held >> slot & 1]
    assert len(slots) > 1
    for slot in slots:
        z = X @ peaks.points[slot, :4] + offsets
        assert peaks.values[slot] == pytest.approx(weights @ (np.logaddexp(0, z) - y * z), rel=1e-10)
        np.testing.assert_allclose(peaks.gradients[slot, :4], weights * (expit(z) - y) @ X, atol=1e-9)
        np.testing.assert_allclose(peaks.hessians[slot, :, :4], weights * expit(z) * expit(-z) * X.T @ X, atol=1e-9)


@pytest.mark.parametrize(("S", "most"), [(2.0, 0.1), (None, 10)])  # the first set stays on the surface of its ball
def test_the_loss_is_read_less_often_as_rows_arrive(S, most):
    policy, X, y = played(Logistic(), S, rules.Mixture(), 5, 2.0, 8000)
    readings, counts = policy._agent.refits.set.likelihood.evaluations, [0]
    for t in (0, 4000):
        replay(policy, X[t : t + 4000], y[t : t + 4000])
        counts.append(readings.sum())
    early, late = np.diff(counts) / 4000
    assert late < min(early, most)


@pytest.mark.parametrize("S", [2.2, None])
def test_asking_twice_and_saving_change_no_later_choice(S, tmp_path):
    policy, X, y = played(Logistic(), S, rules.Mixture(), 5, 2.0, 700)
    for t in range(0, len(X), 100):
        replay(policy, X[t : t + 100], y[t : t + 100])
        if t % 200:
            policy.select(arms.Sphere())
        policy.save(tmp_path / "policy.npz")
        policy = fastcs.load(tmp_path / "policy.npz")


def test_an_interrupt_while_following_the_peaks():
    policy, X, y = played(Logistic(), 10.0, rules.Mixture(), 3, 2.0, 300)
    replay(policy, X[:-1], y[:-1])
    for k in (0, 1, 2, 4, 8, 16, 32):
        other = copy.deepcopy(policy)
        assert at_poll(k, other.select, arms.Ball())
        assert shortfall(fitted(Logistic(), X[:-1], y[:-1], norm_bound=10.0), other.select(arms.Ball())) < 5e-5
