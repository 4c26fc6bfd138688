"""How often the defaults miss when only the model's mean is right: `python -m bench.misspecified`.

Each run has 5000 rows, or 600 if they are totals. The whole parameter is tested after each of the first 200, and then
after every tenth. The set misses whenever any interval does. The exit status is 1 if a case that should hold misses
more than delta. Last comes the cost in width when the model is true.
"""

import argparse
import functools
import re
import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import special

from bench.loops import ever_misses
from fastcs import ConfidenceSequence, Gaussian, Logistic, Poisson, jit

DELTA, ROWS = 0.05, 5000


class Case(NamedTuple):
    """The columns are an intercept, a treatment and covariates. Every row has an outcome for each treatment."""

    family: Gaussian | Poisson
    outcomes: Callable  # of (rng, means, rows)
    share: float = 0.5  # that is treated; in an adaptive design, that explores
    dim: int = 2
    base: float = 1.0  # the mean of an untreated row with covariates of 0
    effect: float = 0.0
    slope: float = 0.0
    covariates: str = "standard_normal"
    adaptive: bool = False

    @property
    def theta(self):
        intercept = np.log(self.base) if isinstance(self.family, Poisson) else self.base
        return np.array([intercept, self.effect, *np.full(self.dim - 2, self.slope)])

    def draw(self, rng, rows):
        X = np.ones((2, rows, self.dim))
        X[0, :, 1], X[:, :, 2:] = 0, getattr(rng, self.covariates)(size=(rows, self.dim - 2))
        z = X @ self.theta
        Y = self.outcomes(rng, np.exp(z) if isinstance(self.family, Poisson) else z, X).astype(float)
        treated = _greedy(Y, rng.random(rows), self.share) if self.adaptive else 1 * (rng.random(rows) < self.share)
        return X[treated, np.arange(rows)], Y[treated, np.arange(rows)]


class Totals(NamedTuple):
    """Each row sums trials, or events over an exposure, at a rate of its own whose mean the model has right."""

    family: Logistic | Poisson
    size: float  # the mean number of trials, or exposure
    scatter: float  # the rate's standard deviation, over its mean
    share: float = 0.5
    dim: int = 2
    base: float = 0.05

    @property
    def theta(self):
        return np.array([np.log(self.base), 0.2, *np.full(self.dim - 2, 0.1)])

    def draw(self, rng, rows):
        rows, shape = min(rows, 600), self.scatter**-2
        X = np.column_stack([np.ones(rows), rng.random(rows) < self.share, rng.normal(size=(rows, self.dim - 2))])
        sizes, z = rng.geometric(1 / self.size, rows), X @ self.theta
        if isinstance(self.family, Poisson):
            counts = rng.poisson(sizes * rng.gamma(shape, np.exp(z) / shape))
            return X, 1.0 * counts, np.ones(rows), np.log(sizes)
        total = (shape * special.expit(-z) / special.expit(z)) - 1  # of a beta distribution's two parameters
        rates = rng.beta(total * special.expit(z), total * special.expit(-z))
        return X, rng.binomial(sizes, rates) / sizes, 1.0 * sizes, np.zeros(rows)


@njit
def _greedy(Y, uniforms, exploring):
    """Give the treatment with the higher mean so far, but for a share of the rows."""
    sums, counts, treated = np.zeros(2), np.full(2, 1e-9), np.zeros(len(uniforms), np.int64)
    for t, u in enumerate(uniforms):
        treated[t] = arm = u < exploring / 2 if u < exploring else sums[1] / counts[1] > sums[0] / counts[0]
        sums[1 * arm] += Y[1 * arm, t]
        counts[1 * arm] += 1
    return treated


def noise(draw, treated=1.0):
    """Additive noise, which is `treated` times as large under treatment."""
    return lambda rng, mean, X: mean + draw(rng, mean.shape) * (1 + (treated - 1) * X[..., 1])


def normal(rng, shape):
    return rng.standard_normal(shape)


def student(freedom):
    return lambda rng, shape: rng.standard_t(freedom, shape)


def skewed(log_sd):
    return lambda rng, shape: rng.lognormal(-(log_sd**2) / 2, log_sd, shape) - 1


def proportional(rng, mean, X):
    return mean + X[..., 2] * rng.standard_normal(mean.shape)


def revenue(buyers, log_sd):
    return lambda rng, mean, X: (
        mean * (rng.random(mean.shape) < buyers) / buyers * (1 + skewed(log_sd)(rng, mean.shape))
    )


