"""`EffectSequence` beside savvi: `python -m bench.effect [width] [decide] [misses] [speed]`.

The effect is the second coefficient. Runs are looked at after every row, from the first. The exit status is 1 if a case
that should hold misses more than delta.
"""

import argparse
import functools
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

import fastcs
from bench import misspecified
from bench.misspecified import COUNT, DELTA, REAL, ROWS, Case, negative_binomial, noise, revenue, student
from bench.timing import seconds
from fastcs import EffectSequence, Gaussian, Logistic, Poisson, arms, policies

PEER_RUNS = 20  # savvi takes a Python call for each row


class Study(NamedTuple):
    family: Gaussian | Logistic | Poisson
    draw: Callable  # of a generator; gives X and y, and perhaps weights and offsets
    truth: float
    column: int = 1


def mean(family, z):
    return {Gaussian: np.positive, Logistic: special.expit, Poisson: np.exp}[type(family)](z)


def outcomes(family, rng, z):
    if isinstance(family, Gaussian):
        return z + rng.standard_normal(z.shape)
    return 1.0 * (rng.poisson(np.exp(z)) if isinstance(family, Poisson) else rng.random(z.shape) < special.expit(z))


def design(rng, rows, dim, share=0.5):
    return np.column_stack([np.ones(rows), rng.random(rows) < share, rng.standard_normal((rows, dim - 2))])


def experiment(family, theta, share=0.5, rows=ROWS, column=1):
    def draw(rng):
        X = design(rng, rows, len(theta), share)
        return X, outcomes(family, rng, X @ theta)

    return Study(family, draw, theta[column], column)


def conversions(rate, share=0.5, dim=2, effect=0.0, slope=0.0, **options):
    return experiment(Logistic(), [special.logit(rate), effect, *[slope] * (dim - 2)], share, **options)


def totals(family, size, scatter, rows, dim=2):
    """Rows of about `size` trials or that exposure, whose rates scatter by a share of their mean, near 5%."""

    def draw(rng):
        X, sizes = design(rng, rows, dim), np.ceil(size * rng.lognormal(0, 0.5, rows))
        rates = mean(family, X @ [-3, 0.2, *[0.1] * (dim - 2)]) * (1 + scatter * rng.uniform(-1, 1, rows) * 3**0.5)
        if isinstance(family, Poisson):
            return X, 1.0 * rng.poisson(sizes * rates), np.ones(rows), np.log(sizes)
        return X, rng.binomial(sizes.astype(int), rates) / sizes, sizes, np.zeros(rows)

    return Study(family, draw, 0.2)


def adversarial(family, others=20, repeats=1, rows=1000):
    """Later rows are aimed along the errors that the first ones left in the other coefficients. All are 0."""

    def draw(rng):
        first = np.tile(np.eye(others + 1)[1:], (repeats, 1))
        y = outcomes(family, rng, np.zeros(len(first) + rows))
        u = (y[: len(first)] - mean(family, 0.0)) @ first[:, 1:]
        return np.vstack([first, np.tile([1, *0.3 * u / np.linalg.norm(u)], (rows, 1))]), y

    return Study(family, draw, 0.0, 0)


def reactive(family, treat, base=0.0):
    """`treat` gives the chance of treatment from the row's number and the treated rows' standardised total error."""

    def draw(rng):
        X, y = design(rng, ROWS, 3), outcomes(family, rng, np.full(ROWS, base))
        errors, total, count, treated = ((y - mean(family, base)) / y.std()).tolist(), 0.0, 0, []
        for t, u in enumerate(rng.random(ROWS).tolist()):
            treated.append(given := u < treat(t, total / max(count, 1) ** 0.5))
            total, count = total + given * errors[t], count + given
        X[:, 1] = treated
        return X, y

    return Study(family, draw, 0.0)


def bandit(policy, family, rows=ROWS):
    """The rows that one of the package's policies plays, among five fixed arms of which two are equally good."""
    A, theta = np.vstack([np.eye(3), [[0.6, 0, 0.6], [0, 0.6, -0.6]]]), [0.5, 0.5, 0.0]

    def draw(rng):
        player = policy(dim=3, family=family, norm_bound=3)
        environment = fastcs.Environment(family, theta, arms.Fixed(A))
        played = fastcs.simulate(player, environment, horizon=rows, seed=rng.integers(2**32), record=True, workers=1)
        return A[played.choices[0]], played.outcomes[0].astype(float)

    return Study(family, draw, 0.5)


def _borrowed(cases):
    return {name: Study(c.family, functools.partial(c.draw, rows=ROWS), c.effect) for name, c in cases.items()}


def _stop_ahead(t, score):
    return 0.5 if score < 1.5 else 0.0


def _exponential(rng, shape):
    return rng.exponential(size=shape) - 1


