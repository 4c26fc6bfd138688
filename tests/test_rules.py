"""The analytic rules against their formulas, and what every rule must do."""

import dataclasses
import math

import numpy as np
import pytest
from scipy import special

from fastcs import Gaussian, Logistic, Multinomial, Poisson, rules
from fastcs._numba.lanes import zeros
from fastcs._saving import states
from fastcs.components.observation import Observation
from fastcs.rules import ewa, ewa_ellipsoid, ofuglb, oful, r2cs, vaw
from tests.twins import rules as twin

FAMILIES = Logistic(), Multinomial(4), Poisson(), Poisson(2.5), Gaussian(0.7), Gaussian()
BUILT_IN = [rule for rule in rules.RULES if not rule.plug_in]
PAIRS = [(rule(), family) for rule in BUILT_IN for family in FAMILIES if rule.applies_to(family)]
S, DELTA = 3.0, 0.05
A = math.log(1 / DELTA)


def outcomes(family, z, rng):
    """For logits of shape (rows, logits)."""
    if isinstance(family, Gaussian):
        return z[:, 0] + (family.sigma or 1.3) * rng.normal(size=len(z))
    if isinstance(family, Poisson):
        return rng.poisson(np.exp(z[:, 0])).astype(float)
    return np.argmax(np.c_[np.zeros(len(z)), z] + rng.gumbel(size=(len(z), family.logits + 1)), axis=1).astype(float)


def sample(family, n=60, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1)
    return X, outcomes(family, X @ rng.normal(size=(d, family.logits)), rng)


def feed(threshold, X, y):
    rows, observe = zeros(*X.shape), threshold.observe
    rows[:, : X.shape[1]] = X
    for x, outcome in zip(rows, y, strict=True):
        observe(Observation(x, float(outcome)))
    assert np.array_equal(rows[:, : X.shape[1]], X)
    return threshold


def settled(rule, family, X, y, bound=S, confidence=A):
    threshold = feed(rule.threshold(family, X.shape[1], bound), X, y)
    threshold.settle(len(y), confidence)
    return threshold


def levels(threshold, n, confidence=A):
    threshold.settle(n, confidence)
    return threshold.absolute, threshold.relative, threshold.ridged


def test_r2cs_matches_its_formulas():
    assert settled(rules.R2CS(), Logistic(), *sample(Logistic())).relative == pytest.approx(
        twin.r2cs_logistic(60, 3, S, DELTA)
    )
    found = settled(rules.R2CS(), Multinomial(4), *sample(Multinomial(4))).relative
    assert found == pytest.approx(twin.r2cs_multinomial(60, 3, 4, S, DELTA))


def test_multinomial_r2cs_is_valid_because_it_exceeds_ofuglb():
    rng = np.random.default_rng(0)
    for n, d, K, bound, confidence in np.exp(rng.uniform([0, 0, 0, -8, -8], [25, 6, 5, 8, 5], (3000, 5))):
        n, d, K = int(n), int(d), int(K)
        other = ofuglb.radius(K * d, bound, math.log(math.sqrt(2) * n), confidence)
        assert r2cs.multinomial_radius(n, d, K, bound, confidence) >= other


@pytest.mark.parametrize("family", FAMILIES[:-1], ids=repr)
@pytest.mark.parametrize("d", [3, 11])
def test_ofuglb_uses_a_true_lipschitz_constant(family, d):
    X, y = sample(family, d=d)
    X = X if isinstance(family, Logistic) else 1.7 * X
    thetas = np.random.default_rng(1).normal(size=(200, d, family.logits))
    z = X @ (S * thetas / np.linalg.norm(thetas, axis=(1, 2), keepdims=True))
    if isinstance(family, Gaussian):
        lipschitz, residuals = twin.gaussian_lipschitz(X, y, S, family.sigma), (z - y[:, None]) / family.sigma**2
    elif isinstance(family, Poisson):
        lipschitz = twin.poisson_lipschitz(X, y, S, family.phi)
        residuals = (np.exp(z) - y[:, None]) / family.phi
    else:
        lipschitz = (1 + S / 2) * 60 if isinstance(family, Logistic) else np.sqrt(2) * np.linalg.norm(X, axis=1).sum()
        chances = special.softmax(np.pad(z, [(0, 0), (0, 0), (1, 0)]), axis=2)
        residuals = (chances - np.eye(family.logits + 1)[y.astype(int)])[..., 1:]
    assert np.linalg.norm(X.T @ residuals, axis=(1, 2)).max() <= lipschitz
    expected = twin.ofuglb(family.logits * d, S, lipschitz, DELTA)
    assert settled(rules.OFUGLB(), family, X, y).relative == pytest.approx(expected)


def test_poisson_ofuglb_is_finite_where_its_lipschitz_constant_overflows():
    found = settled(rules.OFUGLB(), Poisson(), np.array([[0.0], [1000.0]]), [0, 0]).relative
    assert found == pytest.approx(A + 1 + math.log(2 * S * 1000) + 1000 * S)


