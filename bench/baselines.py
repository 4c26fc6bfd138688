"""The published baselines: their regret and time beside Thompson's, and what their rare refits cost in regret.

python -m bench.baselines [PART ...] [--runs 20] [--rounds 1000000]. The problem is that of `bench.problems`, at d = 5.
"""

import argparse
from dataclasses import dataclass

import numpy as np

import fastcs
from bench import problems, timing
from bench.regret import LOGISTIC, mean, ratio
from fastcs import arms, policies
from fastcs.components import Threshold
from fastcs.simulation.environment import Seeds
from tests.twins import baselines as twins

DIM, HORIZON = 5, 10_000
# Those that refit rarely. Where the published radius would hide the estimate, it is cut until the choices depend on it.
RARE = {"EMK": 1.0, "EVILL": 1.0, "SquareCB": 1.0, "RSGLinCB": 0.01, "GLMUCB": 1e-5, "LogUCB1": 1e-4}


@dataclass(frozen=True)
class Told(fastcs.rules.Rule):
    """A rule whose level is set from outside."""

    @classmethod
    def applies_to(cls, family):
        return True

    def threshold(self, family, dim, norm_bound):
        state = Threshold()
        state.options = ("weights",)
        return state


class EveryRoundEMK:
    """The twin's weights and level. The package finds the optimistic arm, which would take the twin seconds a round."""

    def __init__(self, dim, norm_bound, radius_scale):
        self.twin = twins.EMK(dim=dim, norm_bound=norm_bound)
        self.cs = fastcs.ConfidenceSequence(LOGISTIC, dim=dim, norm_bound=norm_bound, rule=Told())
        self.policy = policies.Optimistic(self.cs, radius_scale=radius_scale)

    def select(self, offered):
        threshold = self.cs._stream.threshold
        threshold.absolute, threshold.relative = self.twin.level, -np.log(self.twin.delta)
        return self.policy.select(offered)

    def update(self, x, y):
        self.twin.update(x, y)
        self.cs.update(x, y, weights=self.twin.weights[-1])


def paired_regrets(name, env, norm_bound, horizon, runs, **options):
    """Those of a policy and of its twin that refits in every round, with the same arms, noise and draws."""
    settings, found = dict(dim=env.dim, norm_bound=norm_bound, radius_scale=RARE[name]), []
    for run in range(runs):
        twin = (EveryRoundEMK if name == "EMK" else getattr(twins, name))(**settings)
        twin.seed = Seeds.of(run, 0).policy
        field = getattr(policies, name)(**settings, **options), twin
        found.append([fastcs.simulate(one, env, horizon=horizon, seed=run, points=1).regret.item() for one in field])
    return np.transpose(found)


def refits(runs, horizon):
    print(f"\n| {horizon:,} rounds | radius_scale | arms | regret | refitting in every round | ratio |\n{'|---' * 6}|")
    fresh = problems.environment(LOGISTIC, DIM)
    fixed = problems.environment(LOGISTIC, DIM, arms.Fixed(fresh.arms_at(0)))
    for name, scale in RARE.items():
        for label, env in ("fresh", fresh), ("fixed", fixed):
            ours, theirs = paired_regrets(name, env, problems.NORM_BOUND, horizon, runs)
            cells = mean(ours), mean(theirs), "{:.3f} ± {:.3f}".format(*ratio(ours, theirs))
            print(f"| {name} | {scale:g} | {label} | {' | '.join(cells)} |", flush=True)


def table(runs, rounds):
    heads = f"regret in {HORIZON:,} rounds", "covered", f"seconds for {rounds:,}", "draws", "growth"
    print(f"\n| policy | {' | '.join(heads)} |\n{'|---' * 6}|")
    env = problems.environment(LOGISTIC, DIM)
    for name in *problems.BASELINES, "default", "Thompson", "Uniform":
        policy = problems.policy(name, DIM)
        result = fastcs.simulate(policy, env, horizon=HORIZON, runs=runs, points=1, workers=1)
        trace, _ = timing.play(policy, env, rounds, 60)
        draws = trace.cost / (timing.normal_seconds() * problems.ARMS * DIM)
        covered = "" if np.isnan(result.radius).all() else f"{result.covered.mean():.2f}"
        cells = mean(result.regret[:, -1]), covered, f"{trace.cost * rounds:.1f}", f"{draws:.1f}", f"{trace.growth:.1f}"
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parts = {
        "table": lambda: table(options.runs, options.rounds),
        "refits": lambda: refits(options.runs, options.horizon),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)} (default: both)")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=10**6, help="of the timed run")
    parser.add_argument("--horizon", type=int, default=2000, help="of the runs beside the twins")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part {min(unknown)}")
    for part in options.parts or parts:
        parts[part]()
