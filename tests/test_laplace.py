"""The Laplace posterior, the three policies on it, and what they show for serving."""

import copy
import pickle

import numpy as np
import pytest

import fastcs
from fastcs import arms, policies
from tests.test_policies import FAMILIES, REWARDS, environment
from tests.test_schema import assert_same, reopened
from tests.twins import policies as twins
from tests.twins import sets

pytestmark = pytest.mark.filterwarnings("error")

NAMES = "BayesUCB", "Thompson", "Greedy"
KINDS = FAMILIES | {"unknown sigma": (fastcs.Gaussian(), sets.Gaussian(1.0))}
each_kind, each_name = pytest.mark.parametrize("kind", KINDS), pytest.mark.parametrize("name", NAMES)
each_prior = pytest.mark.parametrize("bound", [4, None])


def build(name, kind, **settings):
    rewards = REWARDS if kind == "multinomial" else None
    return getattr(policies, name)(family=KINDS[kind][0], rewards=rewards, **settings)


def twin_of(name, kind, **settings):
    rewards = REWARDS if kind == "multinomial" else None
    return getattr(twins, name)(
        family=KINDS[kind][1], rewards=rewards, unknown_sigma=kind == "unknown sigma", **settings
    )


def world(kind, dim, offered=None):
    return environment(kind if kind in FAMILIES else "gaussian", dim, 3, offered)


def rounds(kind, dim, count, start=0):
    """Each round's arms and all their outcomes. Column 0 is an intercept, and column 1 is 0 until round 30."""
    env = world(kind, dim)
    sampler = env.family.sampler(env.rewards)
    for t in range(start, start + count):
        rng = np.random.default_rng(t)
        offered = rng.uniform(-0.5, 0.5, (11, dim))
        offered[:, 0], offered[:, 1] = 0.5, offered[:, 1] * (t >= 30)
        yield offered, [sampler.draw(np.atleast_1d(env.theta @ x), *rng.random(2)) for x in offered]


def play(policy, kind, count, start=0, delay=0, units=1.0, ask=False):
    choices, late = [], []
    for offered, outcomes in rounds(kind, policy.dim, count, start):
        choices.append(choice := policy.select(offered * units))
        late.append((offered[choice] * units, outcomes[choice]))
        if ask:
            policy.scores(100 + offered), policy.top(offered, 2), policy.probabilities(offered, draws=3)
        if len(late) > delay:
            policy.update(*late.pop(0))
    return choices


@each_prior
@each_kind
@pytest.mark.parametrize(("name", "dim"), [("BayesUCB", 3), ("BayesUCB", 8), ("BayesUCB", 17), ("Thompson", 5)])
def test_scores_are_those_of_the_twin(name, dim, kind, bound):
    settings = dict(dim=dim, norm_bound=bound, radius_scale=2.0)
    policy, twin = build(name, kind, **settings), twin_of(name, kind, **settings)
    for t, (offered, outcomes) in enumerate(rounds(kind, dim, 60)):
        scores, expected = policy.scores(offered), twin.indices(offered) + REWARDS[0] * (kind == "multinomial")
        np.testing.assert_allclose(scores, expected, rtol=1e-6, atol=1e-6, err_msg=f"round {t}")
        choice = policy.select(offered)
        assert choice == scores.argmax()
        policy.update(offered[choice], outcomes[choice])
        twin.update(offered[choice], outcomes[choice])


@pytest.mark.parametrize("kind", FAMILIES)
def test_the_posterior_stays_near_the_exact_laplace_approximation(kind):
    policy, data = build("Greedy", kind, dim=4, norm_bound=4), list(rounds(kind, 4, 300))
    X, y = np.array([offered[0] for offered, _ in data]), np.array([outcomes[0] for _, outcomes in data])
    posterior, size = policy._agent.posterior, 4 * policy.family.logits
    for start in range(0, 300, 20):
        policy.update(X[start : start + 20], y[start : start + 20])
        seen, ridge = (KINDS[kind][1], X[: policy.n], y[: policy.n]), (size + 2) / 16
        mode, R = sets.Problem(*seen, None, ridge).estimate, posterior.factor[:, :size]
        assert np.linalg.norm(R @ (posterior.mean[:size] - mode)) < 0.2  # in standard deviations
        ratios = np.linalg.eigvals(np.linalg.solve(R.T @ R, twins.expand(*seen, mode)[1] + ridge * np.eye(size)))
        np.testing.assert_allclose(ratios, 1, atol=0.25)


