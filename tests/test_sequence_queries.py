"""p-values, paths of bounds, tables with named columns, and warnings."""

import numpy as np
import pandas as pd
import pytest

from fastcs import ConfidenceSequence, Gaussian, Logistic, ModelWarning, Multinomial, Poisson, rules
from tests.cases import FAMILIES, PAIRS, assert_bound, fitted, outcomes, sample, twin

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("family", "rule"), PAIRS, ids=str)
def test_a_p_value_is_the_delta_at_which_the_boundary_passes(family, rule):
    X, y, theta = sample(family, 6000)
    narrow, cs = (fitted(family, X, y, norm_bound=3.0, rule=rule, delta=delta) for delta in (0.003, 0.05))
    before, (problem, radius) = cs.interval(), twin(narrow, X, y)
    value, point = problem.reach(-theta, radius)
    point = point.reshape(theta.shape)
    assert cs.p_value(point) == pytest.approx(0.003, rel=1e-5)
    assert cs.p_value(theta, equals=-value) == pytest.approx(0.003, rel=1e-4)
    assert cs.p_value(-theta, equals=value) == pytest.approx(0.003, rel=1e-4)
    assert cs.p_value(cs.estimate) == cs.p_value(theta, equals=np.vdot(theta, cs.estimate)) == 1
    assert narrow.contains(point + 1e-6 * (cs.estimate - point))
    assert not narrow.contains(point - 1e-6 * (cs.estimate - point))
    np.testing.assert_array_equal(cs.interval(), before)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_p_values_at_the_extremes(family):
    X, y, theta = sample(family, 30)
    bounded, empty = fitted(family, X, y, norm_bound=3.0), fitted(family, X[:0], y[:0])
    assert bounded.p_value(2 * theta) == bounded.p_value(theta, equals=6.1) == 0
    assert not bounded.contains(2 * theta)
    assert empty.p_value(theta) == empty.p_value(theta, equals=1e9) == 1
    assert (empty.p_value(0 * theta, equals=0), empty.p_value(0 * theta, equals=1)) == (1, 0)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
@pytest.mark.parametrize(("S", "tol"), [(None, 1e-3), (2.5, 1e-3), (2.5, 1e-6), (None, 0.1)])
def test_track_against_the_twin(family, S, tol):
    X, y, theta = sample(family, 2103)
    cs = ConfidenceSequence(family, dim=3, norm_bound=S)
    low, high = cs.track(X, y, [theta], every=7, tol=tol)
    assert low.shape == high.shape == (300, 1) and cs.n == 2103
    for look in 0, 4, 73, 299:
        rows = X[: 7 * look + 7], y[: 7 * look + 7]
        problem, radius = twin(fitted(family, *rows, norm_bound=S), *rows)
        assert_bound(high[look, 0], theta, problem, radius, tol)
        assert_bound(-low[look, 0], -theta, problem, radius, tol)
    np.testing.assert_array_equal(cs.interval(), fitted(family, X, y, norm_bound=S).interval())


@pytest.mark.parametrize(("family", "rule"), PAIRS, ids=str)
def test_every_look_of_track_agrees_with_interval(family, rule):
    X, y, _ = sample(family, 1200)
    tracked, stepped = (ConfidenceSequence(family, dim=3, norm_bound=3.0, rule=rule) for _ in range(2))
    for look, (low, high) in enumerate(zip(*tracked.track(X, y, every=20), strict=True)):
        stepped.update(X[20 * look : 20 * look + 20], y[20 * look : 20 * look + 20])
        centre, exact = stepped.estimate.ravel(), np.reshape(stepped.interval(), (2, -1))
        ratios = ([low, high] - centre) / (exact - centre)
        assert ratios.min() >= 1 - 1e-6 and ratios.max() <= 1 + 1e-3


