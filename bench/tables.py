"""`PerAction(BayesUCB)` beside MABWiser and Vowpal Wabbit on public tables: `python -m bench.tables`.

Each table becomes a bandit with an action for each label, and a reward of 1 for the row's own. The rows are shuffled
for each run, and played once from a Python loop. Each player prepares what it can, and returns the loop to be timed,
which gives the actions.
"""

import argparse
import time

import numpy as np
import statsmodels.api as sm
import vowpalwabbit
from mabwiser.mab import MAB, LearningPolicy
from sklearn import datasets

from fastcs import policies


def tables():
    """Raw columns, and labels from 0. None is given an intercept."""
    for name in "digits", "wine", "breast_cancer", "iris":
        yield name.replace("_", " "), *getattr(datasets, f"load_{name}")(return_X_y=True)
    election, marriages = sm.datasets.anes96.load_pandas().data, sm.datasets.fair.load_pandas().data
    yield "anes96", election.drop(columns="vote").to_numpy(float), election["vote"].to_numpy(int)
    yield "fair", marriages.drop(columns="affairs").to_numpy(float), (marriages["affairs"] > 0).to_numpy(int)


def standardised(X):
    """By the whole table's means and deviations, with an intercept."""
    return np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)])


def ours(X, labels, actions):
    policy, played = policies.PerAction(policies.BayesUCB(dim=X.shape[1]), actions=actions), []

    def loop():
        for x, label in zip(X, labels, strict=True):
            played.append(action := policy.select(x))
            policy.update(x, action == label, action=action)
        return played

    return loop


def mabwiser(X, labels, actions):
    """LinUCB at its defaults. It must be fitted before it can predict, so its first action is 0."""
    rows, model, played = standardised(X)[:, None], MAB(list(range(actions)), LearningPolicy.LinUCB()), []

    def loop():
        for x, label in zip(rows, labels, strict=True):
            played.append(action := model.predict(x) if played else 0)
            model.partial_fit([action], [int(action == label)], x)
        return played

    return loop


def vowpal_wabbit(X, labels, actions):
    """SquareCB at its defaults, with each action crossed with the standardised columns. The text is made first."""
    text = ["shared |c " + " ".join(f"{j}:{value:.6g}" for j, value in enumerate(x)) for x in standardised(X).tolist()]
    lines, uniforms = [f"|a {action}" for action in range(actions)], np.random.default_rng(0).random(len(X)).tolist()
    model, played = vowpalwabbit.Workspace("--cb_explore_adf --squarecb -q ca --quiet"), []

    def loop():
        for shared, label, uniform in zip(text, labels, uniforms, strict=True):
            examples = model.parse([shared, *lines])
            for action, chance in enumerate(model.predict(examples)):  # noqa: B007
                if (uniform := uniform - chance) < 0:
                    break
            examples[1 + action].set_label_string(f"0:{-int(action == label)}:{chance}")
            model.learn(examples)
            model.finish_example(examples)
            played.append(action)
        model.finish()
        return played

    return loop


PLAYERS = {"fastcs": ours, "MABWiser": mabwiser, "Vowpal Wabbit": vowpal_wabbit}


def measure(player, X, labels, runs):
    """The mean reward, and the median over runs of the CPU time a round in microseconds."""
    rewards, times = [], []
    for run in range(runs):
        order = np.random.default_rng(run).permutation(len(X))
        loop = player(np.ascontiguousarray(X[order]), labels[order].tolist(), int(labels.max()) + 1)
        began = time.process_time()
        played = loop()
        times.append(1e6 * (time.process_time() - began) / len(X))
        rewards.append(np.mean(labels[order] == played))
    return np.mean(rewards), np.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    runs, rewards = parser.parse_args().runs, []
    heads = ["table", "rows", "columns", "actions", *PLAYERS, *(f"{name}, us" for name in PLAYERS)]
    print("| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|")
    for name, X, labels in tables():
        earned, times = zip(*(measure(player, X, labels, runs) for player in PLAYERS.values()), strict=True)
        cells = [name, *X.shape, labels.max() + 1, *(f"{x:.3f}" for x in earned), *(f"{x:.1f}" for x in times)]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
        rewards.append(earned)
    print("| mean | | | | " + " | ".join(f"{x:.3f}" for x in np.mean(rewards, axis=0)) + " | | | |")


if __name__ == "__main__":
    main()
