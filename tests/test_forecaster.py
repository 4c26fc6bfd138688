"""Users' own forecasters and regret bounds."""

import copy
import math
import pickle
import runpy

import numpy as np
import pytest
from numba import njit
from scipy import stats

import fastcs
from examples import exponential_weights, vaw
from fastcs import ConfidenceSequence, Gaussian, Logistic, Multinomial, Poisson, rules
from fastcs.rules import Forecaster
from tests.test_rules import A, feed, levels, sample, settled
from tests.test_rules_mixture import constant
from tests.twins import rules as twin


class Counter:
    """Laplace's rule of succession."""

    def __init__(self):
        self.counts = [1.0, 1.0]

    def predict(self, x):
        return self.counts[1] / sum(self.counts)

    def update(self, x, y):
        self.counts[int(y)] += 1


@njit
def chance(counts, x):
    x[0] = 99.0
    return counts[1] / (counts[0] + counts[1])


@njit
def count(counts, x, y):
    if x[0] == 99.0 or x[0] == 0.5:
        raise ZeroDivisionError
    counts[int(y)] += 1


COUNTERS = Forecaster(Counter()), Forecaster(np.ones(2), predict=chance, update=count)


def fixed(forecast):
    return Forecaster(predict=lambda model, x: forecast)


def full_loss(rule, family, X, y):
    return settled(rule, family, X, y, None, 0.0).absolute + constant(family, y)


@pytest.mark.parametrize(
    ("family", "forecast", "log_chance"),
    [
        (Logistic(), 0.3, stats.bernoulli(0.3).logpmf),
        (Multinomial(3), [0.2, 0.5, 0.3], lambda y: np.log([0.2, 0.5, 0.3])[y.astype(int)]),
        (Poisson(), 2, stats.poisson(2).logpmf),
        (Poisson(), (2, 2), stats.poisson(2).logpmf),
        (Poisson(), (2, 5), stats.nbinom(4 / 3, 2 / 5).logpmf),
        (Poisson(0.5 + 2), 2, lambda y: -twin.poisson_loss(y / 2.5, np.log(2 / 2.5))),
        (Gaussian(0.7), 0.2, stats.norm(0.2, 0.7).logpdf),
        (Gaussian(0.7), (0.2, 4), stats.norm(0.2, 2).logpdf),
        (Gaussian(), (0.2, 4), stats.norm(0.2, 2).logpdf),
    ],
)
def test_forecasts_are_scored_with_their_constants(family, forecast, log_chance):
    X, y = sample(family)
    assert full_loss(fixed(forecast), family, X, y) == pytest.approx(-log_chance(y).sum())


def test_a_negative_binomial_forecast_allows_for_dispersion():
    X, y = sample(Poisson())
    assert full_loss(fixed((6, 45)), Poisson(3), X, 3 * y) == pytest.approx(full_loss(fixed((2, 5)), Poisson(), X, y))


@pytest.mark.parametrize(("family", "forecast"), [(Logistic(), 1.0), (Multinomial(3), [0, 0, 1]), (Poisson(), 0)])
def test_a_certain_forecast_that_fails_costs_much_but_not_infinity(family, forecast):
    assert 100 < full_loss(fixed(forecast), family, np.ones((2, 1)), [0, 1]) < math.inf


