"""Write the sample pickles and the sample checkpoint of the current format, with the answers that they must give.

Run `python -m tests.saved.others` once when the format number rises. Files that exist are kept.
The pickles name `Drift` and `tilted` by this module, so those stay here.
"""

import gzip
import json
import pickle

import numpy as np

import fastcs
from fastcs import arms, policies, rules
from fastcs.families import Family
from tests.saved import make

PICKLES, CHECKPOINT = (make.FOLDER.with_name(f"{make.FOLDER.name}-{kind}") for kind in ("pickles", "checkpoint"))


class Drift:
    """A forecaster with a memory."""

    mean = 0.5

    def predict(self, x):
        return self.mean

    def update(self, x, y):
        self.mean += (0.1 + 0.8 * y - self.mean) / 10


def tilted(round, rng):
    return [[0.5, round / 10], [-0.5, 0.25]]


def taught(learner, stop=60):
    learner.update(*make.rows(learner.family, 0, stop))
    return learner


def parts():
    """What only a pickle can hold."""
    X = make.rows(fastcs.Logistic(), 0, 12)[0]
    arm_sets = arms.Fresh(3), arms.Fixed(X), arms.Given(X.reshape(4, 3, 2)), arms.Ball(), arms.Sphere()
    found = {f"arms-{type(arm_set).__name__}": arm_set for arm_set in (*arm_sets, arms.Custom(tilted))}
    found |= {f"family-{name}": family for name, family in make.FAMILIES.items()}
    found["family-dispersed"] = fastcs.Poisson(2.0)
    found |= {f"rule-{rule.__name__}": rule() for rule in rules.RULES if rule is not rules.Forecaster}
    found["rule-Forecaster"] = own = rules.Forecaster(Drift())
    found["logistic-Forecaster"] = taught(fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2, norm_bound=4, rule=own))
    found["Environment"] = fastcs.Environment(fastcs.Logistic(), [1.0, 2.0], arms.Fresh(5))
    found["Environment-classes"] = fastcs.Environment(fastcs.Multinomial(3), X[:2], arms.Fixed(X), rewards=[0, 1, 0.5])
    return found


def answers(value, widened=True):
    """As `make.answers`. A part answers through the simplest thing that can be made of it."""
    if isinstance(value, arms.ArmSet):
        value = fastcs.Environment(fastcs.Logistic(), [1.0, 2.0], value)
    if isinstance(value, fastcs.Environment):
        policy = policies.Uniform(dim=2, family=value.family)
        value = fastcs.simulate(policy, value, horizon=4)
    if isinstance(value, Family):
        rule = rules.OFUGLB() if rules.OFUGLB.applies_to(value) else None
        value = taught(fastcs.ConfidenceSequence(value, dim=2, norm_bound=4, rule=rule))
    if isinstance(value, rules.Rule):
        family = next(family for family in make.FAMILIES.values() if value.applies_to(family))
        value = taught(fastcs.ConfidenceSequence(family, dim=2, norm_bound=4, rule=value))
    return make.answers(value, widened)


def field():
    def optimistic(family):
        return policies.Optimistic(fastcs.ConfidenceSequence(family, dim=2, norm_bound=4))

    return {
        "counts": optimistic(fastcs.Poisson()),
        "linear": optimistic(fastcs.Gaussian()),
        "taught": taught(optimistic(fastcs.Logistic())),
        "OFULog+": make.named(policies.OFULogPlus),
        "Thompson": make.named(policies.Thompson),
    }


def study(directory, field):
    env = fastcs.Environment(fastcs.Logistic(), [1.0, 2.0], arms.Fixed(make.rows(fastcs.Logistic(), 0, 12)[0]))
    results = fastcs.compare(field, env, horizon=20, runs=2, points=5, workers=1, checkpoint=directory)
    return {name: np.column_stack([result.regret, result.seconds]).tolist() for name, result in results.items()}


def write():
    if not CHECKPOINT.exists():
        found = study(CHECKPOINT / "study", field())
        (CHECKPOINT / "answers.json").write_text(json.dumps(found) + "\n")
    PICKLES.mkdir(exist_ok=True)
    for name, sample in (make.samples() | parts()).items():
        if not (path := PICKLES / f"{name}.pickle.gz").exists():
            pickled = gzip.compress(pickle.dumps(sample), mtime=0)
            (PICKLES / f"{name}.json").write_text(json.dumps(answers(sample)) + "\n")
            path.write_bytes(pickled)


if __name__ == "__main__":
    from tests.saved import others  # under the name that the pickles must give

    others.write()
