"""The `fastcs` command."""

import argparse
import contextlib
import inspect
import math
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor
from pathlib import Path
from typing import Any

import numpy as np

import fastcs
from fastcs import _checks, _outputs, arms, policies
from fastcs._io.errors import reason
from fastcs.families import Family
from fastcs.policies.base import Policy

_FAMILIES: dict[str, Callable[[argparse.Namespace], Family]] = {
    "logistic": lambda options: fastcs.Logistic(),
    "poisson": lambda options: fastcs.Poisson(),
    "gaussian": lambda options: fastcs.Gaussian(1.0 if options.sigma is None else options.sigma),
    "multinomial": lambda options: fastcs.Multinomial(
        len(options.rewards or range(4)) if options.classes is None else options.classes
    ),
}
_INFINITE = {"ball": arms.Ball(), "sphere": arms.Sphere()}


def _optimistic(*, family: Family, dim: int, norm_bound: float, delta: float, rewards: Any = None) -> Policy:
    cs = fastcs.ConfidenceSequence(family, dim=dim, norm_bound=norm_bound, delta=delta)
    return policies.Optimistic(cs, rewards=rewards)


_POLICIES: dict[str, Callable[..., Policy]] = {"Optimistic": _optimistic} | {
    cls.__name__.replace("Plus", "+"): cls for cls in policies.NAMED
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        if options.command == "compile":
            fastcs.precompile(progress=sys.stderr.isatty())
            return 0
        failures, status = _study(options), 1
    except (MemoryError, BrokenExecutor) as error:
        failures, status = [reason(error)], 1
    except (ValueError, TypeError, OSError, ImportError) as error:
        failures, status = [reason(error)], 2
    except KeyboardInterrupt:
        resume = "; the same command resumes it" if getattr(options, "checkpoint", None) else ""
        print(f"fastcs {options.command}: interrupted{resume}", file=sys.stderr)
        return 130
    for failure in failures:
        print(f"fastcs {options.command}: error: {failure}", file=sys.stderr)
    return status if failures else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fastcs", description="Simulate bandits over generalised linear models.")
    parser.add_argument("--version", action="version", version=f"fastcs {fastcs.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for command, summary, default, runs in (
        ("simulate", "play one policy", "OFULog+", 1),
        (
            "compare",
            "play several policies on the same arms and noise",
            "Guarded Optimistic OFULog+ OFUGLB Thompson",
            10,
        ),
    ):
        sub = commands.add_parser(command, help=summary, description=summary.capitalize() + ".")
        several: dict[str, Any] = {"nargs": "+", "action": "extend"} if command == "compare" else {"nargs": 1}
        add = sub.add_argument_group("policy").add_argument
        usual = f"(default: {default}; outside the logistic family, Optimistic replaces OFULog+)"
        add("--policy", **several, type=_policy, metavar="NAME", help=f"{', '.join(_POLICIES)} {usual}")
        add("--norm-bound", type=float, default=5.0, metavar="S", help="the bound on |theta| (default: 5)")
        add("--delta", type=float, default=0.05, help="the chance that a set ever misses theta (default: 0.05)")
        add = sub.add_argument_group("environment").add_argument
        add("--family", type=str.lower, choices=_FAMILIES, help="(default: that of the policies, or else logistic)")
        add("--dim", type=_whole, default=2, help="numbers in an arm (default: 2)")
        add("--arms", type=_arms, default=20, metavar="K", help="fresh arms a round, or ball or sphere (default: 20)")
        add("--fixed", action="store_true", help="draw the K arms once, and offer them in every round")
        add("--theta-norm", type=float, metavar="NORM", help="|theta| (default: the larger of S - 1 and S/2)")
        add("--sigma", type=float, help="of Gaussian noise, or that a linear policy assumes (default: 1)")
        add("--classes", type=_whole, help="of a multinomial outcome (default: 4)")
        add("--rewards", type=float, nargs="+", metavar="R", help="one for each class (default: even, from 0 to 1)")
        add("--batch", type=_whole, default=1, help="rounds between deliveries of outcomes (default: 1)")
        add("--delay", type=_whole, default=0, help="rounds for which an outcome is held back (default: 0)")
        add = sub.add_argument_group("study").add_argument
        add("--horizon", type=_whole, default=10_000, help="rounds in a run, such as 1e6 (default: 10000)")
        add("--runs", type=_whole, default=runs, help=f"(default: {runs})")
        add("--seed", type=_whole, default=0, help="(default: 0)")
        add("--workers", type=_whole, help="threads (default: all cores)")
        add("--scheduler", metavar="ADDRESS", help="play the runs on this Dask cluster")
        add("--checkpoint", metavar="DIR", help="keep progress here, and resume from it")
        add = sub.add_argument_group("output").add_argument
        add("--out", type=Path, metavar="FILE", help="write regret and radius at each checkpoint as CSV")
        add("--plot", type=Path, metavar="FILE", help="draw the regret curves, as .png, .pdf or .svg")
        add("--save", type=Path, metavar="FILE", help="write the results for fastcs.load")
        sub.set_defaults(usual=default.split())
    commands.add_parser("compile", help="fill the compile cache for every family, rule and policy")
    return parser


def _policy(text: str) -> str:
    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower().replace("+", "plus")))

    names = {plain(name): name for name in _POLICIES} | {"default": "Optimistic"}
    if plain(text) not in names:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(_POLICIES)}")
    return names[plain(text)]


