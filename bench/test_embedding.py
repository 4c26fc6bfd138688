"""A user's @njit loop against `simulate`, on the same listed arms."""

import numpy as np
import pytest

import fastcs
from bench import loops, problems
from bench.timing import duration, seconds
from fastcs import jit


@pytest.mark.parametrize("name", ["default", "OFULogPlus", "OFUL"])
def test_njit_loop(case, name):
    """The user's outcomes are drawn in advance, while `simulate` draws its own and keeps the regret."""
    rng, policy, horizon = np.random.default_rng(0), problems.policy(name, 5), case.size(300_000)
    A = problems.uniform(rng, horizon, problems.ARMS, 5)
    Y, environment = (
        problems.outcomes(policy.family, A, rng),
        problems.environment(policy.family, 5, fastcs.arms.Given(A)),
    )

    def play():
        loops.play(jit.handle(problems.policy(name, 5)), A, Y)

    play()
    user, ours = case.time(play), seconds(lambda: fastcs.simulate(policy, environment, horizon=horizon, workers=1), 3)
    detail = f"{duration(user / horizon)} a round against {duration(ours / horizon)}, over {horizon:,}"
    case.report(f"@njit loop against simulate, {name}", user / ours, "x", detail, most=1.2)
