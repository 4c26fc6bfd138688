"""A family, a rule and a policy from outside the package: the three files of docs/extending.md."""

import ast
import copy
import inspect
import math
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numba import njit
from scipy import optimize, stats

import fastcs
from examples import epsilon_greedy, geometric, hedge
from examples.epsilon_greedy import EpsilonGreedy
from examples.geometric import Geometric, GeometricLoss
from examples.hedge import Hedge
from fastcs import ConfidenceSequence, Environment, arms, jit, policies, rules
from fastcs.components import Loss, ScalarLoss, State, check_loss, method
from fastcs.families import Family
from fastcs.policies.custom import adapt
from fastcs.simulation.fingerprint import fingerprint
from tests.plugins import jitted_leader

THETA = np.array([1.0, -0.5])
ENV = Environment(Geometric(), THETA, arms.Fresh(10))


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 2))
    return X, rng.geometric(1 / (1 + np.exp(X @ THETA))) - 1


def fitted(X, y, family=Geometric(), **options):  # noqa: B008
    cs = ConfidenceSequence(family, dim=X.shape[1], **options)
    cs.update(X, y)
    return cs


def twin_loss(theta, X, y):
    return -stats.geom.logpmf(y + 1, 1 / (1 + np.exp(X @ theta))).sum()


def twin_support(x, X, y, level, S=None):
    inside = [lambda theta: level - twin_loss(theta, X, y), *([lambda theta: S**2 - theta @ theta] if S else [])]
    constraints = [{"type": "ineq", "fun": slack} for slack in inside]
    found = optimize.minimize(lambda theta: -x @ theta, THETA, constraints=constraints, jac="3-point", tol=1e-11)
    assert min(slack(found.x) for slack in inside) > -1e-8
    return -found.fun


def optimist(**options):
    return policies.Optimistic(ConfidenceSequence(Geometric(), dim=2, **options))


@pytest.mark.parametrize("module", [geometric, hedge, epsilon_greedy])
def test_the_files_use_only_public_names(module):
    nodes = list(ast.walk(ast.parse(inspect.getsource(module))))
    names = [getattr(node, field, None) or "" for node in nodes for field in ("module", "name", "attr")]
    assert {part for name in names for part in name.split(".") if part.startswith("_")} <= {"__init__"}


@pytest.mark.parametrize(("n", "S"), [(30, None), (30, 1.5), (700, None), (700, 3)])
def test_the_new_familys_bounds_are_its_twins(n, S):
    X, y = sample(n)
    cs = fitted(X, y, norm_bound=S)
    assert cs.loss(THETA) == pytest.approx(twin_loss(THETA, X, y), rel=1e-12)
    for x in np.array([[1, 0], [0, -1], [-0.6, 0.8]]):
        assert -1e-8 <= cs.interval(x)[1] - twin_support(x, X, y, cs.level, S) <= 1e-5


def test_its_unbounded_directions_are_found():
    low, high = fitted(np.eye(2)[[0, 0, 1, 1]], [0, 0, 3, 1]).interval()
    assert low[0] == -np.inf and np.isfinite([low[1], *high]).all()


def test_it_gets_no_taylor_model():
    def models(family):
        cs = fitted(sample(300)[0], np.arange(300) % 2, family)
        states = [*cs._region.parts().values(), *policies.Optimistic(cs)._agent.parts().values()]
        return [state for state in states if type(state).__name__.startswith("Taylor")]

    assert models(fastcs.Logistic()) and not models(Geometric())


@pytest.mark.parametrize("scale", [None, 0.3])
def test_the_generic_forecast_is_a_distribution(scale):
    X, y = sample(40)
    cs = fitted(X, y, norm_bound=scale and 2 * scale)

    def forecast_loss(outcomes):
        after = copy.deepcopy(cs)
        after.update(np.tile([0.2, 0.5], (len(outcomes), 1)), outcomes)
        after._stream.threshold.settle(after.n, 0.0)
        return after._stream.threshold.absolute

    before = forecast_loss([])
    assert 1 - 1e-6 < sum(math.exp(before - forecast_loss([count])) for count in range(60)) <= 1 + 1e-12


@pytest.mark.parametrize("options", [{}, {"norm_bound": 3, "rule": Hedge()}])
def test_its_sets_cover_in_every_round(options):
    covered = fastcs.simulate(optimist(delta=0.2, **options), ENV, horizon=100, runs=100).covered
    assert np.sum(~covered) <= stats.binom.ppf(0.99, 100, 0.2)


def test_its_sampler_is_geometric():
    sampler, u = Geometric().sampler(), (np.arange(2000) + 0.5) / 2000
    draws = [sampler.draw(np.array([1.0]), 1 - chance, 0.5) for chance in u]
    assert np.array_equal(draws, stats.geom.ppf(u, 1 / (1 + math.e)) - 1)


def test_optimism_plays_the_arm_with_the_highest_bound():
    policy, rng = optimist(norm_bound=3), np.random.default_rng(0)
    for _ in range(200):
        offered = rng.uniform(-1, 1, (5, 2))
        choice, high = policy.select(offered), policy.cs.interval(offered)[1]
        assert high[choice] >= high.max() - 1e-5
        policy.update(offered[choice], rng.geometric(1 / (1 + np.exp(offered[choice] @ THETA))) - 1)