@each_kind
def test_waiting_arms_count_as_seen(kind):
    policy, twin = build("BayesUCB", kind, dim=5, norm_bound=4), twin_of("BayesUCB", kind, dim=5, norm_bound=4)
    for offered, outcomes in rounds(kind, 5, 10, start=30):
        for learner in policy, twin:
            learner.update(offered[0], outcomes[0])
    waiting, shift = [], REWARDS[0] * (kind == "multinomial")
    for offered, _ in rounds(kind, 5, 20, start=40):
        np.testing.assert_allclose(policy.scores(offered), twin.indices(offered, waiting) + shift, rtol=1e-6)
        waiting.append(offered[policy.select(offered)])
    while waiting:
        x = waiting.pop(0)
        policy.update(x, 1), twin.update(x, 1)
        if twin.fitted == policy.n or not waiting:  # in between, each keeps the curvature that it was selected with
            np.testing.assert_allclose(policy.scores(offered), twin.indices(offered, waiting) + shift, rtol=1e-6)


@each_prior
@each_kind
@pytest.mark.parametrize("name", NAMES[:2])
def test_a_first_batch_spreads_over_the_arms(name, kind, bound):
    policy = build(name, kind, dim=5, norm_bound=bound)
    counts = np.bincount([policy.select(np.eye(5)) for _ in range(1500)], minlength=5)
    assert counts.min() > 240
    policy.update(np.eye(5), np.ones(5))
    assert len({policy.select(np.eye(5)) for _ in range(200)}) > 1


@each_kind
@pytest.mark.parametrize("name", NAMES[:2])
def test_without_a_norm_bound_the_columns_units_change_no_choice(name, kind):
    plain, scaled = (play(build(name, kind, dim=4), kind, 150, units=u) for u in (1.0, [1e-30, 1e3, 1, 1e40]))
    assert plain == scaled


@pytest.mark.parametrize("sigma", [1.0, None])
@pytest.mark.parametrize("level", [1e3, -1e6])
@pytest.mark.parametrize("name", NAMES[:2])
def test_without_a_norm_bound_outcomes_may_be_far_from_zero(name, level, sigma):
    env = fastcs.Environment(fastcs.Gaussian(1.0), level + np.arange(5.0), arms.Fixed(np.eye(5)))
    policy = getattr(policies, name)(dim=5, family=fastcs.Gaussian(sigma))
    choices = fastcs.simulate(policy, env, horizon=2000, runs=5, record=True).choices
    assert (choices[:, 1000:] == 4).mean(axis=1).min() > 0.95


@pytest.mark.parametrize("name", NAMES[:2])
def test_without_a_norm_bound_counts_may_be_large(name):
    env = fastcs.Environment(fastcs.Poisson(), np.log([1e6, 2e6, 3e6]), arms.Fixed(np.eye(3)))
    result = fastcs.simulate(build(name, "poisson", dim=3), env, horizon=500, runs=5, record=True)
    assert (result.choices[:, -100:] == 2).mean() > 0.95


@each_prior
@each_kind
@each_name
def test_queries_and_copies_change_no_choice_while_outcomes_are_late(name, kind, bound):
    quiet, asked = (build(name, kind, dim=3, norm_bound=bound) for _ in range(2))
    assert play(quiet, kind, 25, delay=4) == play(asked, kind, 25, delay=4, ask=True)
    others = asked, pickle.loads(pickle.dumps(quiet)), reopened(quiet)
    expected = play(quiet, kind, 40, start=25, delay=2)
    for other in others:
        assert play(other, kind, 40, start=25, delay=2, ask=other is asked) == expected
        assert_same(other, quiet)


