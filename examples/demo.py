"""Repeat the experiment of the OFULog+ poster, and then play a million rounds of OFULog+.

Beside the published policies play `Guarded`, which we recommend, `Optimistic` under the default rule, and `Thompson`.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import fastcs
from fastcs import arms, policies

DIM, ARMS, NORM_BOUNDS = 2, 20, (5, 10)


def environment(norm_bound: float) -> fastcs.Environment:
    return fastcs.Environment(fastcs.Logistic(), np.full(DIM, (norm_bound - 1) / DIM**0.5), arms.Fresh(ARMS))


def field(norm_bound: float) -> dict[str, policies.Policy]:
    cs = fastcs.ConfidenceSequence(fastcs.Logistic(), dim=DIM, norm_bound=norm_bound)
    classes = {
        "Guarded": policies.Guarded,
        "Thompson": policies.Thompson,
        "OFULog+": policies.OFULogPlus,
        "OFUGLB": policies.OFUGLB,
        "OFULog-r": policies.OFULogR,
        "ada-OFU-ECOLog": policies.AdaOFUECOLog,
    }
    named = {name: make(dim=DIM, norm_bound=norm_bound) for name, make in classes.items()}
    return {"Optimistic": policies.Optimistic(cs)} | named


def final_sets(norm_bound: float, horizon: int) -> dict[str, fastcs.ConfidenceSequence]:
    """The set of each policy that plays from a confidence sequence, after its own first run."""
    env = environment(norm_bound)
    players = {name: policy for name, policy in field(norm_bound).items() if isinstance(policy, policies.Optimistic)}
    offered = np.array([env.arms_at(t) for t in range(horizon)])
    for name, result in fastcs.compare(players, env, horizon=horizon, record=True).items():
        players[name].update(offered[np.arange(horizon), result.choices[0]], result.outcomes[0])
    return {name: policy.cs for name, policy in players.items()}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("demo-output"), help="the folder for the pictures")
    parser.add_argument("--horizon", type=int, default=4000)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--long", type=int, default=10**6, help="rounds in the last run")
    options = parser.parse_args(argv)
    options.out.mkdir(parents=True, exist_ok=True)

    print("The first use compiles the engine, which takes up to a minute. Later ones load it from disk.", flush=True)
    for S in NORM_BOUNDS:  # so that no time below includes compiling
        fastcs.compare(field(S), environment(S), horizon=100)
    layout = fastcs.plot.FIGURE | {"figsize": (10, 4.2)}
    (curves, curve_axes), (sets, set_axes) = (pyplot.subplots(1, len(NORM_BOUNDS), **layout) for _ in range(2))
    for S, curve_ax, set_ax in zip(NORM_BOUNDS, curve_axes, set_axes, strict=True):
        env, title = environment(S), f"d = {DIM}, S = {S}, {ARMS} arms, {options.horizon} rounds"
        results = fastcs.compare(field(S), env, horizon=options.horizon, runs=options.runs)
        print(f"\n{title}\n{results.summary()}", flush=True)
        fastcs.plot.regret(results, ax=curve_ax, log=True).set_title(title)
        fastcs.plot.confidence_set(final_sets(S, options.horizon), truth=env.theta, ax=set_ax).set_title(title)
    for figure, name in [(curves, "regret.png"), (sets, "confidence-sets.png")]:
        figure.axes[0].get_legend().remove()  # the other panel's serves both
        figure.savefig(options.out / name)
        pyplot.close(figure)
    print(f"\nDrew {options.out / 'regret.png'} and {options.out / 'confidence-sets.png'}.")

    S = NORM_BOUNDS[0]
    print(f"\n{options.long:,} rounds of exact OFULog+, S = {S}", flush=True)
    print(fastcs.compare({"OFULog+": field(S)["OFULog+"]}, environment(S), horizon=options.long).summary())


if __name__ == "__main__":
    main()
