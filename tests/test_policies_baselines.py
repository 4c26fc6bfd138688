"""The published baselines against their twins, which refit exactly in every round."""

import copy

import numpy as np
import pytest

import fastcs
from bench import baselines as study
from fastcs import arms, policies
from tests.cases import assert_bound, sample, unit_ball
from tests.test_policies import FAMILIES, environment, replay
from tests.twins import baselines as twins

pytestmark = pytest.mark.filterwarnings("error")

SERVED = {
    "EMK": "logistic poisson gaussian",
    "GLBOMD": "logistic poisson gaussian",
    "EVILL": "logistic poisson gaussian",
    "GLOC": "logistic gaussian",
    "SquareCB": "logistic gaussian",
}
EXPONENTIAL = "EMK", "GLBOMD", "GLMUCB", "GLOC", "LogUCB1", "OL2M", "RSGLinCB"


def pair(name, family="logistic", **settings):
    ours, theirs = FAMILIES[family]
    policy = getattr(policies, name)(**settings, **(dict(family=ours) if name in SERVED else {}))
    settings.pop("exact_rows", None)
    return policy, getattr(twins, name)(family=theirs, **settings)


def rounds(policy, twin, env, count):
    """Each round's arms and the policy's choice. Both then learn its outcome."""
    rng, sampler = np.random.default_rng(0), env.family.sampler()
    for t in range(count):
        offered = env.arms_at(t)
        choice = policy.select(offered)
        yield offered, choice
        y = sampler.draw(np.atleast_1d(env.theta @ offered[choice]), *rng.random(2))
        policy.update(offered[choice], y)
        twin.update(offered[choice], y)


def borrow(twin, fit):
    """Check that a running estimate is within a fraction of a standard error of the twin's, and give it to the twin."""
    error = fit.mean[: twin.d] - twin.theta
    assert error @ twin.H @ error < 0.3**2
    twin.theta = fit.mean[: twin.d].copy()


@pytest.mark.parametrize(("bound", "scale"), [(3, 1.0), (3, 1e-3), (0.4, 0.1)])  # at 0.4, many steps are projected
@pytest.mark.parametrize(
    ("name", "family", "settings"),
    [
        *((name, family, {}) for name in ("GLBOMD", "GLOC") for family in SERVED[name].split()),
        ("GLBOMD", "logistic", dict(ridge=0.5)),
        ("OL2M", "logistic", {}),
    ],
)
def test_online_policies_choose_as_their_twins(name, family, settings, bound, scale):
    policy, twin = pair(name, family, dim=3, norm_bound=bound, radius_scale=scale, **settings)
    result = replay(policy, twin, environment(family, 3, 2), 200)
    assert result.radius[0, -1] == pytest.approx(twin.square(), rel=1e-6)
    policy.update(twin.X, twin.y)
    np.testing.assert_allclose(policy._agent.centre[:3], twin.theta, atol=1e-6)


@pytest.mark.parametrize("name", ["GLBOMD", "GLOC", "OL2M"])
def test_the_vector_played_is_the_best_of_a_grid(name):
    policy, twin = pair(name, dim=2, norm_bound=3, radius_scale=1e-3)
    angles = np.linspace(0, 2 * np.pi, 500)
    for _ in rounds(policy, twin, environment("logistic", 2, 2), 60):
        indices = twin.indices(np.vstack([policy.select(arms.Sphere()), np.c_[np.cos(angles), np.sin(angles)]]))
        assert indices[0] >= indices.max() - 1e-6


@pytest.mark.parametrize("dim", [3, 8])
@pytest.mark.parametrize("scale", [1.0, 1e-4])
@pytest.mark.parametrize("name", ["GLMUCB", "LogUCB1"])
def test_bonus_policies_choose_as_their_twins_from_a_near_estimate(name, scale, dim):
    policy, twin = pair(name, dim=dim, norm_bound=3, radius_scale=scale)
    for offered, choice in rounds(policy, twin, environment("logistic", dim, 2), 200):
        borrow(twin, fit := policy._agent.fit)
        assert policy._agent.radius() == pytest.approx(twin.square(), rel=0.03)
        lagging = copy.copy(twin)  # with the running fit's Hessian, and the ridge of its last refit
        lagging.H, lagging.y = fit.factor[:, :dim].T @ fit.factor[:, :dim], twin.y[: fit.fitted]
        assert choice == lagging.select(offered)
        assert policy._agent.radius() == pytest.approx(lagging.square(), rel=1e-9)


