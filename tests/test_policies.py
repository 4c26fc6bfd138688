"""Each policy against its twin, and the bounds that the multinomial ones rest on."""

import copy

import numpy as np
import pytest

import fastcs
from fastcs import arms, policies, rules
from tests.twins import policies as twins
from tests.twins import rules as radii
from tests.twins import sets

pytestmark = pytest.mark.filterwarnings("error")

REWARDS = [0.5, -1.0, 2.0, 1.0]
FAMILIES = {
    "logistic": (fastcs.Logistic(), sets.Logistic()),
    "poisson": (fastcs.Poisson(2.0), sets.Poisson(2.0)),
    "gaussian": (fastcs.Gaussian(0.5), sets.Gaussian(0.5)),
    "multinomial": (fastcs.Multinomial(4), sets.Multinomial(4)),
}


def environment(family, dim, norm, offered=None):
    family = FAMILIES[family][0]
    theta = np.random.default_rng(1).standard_normal(family.shape(dim))
    rewards = REWARDS if family.logits > 1 else None
    return fastcs.Environment(family, norm * theta / np.linalg.norm(theta), offered or arms.Fresh(10), rewards=rewards)


def pair(name, family="logistic", **settings):
    """A policy and its twin."""
    ours, theirs = FAMILIES[family]
    settings |= dict(rewards=REWARDS) if family == "multinomial" else {}
    policy = getattr(policies, name)(**settings, **({} if family == "logistic" else dict(family=ours)))
    return policy, getattr(twins, name)(family=theirs, **settings)


def replay(policy, twin, env, rounds, tol=1e-6, every=1):
    """Record a run, and check that at each `every`-th round the twin finds no arm better by `tol`."""
    result = fastcs.simulate(policy, env, horizon=rounds, record=True)
    same = []
    for t, (choice, y) in enumerate(zip(result.choices[0], result.outcomes[0], strict=True)):
        offered = env.arms_at(t)
        if t % every == 0:
            indices = twin.indices(offered)
            assert indices[choice] >= indices.max() - tol * max(1, abs(indices.max())), f"round {t}"
            same.append(choice == indices.argmax())
        twin.update(offered[choice], y)
    assert np.mean(same) > 0.9
    return result


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("name", "settings"), [("Uniform", dict(seed=3)), ("Thompson", dict(seed=3, radius_scale=2.0)), ("Greedy", {})]
)
def test_baselines_choose_as_their_twins(name, settings, family):
    if name == "Uniform":
        policy = policies.Uniform(dim=3, family=FAMILIES[family][0], **settings)
        twin = twins.Uniform(dim=3, norm_bound=4, **settings)
    else:
        policy, twin = pair(name, family, dim=3, norm_bound=4, **settings)
    env, rng = environment(family, 3, 3), np.random.default_rng(0)
    sampler = env.family.sampler(env.rewards)
    for t in range(250):  # from Python, because `simulate` gives the policy another seed
        offered = env.arms_at(t)
        choice = policy.select(offered)
        assert choice == twin.indices(offered).argmax(), f"round {t}"
        y = sampler.draw(np.atleast_1d(env.theta @ offered[choice]), *rng.random(2))
        policy.update(offered[choice], y)
        twin.update(offered[choice], y)


@pytest.mark.parametrize("scale", [1.0, 0.02, 1e-3])  # the set leaves the ball never, in mid-run, and at once
def test_ofulog_r_chooses_as_its_twin(scale):
    policy, twin = pair("OFULogR", dim=2, norm_bound=3, radius_scale=scale)
    replay(policy, twin, environment("logistic", 2, 2), 600, every=13)


@pytest.mark.parametrize(("bound", "scale"), [(2, 1.0), (5, 1.0), (5, 0.05)])
def test_ofulog_finds_the_global_maximum_in_two_dimensions(bound, scale):
    policy, twin = pair("OFULog", dim=2, norm_bound=bound, radius_scale=scale)
    replay(policy, twin, environment("logistic", 2, bound - 1), 300, tol=1e-3, every=23)


@pytest.mark.parametrize(("bound", "norm", "ridge"), [(4, 3, None), (1, 1, None), (5, 4, 1.0)])
def test_ecolog_chooses_as_its_twin(bound, norm, ridge):
    policy, twin = pair("AdaOFUECOLog", dim=3, norm_bound=bound, ridge=ridge)
    result = replay(policy, twin, environment("logistic", 3, norm), 200)
    assert result.radius[0, -1] == pytest.approx(twin.square(), rel=1e-6)
    assert (len(twin.side.y) > 10) == (ridge is not None)


