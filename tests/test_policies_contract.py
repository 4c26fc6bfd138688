"""What every policy promises. A policy joins by being exported, for each family that it accepts."""

import contextlib
import copy
import inspect
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core import event

import fastcs
from fastcs import arms, policies
from fastcs.policies._parts.fits import Schedule, unmark
from fastcs.simulation.environment import Seeds
from tests.test_awkward import FORMS, WRONG_OUTCOMES

pytestmark = pytest.mark.filterwarnings("error")

CLASSES = [
    cls
    for cls in (getattr(policies, name) for name in policies.__all__)
    if isinstance(cls, type) and issubclass(cls, policies.Policy) and cls not in (policies.Policy, policies.PerAction)
]
FAMILIES = fastcs.Logistic(), fastcs.Poisson(), fastcs.Gaussian(1.0), fastcs.Multinomial(3)
LAPLACE = policies.BayesUCB, policies.Thompson, policies.Greedy
WITHOUT_A_SET = *LAPLACE, policies.EVILL, policies.SquareCB, policies.Uniform
FINITE_ONLY = policies.GLMUCB, policies.LogUCB1, policies.RSGLinCB, policies.SquareCB
FEWER_FAMILIES = dict.fromkeys([policies.EMK, policies.GLBOMD, policies.EVILL], FAMILIES[:3])
FEWER_FAMILIES |= dict.fromkeys([policies.GLOC, policies.SquareCB], FAMILIES[:3:2])
REWARDS = [0.0, 0.5, 1.0]


def takes(cls, name):
    return name in inspect.signature(cls).parameters


def families(cls):
    """Those of a policy whose `family` has a default, or that takes a sequence; otherwise its one family."""
    if takes(cls, "cs") or (takes(cls, "family") and inspect.signature(cls).parameters["family"].default):
        return FEWER_FAMILIES.get(cls, FAMILIES)
    return FAMILIES[3:] if takes(cls, "rewards") else FAMILIES[2:3] if takes(cls, "sigma") else FAMILIES[:1]


class Case:
    def __init__(self, cls, family):
        self.cls, self.family, self.rewards = cls, family, REWARDS if family.logits > 1 else None

    def __repr__(self):
        return f"{self.cls.__name__}-{type(self.family).__name__}"

    def build(self, **changes):
        settings = dict(dim=3, norm_bound=3.0, delta=0.05, family=self.family, rewards=self.rewards) | changes
        if takes(self.cls, "cs"):
            settings["cs"] = fastcs.ConfidenceSequence(
                settings["family"], **{name: settings[name] for name in ("dim", "norm_bound", "delta")}
            )
        return self.cls(**{name: value for name, value in settings.items() if takes(self.cls, name)})

    def keen(self):
        """With a radius small enough for its choices to depend on the outcomes within a short run."""
        ridge = dict(ridge=3.0) if self.cls is policies.GLBOMD else {}  # that of its theorem holds the estimate at 0
        return self.build(radius_scale=0.01 if self.cls not in WITHOUT_A_SET else 1.0, **ridge)

    def environment(self, offered=None, theta=(0.6, -1.2, 1.5)):
        theta = np.array(theta) if self.rewards is None else np.outer([0.3, 0.9], theta)
        return fastcs.Environment(self.family, theta, offered or arms.Fresh(5), rewards=self.rewards)

    def play(self, policy, start, stop):
        """The choices in a range of rounds, whose arms and noise depend on the round alone."""
        env, choices = self.environment(), []
        sampler = self.family.sampler(env.rewards)
        for t in range(start, stop):
            rng = np.random.default_rng(t)
            offered = rng.uniform(-0.57, 0.57, (5, 3))
            choices.append(policy.select(offered))
            x = offered[choices[-1]]
            policy.update(x, sampler.draw(np.atleast_1d(env.theta @ x), *rng.random(2)))
        return choices

    def rows(self, count):
        env = self.environment()
        result = fastcs.simulate(policies.Uniform(dim=3, family=self.family), env, horizon=count, record=True)
        return np.array([env.arms_at(t)[i] for t, i in enumerate(result.choices[0])]), result.outcomes[0]


CASES = [Case(cls, family) for cls in CLASSES for family in families(cls)]


@pytest.fixture(params=CASES, ids=repr)
def case(request):
    return request.param


def test_all_but_optimistic_are_named():
    assert set(CLASSES) == {policies.Optimistic, *policies.NAMED}