@each_prior
@pytest.mark.parametrize("kind", ["logistic", "unknown sigma"])
def test_the_vector_played_has_the_best_bound_of_a_grid(kind, bound):
    policy, rng = build("BayesUCB", kind, dim=2, norm_bound=bound), np.random.default_rng(0)
    posterior, angles = policy._agent.posterior, np.arange(3600) * np.pi / 1800
    for _ in range(40):
        x = policy.select(arms.Ball())
        if policy.n:
            mean, M = posterior.mean[:2], posterior.factor[:, :2].T @ posterior.factor[:, :2]
            grid = np.vstack([x, np.column_stack([np.cos(angles), np.sin(angles)])])
            along = twins.norms(mean[None], M)[0] ** 2 / (mean @ mean)
            noise = posterior.residual * (policy.n + 2) / policy.n**2 or 1.0
            bonus = 1.4 * np.sqrt(noise * np.log(np.e + policy._agent.index.information * along / 2))
            values = grid @ mean + bonus * twins.norms(grid, M)
            assert values[0] >= values.max() - 1e-9
        policy.update(x, float(rng.random() < 0.6 + 0.3 * x[0] or not policy.n))


def test_more_arms_may_wait_than_a_refit_keeps():
    policy, twin = (
        build("BayesUCB", "logistic", dim=3, norm_bound=4),
        twin_of("BayesUCB", "logistic", dim=3, norm_bound=4),
    )
    waiting = np.random.default_rng(0).normal(size=(2500, 3))
    for x in waiting:
        policy.select([x])
    policy.update(waiting[0], 1), twin.update(waiting[0], 1)
    np.testing.assert_allclose(reopened(policy).scores(np.eye(3)), twin.indices(np.eye(3), waiting[-1024:]), rtol=1e-6)


def test_refits_are_spaced_by_the_number_of_parameters():
    policy, rng, fits = policies.Thompson(dim=160, norm_bound=30), np.random.default_rng(0), set()
    for _ in range(200):
        policy.update(rng.normal(size=160), rng.integers(2))
        fits.add(policy._agent.posterior.fitted)
    assert len(fits) > 5 and np.diff(sorted(fits)).min() > 20


@each_prior
@each_kind
def test_extreme_rows_leave_finite_scores(kind, bound):
    policy, top = build("BayesUCB", kind, dim=3, norm_bound=bound), min(KINDS[kind][0].outcomes[1], 1e12)
    X = np.array([[0, 0, 0], [1, 1, 0], [1, 1, 0], [1e-200, 0, 0], [1, 1e12, 0], [1, -1e3, 1], [1, 2, 3]] * 10)
    for x, y in zip(X, [0, top, 0, top, 1] * 14, strict=True):
        policy.update(x, y)
        assert np.isfinite(policy.scores(X[:7])).all()


@each_name
@each_kind
def test_top_and_probabilities_agree_with_select(name, kind):
    policy = build(name, kind, dim=3)
    play(policy, kind, 40)
    for offered, _ in rounds(kind, 3, 10, start=40):
        scores, top, chances = policy.scores(offered), policy.top(offered, 3), policy.probabilities(offered, draws=5)
        assert list(scores[top]) == sorted(scores)[:-4:-1] and len(policy.top(offered, 99)) == 11
        assert policy.select(offered) == top[0] and chances.sum() == pytest.approx(1)
        assert chances[top[0]] >= (0.2 if name == "Thompson" else 1)


@pytest.mark.parametrize("cls", [policies.Thompson, policies.Uniform])
def test_probabilities_are_the_frequencies_of_choices(cls):
    policy, offered = cls(dim=3, norm_bound=3), np.eye(3)[[0, 1, 0, 2]]
    policy.update(offered, [1, 0, 1, 1])
    chances = policy.probabilities(offered)
    policy.reseed(5)
    counts = np.bincount([policy.select(offered) for _ in range(5000)], minlength=4)
    np.testing.assert_allclose(chances, counts / 5000, atol=0.05)
    assert chances[2] == 0