@pytest.mark.parametrize(
    ("family", "forecast"),
    [
        *[(Logistic(), bad) for bad in (1.1, -0.1, math.nan, None, (0.5, 0.5), [], np.full(50, 0.5))],
        *[(Multinomial(3), bad) for bad in (0.5, [0.5, 0.5], [0.5, 0.5, 0.5], [1.5, -0.5, 0], [0.25] * 4)],
        *[(Poisson(2), bad) for bad in (-1, math.inf, (2, 3), (2, math.nan), (1, 2, 3))],
        *[(Gaussian(), bad) for bad in (0.0, (0, 0), (math.nan, 1), (0, math.inf))],
    ],
)
def test_what_is_no_distribution_is_refused(family, forecast):
    threshold = fixed(forecast).threshold(family, 1, None)
    with pytest.raises(ValueError, match="predict must return"):
        feed(threshold, np.ones((1, 1)), [1])
    assert levels(threshold, 0) == (A, A, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one"),
        ({"predict": chance, "regret": chance}, "exactly one"),
        ({"model": Counter}, "instance"),
        ({"model": chance}, "instance"),
        ({"predict": 0.5}, "predict must be a function"),
        ({"predict": Counter().predict}, "bound method"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Forecaster(**arguments)


@pytest.mark.parametrize("rule", COUNTERS, ids=["python", "njit"])
def test_sequences_do_not_share_a_model(rule):
    X, y = sample(Logistic())
    expected = math.log(61 * math.comb(60, int(y.sum())))
    assert [full_loss(rule, Logistic(), X, y) for _ in range(2)] == pytest.approx([expected, expected])


def test_later_changes_to_the_users_object_do_not_reach_the_rule():
    model = Counter()
    rule = Forecaster(model)
    model.update(None, 1)
    assert full_loss(rule, Logistic(), np.ones((1, 1)), [1]) == pytest.approx(math.log(2))
    assert model.counts == [1, 2]


def test_compiled_functions_run_without_the_interpreter(monkeypatch):
    threshold = COUNTERS[1].threshold(Logistic(), 3, None)
    monkeypatch.setattr(type(chance), "__call__", lambda *args: pytest.fail("called from Python"))
    assert levels(feed(threshold, *sample(Logistic())), 60)[0] > A


def test_an_error_in_compiled_code_changes_nothing():
    threshold = settled(COUNTERS[1], Logistic(), *sample(Logistic()))
    before = levels(threshold, 60)
    with pytest.raises(ZeroDivisionError):
        feed(threshold, np.full((1, 3), 0.5), [1])
    assert levels(threshold, 60) == before


def test_retrying_a_row_after_a_failed_update_is_no_way_to_peek():
    def update(model, x, y):
        seen, model[0] = model[0] == y, y
        if not seen:
            raise KeyError

    threshold = Forecaster([0.25], predict=lambda model, x: model[0], update=update).threshold(Logistic(), 1, None)
    with pytest.raises(KeyError):
        feed(threshold, np.ones((1, 1)), [1])
    assert levels(feed(threshold, np.ones((1, 1)), [1]), 1)[0] == pytest.approx(math.log(4) + A)


@pytest.mark.parametrize("prepare", [lambda function: function, njit], ids=["python", "njit"])
def test_a_regret_bound_sets_the_radius(prepare):
    def update(total, x, y):
        total[0] += abs(x[0]) + y

    X, y = sample(Logistic())
    rule = Forecaster(np.zeros(1), update=prepare(update), regret=prepare(lambda total, n: total[0] + n))
    assert levels(settled(rule, Logistic(), X, y), 60) == pytest.approx(
        (-math.inf, abs(X[:, 0]).sum() + y.sum() + 60 + A, 0)
    )
    with pytest.raises(ValueError, match="regret"):
        settled(Forecaster(regret=prepare(lambda model, n: math.nan)), Logistic(), X, y)


@pytest.mark.parametrize("g", [0.3, 2.0])
@pytest.mark.parametrize("seed", range(3))
def test_the_examples_keep_their_regret_bounds(g, seed):
    X, y = sample(Gaussian(1.0), 200, seed=seed)
    y = np.sign(y) if seed == 0 else y  # bounded outcomes that are no line: where VAW's bound is nearly met
    c = np.linalg.solve(X.T @ X + np.eye(3) / g**2, y @ X)  # the comparator for which the bounds are tightest
    best, log_det = -stats.norm(X @ c).logpdf(y).sum() + c @ c / (2 * g**2), twin.log_det(X, g**2)
    assert best < full_loss(vaw.rule(3, g), Gaussian(1.0), X, y) <= best + max(y**2) * log_det / 2
    weights = full_loss(exponential_weights.rule(3, g), Gaussian(1.0), X, y)
    assert weights == pytest.approx(best + log_det / 2)
    assert weights == pytest.approx(full_loss(rules.EWA(g), Gaussian(1.0), X, y))


@pytest.mark.parametrize("example", [vaw, exponential_weights])
def test_the_examples_run(example):
    assert runpy.run_path(example.__file__, run_name="__main__")["cs"].contains([1.0, -0.5, 0.0])


@pytest.mark.parametrize("rule", COUNTERS, ids=["python", "njit"])
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda cs: pickle.loads(pickle.dumps(cs))])
def test_a_copy_resumes_on_its_own(rule, clone):
    X, y = sample(Logistic())
    cs = ConfidenceSequence(Logistic(), dim=3, rule=rule)
    cs.update(X[:30], y[:30])
    for each in clone(cs), cs:
        each.update(X[30:], y[30:])
        assert each.level == pytest.approx(full_loss(rule, Logistic(), X, y) + A)


@pytest.mark.parametrize("family", [Logistic(), Gaussian(1.0)], ids=repr)
def test_an_error_stops_a_batch_at_its_row(family):
    X, y = sample(family)
    rule = Forecaster(predict=lambda model, x: 0.5 if x[0] != X[20, 0] else 1 / 0)
    broken, whole = (ConfidenceSequence(family, dim=3, rule=rule) for _ in range(2))
    with pytest.raises(ZeroDivisionError):
        broken.update(X, y)
    assert broken.n == 20
    broken.update(X[21:], y[21:])
    whole.update(np.delete(X, 20, 0), np.delete(y, 20))
    assert broken.level == whole.level and np.array_equal(broken.interval(), whole.interval())


def test_simulations_agree_between_python_and_compiled_code_and_leave_the_template_alone():
    env = fastcs.Environment(Logistic(), [1.0, -1.0], fastcs.arms.Fresh(5))
    choices = []
    for rule in (*COUNTERS, COUNTERS[0]):
        cs = ConfidenceSequence(Logistic(), dim=2, norm_bound=2.0, rule=rule)
        result = fastcs.simulate(fastcs.policies.Optimistic(cs), env, horizon=200, runs=3, workers=2, record=True)
        choices.append(result.choices)
        assert (cs.n, cs.level) == (0, pytest.approx(A))
    assert np.array_equal(choices[0], choices[1]) and np.array_equal(choices[0], choices[2])


@pytest.mark.parametrize("rule", COUNTERS, ids=["python", "njit"])
def test_save_refuses_a_plug_in(rule, tmp_path):
    with pytest.raises((TypeError, ValueError), match="pickle"):
        ConfidenceSequence(Logistic(), dim=2, rule=rule).save(tmp_path / "cs.npz")
    assert not list(tmp_path.iterdir())