@pytest.mark.parametrize("cls", CLASSES)
def test_the_table_in_the_docs_says_whether_it_is_proven(cls):
    lines = (Path(__file__).parent.parent / "docs" / "policies.md").read_text().splitlines()
    rows = [line.split(" | ") for line in lines if line.startswith(f"| `{cls.__name__}` |") and line.count(" | ") == 5]
    proven = Case(cls, families(cls)[0]).build().proven
    assert rows and all(row[2].startswith("yes" if proven else "no") for row in rows)


def test_a_smaller_radius_voids_the_guarantee(case):
    if takes(case.cls, "radius_scale"):
        assert case.build(radius_scale=0.5).proven is False
        assert case.build(radius_scale=2).proven is case.build().proven
        assert case.play(case.build(radius_scale=1e-4), 0, 80) != case.play(case.build(), 0, 80)
    else:
        assert case.build().proven is False
        assert np.isnan(fastcs.simulate(case.build(), case.environment(), horizon=2).radius).all()


def test_repr_rebuilds_it(case):
    policy = case.build()
    again = eval(repr(policy), vars(fastcs) | vars(fastcs.rules) | vars(policies))
    assert repr(again) == repr(policy) and case.play(again, 0, 30) == case.play(policy, 0, 30)


def test_copies_continue_exactly(case, tmp_path):
    policy = case.keen()
    case.play(policy, 0, 100)
    policy.save(tmp_path / "policy.npz")
    copies = copy.deepcopy(policy), pickle.loads(pickle.dumps(policy)), fastcs.load(tmp_path / "policy.npz")
    expected = case.play(policy, 100, 160)
    for other in copies:
        assert other.n == 100 and case.play(other, 100, 160) == expected
        for name, value in policy._contents().lasting.items():
            np.testing.assert_array_equal(other._contents().lasting[name], value)


def test_the_lasting_state_is_enough_to_continue(case):
    """No two of these arms tie within a tolerance, so all choices agree. A policy that refits rarely refits at once."""
    policy = case.keen()
    case.play(policy, 0, 300)
    rebuild, (*arguments, _) = policy.__reduce_ex__(4)
    other = rebuild(*copy.deepcopy(arguments), "another release")
    schedules = [part for part in policy._agent.parts().values() if isinstance(part, Schedule)]
    for schedule in schedules:
        unmark(schedule)
    offers = np.random.default_rng(0).uniform(-0.57, 0.57, (60, 5, 3))
    assert other.n == 300
    assert [other.select(offered) for offered in offers] == [policy.select(offered) for offered in offers]
    choices = case.play(other, 300, 330)
    assert other.n == 330 and (schedules or choices == case.play(policy, 300, 330))  # its next refit may come sooner


def test_the_seed_decides_the_draws(case):
    if takes(case.cls, "seed"):
        first, again, other = (case.play(case.build(seed=seed), 0, 40) for seed in (1, 1, 2))
        assert first == again != other
        env = case.environment(arms.Fixed(np.eye(3)))
        opening = fastcs.simulate(case.build(), env, horizon=1, runs=20, record=True).choices
        assert len(np.unique(opening)) > 1
    else:
        assert case.play(case.build(), 0, 40) == case.play(case.build(), 0, 40)


def test_batches_and_questions_change_no_choice(case):
    (X, y), whole, single = case.rows(150), case.keen(), case.keen()
    whole.update(X, y)
    for x, outcome in zip(X, y, strict=True):
        single._agent.covers(), single._agent.radius()
        single.update(x, outcome)
    assert case.play(whole, 0, 40) == case.play(single, 0, 40)


@pytest.mark.parametrize(("batch", "delay"), [(1, 0), (7, 12)])
def test_a_python_loop_equals_simulate(case, batch, delay):
    policy, env = case.keen(), case.environment()
    result = fastcs.simulate(policy, env, horizon=100, batch=batch, delay=delay, record=True)
    policy._reseed(Seeds.of(0, 0).policy)
    played = []
    for t, choice in enumerate(result.choices[0]):
        offered = env.arms_at(t)
        assert policy.select(offered) == choice, f"round {t}"
        played.append(offered[choice])
        if (t + 1) % batch == 0 and (due := t + 1 - delay) > policy.n:
            policy.update(played[policy.n : due], result.outcomes[0, policy.n : due])