def test_track_can_intersect():
    X, y, _ = sample(Logistic(), 200)
    low, high = ConfidenceSequence(Logistic(), dim=3).track(X, y)
    lower, higher = ConfidenceSequence(Logistic(), dim=3).track(X, y, intersect=True)
    assert (higher < high).any()
    np.testing.assert_array_equal(lower, [low[: t + 1].max(0) for t in range(200)])
    np.testing.assert_array_equal(higher, [high[: t + 1].min(0) for t in range(200)])


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_shapes_and_sizes_of_directions(family):
    X, y, theta = sample(family, 100)
    cs = fitted(family, X, y)
    low, high = cs.interval(theta)
    assert isinstance(low, float) and isinstance(high, float)
    assert cs.interval()[0].shape == theta.shape
    assert cs.interval(np.tile(theta, (4, 5) + (1,) * theta.ndim))[1].shape == (4, 5)
    assert cs.interval(np.zeros((0, *theta.shape)))[1].shape == (0,)
    for scale in 1e-200, 1e200:
        assert cs.interval(scale * theta) == pytest.approx((scale * low, scale * high), rel=1e-6, abs=0)
    for query in cs.interval, cs.maximize, cs.loss, cs.contains, cs.p_value:
        for bad in np.ones(4), theta * np.nan:
            with pytest.raises(ValueError, match=r"^(x|theta) must"):
                query(bad)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_columns_are_matched_by_name(family):
    X, y, _ = sample(family, 200)
    table = pd.DataFrame(X, columns=["age", "dose", "mass"])
    cs = fitted(family, table[:100], pd.Series(y[:100]))
    cs.update(table[100:199][["mass", "age", "dose"]], y[100:199])
    cs.update(table.iloc[199][["dose", "mass", "age"]], y[199])
    assert cs.columns == ["age", "dose", "mass"]
    np.testing.assert_array_equal(cs.interval(), fitted(family, X, y).interval())
    for wrong in table.rename(columns={"age": "year"}), table[["age", "age", "dose"]], table[["age", "dose"]]:
        with pytest.raises(ValueError, match="columns"):
            cs.update(wrong, y)
    assert cs.n == 200
    if family.logits == 1:
        assert cs.interval(pd.Series({"mass": 1.0, "age": 0.0, "dose": 0.0})) == cs.interval([0, 0, 1])


