"""The default policy beside other packages' bandits, on the same arms and outcomes: d = 5, 20 arms a round."""

import numpy as np
import pytest
from scipy import special

import fastcs
from bench import peers, problems
from bench.timing import duration, figure, seconds

DIM = 5
pytestmark = pytest.mark.parametrize("horizon", [10_000, 100_000], ids=["short", "long"])  # our early rounds cost more


class Contest:
    def __init__(self, family, rounds):
        rng = np.random.default_rng(0)
        self.A = problems.uniform(rng, rounds, problems.ARMS, DIM)
        self.Y, z = problems.outcomes(family, self.A, rng), self.A @ problems.truth(family, DIM)
        means = special.expit(z) if family == fastcs.Logistic() else z
        self.gaps = means.max(1, keepdims=True) - means

    def score(self, loop, timer=seconds):
        """The time of a loop, and its description."""
        played = []
        spent = timer(lambda: played.append(loop()), 1 if len(self.A) > 10_000 else 2)
        regret = self.gaps[np.arange(len(self.A)), played[0]].sum()
        return spent, f"{duration(spent / len(self.A))} a round, regret {figure(regret)}"

    def ours(self, name):
        rounds = list(zip(self.A, self.Y.tolist(), strict=True))

        def loop(rounds=rounds):
            policy, choices = problems.policy(name, DIM), []
            for arms, y in rounds:
                choices.append(i := policy.select(arms))
                policy.update(arms[i], y[i])
            return choices

        loop(rounds[:1000])
        return loop


def test_peers_logistic(case, horizon):
    contest = Contest(fastcs.Logistic(), rounds := case.size(horizon))
    ours, detail = contest.score(contest.ours("default"), case.time)
    wabbit, bayes = (
        contest.score(peer(contest.A, contest.Y)) for peer in (peers.vowpal_wabbit, peers.bayesian_bandits)
    )
    theirs, rivals = min(wabbit[0], bayes[0]), f"vowpalwabbit {wabbit[1]}; bayesianbandits {bayes[1]}"
    case.report(f"Python loop, logistic, {rounds:,} rounds", theirs / ours, "x faster", f"{detail}; {rivals}", least=25)

    policy, results = problems.policy("default", DIM), []
    environment = problems.environment(policy.family, DIM, fastcs.arms.Given(contest.A))
    ours = seconds(lambda: results.append(fastcs.simulate(policy, environment, horizon=rounds, workers=1)), 5)
    detail = f"{duration(ours / rounds)} a round, regret {figure(results[0].mean[-1])} under its own noise"
    case.report(
        f"simulate, logistic, {rounds:,} rounds", theirs / ours, "x faster", f"{detail}; the same peers", least=70
    )


def test_peers_linear(case, horizon):
    contest = Contest(fastcs.Gaussian(1.0), rounds := case.size(horizon))
    theirs, rival = contest.score(peers.contextual_bandits(contest.A, contest.Y))
    for name, timer in (("default-gaussian", case.time), ("OFUL", seconds)):
        ours, detail = contest.score(contest.ours(name), timer)
        case.report(
            f"Python loop, {name}, {rounds:,} rounds",
            theirs / ours,
            "x faster",
            f"{detail}; contextualbandits {rival}",
            least=12,
        )
