"""EffectSequence: against its twin and the joint set, its invariances, its coverage, and its arguments."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest

from bench import effect as bench
from fastcs import ConfidenceSequence, EffectSequence, Gaussian, Logistic, Multinomial, Poisson
from fastcs._effect.ellipsoid import extent
from fastcs.families import Family
from tests.twins import effect as twin

FAMILIES = pytest.mark.parametrize("family", [Gaussian(1.5), Gaussian(), Logistic(), Poisson(), Poisson(2)], ids=str)
THETA, C = [-0.5, 0.4, 0.3, -0.3], np.array([0.0, 1, 0, 0])


def data(family, rows=400, seed=0):
    return bench.experiment(family, THETA, rows=rows).draw(np.random.default_rng(seed))


def fresh(family, direction=C, dim=4, **options):
    return EffectSequence(family, dim=dim, direction=direction, **{"planned_rows": 400} | options)


def table(rows=400):
    X, y = data(Gaussian(), rows)
    return pd.DataFrame(X, columns=["one", "treated", "age", "income"]), y


@FAMILIES
@pytest.mark.parametrize("weighted", [False, True])
def test_bounds_match_the_twin(family, weighted):
    rng, directions = np.random.default_rng(1), np.array([C, [0.5, 0, -2, 0]])
    X, offsets = bench.design(rng, 120, 4), weighted * rng.normal(size=120)
    weights = rng.choice([1, 3, 2000], 120) if weighted else np.ones(120, int)
    z = X @ THETA + offsets
    y = np.array([bench.outcomes(family, rng, np.full(w, mean)).mean() for w, mean in zip(weights, z, strict=True)])
    for n in 45, 120:
        rows, effect = (X[:n], y[:n], 1.0 * weights[:n], offsets[:n]), fresh(family, directions)
        effect.update(*rows[:2], weights=rows[2], offset=rows[3])
        radius = extent(effect._state.ellipsoid, -math.log(0.005))[0]
        expected = [twin.interval(family, *rows, c, 0.045 / 2, 400, radius) for c in directions]
        np.testing.assert_allclose(np.transpose([effect.estimate, *effect.interval()]), expected, atol=2e-5)


def test_the_ellipsoid_is_the_joint_set_at_a_tenth_of_delta():
    (X, y), effect = data(Gaussian(1.5)), fresh(Gaussian(1.5), planned_rows=10**12)  # so that the slab cuts nothing
    cs = ConfidenceSequence(Gaussian(1.5), dim=4, delta=0.005)
    np.testing.assert_allclose(np.array(effect.track(X, y))[:, 10:], np.array(cs.track(X, y))[:, 10:, 1], rtol=1e-6)


def test_the_weights_do_not_depend_on_the_outcomes_for_a_known_sigma():
    X, y = data(Gaussian(1.0))
    one, other = fresh(Gaussian(1.0)), fresh(Gaussian(1.0))
    one.update(X, y)
    other.update(X, y**3)
    for name in "a", "model":
        np.testing.assert_array_equal(getattr(one._state.slabs, name), getattr(other._state.slabs, name))


@pytest.mark.parametrize(
    ("family", "most"), [(Gaussian(1.0), 1.7), (Gaussian(), 1.7), (Logistic(), 1.75), (Poisson(), 1.8)]
)
def test_width_is_close_to_walds(family, most):
    study = bench.experiment(family, [*THETA, 0.2], rows=10_000)
    X, y = study.draw(np.random.default_rng(0))
    low, high = bench.ours(study, (X, y))
    assert 1.5 < (high[-1] - low[-1]) / bench.wald(study, X, y) < most


@pytest.mark.parametrize(
    ("name", "runs"),
    [("adversarial, known sigma", 100), ("5% treated, with 5 times the noise", 100), ("60 rows of 2000 trials", 60)],
)
def test_misses_are_rare(name, runs):
    assert bench.misses(bench.FITTED[name], runs) <= 0.05 * runs


def test_the_adversarial_design_does_mislead_least_squares():
    study = bench.FITTED["adversarial, known sigma"]
    scores = [np.linalg.lstsq(X, y)[0][0] / np.linalg.inv(X.T @ X)[0, 0] ** 0.5 for X, y in bench.draws(study, 20)]
    assert np.median(np.abs(scores)) > 4


def test_large_overdispersed_counts_do_not_strand_the_running_fit():
    study = bench.FRESH["negative binomial, shape 3, mean 10^5, d = 10"]
    assert max(np.ptp(np.array(bench.ours(study, rows))[:, -1]) for rows in bench.draws(study, 30)) < 0.2


@FAMILIES
def test_batches_and_queries_change_nothing(family):
    X, y = data(family)
    whole, single, spaced = fresh(family), fresh(family), fresh(family)
    path, seen = np.array(whole.track(X, y)), []
    for x, outcome in zip(X, y, strict=True):
        single.update(x, outcome)
        seen.append(single.interval())
    np.testing.assert_array_equal(path, np.transpose(seen))
    np.testing.assert_array_equal(spaced.track(X, y, every=7), path[:, 6::7])
    assert spaced.interval() == whole.interval() and spaced.n == 400
    low, high = fresh(family).track(X, y, intersect=True)
    assert (low[-1], high[-1]) == (path[0].max(), path[1].min())


def test_looks_span_blocks(monkeypatch):
    X, y = data(Gaussian())
    expected = fresh(Gaussian()).track(X, y, every=7)
    monkeypatch.setattr("fastcs._queries.batch.BLOCK", 20)
    np.testing.assert_array_equal(fresh(Gaussian()).track(X, y, every=7), expected)


@FAMILIES
def test_units_and_redundant_columns_change_nothing(family):
    (X, y), units = data(family), np.array([1e-8, 1e6, 1, 1e12])
    expected = np.array(fresh(family).track(X, y, every=50))
    np.testing.assert_allclose(fresh(family, C * units).track(X * units, y, every=50), expected, rtol=1e-6)
    np.testing.assert_allclose(fresh(family, C * 1e-200).track(X, y, every=50), expected * 1e-200, rtol=1e-9)
    wider = np.column_stack([X, 1 - X[:, 1], np.zeros(len(X))])
    # The eigenvalues' schedule depends on the number of columns, so that is kept the same.
    expected = fresh(family, np.eye(6)[1], 6).track(wider * [1, 1, 1, 1, 0, 0], y, every=50)
    np.testing.assert_allclose(fresh(family, [0, 1, 0, 0, -1, 0], 6).track(wider, y, every=50), expected, rtol=1e-6)
    unspanned = fresh(family, np.eye(6)[[1, 5]], 6)
    low, high = unspanned.track(wider, y)
    assert (low == -np.inf).all() and (high == np.inf).all()
    assert np.isnan(unspanned.estimate).all() and (unspanned.p_value() == 1).all()


def test_the_outcomes_units_change_nothing():
    X, y = data(Gaussian())
    expected = np.array(fresh(Gaussian()).track(X, y))
    for unit in 1e-60, 1e60:
        np.testing.assert_allclose(fresh(Gaussian()).track(X, y * unit), expected * unit, rtol=1e-8)


@pytest.mark.parametrize(("family", "y"), [(Gaussian(), 0.0), (Gaussian(), 7.3), (Logistic(), 0.0), (Poisson(), 0.0)])
def test_constant_outcomes_bound_nothing(family, y):
    low, high = fresh(family, [0, 1], 2).track(data(family, 3000)[0][:, :2], np.full(3000, y))
    assert (low == -np.inf).all() and (high == np.inf).all()


def test_a_row_of_weight_zero_is_dropped():
    (X, y), weights = data(Logistic()), np.arange(400) % 2.0
    dropped, absent = fresh(Logistic()), fresh(Logistic())
    dropped.update(X, y, weights=weights)
    absent.update(X[1::2], y[1::2])
    assert dropped.interval() == absent.interval() and dropped.n == 200


@FAMILIES
def test_the_state_does_not_grow_and_survives_a_pickle(family):
    (X, y), effect = data(family), fresh(family)
    size = len(pickle.dumps(effect))
    effect.update(X, y)
    saved = pickle.dumps(effect)
    assert len(saved) == size
    np.testing.assert_array_equal(pickle.loads(saved).track(X, y), effect.track(X, y))


@FAMILIES
def test_the_p_value_is_the_least_delta_that_excludes(family):
    (X, y), effect = data(family), fresh(family, [C, np.eye(4)[2]], delta=0.02)
    effect.update(X, y)
    for end in effect.interval():
        assert effect.p_value(equals=end[1])[1] == pytest.approx(0.02)
    assert effect.p_value(equals=effect.estimate[0])[0] == 1


def test_names_are_looked_up_in_the_first_table():
    X, y = table()
    named = fresh(Gaussian(), ["treated", {"age": 2, "income": -1}, pd.Series({"age": 1, "one": 1})])
    for bad, message in (X.to_numpy(), "no column names"), (X.rename(columns={"age": "years"}), "'age'"):
        with pytest.raises(ValueError, match=message):
            named.update(bad, y)
    with pytest.raises(ValueError, match="no column names"):
        named.update(np.ones(4), 1.0)
    assert named.n == 0 and named.columns is None
    named.update(X[:100], y[:100])
    named.update(X[100:].iloc[:, ::-1], y[100:])
    named.update(np.ones(4), 1.0)
    plain = fresh(Gaussian(), [C, [0, 0, 2, -1], [1, 0, 1, 0]])
    plain.update(np.vstack([X, np.ones(4)]), [*y, 1.0])
    np.testing.assert_array_equal(named.interval(), plain.interval())
    assert [line[:14].strip() for line in named.summary().splitlines()[2:]] == [
        "treated",
        "2 age - income",
        "age + one",
    ]


def test_a_bad_row_changes_nothing():
    (X, y), effect = data(Logistic()), fresh(Logistic())
    y[300] = 2
    with pytest.raises(ValueError, match="row 300"):
        effect.track(X, y)
    assert effect.n == 0 and effect.interval() == (-math.inf, math.inf)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(direction=[0, 1]), "dim=4"),
        (dict(direction=1), "dim=4"),
        (dict(direction=[]), "dim=4"),
        (dict(direction=np.zeros((0, 4))), "empty"),
        (dict(direction=[C, 0 * C]), "other than 0"),
        (dict(direction=[0, math.nan, 0, 0]), "finite"),
        (dict(planned_rows=0), "planned_rows"),
        (dict(family=Multinomial(3)), "ConfidenceSequence"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fresh(**{"family": Logistic()} | options)


def test_any_scalar_family_works_through_its_loss():
    class Normal(Family):
        outcomes, loss, sampler = Gaussian().outcomes, Gaussian(1.0).loss, Gaussian(1.0).sampler

    (X, y), ours, linear = data(Gaussian()), fresh(Normal()), fresh(Gaussian())
    for effect in ours, linear:
        effect.update(X, 3 * y)  # so that the variance is above the floor that the loss sets
    np.testing.assert_allclose(ours.interval(), linear.interval(), rtol=1e-6)


@pytest.mark.parametrize("dim", [1, 7, 8, 9])
def test_bounds_match_the_twin_at_the_edges_of_lanes(dim):
    X, y = np.split(np.random.default_rng(0).normal(size=(100, dim + 1)), [dim], axis=1)
    effect = fresh(Gaussian(), np.eye(dim), dim)
    effect.update(X, y)
    radius, rows = extent(effect._state.ellipsoid, -math.log(0.005))[0], (X, y[:, 0], np.ones(100), np.zeros(100))
    expected = twin.interval(Gaussian(), *rows, np.eye(dim)[-1], 0.045 / dim, 400, radius)
    np.testing.assert_allclose(np.array([effect.estimate, *effect.interval()])[:, -1], expected, atol=2e-5)