KNOWN = Gaussian(1.0)
FITTED = _borrowed(misspecified.FITTED) | {  # this group and the next were in view while the method was designed
    "known sigma, d = 5": experiment(KNOWN, [1, 0.2, 1, 1, 1]),
    "conversions of 5%, d = 12": conversions(0.05, dim=12, effect=0.2),
    "conversions of 0.5%": conversions(0.005),
    "conversions of 10%, 1% treated": conversions(0.1, 0.01),
    "the intercept, conversions of 10%, d = 30": conversions(0.1, dim=30, slope=0.2, column=0),
    "60 rows of 2000 trials": totals(Logistic(), 2000, 0.0, 60),
    "60 rows of 2000 trials, whose rates scatter by 30%": totals(Logistic(), 2000, 0.3, 60),
    "adversarial, known sigma": adversarial(KNOWN),
    "adversarial, unknown sigma": adversarial(Gaussian()),
}
FRESH = _borrowed(misspecified.FRESH) | {
    "conversions of 2%, 5% treated, d = 5": conversions(0.02, 0.05, 5, 0.7, 0.5),
    "conversions of 50%, 1% treated, a large effect": conversions(0.5, 0.01, 3, 2.0, 1.0),
    "conversions of 99%, d = 5": conversions(0.99, dim=5, effect=-1.0, slope=0.3),
    "strong covariates, d = 10": conversions(0.3, dim=10, effect=1.0, slope=1.5),
    "a strong covariate's own slope, d = 20": conversions(0.2, dim=20, slope=1.0, column=2),
    "rare counts, d = 10": experiment(Poisson(), [-4, 0.5, *[0.4] * 8]),
    "200 rows of 10^6 trials, d = 5": totals(Logistic(), 1e6, 0.0, 200, 5),
    "600 rows of 10 trials, whose rates scatter by 55%": totals(Logistic(), 10, 0.55, 600),
    "100 rows with exposures near 10^5, rates scatter by 20%": totals(Poisson(), 1e5, 0.2, 100, 4),
    "adversarial, logistic": adversarial(Logistic(), repeats=30, rows=4000),
    "adversarial, counts": adversarial(Poisson(), repeats=10, rows=4000),
    "treatment stops while it is ahead, known sigma": reactive(KNOWN, _stop_ahead),
    "treatment stops while it is ahead, logistic": reactive(Logistic(), _stop_ahead, -2.0),
    "treatment is rare while it is behind, counts": reactive(Poisson(), lambda t, score: 0.9 if score > 0 else 0.01),
    "treatment ramps from 1% to 50%": reactive(Gaussian(), lambda t, score: 0.01 if t < 2000 else 0.5),
    "Thompson's rows, known sigma": bandit(policies.Thompson, KNOWN),
    "Thompson's rows, logistic": bandit(policies.Thompson, Logistic()),
    "Greedy's rows, logistic": bandit(policies.Greedy, Logistic()),
    "OFUGLB's rows, logistic": bandit(policies.OFUGLB, Logistic()),
}
HELD_OUT = _borrowed(  # first run once the method was final
    {
        "exponential noise, 3% treated with 4 times as much": Case(REAL, noise(_exponential, 4), 0.03, 3),
        "revenue, 30% buyers, 20% treated, d = 8": Case(REAL, revenue(0.3, 1.5), 0.2, 8, effect=0.3),
        "adaptive, t noise, 3 degrees of freedom": Case(REAL, noise(student(3), 2), 0.2, 4, adaptive=True),
        "negative binomial, shape 0.7, mean 10^4, d = 15": Case(COUNT, negative_binomial(0.7), 0.2, 15, 1e4, 0.5, 0.2),
        "adaptive, counts with mean 0.1": Case(COUNT, negative_binomial(2), 0.2, 3, 0.1, adaptive=True),
    }
) | {
    "conversions of 1%, 20% treated, d = 6": conversions(0.01, 0.2, 6, 0.5, 0.3),
    "the intercept, counts, d = 40": experiment(Poisson(), [-1, 0.3, *[0.15] * 38], column=0),
    "28 rows of 50,000 trials, whose rates scatter by 10%": totals(Logistic(), 5e4, 0.1, 28),
    "Thompson's rows, counts": bandit(policies.Thompson, Poisson()),
}
BEYOND = _borrowed(misspecified.BEYOND)


def ours(study, data, planned=None):
    rows, dim = data[0].shape
    direction = np.eye(dim)[study.column]
    effect = EffectSequence(study.family, dim=dim, direction=direction, delta=DELTA, planned_rows=planned or rows)
    return effect.track(*data[:2], **dict(zip(("weights", "offset"), data[2:], strict=False)))


def savvi(study, data, every=1, phi=1.0):
    """Its linear model's bounds after each `every` rows, without the running intersection."""
    from savvi.linear_regression import LinearRegression

    model, bounds = LinearRegression(DELTA, data[0].shape[1], phi), []
    with np.errstate(all="ignore"):
        for t, row in enumerate(np.column_stack([data[1], data[0]]), 1):
            model.update(row)
            if t % every == 0:
                bounds.append(model.calculate_conf_int()[study.column])
    return np.transpose(bounds)


def draws(study, runs):
    return (study.draw(np.random.default_rng(run)) for run in range(runs))


