"""The command's flags."""

import argparse
import contextlib
from pathlib import Path
from typing import Any

from fastcs import arms
from fastcs.cli.field import POLICIES
from fastcs.cli.problem import FAMILIES

_INFINITE = {"ball": arms.Ball(), "sphere": arms.Sphere()}


def parser(version: str) -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="fastcs", description="Simulate bandits over generalised linear models.")
    top.add_argument("--version", action="version", version=f"fastcs {version}")
    commands = top.add_subparsers(dest="command", required=True)
    for command, summary, usual, on_a_table, runs in (
        ("simulate", "play one policy", "OFULog+", "BayesUCB", 1),
        (
            "compare",
            "play several policies on the same arms and noise",
            "Guarded Optimistic OFULog+ OFUGLB Thompson",
            "BayesUCB Thompson Greedy",
            10,
        ),
    ):
        sub = commands.add_parser(command, help=summary, description=summary.capitalize() + ".")
        sub.set_defaults(usual=usual.split(), usual_on_a_table=on_a_table.split())
        default = f"{usual}; outside the logistic family, Optimistic replaces OFULog+; with --table, {on_a_table}"
        _policy_flags(sub, {"nargs": "+", "action": "extend"} if command == "compare" else {"nargs": 1}, default)
        _environment_flags(sub)
        _study_flags(sub, runs)
    commands.add_parser("compile", help="fill the compile cache for every family, rule and policy")
    return top


def _policy_flags(sub: argparse.ArgumentParser, several: dict[str, Any], default: str) -> None:
    add = sub.add_argument_group("policy", "Lists of values make a grid: every combination is played.").add_argument
    add("--policy", **several, type=_policy, metavar="NAME", help=f"{', '.join(POLICIES)} (default: {default})")
    add("--norm-bound", type=float, nargs="+", metavar="S", help="the bound on |theta| (default: 5)")
    add("--delta", type=float, nargs="+", help="the chance that a set ever misses theta (default: 0.05)")
    add("--radius-scale", type=float, nargs="+", metavar="C", help="multiplies the radius (default: 1)")
    other = "any other argument, for the policies that take it, as in --set tol 1e-3 1e-6"
    add("--set", nargs="+", action="append", default=[], metavar=("NAME", "VALUE"), help=other)


def _environment_flags(sub: argparse.ArgumentParser) -> None:
    add = sub.add_argument_group("environment").add_argument
    add("--family", type=str.lower, choices=FAMILIES, help="(default: that of the policies, or else logistic)")
    add("--dim", type=_whole, help="numbers in an arm (default: 2)")
    add("--arms", type=_arms, metavar="K", help="fresh arms a round, or ball or sphere (default: 20)")
    add("--fixed", action="store_true", help="draw the K arms once, and offer them in every round")
    add("--random-arms", action="store_true", help="as --fixed, but draw the K arms anew for each run")
    add("--random-theta", action="store_true", help="draw theta's direction anew for each run")
    add("--theta-norm", type=float, metavar="NORM", help="|theta| (default: the larger of S - 1 and S/2)")
    add("--sigma", type=float, help="of Gaussian noise, or that a linear policy assumes (default: 1)")
    add("--classes", type=_whole, help="of a multinomial outcome (default: 4)")
    add("--rewards", type=float, nargs="+", metavar="R", help="one for each class (default: even, from 0 to 1)")
    add("--batch", type=_whole, default=1, help="rounds between deliveries of outcomes (default: 1)")
    add("--delay", type=_whole, default=0, help="rounds for which an outcome is held back (default: 0)")
    add = sub.add_argument_group("a classification table as the environment").add_argument
    add("--table", type=Path, metavar="FILE", help="a CSV file in UTF-8, whose first line names the columns")
    add("--label", metavar="COLUMN", help="the column to predict; the others must hold numbers")
    add("--drop", nargs="+", action="extend", metavar="COLUMN", help="columns to leave out")
    add("--separator", metavar="CHARACTER", help="between the fields, or the word tab (default: a comma)")
    add("--shared-model", action="store_true", help="one model of all labels, even for a policy that PerAction takes")


def _study_flags(sub: argparse.ArgumentParser, runs: int) -> None:
    add = sub.add_argument_group("study").add_argument
    add("--horizon", type=_whole, help="rounds in a run, such as 1e6 (default: 10000, or the table's rows)")
    add("--runs", type=_whole, default=runs, help=f"(default: {runs})")
    add("--seed", type=_whole, default=0, help="(default: 0)")
    add("--workers", type=_whole, help="threads (default: all cores)")
    add("--scheduler", metavar="ADDRESS", help="play the runs on this Dask cluster")
    add("--checkpoint", metavar="DIR", help="keep progress here, and resume from it")
    add = sub.add_argument_group("output").add_argument
    add("--out", type=Path, metavar="FILE", help="write the table of results as CSV")
    add("--per", choices=("snapshot", "run", "policy"), default="snapshot", help="a row of --out (default: snapshot)")
    add("--plot", type=Path, metavar="FILE", help="draw the regret curves, as .png, .pdf or .svg")
    add("--plot-time", type=Path, metavar="FILE", help="draw each policy's regret against its time a run")
    add("--save", type=Path, metavar="FILE", help="write the results for fastcs.load")


def _policy(text: str) -> str:
    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower().replace("+", "plus")))

    names = {plain(name): name for name in POLICIES} | {"default": "Optimistic"}
    if plain(text) not in names:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(POLICIES)}")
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
