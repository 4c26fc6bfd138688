"""What every policy promises. A policy joins by being exported, for each family that it accepts."""

import copy
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastcs
from fastcs import arms, policies
from fastcs._persistent import rebuild
from fastcs.simulation.environment import Seeds

pytestmark = pytest.mark.filterwarnings("error")

CLASSES = [
    cls
    for cls in (getattr(policies, name) for name in policies.__all__)
    if isinstance(cls, type) and issubclass(cls, policies.Policy) and cls is not policies.Policy
]
FAMILIES = fastcs.Logistic(), fastcs.Poisson(), fastcs.Gaussian(1.0), fastcs.Multinomial(3)
REWARDS = [0.0, 0.5, 1.0]


def takes(cls, name):
    return name in inspect.signature(cls).parameters


def families(cls):
    """Those of a policy whose `family` has a default, or that takes a sequence; otherwise its one family."""
    if takes(cls, "cs") or (takes(cls, "family") and inspect.signature(cls).parameters["family"].default):
        return FAMILIES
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
        return self.build(radius_scale=0.01 if self.cls is not policies.Thompson else 1.0)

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


@pytest.fixture(params=[Case(cls, family) for cls in CLASSES for family in families(cls)], ids=repr)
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
    policy = case.keen()
    case.play(policy, 0, 300)
    other = rebuild(type(policy), copy.deepcopy(policy._settings()), policy._contents(), "another release")
    offers = np.random.default_rng(0).uniform(-0.57, 0.57, (60, 5, 3))
    assert other.n == 300
    assert np.mean([other.select(offered) == policy.select(offered) for offered in offers]) >= 0.85
    assert len(case.play(other, 300, 330)) == 30 and other.n == 330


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
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert policy.n == 0 and case.play(policy, 0, 20) == case.play(clean, 0, 20)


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