@pytest.mark.parametrize(("constants", "scale"), [("experiments", 1.0), ("experiments", 5.0), ("theory", 2e-5)])
def test_rs_glincb_chooses_as_its_twin(constants, scale):
    policy, twin = pair("RSGLinCB", dim=3, norm_bound=3, constants=constants, radius_scale=scale, horizon=500)
    for offered, choice in rounds(policy, twin, environment("logistic", 3, 2.9), 500):
        borrow(twin, policy._agent.warm)
        assert choice == twin.select(offered)
        np.testing.assert_allclose(policy._agent.theta[:3], twin.played, atol=1e-6)
    assert twin.warm.any() and twin.switches > 0


def test_rs_glincb_drops_an_arm_that_its_warm_up_rules_out():
    policy, twin = pair("RSGLinCB", dim=1, norm_bound=8, constants="theory", radius_scale=2e-6, horizon=2)
    for one in policy, twin:
        for _ in range(850):
            one.update(np.ones(1), 1.0)
    offered = np.array([[-0.9], [0.3]])
    assert policy.select(offered) == twin.select(offered) == 1 and twin.eliminated == 1
    policy._agent.theta[0] = -8.0  # whatever the later estimate says
    assert policy.select(offered) == 1


def test_rs_glincb_only_warms_up_with_the_constants_of_its_theorem():
    policy = policies.RSGLinCB(dim=2, norm_bound=3, constants="theory")
    env = environment("logistic", 2, 2)
    regrets = [fastcs.simulate(one, env, horizon=20_000).regret[0, -1] for one in (policy, policies.Uniform(dim=2))]
    assert regrets[0] > 0.9 * regrets[1]
    with pytest.raises(ValueError, match='constants must be "experiments" or "theory"'):
        policies.RSGLinCB(dim=2, norm_bound=3, constants="paper")


@pytest.mark.parametrize("family", SERVED["EVILL"].split())
def test_evill_minimises_the_perturbed_loss_and_later_takes_one_step(family):
    policy, twin = pair("EVILL", family, dim=3, norm_bound=3, radius_scale=2.0, seed=3, exact_rows=100)
    linear_errors = []
    for offered, choice in rounds(policy, twin, environment(family, 3, 2), 150):
        borrow(twin, fit := policy._agent.fit)
        exact_hessian, twin.H = twin.H, fit.factor[:, :3].T @ fit.factor[:, :3]
        np.testing.assert_allclose(np.linalg.solve(exact_hessian, twin.H), np.eye(3), atol=0.1)
        twin.indices(offered)
        ours, first_step = policy._agent.theta[:3], twin.theta - np.linalg.solve(twin.H, twin.W)
        error = ours - (twin.played if policy.n <= 100 else first_step)
        assert error @ twin.H @ error < (1e-3 if policy.n <= 100 else 1e-12) and choice == np.argmax(offered @ ours)
        linear_errors.append((first_step - twin.played) @ twin.H @ (first_step - twin.played))
    assert (max(linear_errors[:100]) > 0.1) == (family != "gaussian")


@pytest.mark.parametrize("family", SERVED["SquareCB"].split())
def test_square_cb_draws_as_its_twin(family):
    policy, twin = pair("SquareCB", family, dim=3, norm_bound=3, radius_scale=4.0, seed=3)
    for offered, choice in rounds(policy, twin, environment(family, 3, 2), 200):
        borrow(twin, policy._agent.fit)
        assert choice == twin.select(offered)
        np.testing.assert_allclose(policy.probabilities(offered), twin.probabilities(offered), rtol=1e-9)
    chances = policy.probabilities(np.vstack([offered, offered]))
    assert chances[:10].sum() == pytest.approx(1) and not chances[10:].any()


