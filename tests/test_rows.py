"""Weights, offsets, trials and exposures: against the twins and statsmodels, through each interface, and refused."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numba import njit
from scipy import special

import fastcs
from fastcs import (
    ConfidenceSequence,
    EffectSequence,
    Gaussian,
    Logistic,
    Multinomial,
    Poisson,
    jit,
    kernels,
    policies,
    rules,
)
from fastcs.families._forecasters import binomial
from tests.cases import (
    PAIRS,
    SCALAR,
    assert_bound,
    assert_exact,
    fitted,
    sample,
    twin,
    twin_family,
    unit_ball,
)
from tests.twins import sets

THETA = np.array([1.0, -0.8, 0.5])
EACH_SCALAR = pytest.mark.parametrize("family", SCALAR, ids=str)


def rows(family, n, weights=(0.2, 1, 3, 40), shift=1.0, seed=0, distinct=None):
    """Rows, their mean outcomes, and their options."""
    rng = np.random.default_rng(seed)
    pick = np.arange(n) % (distinct or n)
    X, offset, w = unit_ball(rng, n, 3)[pick], shift * rng.normal(-1, 1, n)[pick], 1.0 * rng.choice(weights, n)
    z = X @ THETA + offset
    if isinstance(family, Gaussian):
        y = rng.normal(z, 0.7 / np.sqrt(w))
    elif isinstance(family, Poisson):
        y = rng.poisson(w * np.exp(z)) / w
    else:
        y = rng.binomial(np.ceil(w).astype(int), special.expit(z)) / np.ceil(w)
    return X, y, dict(weights=w, offset=offset)


def weighted_twin(cs, X, y, weights, offset):
    if isinstance(cs.family, Gaussian):
        root = np.sqrt(weights)
        return twin(cs, root[:, None] * X, root * (y - offset), cs.level + np.log(root).sum())
    problem = sets.Problem(sets.Weighted(twin_family(cs.family), weights, offset), X, y, cs.norm_bound)
    return problem, cs.level - problem.floor


def lasting(value):
    return value._contents().lasting


@pytest.mark.parametrize(("n", "distinct"), [(40, None), (700, None), (700, 6)])
@pytest.mark.parametrize(("family", "rule"), [pair for pair in PAIRS if pair[0] in SCALAR], ids=str)
def test_bounds_match_the_twin(family, rule, n, distinct):
    weights = (1, 3, 40) if family == Logistic() and rule != rules.Mixture() else (0.2, 1, 3, 40)
    X, y, options = rows(family, n, weights, float(rule != rules.R2CS()), distinct=distinct)
    for S in (1.5, 30.0) if rule.needs_norm_bound else (1.5, None):
        cs = ConfidenceSequence(family, dim=3, norm_bound=S, rule=rule)
        _, high = cs.track(X, y, X[:2], every=n, **options)
        problem, radius = weighted_twin(cs, X, y, **options)
        assert cs.contains(THETA) and problem.loss(cs.estimate) <= problem.floor + 1e-6
        for x, down, up, tracked in zip(X[:2], *cs.interval(X[:2]), high[0], strict=True):
            assert_bound(up, x, problem, radius)
            assert_bound(-down, -x, problem, radius)
            assert_bound(tracked, x, problem, radius, tol=1e-3)


@pytest.mark.parametrize("family", [Logistic(), Poisson()], ids=str)
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("weight", "offset"), [(1e-3, 0), (1e12, 0), (1, 99), (1, -99), (1e6, -30)])
def test_extreme_options_converge(family, weight, offset):
    X, y, options = rows(family, 400, (1, 3), 0.1)
    X[:, 0], options = 1, dict(weights=weight * options["weights"], offset=offset + np.clip(options["offset"], -1, 1))
    cs, shifted = ConfidenceSequence(family, dim=3), options | {"offset": options["offset"] - offset}
    cs.update(X, y, **options)
    problem = sets.Problem(
        sets.Weighted(twin_family(family), *(shifted[k] / s for k, s in (("weights", weight), ("offset", 1)))), X, y
    )
    low, high = cs.interval()
    if weight >= 1:
        np.testing.assert_allclose(np.add(cs.estimate, [offset, 0, 0]), problem.estimate, atol=1e-6)
    assert (low < problem.estimate - [offset, 0, 0]).all() and (problem.estimate - [offset, 0, 0] < high).all()


def test_estimates_match_statsmodels():
    def agree(family, X, y, theirs, **options):
        cs = ConfidenceSequence(family, dim=X.shape[1])
        cs.update(X, y, **options)
        np.testing.assert_allclose(cs.estimate, theirs.params, rtol=1e-6)

    schools = sm.datasets.star98.load_pandas()
    X, counts = sm.add_constant(schools.exog), schools.endog
    theirs, trials = sm.GLM(counts, X, sm.families.Binomial()).fit(tol=1e-12), counts.sum(axis=1)
    agree(Logistic(), X, counts.NABOVE, theirs, trials=trials)
    agree(Logistic(), X, counts.NABOVE / trials, theirs, weights=trials)
    states = sm.datasets.cpunish.load_pandas()
    X, y, t = sm.add_constant(states.exog), states.endog, np.linspace(0.3, 5, 17)
    theirs = sm.GLM(y, X, sm.families.Poisson(), exposure=t).fit(tol=1e-12)
    agree(Poisson(), X, y, theirs, exposure=t)
    agree(Poisson(), X, y, theirs, offset=np.log(t))
    agree(Poisson(), X, y / t, theirs, weights=t)
    cards = sm.datasets.ccard.load_pandas()
    X, w = sm.add_constant(cards.exog), 1 / cards.exog.INCOME**2
    agree(Gaussian(), X, cards.endog, sm.WLS(cards.endog, X, w).fit(), weights=w)


@pytest.mark.parametrize("rule", [rules.R2CS(), rules.OFUGLB(), rules.EWA(2.0)], ids=str)
def test_rules_that_count_rows_take_trials_as_repeats(rule):
    X, y, _ = sample(Logistic(), 300)
    X, totals = np.repeat(X[:30], 10, axis=0), ConfidenceSequence(Logistic(), dim=3, norm_bound=3, rule=rule)
    totals.update(X[::10], y.reshape(30, 10).sum(axis=1), trials=10)
    assert totals.level == pytest.approx(fitted(Logistic(), X, y, norm_bound=3, rule=rule).level, abs=1e-7)


@pytest.mark.parametrize("v", [1e-8, 0.01, 1.0, 500.0])
@pytest.mark.parametrize(("y", "weight"), [(0, 0.1), (0, 2000), (0.5, 2), (0.03, 2000), (1, 7), (0.9, 1e9)])
def test_the_binomial_forecast_is_charged_at_least_its_loss(v, y, weight):
    for m in -12, -3, 0.5:
        shift, information, bound = binomial._posterior(m, v, y, weight)

        def cost(z, m=m):
            return weight * (np.logaddexp(0, z) - y * z) + (z - m) ** 2 / (2 * v) + np.log(2 * np.pi * v) / 2

        z = m + shift + np.linspace(-40, 40, 80_001) / np.sqrt(1 / v + information)
        exact = -special.logsumexp(-cost(z)) - np.log(z[1] - z[0])
        assert exact - 1e-7 - 1e-14 * exact <= bound <= exact + (1e-3 if v < 0.1 else 2.5) + 1e-14 * exact


@pytest.mark.parametrize("seen", [0, 30])
@pytest.mark.parametrize(("family", "weight"), [(Logistic(), 12), (Poisson(), 0.3), (Poisson(), 4)], ids=str)
def test_the_chances_of_a_rows_outcomes_sum_to_at_most_1(family, weight, seen):
    X, y, options = rows(family, 31)
    cs, total = ConfidenceSequence(family, dim=3, norm_bound=2), 0.0
    cs.update(X[:seen], y[:seen], **{name: x[:seen] for name, x in options.items()})

    def forecast_loss(cs):
        cs._stream.threshold.settle(cs.n, 0.0)
        return cs._stream.threshold.absolute + cs._stream.constant

    for count in range(13 if family == Logistic() else 60):
        (other := copy.deepcopy(cs)).update(X[30], count / weight, weights=weight, offset=-0.7)
        total += np.exp(forecast_loss(cs) - forecast_loss(other)) * (special.comb(12, count) if weight == 12 else 1)
    assert 0.9 < total <= 1 + 1e-9


def test_trials_are_widened_by_their_spread_and_never_past_their_number():
    rng, X = np.random.default_rng(0), np.column_stack([np.ones(4000), np.arange(4000) % 2])

    def inflation(rates, trials, plain=0):
        cs = fitted(Logistic(), X[:plain], rng.random(plain) < 0.3)
        cs.update(X, rng.binomial(trials, rates, len(X)), trials=trials)
        return cs.inflation

    assert inflation(0.3, 1) == 1 and 1 < inflation(0.3, 20) < 1.15 and inflation(rng.random(4000) < 0.3, 20) == 20
    spread = 1 + 19 / 11  # of beta-binomial counts
    assert inflation(rng.beta(3, 7, 4000), 20) == pytest.approx(spread, rel=0.12)
    assert inflation(rng.beta(3, 7, 4000), 4, plain=4000) == pytest.approx((1 + 4 * (1 + 3 / 11)) / 5, rel=0.08)


def test_a_row_for_each_user_gives_no_false_effect():
    X, alarms = np.column_stack([np.ones(600), np.arange(600) % 2]), np.zeros(2)
    for rng in map(np.random.default_rng, range(60)):
        visits = rng.geometric(1 / 30, 600)
        successes = rng.binomial(visits, rng.beta(0.5, 2, 600))
        low, high = ConfidenceSequence(Logistic(), dim=2).track(X, successes, [0, 1], trials=visits, every=10)
        effect = EffectSequence(Logistic(), dim=2, direction=[0, 1], planned_rows=600)
        for k, (down, up) in enumerate([(low, high), effect.track(X, successes, trials=visits)]):
            alarms[k] += down.max() > 0 or up.min() < 0
    assert (alarms <= 3).all()


def test_equal_outcomes_with_unequal_weights_show_no_noise():
    cs = ConfidenceSequence(Gaussian(), dim=1)
    cs.update(np.ones(20), np.full(20, 5.0), weights=np.arange(1, 21))
    assert cs.interval([1]) == (-np.inf, np.inf)


def test_exposures_have_no_natural_unit():
    X, y, options = rows(Poisson(), 200, (1,))
    X[:, 0], ends = 1, []
    for unit in 1, 1e-9:
        (cs := ConfidenceSequence(Poisson(), dim=3)).update(X, y, exposure=unit * np.exp(options["offset"]))
        ends.append(np.add(cs.interval(), [np.log(unit), 0, 0]))
    np.testing.assert_allclose(*ends, atol=1e-4)


@EACH_SCALAR
@pytest.mark.parametrize("distinct", [None, 6])
def test_optimism_is_exact(family, distinct):
    X, y, options = rows(family, 900, distinct=distinct)
    policy, offered = policies.Optimistic(ConfidenceSequence(family, dim=3, norm_bound=6)), X[:8]
    for t in range(len(X)):
        policy.update(X[t], y[t], **{name: x[t] for name, x in options.items()})
        choice = policy.select(offered) if t < 300 or t > 600 else None  # so that it also catches up from far behind
        if t in (30, 299, 601, 750, 899):
            seen = {name: x[: t + 1] for name, x in options.items()}
            assert_exact(policy, *weighted_twin(policy.cs, X[: t + 1], y[: t + 1], **seen), offered, choice)


@njit
def feed(handle, X, y, weights, offset):
    jit.update(handle, X[:50], y[:50], weights=weights[:50], offset=offset[:50])
    for t in range(50, len(X)):
        jit.update(handle, X[t], y[t], weights[t], offset=offset[t])


@njit
def ask_effect(handle):
    return jit.estimate(handle), jit.interval(handle), jit.interval(handle, 1)


MAKERS = [
    lambda family: ConfidenceSequence(family, dim=3),
    lambda family: EffectSequence(family, dim=3, direction=np.eye(3)[:2], planned_rows=300),
]


@EACH_SCALAR
@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("distinct", [None, 6])
def test_every_route_gives_the_same_state(family, make, distinct, tmp_path):
    X, y, options = rows(family, 400, distinct=distinct)
    options["weights"][::7], y[::7] = 0, np.nan
    whole, tracked, compiled, kept, resumed = (make(family) for _ in range(5))
    whole.update(pd.DataFrame(X), pd.Series(y), **{name: pd.Series(x) for name, x in options.items()})
    whole._columns.clear()
    tracked.track(X, y, every=9, **options)
    feed(jit.handle(compiled), X, y, *options.values())
    used = options["weights"] > 0
    kept.update(X[used], y[used], **{name: x[used] for name, x in options.items()})
    for part in np.split(np.arange(400), [1, 40, 350]):
        resumed.update(X[part], y[part], **{name: x[part] for name, x in options.items()})
        resumed.save(tmp_path / "saved.npz")
        resumed = pickle.loads(pickle.dumps(fastcs.load(tmp_path / "saved.npz")))
    for other in tracked, compiled, kept, resumed:
        assert other.n == used.sum()
        np.testing.assert_array_equal(other.interval(), whole.interval())
    if isinstance(whole, EffectSequence):
        estimate, *ends = ask_effect(jit.handle(whole))
        np.testing.assert_array_equal([estimate, *np.transpose(ends)], [whole.estimate, *whole.interval()])


def test_a_handle_waits_for_the_names_of_an_effects_columns():
    effect = EffectSequence(Gaussian(1.0), dim=2, direction="b")
    with pytest.raises(ValueError, match="no table has shown"):
        jit.handle(effect)
    effect.update({"a": 1, "b": 0}, 1.0)
    jit.update(handle := jit.handle(pickle.loads(pickle.dumps(effect))), [1, 1], 3.0)
    assert jit.estimate(handle) == pytest.approx([2])
    with pytest.raises(TypeError, match="only its own directions"):
        jit.interval(handle, [1, 0])
    with pytest.raises(ValueError, match="place of one"):
        jit.interval(handle, 1)


@njit
def fit_twice(work, X, y, weights, offset):
    return kernels.mle(work, X, y, weights, offset), kernels.maximize_likelihood_set(
        work, X, y, 3.0, X[0], weights, offset
    )


@pytest.mark.parametrize("family", [Logistic(), Poisson()], ids=str)
def test_kernels_notice_changed_options(family):
    (X, y, options), work = rows(family, 300), kernels.Workspace(family, dim=3)
    w, offset = options.values()
    for weights, offsets in (w, offset), (2 * w, offset), (2 * w, 0 * offset), (w, offset):
        (_, loss, _), (value, _, status) = fit_twice(work, X, y, weights, offsets)
        problem = sets.Problem(sets.Weighted(twin_family(family), weights, offsets), X, y)
        assert loss == pytest.approx(problem.floor, abs=1e-7) and status == kernels.CONVERGED
        assert_bound(value, X[0], problem, 3.0)


@pytest.mark.parametrize(
    ("family", "rule", "y", "options", "message"),
    [
        (Logistic(), None, 6, dict(trials=5), "y has 6 in row 2, .* from 0 to that row's 5"),
        (Logistic(), None, 1, dict(trials=0), "y has 1 in row 2"),
        (Logistic(), None, 0.05, dict(trials=2000), "y has 0.05 in row 2, .* give a proportion with weights"),
        (Logistic(), None, 1, dict(trials=2.5), "trials has 2.5 in row 2"),
        (Logistic(), None, 1, dict(weights=-1), "weights has -1 in row 2"),
        (Logistic(), None, 1, dict(weights=np.nan), "weights has nan in row 2"),
        (Logistic(), None, 3, dict(weights=5), "y has 3 in row 2"),
        (Logistic(), None, 1, dict(offset=np.inf), "offset, .* is inf in row 2"),
        (Logistic(), None, 1, dict(exposure=2), "exposure has 2 in row 2, .* takes no exposure"),
        (Logistic(), rules.R2CS(), 1, dict(offset=1), "offset has 1 in row 2, .* takes no offset"),
        (Logistic(), rules.OFUGLB(), 1, dict(weights=1.5), "weights has 1.5 in row 2, .* whole number"),
        (Logistic(), rules.Forecaster(predict=lambda model, x: 0.5), 1, dict(trials=2), "takes no trials"),
        (Poisson(), None, 1, dict(exposure=0), "exposure has 0 in row 2, whose count is 1"),
        (Poisson(), None, 0, dict(exposure=-1), "exposure has -1 in row 2"),
        (Poisson(), None, 0.5, dict(exposure=2), "y has 0.5 in row 2"),
        (Poisson(), None, 1, dict(exposure=1e60), "offset, plus the logarithm of any exposure, is 138.155 in row 2"),
        (Gaussian(), None, 1, dict(trials=2), "takes no trials"),
        (Multinomial(3), None, 1, dict(weights=2), "takes no weights"),
        (Multinomial(2), None, 1, dict(offset=2), "takes no offset"),
    ],
)
def test_a_bad_option_names_its_row_and_changes_nothing(family, rule, y, options, message):
    cs = fitted(family, np.eye(2), [0, 1], norm_bound=3, rule=rule)
    before, X, y = lasting(cs), np.full((3, 2), 0.5), [1, 0, y]
    options = {name: [float(name != "offset")] * 2 + [value] for name, value in options.items()}
    for call in cs.update, cs.track, lambda *rows, **options: jit.update(jit.handle(cs), *rows, **options):
        with pytest.raises(ValueError, match=message):
            call(X, y, **options)
    np.testing.assert_equal(lasting(cs), before)


def test_options_must_line_up_with_the_rows():
    cs, X = ConfidenceSequence(Poisson(), dim=2), pd.DataFrame(np.eye(2))
    with pytest.raises(ValueError, match="exposure must have one entry for each of the 2 rows"):
        cs.update(X, [1, 2], exposure=[1, 2, 3])
    with pytest.raises(ValueError, match="one for each row"):
        jit.update(jit.handle(cs), np.eye(2), [1, 2], exposure=[3])
    with pytest.raises(ValueError, match="index"):
        cs.update(X, [1, 2], exposure=pd.Series([1, 2], index=[1, 0]))
    with pytest.raises(ValueError, match="takes no weights"):
        policies.AdaOFUECOLog(dim=2, norm_bound=3).update([1, 0], 1, weights=2)
    cs.update(X, [0, 2], exposure=[0, 3])
    assert cs.n == 1


def test_a_stated_dispersion_is_checked_at_the_rows_offsets(recwarn):
    for weights in (1,), (0.1, 1):
        X, y, options = rows(Poisson(), 2000, weights, shift=2)
        (cs := ConfidenceSequence(Poisson(1), dim=3)).update(X, y, **options)
        cs.interval()
    assert not recwarn


@pytest.mark.parametrize(
    ("family", "mean", "size"),
    [(Logistic(), special.expit, "trials"), (Poisson(), np.exp, "exposure"), (Gaussian(), lambda z: z, None)],
)
def test_predictions_are_the_bounds_on_the_outcomes_scale(family, mean, size):
    X, y, _ = sample(family, 200)
    cs = fitted(family, pd.DataFrame(X, columns=list("abc")), y)
    z = np.array([X[:4] @ cs.estimate, *cs.interval(X[:4])])
    np.testing.assert_allclose(cs.predict(pd.DataFrame(X[:4, ::-1], columns=list("cba"))), mean(z))
    np.testing.assert_allclose(cs.predict(X[0], offset=0.5), mean(z[:, 0] + 0.5))
    assert np.shape(cs.predict(X[:0])) == (3, 0) and cs.n == 200
    if size:
        np.testing.assert_allclose(cs.predict(X[:4], **{size: range(4)}), np.arange(4) * mean(z))
    with pytest.raises(ValueError, match="in row 1"):
        cs.predict([[0, 0, 0], [0, np.nan, 0]])


def test_predicted_chances_of_classes_hold_those_of_the_set():
    X, y, _ = sample(Multinomial(3), 400)
    cs, rng = fitted(Multinomial(3), X, y), np.random.default_rng(0)
    mean, low, high = cs.predict(X[:5])
    points = [cs.estimate, *(cs.maximize(x)[1] for x in rng.normal(size=(200, 2, 3)))]
    chances = special.softmax(np.pad(np.einsum("nd,pkd->pnk", X[:5], points), [(0, 0), (0, 0), (1, 0)]), axis=2)
    np.testing.assert_allclose(mean, chances[0])
    assert (low <= chances).all() and (chances <= high).all() and (high - low < 1.6 * np.ptp(chances, axis=0)).all()


def test_the_table_is_the_summary():
    cs = fitted(Logistic(), *sample(Logistic(), 200)[:2])
    table = pd.DataFrame(cs.table()).set_index("name")
    np.testing.assert_array_equal(table.T, [cs.estimate, *cs.interval()])
    *_, last, note = cs.summary().splitlines()
    assert last.split() == ["x2", *(f"{x:.6g}" for x in table.loc["x2"])] and "jointly" in note and "Effect" in note
