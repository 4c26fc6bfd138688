"""`track`, whose looks go on from one another."""

import numpy as np
import pytest

from fastcs import ConfidenceSequence, Logistic, ModelWarning, Multinomial, Poisson, rules
from tests.cases import assert_bound, fitted, sample, twin

pytestmark = pytest.mark.filterwarnings("error")
CASES = [(Logistic(), 3), (Logistic(), 20), (Logistic(), 40), (Poisson(), 34), (Multinomial(6), 4)]


def coefficient(family, dim):
    return np.eye(family.logits * dim)[0].reshape(family.shape(dim))


@pytest.mark.parametrize(("family", "dim"), CASES, ids=str)
@pytest.mark.parametrize("options", [{}, {"norm_bound": 3.0}, {"rule": rules.EWA(2.0)}], ids=["free", "ball", "ridge"])
def test_every_look_is_within_its_tolerance_of_the_exact_interval(family, dim, options):
    if "rule" in options and not options["rule"].applies_to(family):
        options = {"norm_bound": 2.1}
    (X, y, _), x = sample(family, 3000, dim), coefficient(family, dim)
    tracked, asked = (fitted(family, X[:2700], y[:2700], **options) for _ in range(2))
    for stop, (low,), (high,) in zip(range(2705, 3001, 5), *tracked.track(X[2700:], y[2700:], x, every=5), strict=True):
        asked.update(X[stop - 5 : stop], y[stop - 5 : stop])
        exact, centre = np.array(asked.interval(x)), np.vdot(asked.estimate, x)
        excess = (np.array([low, high]) - exact) / (exact - centre)
        assert (excess > -1.1e-6).all() and (excess < 1e-3).all()
    assert_bound(high, x, *twin(tracked, X, y), tol=1e-3)


@pytest.mark.parametrize(("family", "dim"), CASES, ids=str)
def test_looks_do_not_depend_on_how_calls_are_split_or_on_queries_between(family, dim):
    (X, y, _), x = sample(family, 1300, dim), coefficient(family, dim)
    whole, split, plain = (fitted(family, X[:900], y[:900]) for _ in range(3))
    expected, parts = whole.track(X[900:], y[900:], x, every=4), []
    for start in range(900, 1300, 40):
        parts.append(split.track(X[start : start + 40], y[start : start + 40], x, every=4))
        plain.update(X[start : start + 40], y[start : start + 40])
        assert split.interval(x) == plain.interval(x) and split.level == plain.level
        np.testing.assert_array_equal(split.estimate, plain.estimate)
    np.testing.assert_array_equal(np.concatenate(parts, axis=1), expected)


@pytest.mark.parametrize(("family", "dim", "rare"), [(Logistic(), 40, 0), (Logistic(), 4, 1), (Multinomial(6), 4, 0)])
def test_looks_seldom_read_the_old_rows(family, dim, rare):
    (X, y, _), x = sample(family, 60_000, dim), coefficient(family, dim)
    if rare:
        X[:, 0] = np.arange(len(X)) % 5000 == 0
    cs = fitted(family, X[:-2000], y[:-2000])
    cs.track(X[-2000:-1990], y[-2000:-1990], x, every=10)
    before = cs._region.set.likelihood.scanned
    looks = len(cs.track(X[-1990:], y[-1990:], x, every=10)[0])
    assert cs._region.set.likelihood.scanned - before < 0.3 * looks * len(X)  # from cold, each takes about ten passes


def test_other_directions_start_afresh():
    X, y, _ = sample(Logistic(), 1000)
    used, fresh = fitted(Logistic(), X[:900], y[:900]), fitted(Logistic(), X[:950], y[:950])
    used.track(X[900:950], y[900:950], [1, 0, 0])
    np.testing.assert_array_equal(*(cs.track(X[950:], y[950:], [0, 1, 0]) for cs in (used, fresh)))


@pytest.mark.parametrize("rule", [rules.Mixture(), rules.R2CS(), rules.OFUGLB(), rules.EWA(2.0)], ids=str)
def test_looks_hold_where_the_anchor_moves(rule):
    X, y, _ = sample(Logistic(), 1200)
    tracked, asked = (ConfidenceSequence(Logistic(), dim=3, norm_bound=3.0, rule=rule) for _ in range(2))
    for rows, found in zip(
        np.arange(1200).reshape(-1, 50), np.hstack(tracked.track(X, y, [1, 0, 0], every=50)), strict=True
    ):
        asked.update(X[rows], y[rows])
        exact = np.array(asked.interval([1, 0, 0]))
        excess = (found - exact) / (exact - asked.estimate[0])
        assert (excess > -1.1e-6).all() and (excess < 1e-3).all()


@pytest.mark.parametrize("every", [20, 100])
def test_rows_after_the_last_look_count_in_the_warnings(every):
    for seed in range(40):
        X, y, _ = sample(Poisson(1.0), 39, seed=seed)
        ConfidenceSequence(Poisson(1.0), dim=3).track(X, y, every=every)
    with pytest.warns(ModelWarning) as caught:
        ConfidenceSequence(Poisson(1.0), dim=3).track(X, 30 * y, every=every)
    assert any("overdispersed" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("family", [Logistic(), Poisson(1.0)], ids=str)
def test_looks_take_in_weights_and_offsets(family):
    (X, y, _), rng = sample(family, 700), np.random.default_rng(1)
    weights, offset = rng.uniform(0.2, 1, 700), rng.normal(0, 0.1, 700)
    tracked, asked = (ConfidenceSequence(family, dim=3) for _ in range(2))
    found = np.array(tracked.track(X, y, weights=weights, offset=offset, every=7, tol=1e-4))[:, -1]
    asked.update(X, y, weights=weights, offset=offset)
    excess = (found - asked.interval()) / (asked.interval() - asked.estimate)
    assert (excess > -1.1e-6).all() and (excess < 1e-4).all()