@pytest.mark.parametrize("norm", [1.0, 2.0])  # at 2, the ball holds back the forecasts
@pytest.mark.parametrize("family", SERVED["EMK"].split())
def test_emk_has_the_set_of_its_twin_and_plays_its_best_arm(family, norm):
    policy, twin = pair("EMK", family, dim=2, norm_bound=2)
    for offered, choice in rounds(policy, twin, environment(family, 2, norm, arms.Fresh(4)), 301):
        if policy.n in (5, 40, 300):
            problem, radius = twin.problem(), policy.cs.radius
            assert radius == pytest.approx(twin.radius(), abs=1e-5 if family == "gaussian" else 0.05)
            assert_bound(policy.cs.interval(offered[0])[1], offered[0], problem, radius, estimate=policy.cs.estimate)
            values = [problem.reach(x, radius)[0] for x in offered]
            assert values[choice] >= max(values) - 2e-6


def test_emk_fixes_its_forecast_and_weight_before_the_outcome():
    """The two outcomes are charged the same weight times the log-loss of one distribution, as validity needs."""
    (policy, twin), (X, y, _) = pair("EMK", dim=3, norm_bound=2), sample(fastcs.Logistic(), 40)
    for x, outcome in zip(X, y, strict=True):
        twin.update(x, outcome)
        charges = []
        for possible in 0, 1:
            (other := copy.deepcopy(policy)).update(x, possible)
            charges.append(other._agent.stream.ratio.loss.rounded - policy._agent.stream.ratio.loss.rounded)
        assert np.exp(-np.divide(charges, twin.weights[-1])).sum() == pytest.approx(1, abs=1e-9)
        policy.update(x, outcome)


@pytest.mark.filterwarnings("ignore::fastcs.ModelWarning")  # which a delta this large often gives
@pytest.mark.parametrize("family", SERVED["EMK"].split())
def test_emk_reports_the_coverage_of_its_weighted_set(family):
    env, found = environment(family, 2, 0.8), []
    for seed in range(12):
        policy = pair("EMK", family, dim=2, norm_bound=1, delta=0.7)[0]
        result, inside = fastcs.simulate(policy, env, horizon=60, seed=seed, record=True), True
        for t, (choice, y) in enumerate(zip(result.choices[0], result.outcomes[0], strict=True)):
            policy.update(env.arms_at(t, seed=seed)[choice], y)
            inside &= policy.cs.contains(env.theta)
        assert result.covered[0] == inside
        found.append(inside)
    assert len(set(found)) == 2


@pytest.mark.parametrize("name", study.RARE)
def test_rare_refits_have_the_regret_of_refits_in_every_round(name):
    """The runs share their random numbers. `python -m bench.baselines refits` makes more and longer ones."""
    options = dict(exact_rows=50) if name == "EVILL" else {}
    ours, theirs = study.paired_regrets(name, environment("logistic", 2, 2), 3, 200, 6, **options)
    assert ours.mean() == pytest.approx(theirs.mean(), rel=0.1)


@pytest.mark.parametrize("name", SERVED)
def test_other_families_are_refused(name):
    others = [ours for label, (ours, _) in FAMILIES.items() if label not in SERVED[name]]
    for family in *others, fastcs.Gaussian():
        with pytest.raises(ValueError, match=rf"family must be Logistic\(\) or .* for {name}, not"):
            getattr(policies, name)(dim=2, norm_bound=3, family=family)


@pytest.mark.parametrize("name", [*EXPONENTIAL, "EVILL", "SquareCB"])
@pytest.mark.parametrize(("bound", "scale"), [(100, 1.0), (30, 1e-5), (1e-3, 9e5), (5, 9e5)])
def test_extreme_settings_leave_it_able_to_play(name, bound, scale):
    for family in SERVED.get(name, "logistic").split():
        policy = pair(name, family, dim=3, norm_bound=bound, radius_scale=scale, delta=1e-300)[0]
        X, y, _ = sample(policy.family, 80)
        for x, outcome in zip(X, y, strict=True):
            policy.update(x, outcome)
            policy.select(unit_ball(np.random.default_rng(0), 5, 3))
        assert all(np.isfinite(x).all() for x in policy._contents().lasting.values() if x.dtype == float)


@pytest.mark.parametrize("name", EXPONENTIAL)
def test_a_norm_bound_whose_exponential_would_overflow_is_refused(name):
    with pytest.raises(ValueError, match="norm_bound must be at most 100"):
        pair(name, "poisson" if name == "GLBOMD" else "logistic", dim=2, norm_bound=101)


def test_a_smaller_ridge_voids_the_guarantee_of_glb_omd():
    assert [policies.GLBOMD(dim=2, norm_bound=3, ridge=x).proven for x in (2, 112, 500)] == [False, True, True]
