"""Regret of the policies: published figures beside ours, the default against its rivals, and the sets' radii.

python bench/regret.py [--runs 300] [--workers N]. Each figure is a mean over runs, with its standard error.
"""

import argparse

import numpy as np
from scipy.special import expit

import fastcs
from fastcs import arms, policies

HORIZON = 4000
LOGISTIC, CLASSES = fastcs.Logistic(), fastcs.Multinomial(4)


class PublishedECOLog:
    """ada-OFU-ECOLog with the choices of the code behind the published figure; docs/policies.md lists them.

    Its steps are too short to reach the ball's surface here, so they are not projected.
    """

    def __init__(self, dim, norm_bound, ridge=10.0, delta=0.05):
        self.theta, self.W, self.n, self.earned = np.zeros(dim), ridge * np.eye(dim), 0, 0.0
        self.bound, self.ridge, self.delta = norm_bound, ridge, delta

    def select(self, offered):
        S, lam = self.bound, self.ridge
        u = np.log(4 + (self.n + 1) / lam) - 2 * np.log(self.delta)
        square = 2 * lam * S**2 + (1 + S) ** 2 * (lam / 2 + u) / lam**0.5 + self.earned
        widths = np.sqrt(square * np.sum(offered.T * np.linalg.solve(self.W, offered.T), axis=0))
        return int(np.argmax(expit(offered @ self.theta) + widths))

    def update(self, x, y):
        along = np.linalg.solve(self.W, x)
        reach, start = along @ x, self.theta @ x
        new = bar = 0.0  # multiples of `along`, by iterations that contract since the reach is at most 1/ridge
        for _ in range(5):
            new = y - expit(start + reach * new)
        start += reach * new
        for _ in range(5):
            bar = 1 - 2 * expit(start + reach * bar)
        excess = np.logaddexp(0, start + reach * bar) - np.logaddexp(0, start) - y * reach * bar
        self.earned += 2 * (1 + self.bound) * excess - abs(bar) * reach**0.5 / 2
        self.theta, self.W = self.theta + new * along, self.W + expit(start) * expit(-start) * np.outer(x, x)
        self.n += 1


def environment(family, dim, norm, offered=None, rewards=None, seed=0):
    """With one logit, theta points along (1, ..., 1); with several, in a direction drawn from the seed."""
    theta = np.ones(dim) if rewards is None else np.random.default_rng(seed).standard_normal(family.shape(dim))
    return fastcs.Environment(family, norm * theta / np.linalg.norm(theta), offered or arms.Fresh(20), rewards=rewards)


def default(env, bound):
    cs = fastcs.ConfidenceSequence(env.family, dim=env.dim, norm_bound=bound)
    return policies.Optimistic(cs, rewards=env.rewards)


def mean(values):
    return f"{values.mean():.1f} ± {values.std(ddof=1) / len(values) ** 0.5:.1f}"


def ratio(a, b):
    """Of the means of paired runs, and its standard error by the delta method."""
    value = a.mean() / b.mean()
    return value, (a - value * b).std(ddof=1) / len(a) ** 0.5 / b.mean()


def published(runs, workers):
    print("| policy, d = 2 | S | rounds | published, or from an earlier implementation | here |\n|---|---|---|---|---|")
    for name, make, bound, horizon, figure in [
        ("OFULog+", policies.OFULogPlus, 10, HORIZON, "about 37; 34.9 ± 0.7"),
        ("OFULog+", policies.OFULogPlus, 5, HORIZON, "97 (one run); 91.0 ± 1.1"),
        ("OFULog+", policies.OFULogPlus, 5, 10_000, "129 (one run)"),
        ("OFUGLB", policies.OFUGLB, 5, HORIZON, "21.9 ± 0.6"),
        ("OFUGLB", policies.OFUGLB, 10, HORIZON, "8.3 ± 0.4"),
        ("OFULog-r", policies.OFULogR, 10, HORIZON, "about 1960"),
        ("Uniform", policies.Uniform, 10, HORIZON, ""),
        ("OFULog", policies.OFULog, 10, HORIZON, ""),
        ("ada-OFU-ECOLog", policies.AdaOFUECOLog, 10, HORIZON, ""),
        ("ada-OFU-ECOLog, ridge 1", lambda **given: policies.AdaOFUECOLog(ridge=1, **given), 10, HORIZON, ""),
        ("ada-OFU-ECOLog, ridge 10", lambda **given: policies.AdaOFUECOLog(ridge=10, **given), 10, HORIZON, ""),
        ("ada-OFU-ECOLog, as in that code", PublishedECOLog, 10, HORIZON, "about 270"),
    ]:
        count = min(runs, 10) if name == "OFULog" else runs
        env, policy = environment(LOGISTIC, 2, bound - 1), make(dim=2, norm_bound=bound)
        result = fastcs.simulate(policy, env, horizon=horizon, runs=count, points=1, workers=workers)
        print(f"| {name} | {bound} | {horizon} | {figure} | {mean(result.regret[:, -1])} |", flush=True)