def _whole(text: str) -> int:
    with contextlib.suppress(ValueError):
        return int(text)
    with contextlib.suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")


def _arms(text: str) -> int | arms.ArmSet:
    with contextlib.suppress(argparse.ArgumentTypeError):
        return _INFINITE.get(text.lower()) or _whole(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, ball or sphere")


def _study(options: argparse.Namespace) -> list[str]:
    """Play the study and write it. Returns what to say of the forms that could not be written."""
    _outputs.check(options)
    environment, field = _problem(options)
    shared = {name: getattr(options, name) for name in ("horizon", "runs", "seed", "batch", "delay", "workers")}
    with contextlib.ExitStack() as stack:
        executor = options.scheduler and _cluster(options.scheduler, stack)
        results = fastcs.compare(
            field, environment, executor=executor, checkpoint=options.checkpoint, progress=sys.stderr.isatty(), **shared
        )
        return _outputs.write(results, options)  # before leaving the cluster, which may fail


def _problem(options: argparse.Namespace) -> tuple[fastcs.Environment, dict[str, Policy]]:
    family = _family(options)
    environment = _environment(_FAMILIES[family](options), options)
    names = options.policy or [name for name in options.usual if _made_for(name) in (None, family)] or ["Optimistic"]
    return environment, {name: _build(name, environment, options) for name in names}


def _family(options: argparse.Namespace) -> str:
    """The family that the flags ask for, or else the one that the policies are made for."""
    asked = options.family or (None if options.sigma is None else "gaussian")
    if options.classes is not None or options.rewards:
        if asked not in (None, "multinomial"):
            raise ValueError(f"--classes and --rewards are for the multinomial family, not the {asked}")
        return "multinomial"
    made = {name: family for name in options.policy or () if (family := _made_for(name))}
    if not asked and len(set(made.values())) > 1:
        found = ", ".join(f"{name} is {family}" for name, family in made.items())
        raise ValueError(f"the policies are for different families ({found}): choose one with --family")
    return asked or next(iter(made.values()), "logistic")


def _made_for(name: str) -> str | None:
    """A policy's one family, or None if it serves them all."""
    taken = inspect.signature(_POLICIES[name]).parameters
    if "family" in taken:
        return "multinomial" if taken["family"].default is None else None
    return "gaussian" if "sigma" in taken else "logistic"


def _environment(family: Family, options: argparse.Namespace) -> fastcs.Environment:
    """With one logit, theta points along (1, ..., 1). Several logits get directions drawn once and for all."""
    dim, bound = _checks.dimension(options.dim, family.logits), _checks.number("--norm-bound", options.norm_bound)
    norm = max(bound - 1, bound / 2) if options.theta_norm is None else options.theta_norm
    theta, rewards = np.ones(dim), None
    if family.offers("rewards"):
        theta = np.random.default_rng(0).standard_normal(family.shape(dim))
        rewards = options.rewards or np.linspace(0, 1, family.logits + 1)
    if not 0 <= norm < math.inf:
        raise ValueError(f"--theta-norm must be finite and at least 0, not {norm}")
    theta *= norm / np.linalg.norm(theta)
    arm_set = options.arms
    if isinstance(arm_set, int):
        arm_set = arms.Fresh(_checks.count("--arms", arm_set))
    elif options.fixed:
        raise ValueError("--fixed needs a number of --arms, not the ball or the sphere")
    if options.fixed:
        arm_set = arms.Fixed(fastcs.Environment(family, theta, arm_set, rewards=rewards).arms_at(0, seed=options.seed))
    return fastcs.Environment(family, theta, arm_set, rewards=rewards)


def _build(name: str, environment: fastcs.Environment, options: argparse.Namespace) -> Policy:
    """Make a policy from those of the settings that it takes."""
    family, rewards = environment.family, environment.rewards
    settings = dict(vars(family), family=family, dim=environment.dim, rewards=rewards, horizon=options.horizon)
    settings |= dict(norm_bound=options.norm_bound, delta=options.delta)
    if options.sigma is not None:
        settings["sigma"] = options.sigma
    taken = inspect.signature(_POLICIES[name]).parameters
    return _POLICIES[name](**{key: value for key, value in settings.items() if key in taken})


def _cluster(address: str, stack: contextlib.ExitStack) -> Executor:
    from distributed import Client

    return stack.enter_context(Client(address, set_as_default=False)).get_executor(pure=False)