def counts(rate):
    """Poisson counts, whose mean is multiplied by the outcomes of `rate` for a mean of 1."""
    return lambda rng, mean, X: rng.poisson(mean * rate(rng, np.ones_like(mean), X))


def negative_binomial(shape, treated=None):
    def rate(rng, mean, X):
        shapes = np.where(X[..., 1] > 0, treated or shape, shape)
        return rng.gamma(shapes) / shapes

    return counts(rate)


@functools.cache
def _table(name, column):
    from statsmodels import api as sm

    table = getattr(sm.datasets, name).load_pandas().data.dropna()
    X, y = sm.add_constant(table.drop(columns=column).select_dtypes("number")), table[column]
    return y.to_numpy(float), sm.OLS(y, X).fit().resid.to_numpy()


def residuals(name, column):
    """Those of a linear fit of one column of a real table on the others."""
    return lambda rng, shape: rng.choice(_table(name, column)[1], shape)


def relative(name, column):
    """A column of a real table, over its mean."""
    return lambda rng, mean, X: mean * rng.choice(_table(name, column)[0], mean.shape) / _table(name, column)[0].mean()


REAL, COUNT, PLAIN = Gaussian(), Poisson(), counts(lambda rng, mean, X: mean)
FITTED = {  # the constants were chosen on these
    "equal variances": Case(REAL, noise(normal)),
    "10% treated, with 3 times the noise": Case(REAL, noise(normal, 3), 0.1),
    "5% treated, with 5 times the noise": Case(REAL, noise(normal, 5), 0.05),
    "noise in proportion to a log-normal covariate": Case(REAL, proportional, dim=3, slope=0.2, covariates="lognormal"),
    "revenue, 3% buyers": Case(REAL, revenue(0.03, 1.2)),
    "revenue, 10% buyers, 1% treated": Case(REAL, revenue(0.1, 1), 0.01, effect=0.2),
    "Poisson counts": Case(COUNT, PLAIN, base=4),
    "negative binomial, shape 1, mean 4": Case(COUNT, negative_binomial(1), base=4),
    "negative binomial, shape 0.5, mean 20": Case(COUNT, negative_binomial(0.5), base=20),
    "negative binomial, shape 2, mean 1000, d = 5": Case(COUNT, negative_binomial(2), 0.2, 5, 1000, slope=0.3),
}
FRESH = {  # and not on these
    "1% treated, with 5 times the noise": Case(REAL, noise(normal, 5), 0.01),
    "2% treated, with 10 times the noise, d = 5": Case(REAL, noise(normal, 10), 0.02, 5),
    "20% treated, with 4 times the noise, d = 20": Case(REAL, noise(normal, 4), 0.2, 20),
    "noise in proportion to a covariate, d = 10": Case(REAL, proportional, dim=10, covariates="exponential"),
    "t noise, 3 degrees of freedom": Case(REAL, noise(student(3))),
    "t noise, 2.5 degrees, 5% treated with 3 times as much": Case(REAL, noise(student(2.5), 3), 0.05, 5),
    "log-normal noise": Case(REAL, noise(skewed(1))),
    "log-normal noise, 10% treated with 3 times as much": Case(REAL, noise(skewed(1), 3), 0.1),
    "revenue, 20% buyers, 2% treated": Case(REAL, revenue(0.2, 0.8), 0.02, effect=0.2),
    "clicks of 2%, as real numbers": Case(REAL, revenue(0.02, 0), 0.3, base=0.02),
    "revenue, 5% buyers, 5% treated, d = 10": Case(REAL, revenue(0.05, 1), 0.05, 10, effect=0.5),
    "residuals of doctor visits (RAND)": Case(REAL, noise(residuals("randhie", "mdvis"), 2), 0.1, 5),
    "residuals of food spending (Engel)": Case(REAL, noise(residuals("engel", "foodexp"), 3), 0.05),
    "residuals of time in affairs (Fair)": Case(REAL, noise(residuals("fair", "affairs")), 0.3, 20),
    "adaptive, with 4 times the noise": Case(REAL, noise(normal, 4), 0.1, adaptive=True),
    "adaptive, log-normal noise, d = 5": Case(REAL, noise(skewed(1), 2), 0.05, 5, adaptive=True),
    "adaptive, revenue, 10% buyers": Case(REAL, revenue(0.1, 1), 0.1, effect=0.1, adaptive=True),
    "negative binomial, shape 0.2, mean 0.3": Case(COUNT, negative_binomial(0.2), base=0.3, effect=0.3),
    "negative binomial, shape 3, mean 10^5, d = 10": Case(COUNT, negative_binomial(3), 0.3, 10, 1e5, slope=0.2),
    "negative binomial, shape 1, 1% treated": Case(COUNT, negative_binomial(1), 0.01, base=10, effect=0.5),
    "negative binomial, shape 1, d = 20": Case(COUNT, negative_binomial(1), dim=20, base=5, slope=0.1),
    "counts overdispersed only in the 5% treated": Case(COUNT, negative_binomial(1e6, 1), 0.05, base=10),
    "counts, 70% of them extra zeros": Case(COUNT, counts(revenue(0.3, 0)), 0.1, base=3),
    "counts with log-normal rates, d = 5": Case(COUNT, counts(revenue(1, 1)), dim=5, base=5, slope=0.3),
    "counts at the rates of doctor visits (RAND)": Case(COUNT, counts(relative("randhie", "mdvis")), 0.05, base=3),
    "adaptive, negative binomial, shape 0.5": Case(COUNT, negative_binomial(0.5), 0.1, base=10, adaptive=True),
}
TOTALS = {  # nor on these
    "2000 independent trials": Totals(Logistic(), 2000, 1e-4),
    "2000 trials, rates scatter by 30%": Totals(Logistic(), 2000, 0.3),
    "10^6 trials, rates scatter by 10%, d = 10": Totals(Logistic(), 1e6, 0.1, dim=10),
    "3 trials, rates scatter by 200%": Totals(Logistic(), 3, 2.0),
    "30 trials, rates scatter by 150%, 5% treated": Totals(Logistic(), 30, 1.5, 0.05, base=0.2),
    "exposures of 20, rates scatter by 70%": Totals(Poisson(), 20, 0.7),
    "exposures of 10^5, rates scatter by 20%, d = 5": Totals(Poisson(), 1e5, 0.2, 0.1, 5),
}
TRUE = {
    "normal noise": Case(REAL, noise(normal), dim=5, slope=0.3),
    "counts": Case(COUNT, PLAIN, dim=5, base=2, effect=0.1, slope=0.1),
    "counts with widely varying means": Case(COUNT, PLAIN, dim=5, effect=0.5, slope=0.4),
}
BEYOND = {  # where no guarantee is claimed
    "1% treated, with 100 times the noise": Case(REAL, noise(normal, 100), 0.01),
    "a loss of 1000 in 1 row of 1000": Case(REAL, noise(lambda *a: normal(*a) + 1 - 1000 * (a[0].random(a[1]) < 1e-3))),
    "log-normal noise, log-sd 3": Case(REAL, noise(skewed(3))),
    "counts, 99% of them extra zeros, mean 10": Case(COUNT, counts(revenue(0.01, 0)), base=10),
}


