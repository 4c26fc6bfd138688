"""Mixture's forecasters: that they are forecasts at all, that they match their twins, and that they are good."""

import math

import numpy as np
import pytest
import statsmodels.api as sm

from fastcs import (
    ConfidenceSequence,
    Environment,
    Gaussian,
    Logistic,
    Multinomial,
    Poisson,
    arms,
    policies,
    rules,
    simulate,
)
from fastcs._math.sums import Sum, add, value
from fastcs._numba import kernel
from fastcs._saving import states
from fastcs.families._forecasters import logistic
from fastcs.rules.mixture import prior_scale
from tests.test_rules import FAMILIES, feed, levels, outcomes, sample, settled
from tests.twins import rules as twin

MIXTURE = rules.Mixture()


def constant(family, y):
    return 0.0 if family == Gaussian() else sum(map(family.loss().constant, map(float, y), np.ones(len(y))))


def loss(family, X, y, bound=None):
    """The forecasts' full negative log-likelihood."""
    return settled(MIXTURE, family, X, y, bound, 0.0).absolute + constant(family, y)


def least_loss(family, X, y):
    if isinstance(family, Multinomial):
        return -sm.MNLogit(y, X).fit(disp=False).llf
    if isinstance(family, Poisson):
        means = sm.GLM(y, X, sm.families.Poisson()).fit().mu
        return twin.poisson_loss(y / family.phi, np.log(means / family.phi)).sum()
    if isinstance(family, Logistic):
        return -sm.Logit(y, X).fit(disp=False).llf
    squares = sm.OLS(y, X).fit().ssr
    variance = family.sigma**2 if family.sigma else squares / len(y)
    return (squares / variance + len(y) * np.log(2 * np.pi * variance)) / 2


def next_losses(family, bound, X, y, x, candidates):
    """What each candidate outcome of the row x would add to the loss."""
    threshold = settled(MIXTURE, family, X, y, bound, 0.0)
    before, contents, result = threshold.absolute, states.read({}, threshold), []
    for outcome in candidates:
        states.write(contents, {}, threshold)
        result.append(levels(feed(threshold, x[None], [outcome]), len(y) + 1, 0.0)[0] - before)
    return np.array(result) + [constant(family, [outcome]) for outcome in candidates]


def awkward(family, n=40):
    """Rows with a repeated column, a direction that appears late and a row far longer than the rest."""
    X, y = sample(family, n, 4)
    X[:, 1], X[:15, 3], X[25] = 2 * X[:, 0], 0, 30 * X[25]
    return X, y


@pytest.mark.parametrize("family", [Logistic(), Multinomial(2), Multinomial(5)], ids=repr)
@pytest.mark.parametrize("bound", [None, 3.0, 1e6])
@pytest.mark.parametrize("n", [0, 2, 15, 25, 39])
def test_the_chances_of_the_classes_sum_to_one(family, bound, n):
    X, y = awkward(family)
    chances = np.exp(-next_losses(family, bound, X[:n], y[:n], X[n], range(family.logits + 1)))
    assert chances.sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("bound", [None, 3.0])
@pytest.mark.parametrize(("n", "least"), [(0, 0.6), (15, 0.6), (25, 0.5), (39, 0.99)])
def test_the_chances_of_the_counts_sum_to_at_most_one(bound, n, least):
    X, y = awkward(Poisson())
    assert least < np.exp(-next_losses(Poisson(), bound, X[:n], y[:n], X[n], range(400))).sum() <= 1


@pytest.mark.parametrize("mean", [0.3, 2.0, 9.0])
def test_clustered_counts_give_an_e_value_only_with_their_dispersion(mean):
    clusters = np.arange(40)
    chances = np.exp(-twin.poisson_loss(clusters, np.log(mean / 2)))

    def expected_ratio(dispersion):
        losses = next_losses(Poisson(dispersion), 1.0, np.ones((0, 1)), [], np.ones(1), 2 * clusters)
        return chances @ np.exp(twin.poisson_loss(2 * clusters / dispersion, np.log(mean / dispersion)) - losses)

    assert expected_ratio(2.0) <= 1 and expected_ratio(2.7) <= 1
    assert expected_ratio(1.0) > 1