def contest(name, env, bound, rivals, runs, workers):
    """`rivals` maps each class to the most that the default's regret should be, relative to its own, or to None."""
    settings = dict(dim=env.dim, norm_bound=bound)
    settings |= {} if env.family == LOGISTIC else dict(family=env.family, rewards=env.rewards)
    field = {"default": default(env, bound)} | {cls.__name__: cls(**settings) for cls in rivals}
    results = fastcs.compare(field, env, horizon=HORIZON, runs=runs, points=1, workers=workers)
    ours = results["default"].regret[:, -1]
    print(f"| {name} | default | {mean(ours)} | | | {results['default'].covered.mean():.3f} |")
    for cls, target in rivals.items():
        result = results[cls.__name__]
        value, error = ratio(ours, result.regret[:, -1])
        verdict = "" if target is None else f"{target}: {'met' if value <= target else 'MISSED'}"
        covered = "" if np.isnan(result.radius).all() else f"{result.covered.mean():.3f}"
        figures = mean(result.regret[:, -1]), f"{value:.3f} ± {error:.3f}", verdict, covered
        print(f"| | {cls.__name__} | {' | '.join(figures)} |", flush=True)


def contests(runs, workers):
    glb, plus, thompson, few = policies.OFUGLB, policies.OFULogPlus, policies.Thompson, max(runs // 6, 2)
    print("\n| instance | policy | regret | default's share | target | covered |\n|---|---|---|---|---|---|")
    for dim, bound, rivals in [
        (2, 5, {glb: 0.53, plus: 0.2, thompson: None}),
        (5, 5, {glb: 0.5, plus: 0.2, thompson: 1}),
        (2, 10, {glb: 0.6, plus: 0.2, thompson: None}),
    ]:
        contest(
            f"logistic, d = {dim}, S = {bound}", environment(LOGISTIC, dim, bound - 1), bound, rivals, runs, workers
        )
    rivals = dict.fromkeys([policies.MNLUCBPlus, policies.MNLUCB, policies.MLogB, glb, thompson])
    env = environment(CLASSES, 3, 2, rewards=[0, 1, 2, 3])
    contest("4 classes, d = 3, S = 3", env, 3, rivals | {policies.MNLUCBPlus: 0.5}, runs, workers)

    fixed = arms.Fixed(environment(LOGISTIC, 5, 1).arms_at(0))
    scalar, several = dict.fromkeys([glb, thompson, policies.Greedy]), dict.fromkeys([policies.MNLUCBPlus, thompson])
    for name, env, bound, rivals in [
        ("logistic, d = 10, S = 3", environment(LOGISTIC, 10, 2), 3, scalar),
        ("logistic, d = 5, S = 8, norm 1", environment(LOGISTIC, 5, 1), 8, scalar),
        ("logistic, d = 5, S = 5, fixed arms", environment(LOGISTIC, 5, 4, fixed), 5, scalar),
        ("Poisson, d = 5, S = 3", environment(fastcs.Poisson(), 5, 2), 3, scalar),
        ("Gaussian, d = 5, S = 3", environment(fastcs.Gaussian(1), 5, 2), 3, scalar),
        ("4 classes, d = 3, S = 3, one pays", environment(CLASSES, 3, 2, None, [0, 0, 1, 0], 1), 3, several),
        (
            "3 classes, d = 5, S = 5, fixed arms",
            environment(fastcs.Multinomial(3), 5, 4, fixed, [1, 0, 3], 2),
            5,
            several,
        ),
        ("6 classes, d = 2, S = 5", environment(fastcs.Multinomial(6), 2, 4, None, range(6), 3), 5, several),
    ]:
        contest(name, env, bound, rivals, few, workers)


def radii(runs, workers):
    print("\n| logistic, under optimistic play | Mixture | OFUGLB | R2CS |\n|---|---|---|---|")
    for dim, bound, horizon in (5, 5, 10_000), (2, 10, 4000):
        env, cells = environment(LOGISTIC, dim, bound - 1), []
        for rule in fastcs.rules.Mixture(), fastcs.rules.OFUGLB(), fastcs.rules.R2CS():
            policy = policies.Optimistic(fastcs.ConfidenceSequence(LOGISTIC, dim=dim, norm_bound=bound, rule=rule))
            result = fastcs.simulate(policy, env, horizon=horizon, runs=runs, workers=workers, points=1)
            cells.append(f"{result.radius.mean():.2f}")
        print(f"| d = {dim}, S = {bound}, n = {horizon} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300, help="for the targets; the other rows take a sixth as many")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    published(max(options.runs // 6, 2), options.workers)
    contests(options.runs, options.workers)
    radii(max(options.runs // 3, 2), options.workers)
