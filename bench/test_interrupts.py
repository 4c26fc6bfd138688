"""How long Ctrl-C would wait in calls that take from seconds to hours."""

import contextlib
import time

import numpy as np
import pytest

import fastcs
from bench import problems
from fastcs import ConfidenceSequence, Gaussian, Logistic, Multinomial, arms, jit, kernels, policies
from fastcs._numba import interrupts

WATCHED = 5.0  # seconds of each call


def table(rows, dim):
    rng = np.random.default_rng(0)
    return problems.uniform(rng, 1, rows, dim)[0], rng.integers(2, size=rows).astype(float)


def sequence(family, rows, dim, norm_bound=None):
    cs = ConfidenceSequence(family, dim=dim, norm_bound=norm_bound)
    cs.update(*table(rows, dim))
    return cs


def select(size):
    policy, offered = policies.Optimistic(sequence(Logistic(), size(3000), size(200), 5.0)), table(1000, size(200))[0]
    return lambda: policy.select(offered)


def summary(size):
    return sequence(Logistic(), size(10**6), size(40)).summary


def separated(size):
    return sequence(Logistic(), size(400), size(600)).interval


def classes(size):
    return sequence(Multinomial(size(30)), size(1000), 10, 5.0).interval


def factorisation(size):
    """More rows than half the columns, so that the problem keeps all its dimensions."""
    cs = ConfidenceSequence(Logistic(), dim=size(4096), norm_bound=5.0, rule=fastcs.rules.OFUGLB())
    cs.update(*table(size(2100), size(4096)))
    return cs.interval


def cut_ellipsoid(size):
    return sequence(Gaussian(1.0), size(200), size(2000), 5.0).interval


def track(size):
    cs, (X, y) = ConfidenceSequence(Logistic(), dim=size(300)), table(size(10**5), size(300))
    return lambda: cs.track(X, y, every=len(X))


def compiled_update(size):
    handle, rows = jit.handle(ConfidenceSequence(Gaussian(), dim=size(300))), table(size(10**5), size(300))
    return lambda: jit.update(handle, *rows)


def mle(size):
    work, rows = kernels.Workspace(Logistic(), dim=size(500)), table(size(10**5), size(500))
    return lambda: kernels.mle(work, *rows)


def simulate(size):
    environment = fastcs.Environment(Logistic(), np.full(size(200), 0.1), arms.Fresh(20))
    policy = policies.Optimistic(ConfidenceSequence(Logistic(), dim=size(200)))
    return lambda: fastcs.simulate(policy, environment, horizon=size(10**5), batch=size(1000))


CALLS = [select, summary, separated, classes, factorisation, cut_ellipsoid, track, compiled_update, mle, simulate]


def longest_wait(call, seconds):
    """The most CPU time between two of compiled code's checks for signals, in a call's first seconds."""
    times = [time.process_time()]

    def check():
        times.append(time.process_time())
        if times[-1] - times[0] > seconds:
            raise KeyboardInterrupt

    interrupts.HOOK.value = check
    try:
        with contextlib.suppress(KeyboardInterrupt):
            call()
    finally:
        interrupts.HOOK.value = interrupts.check
    return np.diff([*times, time.process_time()]).max(), len(times) - 1


@pytest.mark.filterwarnings("ignore::fastcs.ModelWarning")
@pytest.mark.parametrize("make", CALLS)
def test_the_wait_for_ctrl_c(case, make):
    make(lambda full: min(full, 3))()  # compiles
    call = make(lambda full: max(3, round(full * case.scale)))
    wait, checks = case.run(lambda: longest_wait(call, WATCHED * case.patience))
    case.report(f"wait for Ctrl-C, {make.__name__.replace('_', ' ')}", wait, "s", f"longest of {checks + 1}", most=2)