@pytest.mark.parametrize("m", [0.0, -0.7, -5.0, -12.0])
@pytest.mark.parametrize("v", [1.001, 9.0, 1000.0])
def test_wide_logistic_forecasts_match_quadrature(m, v):
    assert logistic._wide(m, v)[0] == pytest.approx(math.exp(-twin.binary_update(m, v, 1.0)[0]), abs=1e-8)


@pytest.mark.parametrize("y", [0, 1, 7])
@pytest.mark.parametrize(("scale", "gap"), [(0.05, 1e-6), (1.0, 0.02), (5.0, 0.3)])
def test_a_count_is_charged_a_little_more_than_its_exact_loss(y, scale, gap):
    excess = loss(Poisson(), np.ones((1, 1)), [y], scale * math.sqrt(3)) - twin.lognormal_loss(0.0, scale**2, y)
    assert 0 <= excess < gap


@pytest.mark.parametrize("family", FAMILIES[:4], ids=repr)
@pytest.mark.parametrize("bound", [None, 3.0, 40.0])
def test_filters_match_their_twin(family, bound):
    X, y = awkward(family)
    scale = bound and bound / math.sqrt(4 * family.logits + 2)
    expected = twin.filter_loss(X, y, scale, getattr(family, "classes", None), getattr(family, "phi", None))
    assert loss(family, X, y, bound) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("d", [2, 11])
def test_fractional_outcomes_match_the_twin(d):
    X, _ = sample(Logistic(), 80, d)
    y = np.random.default_rng(0).random(80)
    assert loss(Logistic(), X, y) == pytest.approx(twin.filter_loss(X, y), abs=1e-3)


def test_a_normal_prior_gives_the_marginal_likelihood():
    X, y = awkward(Gaussian(0.7))
    assert loss(Gaussian(0.7), X, y, 3.0) == pytest.approx(twin.normal_prior_loss(X, y, 0.7, 3 / math.sqrt(6)))


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(("unit", "offset"), [(1.0, 0.0), (1e-4, 0.0), (30.0, 1e6)])
def test_a_flat_prior_is_charged_a_little_more_than_its_exact_loss(known, unit, offset):
    X, y = awkward(Gaussian(1.0))
    X, y, sigma = np.c_[np.ones(40), X], unit * y + offset, unit if known else None
    assert 0 <= loss(Gaussian(sigma), X, y) - twin.flat_prior_loss(X, y, sigma) + 1e-7 < (0.03 if known else 0.1)


def test_unknown_noise_leaves_the_set_whole_until_it_shows():
    X, y = sample(Gaussian())
    assert loss(Gaussian(), X[:3], y[:3]) == loss(Gaussian(), X, np.full(60, 0.1)) == math.inf
    assert math.isfinite(loss(Gaussian(), X[:4], y[:4])) and math.isfinite(loss(Gaussian(), X, X[:, 0]))


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_the_units_of_the_columns_change_nothing(family):
    X, y = awkward(family, 200)
    assert loss(family, X * [1e-3, 1e6, 1, 1e-6], y) == pytest.approx(loss(family, X, y), abs=1e-6)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0.0), (1e9, 0.0), (1.0, 100.0), (1.0, 1e9)])
def test_the_units_and_offset_of_a_real_outcome_cost_a_logarithm(known, unit, offset):
    X, y = sample(Gaussian(1.0), 300, 5)
    X[:, 0] = 1

    def regret(unit, offset):
        family, moved = Gaussian(unit if known else None), unit * y + offset
        return loss(family, X, moved) - least_loss(family, X, moved)

    assert regret(unit, offset) - regret(1.0, 0.0) < 6 + math.log1p(offset)


def table(name, outcome=None, columns=None):
    data = getattr(sm.datasets, name).load_pandas()
    X, y = (data.data[columns], data.data[outcome]) if outcome else (data.exog, data.endog)
    return sm.add_constant(X).to_numpy(float), y.to_numpy(float)


VOTERS = ["logpopul", "selfLR", "age", "educ", "income"]