@pytest.mark.parametrize(("family", "curvature"), [(Logistic(), 1 / 4), (Multinomial(4), 1 / 2)], ids=repr)
def test_ewa_matches_its_formula(family, curvature):
    X, y = sample(family)
    found = settled(rules.EWA(2.0), family, X, y)
    assert (found.absolute, found.relative, found.ridge) == (-math.inf, A, 1 / 4)
    assert found.ridged == pytest.approx(family.logits * twin.log_det(X, 4 * curvature) / 2 + A)


def test_gaussian_ewa_matches_its_formula():
    X, y = sample(Gaussian(0.7))
    c = np.linalg.solve(X.T @ X / 0.49 + np.eye(3) / 4, y @ X / 0.49)
    expected = np.sum((y - X @ c) ** 2) / 0.98 + c @ c / 8 + twin.log_det(X, 4 / 0.49) / 2 + A
    assert settled(rules.EWA(2.0), Gaussian(0.7), X, y).absolute == pytest.approx(expected)


@pytest.mark.parametrize("sigma", [1.0, 0.3])
def test_ellipsoids_match_their_closed_forms(sigma):
    X, y = sample(Gaussian(sigma))
    for rule, penalty, square in [
        (rules.EWAEllipsoid(2.0), 1 / 4, twin.ewa_ellipsoid(X / sigma, 2.0, S, DELTA)),
        (rules.VAW(2.0), 1 / 4, twin.vaw_ellipsoid(X / sigma, y / sigma, 2.0, S, DELTA)),
        (rules.OFUL(0.5), 0.5 / sigma**2, (twin.oful(X, sigma, 0.5, S, DELTA) / sigma) ** 2),
    ]:
        found = settled(rule, Gaussian(sigma), X, y)
        assert (found.absolute, found.penalty, 2 * found.relative) == pytest.approx((-math.inf, penalty, square))
        assert not rule.cut_by_ball


def test_radii_are_plain_functions():
    assert r2cs.logistic_radius(10**4, 5, 5, 3) == pytest.approx(twin.r2cs_logistic(10**4, 5, 5, math.exp(-3)))
    assert ofuglb.radius(2, 1, 0, 3) == 5
    assert ewa.radius(4, 2, 3) == 7
    assert ewa_ellipsoid.squared_radius(4, 1, 2, 3) == 14
    assert vaw.squared_radius(4, 3, 1, 2, 3) == 46
    assert oful.radius(3, 2, 4, 5, 3) == 16


def test_the_log_determinant_survives_many_ill_conditioned_rows():
    z, e = np.random.default_rng(0).normal(size=(2, 20_000))
    X = np.c_[np.ones_like(z), 1e4 * z, 1e4 * z + e]
    expected = 2 * np.log(abs(np.linalg.qr(np.vstack([X, np.eye(3)]), "r").diagonal())).sum()
    found = settled(rules.EWAEllipsoid(), Gaussian(1.0), X, z, confidence=0.0).relative
    assert 2 * found - S**2 == pytest.approx(expected, rel=1e-9)


def test_which_rules_apply():
    names = {family: {rule.__name__ for rule in BUILT_IN if rule.applies_to(family)} for family in FAMILIES}
    assert names[Logistic()] == names[Multinomial(4)] == {"Mixture", "R2CS", "OFUGLB", "EWA"}
    assert names[Poisson()] == {"Mixture", "OFUGLB"}
    assert names[Gaussian(0.7)] == {"Mixture", "OFUGLB", "EWA", "EWAEllipsoid", "VAW", "OFUL"}
    assert names[Gaussian()] == {"Mixture"}


@pytest.mark.parametrize("rule", [rule for rule in BUILT_IN if dataclasses.fields(rule)])
@pytest.mark.parametrize("bad", [0, -1.0, math.nan, math.inf, 1e200, "1", None])
def test_bad_settings_are_named(rule, bad):
    with pytest.raises((TypeError, ValueError), match=dataclasses.fields(rule)[0].name):
        rule(bad)


@pytest.mark.parametrize(("rule", "family"), PAIRS, ids=repr)
@pytest.mark.parametrize("n", [0, 1, 40])
def test_settling_is_pure_and_grows_with_confidence(rule, family, n):
    threshold = settled(rule, family, *sample(family, n))
    before = levels(threshold, n)
    path = np.array([levels(threshold, n, confidence) for confidence in (1e-9, 0.5, 3.0, 700.0)])
    assert (path[1:] >= path[:-1]).all()
    assert (path[:, 1] > 0).all() and np.isfinite(path[:, 1:]).all()
    assert levels(threshold, n) == before


@pytest.mark.parametrize(("rule", "family"), PAIRS, ids=repr)
def test_the_lasting_fields_are_enough_to_resume(rule, family):
    X, y = sample(family)
    X[:30, 2], X[45:] = 0, X[45:] * (1 if rule.needs_unit_rows(family) else 50)
    for bound in [S] if rule.needs_norm_bound else [S, None]:
        first, second = settled(rule, family, X[:20], y[:20], bound), rule.threshold(family, 3, bound)
        states.write(states.read({"": first}, first, working=False), {"": second}, second)
        assert levels(feed(second, X[20:], y[20:]), 60) == levels(settled(rule, family, X, y, bound), 60)
