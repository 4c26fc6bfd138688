"""Confidence sequences, beside savvi, glum and scikit-learn."""

import itertools

import numpy as np
import pytest
from glum import GeneralizedLinearRegressor
from savvi.linear_regression import LinearRegression
from scipy import special
from sklearn.linear_model import LogisticRegression

from bench import problems
from bench.conftest import LONGEST
from bench.timing import duration, normal_seconds, seconds, trace
from fastcs import ConfidenceSequence, Gaussian, Logistic, Multinomial, Poisson, rules

DIM = 5
FAMILIES = {"logistic": Logistic(), "poisson": Poisson(), "gaussian": Gaussian(), "known-sigma": Gaussian(1.0)}
ACCURACY = 1e-6  # of an estimate, relative to its largest entry


def savvi_seconds(count, infer):
    """What savvi takes for a row."""
    X, y = problems.rows(Gaussian(), count, DIM)
    table = list(np.column_stack([y, X]))

    def work():
        model = LinearRegression(0.05, DIM)
        with np.errstate(all="ignore"):  # its first intervals are infinite
            for row in table:
                model.update(row)
                if infer:
                    model.infer()

    return seconds(work, 3) / count


@pytest.mark.parametrize(("name", "target"), [("logistic", 60), ("poisson", 60), ("gaussian", 15), ("known-sigma", 15)])
def test_batch_update(case, name, target):
    X, y = problems.rows(FAMILIES[name], case.size(10**6), DIM)

    def update():
        cs = ConfidenceSequence(FAMILIES[name], dim=DIM)
        cs.update(X, y)
        return cs

    update().interval()
    spent, unit, query = case.time(update), normal_seconds() * X.size, seconds(update().interval)
    detail = f"{duration(spent)} for {len(X):,} rows; the first intervals then take {duration(query)}"
    case.report(f"batch update, {name}", spent / unit, "x drawing X", detail, most=target)


@pytest.mark.parametrize(("name", "target"), [("gaussian", 50), ("known-sigma", 50), ("logistic", 10)])
def test_track(case, name, target):
    """All 5 coefficients after every row. Of these families, savvi has only the Gaussian of unknown sigma."""
    X, y = problems.rows(FAMILIES[name], case.size(10**6), DIM)
    ConfidenceSequence(FAMILIES[name], dim=DIM).track(X[:1000], y[:1000])
    cs, budget = ConfidenceSequence(FAMILIES[name], dim=DIM), LONGEST * case.patience
    ours = case.run(lambda: trace(lambda start, stop: cs.track(X[start:stop], y[start:stop]), len(X), budget))
    theirs, verdict = savvi_seconds(case.size(10**4), True), None if ours.finished else "unfinished"
    detail = f"{duration(ours.cost)} a row over {ours.rounds:,}; savvi's update and infer {duration(theirs)}"
    case.report(f"track, {name}", theirs / ours.cost, "x faster", detail, least=target, verdict=verdict)
    case.growth(f"track, {name}", ours)


@pytest.mark.parametrize("name", ["d20", "d50", "rare", "classes"])
def test_track_one_coefficient(case, name):
    """The cost of a look after every row, over the 2000 rows that follow 10^4 and 2 x 10^5."""
    family, dim = Multinomial(6) if name == "classes" else Logistic(), {"d20": 20, "d50": 50}.get(name, DIM)
    looks, direction = case.size(2000), np.eye(family.logits * dim)[0].reshape(family.shape(dim))

    def look(count):
        (X, y), cs = problems.rows(family, count + looks, dim), ConfidenceSequence(family, dim=dim)
        if name == "rare":
            X[:, 0] = np.arange(len(X)) % 10**4 == 0
        cs.update(X[: count - 1], y[: count - 1])
        cs.track(X[count - 1], y[count - 1], direction)
        return seconds(lambda: cs.track(X[count:], y[count:], direction)) / looks

    early, late = case.run(lambda: [look(case.size(count)) for count in (10**4, 2 * 10**5)])
    detail = f"a look takes {duration(early)} at 10^4 rows, and {duration(late)} at 2 x 10^5"
    case.report(f"track one coefficient, {name}: growth", late / early, "x", detail, most=2)


@pytest.mark.parametrize("dim", [50, 100, 200])
def test_summary(case, dim):
    X, y = problems.rows(Logistic(), case.size(10**4), dim)

    def work():
        cs = ConfidenceSequence(Logistic(), dim=dim)
        cs.update(X, y)
        cs.summary()

    case.report(f"update and summary, {len(X):,} x {dim}", case.time(work, 2), "s")


@pytest.mark.parametrize("name", ["gaussian", "known-sigma"])
def test_one_update(case, name):
    X, y = problems.rows(FAMILIES[name], count := case.size(50_000), DIM)
    pairs = list(zip(X, y.tolist(), strict=True))

    def work():
        cs = ConfidenceSequence(FAMILIES[name], dim=DIM)
        for x, outcome in pairs:
            cs.update(x, outcome)

    ours, theirs = case.time(work, 5) / count, savvi_seconds(count // 2, False)
    detail = f"{duration(ours)} against savvi's {duration(theirs)}"
    case.report(f"one update from Python, {name}", theirs / ours, "x faster", detail, least=6)


def newton(X, y):
    theta = np.zeros(X.shape[1])
    for _ in range(10):
        mean = special.expit(X @ theta)
        theta += (step := np.linalg.solve(X.T * (mean * (1 - mean)) @ X, (y - mean) @ X))
    assert np.abs(step).max() < 1e-11
    return theta


def test_rows_to_estimate(case):
    """All must come within ACCURACY of the MLE. A peer gets its best layout and the loosest tolerance that does."""
    X, y = problems.rows(Logistic(), max(case.size(10**6), 10**4), 10)
    exact = newton(X, y)

    def error(theta):
        return np.abs(theta - exact).max() / np.abs(exact).max()

    def ours():
        cs = ConfidenceSequence(Logistic(), dim=10, norm_bound=problems.NORM_BOUND, rule=rules.R2CS())
        cs.update(X, y)
        return cs.estimate

    def glum(rows, tol):
        options = dict(alpha=0, fit_intercept=False, solver="irls-ls", gradient_tol=tol, copy_X=False)
        return GeneralizedLinearRegressor(family="binomial", **options).fit(rows, y).coef_

    def sklearn(rows, tol):
        return LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=tol).fit(rows, y).coef_

    def fastest(fit):
        tol = next(tol for tol in 10.0 ** -np.arange(3, 13) if error(fit(X, tol)) <= ACCURACY)
        orders = itertools.product([X, np.asfortranarray(X)], range(2))
        spent = min(seconds(lambda rows=rows: fit(rows, tol)) for rows, _ in orders)
        return spent, f"{fit.__name__} {duration(spent)} (tol {tol:.0e}, error {error(fit(X, tol)):.0e})"

    mistake = error(ours())
    assert mistake <= ACCURACY
    spent, (times, details) = case.time(ours), zip(fastest(glum), fastest(sklearn), strict=True)
    detail = f"{duration(spent)} (error {mistake:.0e}); " + "; ".join(details)
    case.report(f"rows in, MLE out, {len(X):,} x 10", min(times) / spent, "x faster", detail, least=2)