@pytest.mark.parametrize(
    ("family", "source"),
    [
        (Logistic(), ("anes96", "vote", VOTERS)),
        (Multinomial(7), ("anes96", "PID", VOTERS)),
        (Poisson(6.3), ("randhie",)),
        (Gaussian(), ("longley",)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("bound", [None, 1e7])
def test_regret_on_raw_tables_is_a_few_nats_a_parameter(family, source, bound):
    X, y = table(*source)
    per_parameter = (loss(family, X, y, bound) - least_loss(family, X, y)) / (X.shape[1] * family.logits)
    assert 0 < per_parameter < 1.5 * math.log(len(y)) + 2


@pytest.mark.parametrize(
    ("family", "intercept", "signal"),
    [(Logistic(), -5, 1), (Logistic(), 0, 15), (Poisson(), -5, 1), (Poisson(), 20, 1), (Multinomial(3), -4, 1)],
)
def test_regret_stays_small_with_rare_outcomes_steep_slopes_and_large_counts(family, intercept, signal):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(4000), rng.normal(size=(4000, 2))]
    y = outcomes(family, np.tile(intercept + signal * X[:, 1:2], family.logits), rng)
    information = len(y) * max(y.mean(), 1)
    assert 0 < loss(family, X, y) - least_loss(family, X, y) < 3 * family.logits * (math.log(information) / 2 + 5)


def test_a_table_sorted_by_its_outcome_beats_every_parameter():
    X, y = table("anes96", "vote", VOTERS)
    order = np.argsort(y, kind="stable")
    assert loss(Logistic(), X[order], y[order]) < least_loss(Logistic(), X, y) - 100


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
@pytest.mark.parametrize("bound", [None, 1e-300, 1.0, 1e300])
def test_extreme_rows_and_outcomes_never_lose_the_level(family, bound):
    rng = np.random.default_rng(0)
    low, high, _ = family.outcomes
    for reach in np.repeat([0, 3, 12, 99], 10):
        X = rng.normal(size=(50, 3)) * 10 ** rng.uniform(-reach, reach, (50, 3)) * (rng.random((50, 3)) < 0.7)
        found = loss(family, X, rng.choice([low, 0, 1, high], 50), bound)
        assert math.isfinite(found) or (found == math.inf and reach == 99)  # an overflow must err outwards


@kernel
def _add_tenths(running: Sum, count: int) -> float:
    for _ in range(count):
        add(running, 0.1)
    return value(running)


def test_sums_are_compensated():
    assert _add_tenths(Sum(), 10**7) == pytest.approx(1e6, abs=1e-9)


@pytest.mark.parametrize("family", [Poisson(1) if one == Poisson() else one for one in FAMILIES[:-1]], ids=repr)
@pytest.mark.parametrize(("d", "bound", "n"), [(1, 3.0, 30), (2, 4.0, 1000), (6, 8.0, 300)])
def test_no_other_likelihood_rule_is_tighter_on_average(family, d, bound, n):
    others = rules.R2CS(), rules.OFUGLB(), rules.EWA(prior_scale(family.logits * d, bound))
    samples = [sample(family, n, d, seed) for seed in range(8)]

    def mean_radius(rule):
        sequences = [ConfidenceSequence(family, dim=d, norm_bound=bound, rule=rule) for _ in samples]
        for cs, (X, y) in zip(sequences, samples, strict=True):
            cs.update(X, y)
        return np.mean([cs.radius for cs in sequences])

    assert mean_radius(MIXTURE) <= min(mean_radius(rule) for rule in others if rule.applies_to(family))


@pytest.mark.parametrize(("d", "bound", "n", "most"), [(5, 5.0, 10_000, 20.5), (2, 10.0, 4000, 10.0)])
def test_the_radius_under_optimistic_play(d, bound, n, most):
    policy = policies.Optimistic(ConfidenceSequence(Logistic(), dim=d, norm_bound=bound))
    env = Environment(Logistic(), np.full(d, (bound - 1) / math.sqrt(d)), arms.Fresh(20))
    assert simulate(policy, env, horizon=n, runs=20, seed=0, workers=1, points=1).radius[:, -1].mean() <= most
