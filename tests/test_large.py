"""Many parameters and few rows: the reduced problem, the least estimate, and random arms."""

import copy

import numpy as np
import pytest

from fastcs import ConfidenceSequence, Gaussian, Logistic, Multinomial, Poisson, kernels, rules
from fastcs._math.random import Random, ball
from fastcs._numba.lanes import WIDTH, zeros
from fastcs._sets import reduced
from tests.cases import assert_matches_twin, fitted, outcomes, parameter, sample
from tests.test_interrupts import at_poll, in_python, moments

pytestmark = pytest.mark.filterwarnings("error", "ignore::fastcs.ModelWarning")
FAMILIES = [Logistic(), Poisson(1.0), Multinomial(3)]


def few_rows(family, distinct=5, repeats=8, seed=0):
    """Rows of 128 parameters, their outcomes, and directions: a row, a contrast, and one outside the span."""
    rng, dim = np.random.default_rng(seed), 128 // family.logits
    rows = rng.normal(size=(distinct, dim)) / np.sqrt(dim)
    X, mix = np.tile(rows, (repeats, 1)), np.array([1.0, -0.5])[: family.logits, None]
    directions = np.array([mix * rows[0], mix * (rows[1] - rows[2]), rng.normal(size=(family.logits, dim))])
    return X, outcomes(rng, family, X, parameter(rng, family, dim, 2.0)), directions.reshape(3, *family.shape(dim))


def unreduced(cs, monkeypatch):
    """A copy that solves in all the columns."""
    other = copy.deepcopy(cs)
    with monkeypatch.context() as patch:
        patch.setattr(reduced, "_MANY", np.inf)
        assert not isinstance(other._region, reduced.ReducedRegion)
    return other


def assert_same_bounds(cs, other, directions):
    ours, theirs = np.array(cs.interval(directions)), np.array(other.interval(directions))
    assert cs._region.room
    widths = np.nan_to_num(theirs[1] - theirs[0], posinf=0) + np.nan_to_num(abs(theirs), posinf=0).max(axis=0)
    np.testing.assert_allclose(ours / (widths + 1e-300), theirs / (widths + 1e-300), rtol=0, atol=2e-6)


