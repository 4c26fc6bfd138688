"""Regret of the policies: a suite of problems, the published figures, optimism against its rivals, and the sets' radii.

python -m bench.regret [PART ...] [--runs 300] [--workers N]. Each figure is a mean over runs, with its standard error.
The parts `speed` and `wabbit` time `Guarded`. For a quick study, try `suite --runs 30`.
"""

import argparse
import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.special import expit

import fastcs
from bench import problems, timing
from bench.suite import PROBLEMS
from fastcs import arms, policies
from fastcs.simulation.run import Plan, Run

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
    glb, plus, emk, thompson = policies.OFUGLB, policies.OFULogPlus, policies.EMK, policies.Thompson
    few = max(runs // 6, 2)
    print("\n| instance | policy | regret | default's share | target | covered |\n|---|---|---|---|---|---|")
    for dim, bound, rivals in [
        (2, 5, {glb: 0.53, plus: 0.2, emk: None, thompson: None}),
        (5, 5, {glb: 0.5, plus: 0.2, emk: None, thompson: 1}),
        (2, 10, {glb: 0.6, plus: 0.2, emk: None, thompson: None}),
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
    print("\n| logistic, under optimistic play | Mixture | OFUGLB | R2CS | EMK |\n|---|---|---|---|---|")
    for dim, bound, horizon in (5, 5, 10_000), (2, 10, 4000):
        env, cells = environment(LOGISTIC, dim, bound - 1), []
        rivals = [cls(dim=dim, norm_bound=bound) for cls in (policies.OFUGLB, policies.OFULogPlus, policies.EMK)]
        for policy in default(env, bound), *rivals:
            result = fastcs.simulate(policy, env, horizon=horizon, runs=runs, workers=workers, points=1)
            cells.append(f"{result.radius.mean():.2f}")
        print(f"| d = {dim}, S = {bound}, n = {horizon} | {' | '.join(cells)} |")
    # EMK's radius is that of a loss with weights below 1, so only the widths of the sets compare fairly.
    print(
        "\n| mean width of a coefficient, on the same random rows | Mixture | OFUGLB | R2CS | EMK |\n"
        + "|---" * 5
        + "|"
    )
    for dim, bound, count in (5, 5, 1000), (5, 5, 10_000), (2, 10, 4000):
        widths, theta = np.zeros((runs, 4)), environment(LOGISTIC, dim, bound - 1).theta
        for run in range(runs):
            rng = np.random.default_rng(run)
            X = problems.uniform(rng, count, 1, dim)[:, 0]
            y = rng.random(count) < expit(X @ theta)
            rivals = [cls(dim=dim, norm_bound=bound).cs for cls in (policies.OFUGLB, policies.OFULogPlus, policies.EMK)]
            for k, cs in enumerate([fastcs.ConfidenceSequence(LOGISTIC, dim=dim, norm_bound=bound), *rivals]):
                cs.update(X, y)
                widths[run, k] = np.ptp(cs.interval(), axis=0).mean()
        print(f"| d = {dim}, S = {bound}, n = {count} | {' | '.join(f'{x:.2f}' for x in widths.mean(axis=0))} |")


def suite_run(problem, plan, run):
    """On one instance: the regret of each policy of the table, then Guarded's bound and its overruled rounds."""
    env = plan.environment
    model, paid = dict(dim=env.dim, family=env.family), dict(rewards=env.rewards)
    bounded = model | dict(norm_bound=problem.norm_bound)
    field = [
        policies.Guarded(**bounded, **paid),
        policies.Thompson(**bounded, **paid),
        policies.Guarded(**model, **paid),
        policies.Optimistic(fastcs.ConfidenceSequence(**bounded), exact=False, **paid),
        policies.Uniform(**model),
    ]
    played = [Run.start(plan, policy, run) for policy in field]
    for one in played:
        one.loop.advance(problem.horizon)
    return [*(one.loop.regret for one in played), played[0].policy.regret_bound, played[0].policy.overruled]


def suite(runs, workers):
    """Problems with a million rounds, or 200 columns, take a fifth of the runs."""
    heads = "Guarded", "Thompson", "ratio", "Guarded, no norm bound", "exact=False", "Uniform", "regret_bound"
    print(f"| problem | rounds | runs | {' | '.join(heads)} | overruled |\n{'|---' * 11}|")
    shares = {False: [], True: []}
    for problem in PROBLEMS:
        count = max(runs // 5, 2) if problem.horizon * problem.dim > 10**6 else runs
        plan = Plan(problem.study(), problem.horizon, seed=0, batch=problem.batch, delay=0, points=1, record=False)
        with ThreadPoolExecutor(workers) as pool:
            rows = list(pool.map(functools.partial(suite_run, problem, plan), range(count)))
        ours, theirs, *rest = np.transpose(rows)
        share, error = ratio(ours, theirs)
        shares[problem.held_out].append(share)
        cells = [mean(ours), mean(theirs), f"{share:.2f} ± {error:.2f}", *(f"{x.mean():,.0f}" for x in rest)]
        name = f"{problem}{' (held out)' * problem.held_out}"
        print(f"| {name} | {problem.horizon:,} | {count} | {' | '.join(cells)} |", flush=True)
    for name, found in ("tuning", shares[False]), ("held-out", shares[True]), ("all", shares[False] + shares[True]):
        print(f"\nRatio on {name} problems: geometric mean {np.exp(np.log(found).mean()):.2f}, most {max(found):.2f}")


def hostile(marks=(10**4, 10**5, 10**6)):
    """One run for each row, with `Uniform` as the proposer, on 20 fresh arms at d = 5."""
    print(
        f"\n| family | budget | {' | '.join(f'regret at {mark:,}' for mark in marks)} | regret_bound |\n{'|---' * 6}|"
    )
    for family in LOGISTIC, fastcs.Gaussian(1.0):
        plan = Plan(environment(family, 5, 4), marks[-1], seed=0, batch=1, delay=0, points=1, record=False)
        for budget in 1, 4, 32:
            model, found = dict(dim=5, norm_bound=5, family=family), []
            run = Run.start(plan, policies.Guarded(**model, proposer=policies.Uniform(**model), budget=budget), 0)
            for mark in marks:
                run.loop.advance(mark)
                found.append(run.loop.regret)
            cells = " | ".join(f"{x:,.0f}" for x in [*found, run.policy.regret_bound])
            print(f"| {type(family).__name__} | {budget} | {cells} |", flush=True)


def speed(patience):
    """One run for each row, stopped after `patience` seconds of CPU time."""
    cases = [
        (f"20 fresh arms, d = {dim}", "Guarded", dim, None, problems.NORM_BOUND, 10**5 if dim > 20 else 10**6)
        for dim in (2, 5, 20, 50, 200)
    ]
    for family in "poisson", "gaussian", "multinomial":
        cases.append((f"{family.capitalize()}, d = 5", f"Guarded-{family}", 5, None, problems.NORM_BOUND, 10**6))
    cases.append(("Gaussian, d = 200", "Guarded-gaussian", 200, None, problems.NORM_BOUND, 10**5))
    for name in "clicks", "separable", *problems.GIVEN_CLIFFS:
        cases.append((f"{name}, d = 5", "Guarded", 5, *problems.cliff(name, 2 * 10**5)[:2], 2 * 10**5))
    print("\n| Guarded on | norm bound | rounds | a round | draws | growth |\n|---|---|---|---|---|---|")
    for label, name, dim, env, norm_bound, horizon in cases:
        for bound in norm_bound, None:
            policy = problems.policy(name, dim, bound)
            trace, _ = timing.play(policy, env or problems.environment(policy.family, dim), horizon, patience)
            draws = trace.cost / (timing.normal_seconds() * problems.ARMS * dim)
            cells = "yes" if bound else "no", f"{trace.rounds:,}", timing.duration(trace.cost), f"{draws:.1f}"
            print(f"| {label} | {' | '.join(cells)} | {trace.growth:.1f} |", flush=True)


def wabbit(rounds=10_000):
    """The least CPU time of five runs each, at d = 5."""
    from bench import peers
    from bench.test_peers import DIM, Contest

    contest, policy = Contest(LOGISTIC, rounds), problems.policy("Guarded", DIM)
    env = problems.environment(LOGISTIC, DIM, arms.Given(contest.A))
    theirs = timing.seconds(peers.vowpal_wabbit(contest.A, contest.Y), 5)
    print(f"\n| {rounds:,} rounds | Guarded | Vowpal Wabbit | times faster |\n|---|---|---|---|")
    for name, work in [
        ("from a Python loop", contest.ours("Guarded")),
        ("in simulate", lambda: fastcs.simulate(policy, env, horizon=rounds, workers=1)),
    ]:
        ours = timing.seconds(work, 5)
        print(
            f"| {name} | {timing.duration(ours / rounds)} | {timing.duration(theirs / rounds)} | {theirs / ours:.0f} |"
        )


if __name__ == "__main__":
    parts = {
        "suite": lambda: suite(max(options.runs // 6, 2), options.workers),
        "hostile": hostile,
        "speed": lambda: speed(options.patience),
        "wabbit": wabbit,
        "published": lambda: published(max(options.runs // 6, 2), options.workers),
        "contests": lambda: contests(options.runs, options.workers),
        "radii": lambda: radii(max(options.runs // 3, 2), options.workers),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)} (default: all)")
    parser.add_argument("--runs", type=int, default=300, help="for the targets; the other rows take a sixth as many")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--patience", type=float, default=30, help="the most seconds for a timed run")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part {min(unknown)}")
    fastcs.precompile()
    for part in options.parts or parts:
        parts[part]()