@pytest.mark.parametrize("cls", [policies.Thompson, policies.Uniform])
def test_reseeding_gives_the_draws_of_that_seed_and_keeps_the_rows(cls):
    policy, seeded = cls(dim=3, norm_bound=3), cls(dim=3, norm_bound=3, seed=7)
    for one in policy, seeded:
        one.update(np.eye(3), [0, 1, 1])
    before = copy.deepcopy(policy)
    policy.reseed(7)
    assert play(policy, "logistic", 30) == play(seeded, "logistic", 30) != play(before, "logistic", 30)


def test_the_saved_keys_of_a_scaled_prior_and_an_unknown_sigma():
    keys = ["columns", "n", "mean", "factor", "last_refit", "refit_due", "residual", "terms", "span", "spanning"]
    prior = ["strength", "arms", "calls", "unused", "stale", "lowest", "highest", "sums", "spreads"]
    assert build("Greedy", "unknown sigma", dim=2)._contents().lasting.keys() == {*keys, *(f"prior/{k}" for k in prior)}


def test_queries_refuse_bad_input_by_name():
    policy = policies.Thompson(dim=2)
    for query in policy.scores, policy.probabilities, lambda A: policy.top(A, 1), policies.Uniform(dim=2).probabilities:
        for offered, message in [([1, 2], "shape"), ([[1, 2, 3]], "shape"), ([[0, 1], [np.nan, 0]], "row 1")]:
            with pytest.raises(ValueError, match=f"arms.*{message}"):
                query(offered)
        with pytest.raises(TypeError, match="one arm a row"):
            query(arms.Ball())
    for call, name in [
        (lambda: policy.top(np.eye(2), 0), "count"),
        (lambda: policy.probabilities(np.eye(2), draws=0), "draws"),
        (lambda: policy.reseed(-1), "seed"),
    ]:
        with pytest.raises(ValueError, match=name):
            call()


@pytest.mark.parametrize("kind", ["logistic", "poisson", "gaussian"])
def test_weights_and_offsets_enter_the_mode_and_the_curvature(kind):
    rng, (family, twin) = np.random.default_rng(0), KINDS[kind]
    X, weights, offset = rng.normal(size=(60, 3)), rng.integers(1, 30, 60), rng.normal(size=60)
    sampler, logits = family.sampler(), X @ [0.5, -0.5, 0.2] + offset
    y = np.array(
        [
            np.mean([sampler.draw(z, *u) for u in rng.random((w, 2))])
            for z, w in zip(logits[:, None], weights, strict=True)
        ]
    )
    policy = policies.BayesUCB(dim=3, norm_bound=3, family=family)
    policy.update(X, y, weights=weights, offset=offset)
    mean, R = policy._agent.posterior.mean[:3], policy._agent.posterior.factor[:, :3]
    repeated = np.repeat(np.column_stack([X, offset]), weights, axis=0), np.repeat(y, weights)
    gradient, hessian = twins.expand(twin, *repeated, np.append(mean, 1))
    gradient, hessian = gradient[:3] + 5 / 9 * mean, hessian[:3, :3] + 5 / 9 * np.eye(3)
    assert gradient @ np.linalg.solve(hessian, gradient) < 0.2**2
    np.testing.assert_allclose(np.linalg.eigvals(np.linalg.solve(R.T @ R, hessian)), 1, atol=0.05)


@each_prior
def test_trials_and_exposure_give_the_rates(bound):
    clicks, events = (build("Greedy", kind, dim=2, norm_bound=bound) for kind in ("logistic", "poisson"))
    clicks.update(np.eye(2), [2e4, 5e4], trials=1e6)
    events.update(np.eye(2), [2e4, 5e4], exposure=1e6)
    np.testing.assert_allclose(1 / (1 + np.exp(-clicks.scores(np.eye(2)))), [0.02, 0.05], rtol=2e-3)
    np.testing.assert_allclose(np.exp(events.scores(np.eye(2))), [0.02, 0.05], rtol=2e-3)