def test_ecolog_steps_within_its_shrunken_set():
    """Long rows fail the test and shrink the set; the short ones between them then meet its boundary."""
    policy, twin = pair("AdaOFUECOLog", dim=2, norm_bound=3, ridge=0.05)
    rng = np.random.default_rng(0)
    for t in range(700):
        x = np.array([1.0, 0.0]) if t < 640 else rng.uniform(-0.1, 0.1, 2)
        y = float(rng.random() < 0.5) if t < 640 else rng.choice([0.3, x[0] > 0], p=[0.2, 0.8])
        policy.update(x, y)
        twin.update(x, y)
        np.testing.assert_allclose(policy._agent.theta[:2], twin.theta, atol=1e-5)
    assert twin.cut > 10


@pytest.mark.parametrize(
    ("name", "bound", "scale"),
    [
        *((name, 3, scale) for name in ("MNLUCBPlus", "MNLUCB", "MLogB") for scale in (1.0, 1e-4)),
        ("MNLUCBPlus", 0.3, 1.0),  # here the bonus with kappa is the smaller
        ("MLogB", 0.3, 1e-2),  # and here most steps are projected
    ],
)
def test_multinomial_policies_choose_as_their_twins(name, bound, scale):
    policy, twin = pair(name, "multinomial", dim=3, norm_bound=bound, radius_scale=scale)
    replay(policy, twin, environment("multinomial", 3, 0.8 * bound), 200, every=2)


def mixture_level(twin):
    loss = radii.filter_loss(twin.X, twin.y, twin.S / np.sqrt(twin.p + 2), classes=4) if len(twin.y) else 0.0
    return loss - np.log(twin.delta)


def ofuglb_level(twin):
    floor = sets.Problem(twin.family, twin.X, twin.y).loss(twin.minimiser(twin.S))
    return floor + radii.ofuglb(twin.p, twin.S, np.sqrt(2) * np.linalg.norm(twin.X, axis=1).sum(), twin.delta)


@pytest.mark.parametrize(
    ("rule", "level", "scale", "rounds"),
    [
        (rules.Mixture(), mixture_level, 1.0, 40),
        (rules.OFUGLB(), ofuglb_level, 1.0, 300),
        (rules.OFUGLB(), ofuglb_level, 0.02, 300),
    ],
)
def test_multinomial_optimism_chooses_as_its_twin(rule, level, scale, rounds):
    cs = fastcs.ConfidenceSequence(fastcs.Multinomial(4), dim=2, norm_bound=3, rule=rule)
    policy = policies.Optimistic(cs, rewards=REWARDS, radius_scale=scale)
    twin = twins.Optimistic(
        dim=2, norm_bound=3, family=sets.Multinomial(4), rewards=REWARDS, radius_scale=scale, level=level
    )
    replay(policy, twin, environment("multinomial", 2, 2), rounds, tol=1e-4, every=2)


@pytest.mark.parametrize(
    ("bound", "rule", "units"),
    [(3, rules.Mixture(), 1), (None, rules.Mixture(), 1e4), (3, rules.EWA(), 1), (2, rules.R2CS(), 1)],
)
@pytest.mark.parametrize("rows", [100, 3000])
def test_multinomial_index_bounds_the_mean_reward_over_the_set(bound, rule, units, rows):
    env, rng, units = environment("multinomial", 2, 2), np.random.default_rng(0), np.array([1, units])
    X = rng.uniform(-0.7, 0.7, (rows, 2))
    y = np.argmax(np.column_stack([np.zeros(rows), X @ env.theta.T]) + rng.gumbel(size=(rows, 4)), axis=1)
    cs = fastcs.ConfidenceSequence(env.family, dim=2, norm_bound=bound, rule=rule)
    cs.update(X * units, y)
    policy, offered = policies.Optimistic(cs, rewards=REWARDS), env.arms_at(0) * units
    policy.select(offered)
    indices = REWARDS[0] + np.ptp(REWARDS) * policy._agent.scores[: len(offered)]
    for x, index in zip(offered, indices, strict=True):
        theta = cs.estimate
        for _ in range(6):  # each step maximises the mean's tangent over the set
            p = twins.softmax(np.append(0.0, theta @ x))
            theta = cs.maximize(np.outer((p * (REWARDS - p @ REWARDS))[1:], x))[1]
        centre, top = (twins.softmax(np.append(0.0, point @ x)) @ REWARDS for point in (cs.estimate, theta))
        assert top <= index
        assert rows < 3000 or isinstance(rule, rules.R2CS) or index - centre < 2 * (top - centre)