def missed(study, bounds):
    return bool(np.any((bounds[0] > study.truth) | (bounds[1] < study.truth)))


def misses(study, runs, planned=None):
    """In how many runs an interval ever missed."""
    return sum(missed(study, ours(study, data, planned)) for data in draws(study, runs))


def wald(study, X, y):
    """The width of the fixed-sample interval."""
    from statsmodels import api as sm

    kind = {Gaussian: sm.families.Gaussian, Logistic: sm.families.Binomial, Poisson: sm.families.Poisson}
    return np.ptp(sm.GLM(y, X, kind[type(study.family)]()).fit().conf_int(DELTA)[study.column])


def width(options):
    """The median width over Wald's at 10,000 rows, d = 5."""
    for family, target in (KNOWN, 1.7), (Gaussian(), 1.7), (Logistic(), 1.75), (Poisson(), 1.8):
        study = experiment(family, [-0.5, 0.3, 0.3, -0.3, 0.2], rows=10_000)
        tables = [(data, wald(study, *data)) for data in draws(study, PEER_RUNS)]

        def ratio(method, tables=tables, study=study, **settings):
            return np.median([np.ptp(np.array(method(study, data, **settings))[:, -1]) / w for data, w in tables])

        print(f"{family!s:26}{ratio(ours):.2f} (target {target})")
        plans = 100, 1000, 3000, 30_000, 10**5, 10**6
        print("  planned for", "; ".join(f"{plan}: {ratio(ours, planned=plan):.2f}" for plan in plans))
        if family == Gaussian():
            plain, tuned = (ratio(savvi, tables[:3], every=10_000, phi=phi) for phi in (1.0, 2500 / 8.5))
            print(f"  savvi {plain:.2f}; tuned {tuned:.2f}")


def decide(options):
    """The median rows to tell 5% from 6%, with ten idle covariates, planned for 30,000."""
    study = conversions(0.05, dim=12, effect=special.logit(0.06) - special.logit(0.05), rows=50_000)

    def median(method, runs, every):
        lows = (method(data)[0] for data in draws(study, runs))
        return np.median([every * (1 + np.argmax(low > 0)) if (low > 0).any() else np.inf for low in lows])

    mine = functools.partial(ours, study, planned=30_000)
    print(f"fastcs {median(mine, options.runs, 1):.0f} in {options.runs} runs (target 23000)")
    if options.peer:
        theirs = median(functools.partial(savvi, study, every=50), PEER_RUNS, 50)
        print(f"in the first {PEER_RUNS} runs: fastcs {median(mine, PEER_RUNS, 1):.0f}; savvi {theirs:.0f}")


def coverage(options):
    """The share of runs that ever miss, and the share that end with finite bounds."""
    failed = False
    for group, studies in {"fitted": FITTED, "fresh": FRESH, "held out": HELD_OUT, "beyond": BEYOND}.items():
        for name, study in studies.items():
            if re.search(options.k, f"{study.family} {group} {name}"):
                paths = (ours(study, data, options.planned) for data in draws(study, options.runs))
                rate, finite = np.mean([(missed(study, path), np.isfinite(path[0][-1])) for path in paths], axis=0)
                failed |= rate > DELTA and studies is not BEYOND
                line = f"{type(study.family).__name__:10}{group:10}{name:58}{rate:.3f}  {finite:.2f}"
                if options.peer and isinstance(study.family, Gaussian):
                    theirs = [missed(study, savvi(study, data, 10)) for data in draws(study, PEER_RUNS)]
                    line += f"  savvi {np.mean(theirs):.2f}"
                print(line, flush=True)
    return failed


def speed(options):
    """CPU time for a row and a look, d = 5."""
    from savvi.linear_regression import LinearRegression

    def peer(rows):
        model = LinearRegression(DELTA, 5)
        with np.errstate(all="ignore"):
            for row in rows:
                model.update(row)
                model.infer()

    X, y = experiment(KNOWN, np.zeros(5), rows=2000).draw(np.random.default_rng(0))
    theirs = seconds(lambda: peer(np.column_stack([y, X])), 5) / len(y)
    print(f"{'savvi':26}{1e6 * theirs:.1f} us")
    for family in KNOWN, Gaussian(), Logistic(), Poisson():
        study = experiment(family, [-0.5, 0.3, 0.3, -0.3, 0.2], rows=100_000)
        spent = seconds(functools.partial(ours, study, study.draw(np.random.default_rng(0))), 7) / 100_000
        print(f"{family!s:26}{1e6 * spent:.2f} us, {theirs / spent:.0f} times faster")


def main():
    parts = {"width": width, "decide": decide, "misses": coverage, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the cases whose families or names match")
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--planned", type=int, help="planned_rows for the misses; by default each case's rows")
    parser.add_argument("--no-peer", dest="peer", action="store_false", help="leave savvi out of the slow parts")
    options, failed = parser.parse_args(), False
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in options.parts or parts:
        print(parts[name].__doc__)
        failed |= bool(parts[name](options))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
