"""How often the true parameter ever leaves the set, for every family, rule and design: `python -m bench.coverage`.

The data come from NumPy alone, and the sets are checked after every row through the public interface. The exit status
is 1 if a miss rate exceeds delta beyond sampling error, or if the control's does not.
"""

import argparse
import functools
import itertools
import sys
import warnings

import numpy as np
from scipy import special, stats

from bench import loops
from fastcs import ConfidenceSequence, Gaussian, Logistic, Multinomial, Poisson, jit, policies, rules

FAMILIES = Logistic(), Multinomial(3), Poisson(), Poisson(1), Poisson(2), Gaussian(0.5), Gaussian()
DESIGNS = "random", "greedy", "collinear"
DELTAS = 0.5, 0.05
DIM, NORM_BOUND, ARMS, SIGMA = 2, 2.0, 5, 0.5


def truth(family):
    """A parameter of norm 1.5."""
    theta = np.cos(1 + 2 * np.arange(family.logits * DIM))
    return (1.5 * theta / np.linalg.norm(theta)).reshape(family.shape(DIM))


def mean(family, theta, x):
    """The mean outcome of each row; for classes, the chance of each."""
    z = x @ theta.T
    if isinstance(family, Multinomial):
        return special.softmax(np.insert(z, 0, 0.0, axis=-1), axis=-1)
    return special.expit(z) if isinstance(family, Logistic) else np.exp(z) if isinstance(family, Poisson) else z


def draw(family, x, rng):
    means = mean(family, truth(family), x)
    if isinstance(family, Multinomial):
        return rng.multinomial(1, means).argmax(axis=-1)
    if isinstance(family, Poisson):  # in clusters as large as the dispersion allows
        return family.phi * rng.poisson(means / family.phi)
    return rng.binomial(1, means) if isinstance(family, Logistic) else rng.normal(means, SIGMA)


@functools.lru_cache(1)
def histories(family, design, runs, steps):
    """Rows of unit norm and their outcomes. The greedy design takes the arm that a ridge fit of the past rates best."""
    rng = np.random.default_rng(0)
    X, y = np.zeros((runs, steps, DIM)), np.zeros((runs, steps))
    for t in range(steps):
        arms = rng.normal(size=(runs, ARMS, DIM))
        if design == "collinear":
            arms = arms[..., :1] + 1e-3 * arms
        arms /= np.linalg.norm(arms, axis=2, keepdims=True)
        choices = np.zeros(runs, int)
        if design == "greedy":
            choices = (arms @ np.linalg.solve(X.mT @ X + np.eye(DIM), X.mT @ y[..., None]))[..., 0].argmax(axis=1)
        X[:, t] = arms[np.arange(runs), choices]
        y[:, t] = draw(family, X[:, t], rng)
    return X, y


def forecast(family, expected):
    return (expected, SIGMA**2) if isinstance(family, Gaussian) else expected


def settings(family):
    """Each rule that applies, with its norm bound. The plug-in bets on a near miss, which keeps its set narrow."""
    near = truth(family) + 0.3
    own = rules.Forecaster(predict=lambda _, x: forecast(family, mean(family, near, x)))
    built_in = [rule() for rule in rules.RULES if not rule.plug_in and rule.applies_to(family)]
    if family.logits == 1 and family != Gaussian():
        built_in.append(policies.EMK(dim=DIM, norm_bound=NORM_BOUND, family=family).cs.rule)
    return [(rules.Mixture(), None), *((rule, NORM_BOUND) for rule in built_in), (own, None)]


def peeking(y):
    """The control: a logistic forecaster that has been slipped the outcomes."""
    return rules.Forecaster(list(y), predict=lambda left, x: 0.1 + 0.8 * left.pop(0))


def ever_misses(family, rule, norm_bound, delta, X, y):
    cs, theta = ConfidenceSequence(family, dim=DIM, delta=delta, norm_bound=norm_bound, rule=rule), truth(family)
    return loops.ever_misses(jit.handle(cs), theta.ravel(), X, y)


def misses(family, rule, norm_bound, design, runs, steps):
    """How many runs miss at each of DELTAS. `rule` may be a function of a run's outcomes."""
    missed, counts = list(zip(*histories(family, design, runs, steps), strict=True)), []
    with warnings.catch_warnings(action="ignore"):  # a run that misses may well be told that its data are unlikely
        for delta in DELTAS:  # the sets are nested, so only a run that missed a narrower one can miss the next
            missed = [
                (X, y)
                for X, y in missed
                if ever_misses(family, rule(y) if callable(rule) else rule, norm_bound, delta, X, y)
            ]
            counts.append(len(missed))
    return counts


def too_many(counts, runs):
    """Whether a count is beyond what a miss rate of delta would give 999 times in 1000."""
    return bool(np.any(counts > stats.binom.ppf(0.999, runs, DELTAS)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rule", help="only this one, and the control")
    runs, steps, only = vars(parser.parse_args()).values()

    def report(family, design, name, rule, bound):
        counts = misses(family, rule, bound, design, runs, steps)
        rates = "".join(f"{count / runs:12.4f}" for count in counts)
        print(f"{family!s:26}{design:11}{name:14}{bound!s:6}{rates}{'  too many' * too_many(counts, runs)}", flush=True)
        return too_many(counts, runs)

    print(f"{'family':26}{'design':11}{'rule':14}{'bound':6}" + "".join(f"{f'delta={d}':>12}" for d in DELTAS))
    failures = [
        report(family, design, name, rule, bound)
        for family, design in itertools.product(FAMILIES, DESIGNS)
        for rule, bound in settings(family)
        for name in [type(rule).__name__.lstrip("_")]
        if only in (None, name)
    ]
    return int(not report(Logistic(), "random", "peeking", peeking, None) or any(failures))


if __name__ == "__main__":
    sys.exit(main())