def test_multinomial_optimism_refits_for_a_direction_that_is_new_late():
    policy = policies.Optimistic(fastcs.ConfidenceSequence(fastcs.Multinomial(3), dim=2), rewards=[0, 1, 2])
    rng = np.random.default_rng(0)
    policy.update(np.tile([1.0, 0.0], (100_000, 1)), rng.choice(3, 100_000, p=[0.05, 0.05, 0.9]))
    choices = []
    for _ in range(1000):
        choices.append(policy.select(np.eye(2)))
        policy.update(np.eye(2)[choices[-1]], rng.choice(3, p=[0.6, 0.3, 0.1] if choices[-1] else [0.05, 0.05, 0.9]))
    assert choices[0] == 1 and sum(choices) < 500


@pytest.mark.parametrize("rows", [3, 1000])
def test_multinomial_optimism_without_a_bound_is_copied_exactly_between_refits(rows):
    rng = np.random.default_rng(0)
    policy = policies.Optimistic(fastcs.ConfidenceSequence(fastcs.Multinomial(3), dim=2), rewards=[0, 1, 2])
    policy.update(rng.normal(size=(rows, 2)) * [1, 1e3], rng.integers(3, size=rows))
    other = copy.deepcopy(policy)
    for t in range(200):
        offered, y = rng.normal(size=(8, 2)) * [1 + t, 1e3], rng.integers(3)
        choice = policy.select(offered)
        assert other.select(offered) == choice
        np.testing.assert_array_equal(other._agent.scores, policy._agent.scores)
        policy.update(offered[choice], y)
        other.update(offered[choice], y)


def test_multinomial_default_has_at_most_half_the_regret_of_mnl_ucb_plus():
    env = environment("multinomial", 3, 2, arms.Fresh(20))
    field = {
        "default": policies.Optimistic(fastcs.ConfidenceSequence(env.family, dim=3, norm_bound=3), rewards=REWARDS),
        "published": policies.MNLUCBPlus(dim=3, norm_bound=3, rewards=REWARDS),
    }
    results = fastcs.compare(field, env, horizon=4000, runs=5, points=1)
    assert results["default"].regret.mean() < 0.5 * results["published"].regret.mean()


@pytest.mark.parametrize("family", FAMILIES)
def test_thompson_learns_from_unscaled_columns(family):
    units = np.array([1, 1e3, 1e6])
    env = environment(family, 3, 2)
    offered = arms.Given(np.array([env.arms_at(t) for t in range(1000)]) * units)
    env = fastcs.Environment(env.family, env.theta / units, offered, rewards=env.rewards)
    field = {
        "Thompson": policies.Thompson(dim=3, norm_bound=3, family=env.family, rewards=env.rewards),
        "Uniform": policies.Uniform(dim=3, family=env.family),
    }
    results = fastcs.compare(field, env, horizon=1000, runs=3, points=1)
    assert results["Thompson"].regret.mean() < 0.3 * results["Uniform"].regret.mean()


@pytest.mark.parametrize("solid", [True, False])
def test_uniform_vectors_are_uniform(solid):
    env = environment("logistic", 3, 1, arms.Ball() if solid else arms.Sphere())
    played = fastcs.simulate(policies.Uniform(dim=3), env, horizon=20_000, record=True).choices[0]
    np.testing.assert_allclose(played.mean(axis=0), 0, atol=0.015)
    np.testing.assert_allclose(played.T @ played / len(played), np.eye(3) / (5 if solid else 3), atol=0.01)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("OFULog", dict(radius_scale=0.1)),
        ("OFULogR", dict(radius_scale=1e-3)),
        ("AdaOFUECOLog", dict(radius_scale=0.05)),
        ("Greedy", {}),
    ],
)
def test_the_vector_played_is_the_best_of_a_grid(name, settings):
    policy, twin = pair(name, dim=2, norm_bound=4, **settings)
    result = fastcs.simulate(policy, environment("logistic", 2, 2, arms.Sphere()), horizon=200, record=True)
    angles = np.arange(90) * np.pi / 45
    grid = np.column_stack([np.cos(angles), np.sin(angles)])
    for t, (x, y) in enumerate(zip(result.choices[0], result.outcomes[0], strict=True)):
        if t % 48 == 5:
            indices = twin.indices(np.vstack([x, grid]))
            assert indices[0] >= indices.max() - (1e-3 if name == "OFULog" else 1e-5), f"round {t}"
        twin.update(x, y)