@pytest.mark.parametrize("S", [None, 0.5, 8.0])
@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_few_rows_against_the_twin(family, S):
    X, y, directions = few_rows(family)
    cs = fitted(family, X, y, norm_bound=S)
    assert_matches_twin(cs, X, y, directions)
    assert cs._region.room
    for x in directions:
        value, theta = cs.maximize(x)
        assert cs.contains(theta)
        assert value == np.inf or np.vdot(x, theta) == pytest.approx(value, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("S", [None, 3.0, 1000.0])
@pytest.mark.parametrize("kind", ["scaled", "time", "sparse", "dependent", "separated", "options"])
def test_awkward_rows_get_the_bounds_of_the_whole_problem(kind, S, monkeypatch):
    (X, y, _), rng, options = few_rows(Logistic(), 6, 1 if kind == "separated" else 8), np.random.default_rng(1), {}
    if kind == "scaled":
        X *= 10 ** rng.uniform(-5, 5, 128)
    if kind == "time":
        X[:, 0], X[:, 70] = 1, 1.7e9 + 1e7 * X[:, 70]
    if kind == "sparse":
        X = 1.0 * (X > 0.18)
    if kind == "dependent":
        X[2::6], X[3::6] = X[0] - X[1], 0
    if kind == "options":
        options = dict(weights=rng.integers(1, 4, len(y)), offset=np.arange(len(y)) % 2 - 0.5)
    cs = ConfidenceSequence(Logistic(), dim=128, norm_bound=S)
    cs.update(X, y, **options)
    other = unreduced(cs, monkeypatch)
    assert_same_bounds(cs, other, np.array([X[0], X[4], X[5] - X[1], *np.eye(128)[[0, 70]], np.zeros(128)]))
    assert cs.separated == other.separated and cs.level == pytest.approx(other.level, abs=1e-6)
    assert cs.loss(cs.estimate) == pytest.approx(other.loss(other.estimate), abs=2e-6)


@pytest.mark.parametrize("rule", [rules.OFUGLB(), rules.R2CS(), rules.EWA()], ids=repr)
def test_other_rules_get_the_bounds_of_the_whole_problem(rule, monkeypatch):
    X, y, directions = few_rows(Logistic(), repeats=30)
    cs = fitted(Logistic(), X / 2, y, norm_bound=30.0, rule=rule)
    assert_same_bounds(cs, unreduced(cs, monkeypatch), directions)


def test_a_bound_that_the_ball_gives_is_exact():
    X, y, _ = few_rows(Logistic())
    low, high = fitted(Logistic(), X, y, norm_bound=0.5).interval()
    assert (low == -0.5).all() and (high == 0.5).all()


@pytest.mark.parametrize("S", [None, 20.0])
def test_answers_depend_on_the_rows_alone_as_they_outgrow_each_reduction(S):
    X, y, directions = few_rows(Logistic(), 40, 1)
    X, y = np.repeat(X, 2, axis=0), np.tile([0, 1], 40)
    cs, rooms = ConfidenceSequence(Logistic(), dim=128, norm_bound=S), set()
    for n in range(0, 81, 8):
        cs.update(X[cs.n : n], y[cs.n : n])
        found = cs.interval(directions)
        np.testing.assert_equal(found, fitted(Logistic(), X[:n], y[:n], norm_bound=S).interval(directions))
        rooms.add(cs._region.room)
    assert len(rooms) > 2 and 0 in rooms
    low, high = ConfidenceSequence(Logistic(), dim=128, norm_bound=S).track(X, y, directions, every=8, tol=1e-6)
    np.testing.assert_allclose((low[-1], high[-1]), found, rtol=1e-5)


@pytest.mark.parametrize("S", [None, 3.0])
def test_a_workspace_forgets_the_span_of_its_last_rows(S):
    used, new = (kernels.Workspace(Logistic(), dim=128, norm_bound=S) for _ in range(2))
    kernels.mle(used, *few_rows(Logistic(), seed=1)[:2])
    X, y, _ = few_rows(Logistic())
    np.testing.assert_equal(kernels.mle(used, X, y), kernels.mle(new, X, y))


@pytest.mark.parametrize("interrupt", [at_poll, in_python])
@pytest.mark.parametrize("S", [None, 8.0])
def test_an_interrupted_reduction_changes_no_later_answer(S, interrupt):
    X, y, directions = few_rows(Logistic(), 21, 1)
    X, y = np.repeat(X, 2, axis=0), np.tile([0, 1], 21)

    def make():
        cs = fitted(Logistic(), X[:10], y[:10], norm_bound=S)
        cs.interval(directions[2])
        cs.update(X[10:], y[10:])
        return cs

    expected = make().interval(directions[0])
    for k in moments():
        if not interrupt(k, (cs := make()).interval, directions[0]):
            break
        assert cs.interval(directions[0]) == expected
    assert k > 20


@pytest.mark.parametrize("rank", [3, 15, 28])
def test_the_estimate_is_the_least_after_scaling(rank):
    rng = np.random.default_rng(rank)
    X = rng.normal(size=(40, rank)) @ rng.normal(size=(rank, 30)) * 10 ** rng.uniform(-4, 4, 30)
    y, scale = rng.normal(size=40), np.linalg.norm(X, axis=0)
    expected = np.linalg.lstsq(X / scale, y, rcond=1e-10)[0]
    np.testing.assert_allclose(fitted(Gaussian(1.0), X, y).estimate * scale, expected, atol=1e-8)


def test_few_gaussian_rows_in_a_ball():
    X, y, theta = sample(Gaussian(0.1), 6, dim=40)
    assert_matches_twin(fitted(Gaussian(0.1), X, y, norm_bound=3.0), X, y, np.array([X[0], theta, np.eye(40)[0]]))


@pytest.mark.parametrize("family", [Logistic(), Poisson(), Multinomial(3)], ids=repr)
def test_a_forecaster_skips_only_columns_that_are_zero(family):
    X, y, _ = sample(family, 25, dim=20)
    cs = ConfidenceSequence(family, dim=20)
    beliefs = cs._stream.threshold.beliefs
    for x, outcome in zip(X, y, strict=True):
        cs.update(x, outcome)
        assert not beliefs.roots[:, :, beliefs.width :].any()
        assert np.linalg.matrix_rank(beliefs.roots[0, :, : beliefs.width]) == family.logits * min(cs.n, 20)


@pytest.mark.parametrize("dim", [17, 21, 31, 33, 34, 64, 66, 101, 200, 641])
def test_random_arms_are_made_of_sorted_uniform_numbers(dim):
    """The first arm, against NumPy's sort of the numbers that it was drawn from."""
    pairs, columns, rng = dim // 2, zeros(dim, WIDTH), Random(np.random.SeedSequence(dim))
    ball(Random(np.random.SeedSequence(dim)), columns, 1)
    u = np.sort([rng.random() for _ in range(dim if dim % 2 else pairs)])
    squares = (columns[: 2 * pairs, 0] ** 2).reshape(pairs, 2).sum(axis=1)
    scale = 4 * (1 - u[pairs]) if dim % 2 else 1
    np.testing.assert_allclose(squares, scale * np.diff(u[:pairs], prepend=0), rtol=1e-10)