def test_bad_input_is_refused_and_changes_nothing(case):
    policy, clean = case.keen(), case.keen()
    X, y = case.rows(4)
    holed = np.where(np.arange(4)[:, None] == 2, np.nan, X)
    for call, message in [
        (lambda: policy.select(np.zeros((0, 3))), "arms must have shape"),
        (lambda: policy.select(np.zeros((2, 4))), "arms must have shape"),
        (lambda: policy.select(holed), "row 2"),
        (lambda: policy.update(holed, y), "row 2"),
        (lambda: policy.update(X, [0, 0, 0, np.inf]), "row 3"),
        (lambda: policy.update(X, y[:3]), "one outcome for each"),
        (lambda: policy.update(X[0, :2], y[0]), "dim=3"),
        *((lambda z=z: policy.update(X, [0, z, 0, 0]), "row 1") for z in WRONG_OUTCOMES[type(case.family)]),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert policy.n == 0 and case.play(policy, 0, 20) == case.play(clean, 0, 20)


def test_long_rows_are_refused_just_where_the_docs_say(case):
    policy, x = case.build(), np.array([0.6, 0.8, 0.0])
    free = policies.Optimistic, policies.OFUL, *LAPLACE, policies.Uniform
    free += policies.Guarded, policies.SquareCB
    limited = case.family == fastcs.Logistic() if case.cls is policies.OFUGLB else case.cls not in free
    for take in policy.select, lambda X: policy.update(X, [0, 1]):
        take(np.array([x * (1 + 1e-12), x.astype(np.float32)]))
        with pytest.raises(ValueError, match=r"1\.5 \(row 1\).*divide") if limited else contextlib.nullcontext():
            take(np.array([x, 1.5 * x]))
    assert policy.n == (2 if limited else 4)


def test_every_form_of_array_gives_the_choices_of_a_float64_copy(case):
    X, y = np.eye(3)[np.arange(30) % 3], 1.0 * (np.arange(30) % 3 == 1)

    def choices(form):
        policy, inputs = case.keen(), [form(a) for a in (X, y, X[0])]
        policy.update(*inputs[:2])
        policy.update(inputs[2], 0)
        found = [policy.select(inputs[0]) for _ in range(3)]
        for given, original in zip(inputs, (X, y, X[0]), strict=True):
            np.testing.assert_array_equal(np.asarray(given, float), original)
        return found + case.play(policy, 0, 10)

    expected = choices(np.copy)
    with event.install_recorder("numba:compile") as compiled:
        assert [choices(form) for form in FORMS] == [expected] * len(FORMS)
    assert not compiled.buffer


DEGENERATE = {
    "one row": ([[0.5, 0, 0]], [1]),
    "zero rows": ([[0, 0, 0]] * 20, [0, 1] * 10),
    "constant outcomes": (np.tile(np.eye(3), (20, 1)), [0] * 60),
    "separated": ([[x / 2, 0, 0] for x in (-2, -1, 1, 2)] * 20, [0, 0, 1, 1] * 20),
    "dependent columns": ([[0.7, 0.7, 0], [0.7, 0, 0.7]] * 30, [0, 1, 1] * 20),
    "nearly dependent": ([[0.5, z, z + 1e-9 * z**2] for z in 0.6 * np.sin(np.arange(60))], [0, 1, 1] * 20),
}


@pytest.mark.parametrize("rows", DEGENERATE.values(), ids=DEGENERATE)
@pytest.mark.parametrize("delta", [0.05, 1e-12])
def test_degenerate_rows_leave_it_able_to_play(case, rows, delta):
    """The marks on this file make a solve that does not converge an error."""
    policy = case.build(delta=delta)
    policy.update(*rows)
    assert len(set(case.play(policy, 0, 30))) > 1
    assert not any(np.isnan(x).any() for x in policy._contents().lasting.values() if x.dtype == float)
    assert 0 < policy._agent.radius() < np.inf or case.cls in WITHOUT_A_SET


def test_late_outcomes_may_come_in_any_order(case):
    """Those that keep their rows end with the same fit. The others are online steps, which depend on the order."""
    (X, y), ordered, shuffled = case.rows(100), case.build(), case.build()
    for x in X:
        shuffled.select([x, -x])
    ordered.update(X, y)
    for i in np.random.default_rng(0).permutation(100):
        shuffled.update(X[i], y[i])
    assert shuffled.n == 100
    if hasattr(ordered, "cs") and case.cls is not policies.EMK:  # whose weights depend on the order
        np.testing.assert_allclose(shuffled.cs.estimate, ordered.cs.estimate, rtol=0, atol=1e-9)
    elif hasattr(ordered._agent, "mode"):
        first, second = ordered._agent.mode, shuffled._agent.mode
        assert first.fit(1.0) and second.fit(1.0)
        np.testing.assert_allclose(first.model.point, second.model.point, rtol=0, atol=1e-7)


def test_workers_change_nothing_and_runs_differ(case):
    env = case.environment()
    one, two = (fastcs.simulate(case.keen(), env, horizon=60, runs=8, record=True, workers=n) for n in (1, 2))
    for name in "choices", "outcomes", "regret", "radius", "covered":
        np.testing.assert_array_equal(getattr(one, name), getattr(two, name))
    assert len(np.unique(one.choices, axis=0)) == 8


ELSEWHERE = """
import pickle, sys
print([case.play(policy, 200, 400) for case, policy in pickle.load(sys.stdin.buffer)])
"""


def test_pickles_make_the_same_choices_in_another_process():
    pairs = [(case, case.keen()) for case in CASES]
    for case, policy in pairs:
        case.play(policy, 0, 200)
    command, root = [sys.executable, "-c", ELSEWHERE], Path(__file__).parent.parent
    done = subprocess.run(command, input=pickle.dumps(pairs), cwd=root, capture_output=True, check=True)
    assert json.loads(done.stdout) == [case.play(policy, 200, 400) for case, policy in pairs]


def test_bad_settings_are_refused_by_name(case):
    bad = dict(dim=[0, 2.5, "3"], norm_bound=[0, np.nan], delta=[5, None], family=["logistic"])
    optional = dict(radius_scale=[0, np.inf], seed=[-1], ridge=[0], horizon=[0], rewards=[[1.0], [0, 1, np.nan]])
    for name, values in (bad | optional).items():
        for value in values if takes(case.cls, name) else []:
            with pytest.raises((ValueError, TypeError), match=name):
                case.build(**{name: value})
    if case.rewards and takes(case.cls, "rewards"):
        with pytest.raises(ValueError, match="rewards"):
            case.build(rewards=None)


def test_identical_arms_go_to_the_lowest_index(case):
    policy, (X, y) = case.keen(), case.rows(40)
    for t in range(len(X)):
        offered = np.tile(X[(t + np.arange(7)) % len(X)], (3, 1))
        assert policy.select(offered) < 7
        assert policy.select(np.zeros((t + 1, 3))) == 0
        policy.update(X[t], y[t])


def test_every_arm_is_tried(case):
    env = case.environment(arms.Fixed(np.eye(3)), theta=(0, 0, 1))
    for choices in fastcs.simulate(case.build(), env, horizon=300, runs=3, record=True).choices:
        assert set(choices) == {0, 1, 2}


def test_its_set_covers_unless_the_radius_is_cut(case):
    env = case.environment()
    assert fastcs.simulate(case.build(delta=1e-3), env, horizon=300, runs=3).covered.all()
    result = fastcs.simulate(case.build(radius_scale=1e-5), env, horizon=100)
    assert result.covered[0] == np.isnan(result.radius[0, -1])


@pytest.mark.parametrize("offered", [arms.Ball(), arms.Sphere()], ids=repr)
def test_infinite_arm_sets(case, offered):
    if case.rewards:
        with pytest.raises(ValueError, match="finite set"):
            case.environment(offered)
        if takes(case.cls, "rewards"):
            with pytest.raises(ValueError, match="finite"):
                case.build().select(offered)
        return
    if case.cls in FINITE_ONLY:
        with pytest.raises(ValueError, match="needs a finite arm set"):
            fastcs.simulate(case.build(), case.environment(offered), horizon=1)
        with pytest.raises(ValueError, match="must be a finite set"):
            case.build().select(offered)
        return
    result = fastcs.simulate(case.keen(), case.environment(offered), horizon=120, record=True)
    policy = case.keen()
    policy._reseed(Seeds.of(0, 0).policy)
    for x, y in zip(result.choices[0], result.outcomes[0], strict=True):
        np.testing.assert_array_equal(policy.select(offered), x)
        policy.update(x, y)
    lengths = np.linalg.norm(result.choices[0], axis=1)
    if case.cls is policies.Uniform:
        assert lengths.max() < 1 + 1e-12 and (lengths.min() < 0.9) == offered.solid
    else:
        np.testing.assert_allclose(lengths, 1, rtol=1e-12)
        blind = fastcs.simulate(policies.Uniform(dim=3, family=case.family), case.environment(offered), horizon=120)
        assert result.regret[0, -1] < 0.8 * blind.regret[0, -1]