@pytest.mark.parametrize("family", [Logistic(), Multinomial(3)], ids=str)
def test_summary_lists_each_coefficient(family):
    X, y, _ = sample(family, 200)
    cs = fitted(family, pd.DataFrame(X, columns=["age", "dose", "mass"]), y)
    title, heading, *lines, _ = cs.summary().splitlines()
    assert "n = 200" in title and heading.split() == ["estimate", "lower", "upper"]
    assert [line.split()[-4] for line in lines] == cs.columns * family.logits
    shown = [[float(cell) for cell in line.split()[-3:]] for line in lines]
    np.testing.assert_allclose(shown, np.reshape([cs.estimate, *cs.interval()], (3, -1)).T, rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_too_small_a_norm_bound_is_reported_and_the_set_keeps_its_size(family):
    X, y, _ = sample(family, 3000, norm=3.0)
    cs = fitted(family, X, y, norm_bound=1.0)
    assert cs.contradicted
    with pytest.warns(ModelWarning) as caught:
        (low, high), radius = cs.interval(), cs.radius
    assert any("norm_bound" in str(warning.message) for warning in caught)
    least = cs.inflation * (np.log(20) + (cs._stream.threshold.gain if family == Poisson() else 0))
    least = 1500 * np.log1p(cs.inflation * np.expm1(np.log(20) / 1500)) if family == Gaussian() else least
    assert radius == pytest.approx(least) and (high > low + 1e-3).all()
    with pytest.warns(ModelWarning, match="contradict|overdispersed"):
        ConfidenceSequence(family, dim=3, norm_bound=1.0).track(X, y, every=500)


def test_a_warning_points_at_the_callers_line():
    X, y, theta = sample(Logistic(), 3000, norm=3.0)
    cs = fitted(Logistic(), X, y, norm_bound=1.0)
    for query in (
        cs.interval,
        cs.summary,
        lambda: cs.estimate,
        lambda: cs.p_value(theta),
        lambda: cs.track(X[:1], y[:1]),
    ):
        with pytest.warns(ModelWarning) as caught:
            query()
        assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(("family", "rule"), [(Poisson(1), rules.Mixture()), (Poisson(), rules.OFUGLB())], ids=str)
def test_overdispersed_counts_are_reported_at_every_query(family, rule):
    X, y, _ = sample(Poisson(4.0), 2000)
    cs = fitted(family, X, y, norm_bound=5.0, rule=rule)
    for _ in range(2):
        with pytest.warns(ModelWarning, match=r"overdispersed.*dispersion=(3\.[5-9]|4)"):
            cs.interval()
    fitted(Poisson(4.0), X, y, norm_bound=5.0, rule=rule).interval()


def test_too_small_a_sigma_is_reported():
    X, y, _ = sample(Gaussian(2.0), 2000)
    with pytest.warns(ModelWarning, match="sigma = 2"):
        fitted(Gaussian(1.0), X, y).interval()


@pytest.mark.parametrize("mean", [0.01, 1.0, 1e6])
def test_true_poisson_counts_raise_no_alarm(mean):
    rng = np.random.default_rng(0)
    for n in [5, 30, 300, 3000] * 10:
        X = np.column_stack([np.ones(n), rng.normal(size=n)])
        assert fitted(Poisson(1), X, outcomes(rng, Poisson(), X, [np.log(mean), 0.5]), delta=1e-4).radius > 0


@pytest.mark.parametrize("family", [Logistic(), Multinomial(2), Poisson()], ids=str)
def test_p_values_far_into_the_linear_tail(family):
    for n in range(2, 30):
        cs = fitted(family, np.ones((n, 1)), np.arange(n) == 1)
        for c in -20, -40, -400:
            assert cs.p_value([1.0], equals=c) == pytest.approx(cs.p_value([c]), rel=1e-4, abs=0)


@pytest.mark.parametrize("family", [Logistic(), Poisson()], ids=str)
def test_a_p_value_when_the_estimate_is_on_the_surface_of_the_ball(family):
    for seed in range(20):
        X, y, _ = sample(family, 700, dim=1, norm=1.0, seed=seed)
        cs = fitted(family, X, y, norm_bound=0.5, rule=rules.OFUGLB())
        assert cs.p_value([1.0], equals=0) == pytest.approx(cs.p_value([0.0]), rel=1e-5, abs=0)


@pytest.mark.parametrize(("family", "rule"), PAIRS, ids=str)
def test_a_point_leaves_the_set_at_its_p_value_however_small(family, rule):
    X, y, _ = sample(family, 3000, dim=1, norm=0.5)
    cs = fitted(family, X, y, norm_bound=9.0, rule=rule)
    points = cs.estimate + np.multiply.outer(np.geomspace(0.02, 8, 12), np.ones_like(cs.estimate) / family.logits)
    found = np.array([cs.p_value(point) for point in points])
    assert found[0] == 1 and ((found > 0) & (found < 1)).any()
    for point, p in zip(points, found, strict=True):
        if 1e-300 < p < 0.999:
            above, below = (fitted(family, X, y, norm_bound=9.0, rule=rule, delta=p * f) for f in (1.0001, 0.9999))
            assert below.contains(point) and not above.contains(point)


@pytest.mark.parametrize("family", [Gaussian(1.0), Multinomial(3)], ids=str)
def test_every_form_of_one_direction_gets_one_answer(family):
    X, y, theta = sample(family, 200)
    cs, frozen = fitted(family, X, y, norm_bound=2.5), theta.copy()
    frozen.flags.writeable = False
    strided, swapped = np.repeat(theta, 2, axis=-1)[..., ::2], theta.astype(theta.dtype.newbyteorder())
    assert cs.interval(theta) == tuple(bounds[0] for bounds in cs.interval(theta[None]))
    for x in theta.tolist(), theta.ravel(), np.asfortranarray(theta), frozen, strided, swapped:
        assert cs.interval(x=x) == cs.interval(theta) and cs.maximize(x)[0] == cs.maximize(theta)[0]
        assert cs.loss(x) == cs.loss(theta) and cs.p_value(x) == cs.p_value(theta)
    for query in cs.interval, cs.maximize, cs.contains, cs.p_value, cs.loss:
        with pytest.raises(ValueError, match="must be finite"):
            query(theta * np.nan)
    with pytest.raises(ValueError, match="below 1e100"):
        cs.contains(theta * 1e101)


@pytest.mark.parametrize("value", [10**400, -(10**400), 10**5000], ids=["1e400", "-1e400", "1e5000"])
@pytest.mark.parametrize("name", ["dim", "delta", "norm_bound"])
def test_an_integer_beyond_float_range_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        ConfidenceSequence(Logistic(), **{"dim": 2, name: value})