def misses(case, runs, rows=ROWS, family=None):
    """In how many runs the set ever missed."""
    count = 0
    with warnings.catch_warnings(action="ignore"):  # a run that misses may well be told that its data are unlikely
        for run in range(runs):
            cs = ConfidenceSequence(family or case.family, dim=case.dim, delta=DELTA)
            count += ever_misses(jit.handle(cs), case.theta, *case.draw(np.random.default_rng(run), rows))
    return count


def widening(case, run):
    """At 10,000 rows, the largest ratio of a coefficient's interval to the one that trusts the model."""
    X, y = case.draw(np.random.default_rng(run), 10_000)
    (cs := ConfidenceSequence(case.family, dim=case.dim)).update(X, y)
    if isinstance(case.family, Gaussian):
        return cs.inflation**0.5
    (exact := ConfidenceSequence(Poisson(1), dim=case.dim)).update(X, y)
    return max(np.subtract(*cs.interval()) / np.subtract(*exact.interval()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="REGEX", help="only the cases whose families or names match")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=ROWS)
    options, failed = parser.parse_args(), False
    for group, cases in {"fitted": FITTED, "fresh": FRESH, "totals": TOTALS, "beyond": BEYOND}.items():
        for name, case in cases.items():
            if re.search(options.k, f"{case.family} {group} {name}"):
                rate = misses(case, options.runs, options.rows) / options.runs
                failed |= rate > DELTA and cases is not BEYOND
                print(f"{type(case.family).__name__:10}{group:8}{name:56}{rate:.3f}", flush=True)
    for name, case in TRUE.items():
        if re.search(options.k, f"{case.family} width {name}"):
            ratios = [widening(case, run) for run in range(options.runs)]
            print(
                f"width when true, {name}: median, 95th percentile, most", np.quantile(ratios, [0.5, 0.95, 1]).round(3)
            )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