def test_a_users_forecast_is_a_linear_predictor():
    X, y = sample(50)
    cs = fitted(X, y, rule=rules.Forecaster(predict=lambda model, x: x @ [0.2, 0.1]))
    assert cs.level == pytest.approx(twin_loss([0.2, 0.1], X, y) + math.log(20))
    with pytest.raises(ValueError, match="must return the linear predictor"):
        fitted(X, y, rule=rules.Forecaster(predict=lambda model, x: x))


@pytest.mark.parametrize("family", [Geometric(), fastcs.Gaussian(3.0)])
def test_the_new_rule_averages_two_forecasters(family):
    X, y = sample(200)
    levels = np.array([fitted(X, y, family, norm_bound=2 * scale).level for scale in (1, 5)])
    assert fitted(X, y, family, rule=Hedge(1, 5)).level == pytest.approx(math.log(2) - np.logaddexp(*-levels))


@dataclass(frozen=True)
class Bare(Family):
    logits: int = 1
    outcomes = (0.0, 1.0, True)

    def loss(self):
        return Loss(1.0, self.logits)


def test_what_a_family_does_not_offer_is_refused():
    for rule in (rules.EWA(), rules.OFUGLB(), rules.R2CS(), rules.OFUL()):
        with pytest.raises(ValueError, match=r"does not apply to Geometric\(\); these do: Mixture, Forecaster"):
            ConfidenceSequence(Geometric(), dim=2, norm_bound=1, rule=rule)
    with pytest.raises(ValueError, match="Mixture does not apply"):
        ConfidenceSequence(Bare(2), dim=2)
    with pytest.raises(ValueError, match="cannot be ranked"):
        policies.Greedy(dim=2, norm_bound=1, family=Bare(2))
    with pytest.raises(ValueError, match="must define sampler"):
        Environment(Bare(), THETA, arms.Fresh(2))


class Faulty(ScalarLoss):
    base: GeometricLoss
    fault: int

    @method
    def at(self, z: float, y: float) -> tuple[float, float, float]:
        a, b, c = self.base.at(z, y)
        if self.fault == 0:
            return math.exp(z), math.exp(z), math.exp(z)
        if self.fault == 5:
            d, e, f = self.base.at(z - 6, y)
            return a + d, b + e, c + f
        return a - (self.fault == 1), b + (self.fault == 2), c * (1 + (self.fault == 3))


@pytest.mark.parametrize("claim", [*enumerate(["finite", "negative", "first", "second", "spread", "never rises"])])
def test_the_check_names_a_faulty_loss(claim):
    loss = Faulty(0.5 if claim[1] == "spread" else 1.0)
    loss.base, loss.fault = Geometric().loss(), claim[0]
    with pytest.raises(ValueError, match=claim[1]):
        check_loss(loss, [0, 3])


@pytest.mark.parametrize("family", [fastcs.Logistic(), fastcs.Poisson(2), fastcs.Gaussian(3), fastcs.Multinomial(2)])
def test_the_built_in_losses_pass_the_check(family):
    assert check_loss(family.loss(), [0, 1]) is None


def field():
    return {"new": EpsilonGreedy(Geometric(), 2, 0.5), "optimist": optimist(norm_bound=3, rule=Hedge())}


def test_each_run_has_its_own_copy_and_seed():
    templates = field() | {"Thompson": policies.Thompson(dim=2, norm_bound=3, family=Geometric())}
    one, two = (fastcs.compare(templates, ENV, horizon=200, runs=3, workers=k, record=True) for k in (1, 2))
    assert all(np.array_equal(one[name].choices, two[name].choices) and not templates[name].n for name in templates)
    choices = fastcs.simulate(EpsilonGreedy(Geometric(), 2, 1.0), ENV, horizon=50, runs=2, record=True).choices
    assert not np.array_equal(*choices)


def test_a_study_resumes_from_its_checkpoint(tmp_path):
    first, again = (fastcs.compare(field(), ENV, horizon=50, runs=2, checkpoint=tmp_path) for _ in range(2))
    assert all(np.array_equal(first[name].mean, again[name].mean) for name in first)


@njit
def choices_after(handle, X, y):
    jit.update(handle, X, y)
    return [jit.select(handle, X[i : i + 5]) for i in range(20)]


@pytest.mark.parametrize("name", ["new", "optimist"])
def test_a_pickle_goes_on_in_compiled_code_as_its_original_does(name):
    policy, (X, y) = field()[name], sample(100)
    policy.update(X[:70], y[:70])
    policy.select(X)
    twin = pickle.loads(pickle.dumps(policy))
    policy.update(X[70:], y[70:])
    assert choices_after(jit.handle(twin), X[70:], y[70:]) == [policy.select(X[i : i + 5]) for i in range(70, 90)]
    assert twin.n == 100


def test_a_checkpoint_reads_compiled_code_alike_before_and_after_its_first_use():
    def constant(value):
        class Constant(ScalarLoss):
            @method
            def constant(self, y: float, weight: float) -> float:
                return value

        return Constant

    before = fingerprint({"loss": (cls := constant(1.0))})
    assert cls(1.0).constant(0.0, 1.0) == 1
    assert before == fingerprint({"loss": cls}) == fingerprint({"loss": constant(1.0)})
    assert before != fingerprint({"loss": constant(2.0)})


def test_a_jitted_policys_state_has_five_levels():
    assert type(adapt("policy", jitted_leader(2), fastcs.Logistic(), 2)._agent).__mro__.index(State) < 5
