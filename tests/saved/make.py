"""Write the sample files of the current format, and the answers that every later release must get from them.

Run `python -m tests.saved.make`, and then `python -m tests.saved.others`, once when the format number rises, or to add
a new kind. Files that exist are kept.
"""

import inspect
import json
from pathlib import Path

import numpy as np

import fastcs
from fastcs import arms, policies, rules, storage

FOLDER = Path(__file__).parent / f"format{storage.FORMAT}"
FAMILIES = {
    "logistic": fastcs.Logistic(),
    "poisson": fastcs.Poisson(),
    "gaussian": fastcs.Gaussian(1.0),
    "unknown-sigma": fastcs.Gaussian(),
    "multinomial": fastcs.Multinomial(3),
}


def rows(family, start, stop):
    """Rows from a formula, which no change to a random generator can alter."""
    t = np.arange(start, stop)
    X = 0.7 * np.column_stack([np.sin(1.0 + t * t), np.cos(3.0 * t)])
    y = X @ [1.0, -0.5] + np.sin(7.0 * t)
    return X, y if isinstance(family, fastcs.Gaussian) else np.clip(np.round(y + 0.7), 0, family.outcomes[1])


def said(cs, widened):
    """A sequence's answers. Format 1 recorded them without the factor that an unknown sigma now puts on the set."""
    level, estimate = cs.level, cs.estimate
    ends = np.array(cs.interval(np.ones_like(estimate)))
    if not widened and cs.family == fastcs.Gaussian():
        # The set is RSS <= least RSS * exp(2 radius / n), and its excess over the least is a squared width.
        level += cs.n / 2 * np.log1p(np.expm1(2 * cs.radius / cs.n) / cs.inflation) - cs.radius
        ends = estimate.sum() + (ends - estimate.sum()) / np.sqrt(cs.inflation)
    return [cs.n, level, *estimate.flat, *ends]


def answers(value, widened=True):
    """What an object says now and, if it learns, after more rows."""
    if isinstance(value, fastcs.Result | fastcs.Comparison):
        return value.table()["regret"].tolist()
    found = []
    for start in (100, 120):
        X, y = rows(value.family, start, start + 20)
        if isinstance(value, fastcs.ConfidenceSequence):
            found += said(value, widened)
        elif isinstance(value, fastcs.EffectSequence):
            found += [value.n, value.estimate, *value.interval()]
        else:
            found += [value.n, *(value.select(offered) for offered in X.reshape(4, 5, 2))]
        value.update(X, y, **({"action": np.arange(20) % 5} if isinstance(value, policies.PerAction) else {}))
    return [float(number) for number in found]


def named(cls):
    if "rewards" in (taken := inspect.signature(cls).parameters) and taken["rewards"].default is not None:
        return cls(dim=2, norm_bound=4, delta=0.1, rewards=[0, 1, 0.5])
    return cls(dim=2, norm_bound=4, delta=0.1)


def samples():
    """One object for each family and rule that go together, each named policy, and each kind of result."""
    learners = {}
    for label, family in FAMILIES.items():
        learners[f"{label}-unbounded"] = fastcs.ConfidenceSequence(family, dim=2)
        for rule in rules.RULES:
            if rule is not rules.Forecaster and rule.applies_to(family):
                name = f"{label}-{rule.__name__}"
                learners[name] = fastcs.ConfidenceSequence(family, dim=2, norm_bound=4, rule=rule())
    learners["dispersed-Mixture"] = fastcs.ConfidenceSequence(fastcs.Poisson(2.0), dim=2, norm_bound=4)
    learners["Optimistic"] = policies.Optimistic(fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2, norm_bound=4))
    learners |= {cls.__name__: named(cls) for cls in policies.NAMED}
    for learner in learners.values():
        learner.update(*rows(learner.family, 0, 60))
    env = fastcs.Environment(fastcs.Logistic(), [1.0, 2.0], arms.Fresh(5))
    results = fastcs.compare({name: learners[name] for name in ("Optimistic", "OFUGLB")}, env, horizon=5, record=True)
    return learners | {"Comparison": results, "Result": results["OFUGLB"]}


def variants():
    """Objects whose keys the others do not show: effects, rows with options, and policies with no norm bound."""
    found = {"PerAction": policies.PerAction(policies.Thompson(dim=2), actions=5)}
    found["PerAction"].update(*rows(fastcs.Logistic(), 0, 60), action=np.arange(60) % 5)
    for label, family in list(FAMILIES.items())[:-1]:
        learners = {
            f"{label}-effect": fastcs.EffectSequence(family, dim=2, direction=[1, -1], planned_rows=100),
            f"{label}-weighted": fastcs.ConfidenceSequence(family, dim=2),
            f"{label}-Guarded": policies.Guarded(dim=2, family=family),
        }
        for learner in learners.values():
            learner.update(*rows(family, 0, 60), weights=1 + np.arange(60) % 3, offset=np.cos(np.arange(60)) / 4)
        found |= learners
    return found


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, sample in (samples() | variants()).items():
        if not (path := FOLDER / f"{name}.npz").exists():
            sample.save(path)
            with np.load(path) as archive:
                entries = dict(archive)
            np.savez_compressed(path, **entries)  # the working part is mostly zeros
            path.with_suffix(".json").write_text(json.dumps(answers(sample)) + "\n")
