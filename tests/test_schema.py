"""The keys of the saved format, and what happens without one."""

import copy
import pickle
import pickletools
from dataclasses import dataclass

import numpy as np
import pytest

import fastcs
from fastcs import arms, policies, rules
from fastcs._loss.history import History
from fastcs._numba import Vector, method
from fastcs._saving import format1, objects
from fastcs._saving.objects import Contents
from fastcs.components.agent import Agent
from fastcs.components.observation import Observation
from fastcs.components.threshold import Threshold
from fastcs.simulation.fingerprint import fingerprint
from tests.saved import others
from tests.saved.make import answers, rows, samples


def under(prefix, keys):
    return "".join(f" {prefix}/{key} " for key in keys.split())


# Changing any of these needs a new format number, and a migration. Shapes are for dim=2 and the 60 sample rows.
SUM = "sum correction"
STREAM = " n constant last_outcome rises falls travel "
ROWS = STREAM + under(
    "rows", "X:60,2 y:60 weights:60 offsets:0 recent:60 recent_weights:60 observations merging longest"
)
MOMENTS = STREAM + "outcome_squares factor:3,3"
REGRESSION = "factor:2,3" + under("squares", SUM) + under("log_det", SUM)
FIT, DESIGN = under("rule/fit", REGRESSION), under("design", REGRESSION)
FLAT = FIT + under("rule", "count rank first_error later_errors mean scatter")
SCATTER = "factor:2,2 batch:32,2 waiting largest due"
SPREAD = under("rule/spread", "count squares concentration" + under("residuals", SCATTER) + under("new_rows", SCATTER))
GROUPS = under("rule", "grouped heaviest pearson gain")
RANDOM = under("random", "outer_key inner_key counter")
POSTERIOR = "mean:2 factor:2,3 last_refit refit_due" + under("record", ROWS)
LAPLACE = "n " + POSTERIOR
RIDGE_FIT = " fit_rows" + under("fit", POSTERIOR)


def filtered(k, size=2):
    beliefs = f"beliefs/means:{k},{size} beliefs/roots:{k},{size},{size} excess_losses:{k}"
    return ROWS + under("rule", f"rank prior_factor:2,2 {beliefs}" + under("least_loss", SUM))


def sited(k, size):
    sites = f"site_rows:{k},{8 * size},{size} sites:{k},{8 * size + 1},4 steps:{k} last_site:{k}"
    return filtered(k, size) + under("rule", sites)


KEYS = {
    "logistic-unbounded": sited(3, 2) + GROUPS,
    "logistic-Mixture": sited(1, 2) + GROUPS,
    "multinomial-unbounded": sited(3, 4),
    "multinomial-Mixture": sited(1, 4),
    "poisson-unbounded": filtered(2) + under("rule", "exposure events pearson gain") + SPREAD,
    "poisson-Mixture": filtered(1) + under("rule", "exposure events pearson gain") + SPREAD,
    "dispersed-Mixture": filtered(1) + under("rule", "exposure events"),
    "logistic-EWA multinomial-EWA": ROWS + FIT,
    "logistic-OFUGLB logistic-R2CS multinomial-R2CS": ROWS + "rule/repeats",
    "multinomial-OFUGLB": ROWS + "rule/norms",
    "poisson-OFUGLB": ROWS + "rule/log_means rule/moment:2",
    "gaussian-unbounded": MOMENTS + FLAT,
    "gaussian-Mixture gaussian-EWA gaussian-EWAEllipsoid gaussian-OFUL": MOMENTS + FIT,
    "gaussian-VAW": MOMENTS + FIT + "rule/peak",
    "gaussian-OFUGLB": MOMENTS + " rule/gram:2,2 rule/moment:2",
    "unknown-sigma-unbounded unknown-sigma-Mixture": MOMENTS + FLAT + SPREAD + "rule/tied_outcome rule/varied",
    "logistic-Forecaster": ROWS + under("rule", "count owed regret model" + under("loss", SUM)),
    "Optimistic": "n",
    "OFULogPlus OFUGLB": "n" + under("sequence", ROWS + "rule/repeats"),
    "OFULogR": "n" + under("sequence", ROWS + "rule/gram:2,2 rule/gradient:2"),
    "OFUL": "n" + under("sequence", MOMENTS + FIT),
    "OFULog": "n" + under("record", ROWS),
    "MNLUCB MNLUCBPlus": "n gram:2,2" + under("record", ROWS),
    "MLogB": "n theta:4 W:4,4",
    "AdaOFUECOLog": "n theta:2 W:2,2 excess last_refit centre:2 shape:2,2 diameter"
    + under("set_aside", ROWS.replace("60", "0")),
    "EMK": "n" + under("sequence", ROWS + under("rule", RIDGE_FIT + DESIGN + under("loss", SUM))),
    "GLBOMD OL2M": "n centre:2" + DESIGN,
    "GLOC": "n centre:2 learner:2 regret" + DESIGN,
    "GLMUCB LogUCB1": "n" + RIDGE_FIT + DESIGN,
    "EVILL SquareCB": "n" + RIDGE_FIT + RANDOM,
    "RSGLinCB": "n theta:2 last_factor:2,2 last_log_det"
    + RIDGE_FIT.replace("60", "32")
    + under("V", REGRESSION)
    + under("H", REGRESSION)
    + under("record", ROWS.replace("60", "28")),
    "BayesUCB": LAPLACE + "information" + under("pending", "factor:2,2 arms:1,2 added answered entered"),
    "Guarded": "n"
    + under("account", "balance recent charges bounded overruled unbounded explored")
    + under("sequence", sited(1, 2) + GROUPS),
    "Thompson": LAPLACE + RANDOM,
    "Greedy": LAPLACE + "span:2,2 spanning",
    "Uniform": "n" + RANDOM,
}


@pytest.fixture(scope="module")
def everything():
    return samples() | others.parts()


@pytest.fixture(scope="module")
def learners(everything):
    return {name: value for name, value in everything.items() if hasattr(value, "update") and hasattr(value, "n")}


def reopened(value, change=lambda lasting: None):
    """As other code opens its pickle."""
    rebuild, (version, kind, settings, lasting, working, _) = value.__reduce_ex__(4)
    change(lasting)
    return rebuild(version, kind, copy.deepcopy(settings), lasting, working, "other code")


def assert_same(one, other):
    np.testing.assert_equal(one._contents().lasting, other._contents().lasting)


def test_each_class_keeps_its_keys_and_shapes(learners):
    expected = {name: {"columns:0", *keys.split()} for names, keys in KEYS.items() for name in names.split()}
    assert learners.keys() == expected.keys()
    for name, value in learners.items():
        lasting = value._contents().lasting
        assert {f"{key}:{','.join(map(str, x.shape))}".rstrip(":") for key, x in lasting.items()} == expected[name], (
            name
        )


def test_every_key_is_needed(learners):
    for value in learners.values():
        for key in value._contents().lasting:
            with pytest.raises(ValueError, match=f"the key {key} is missing"):
                reopened(value, lambda lasting, key=key: lasting.pop(key))


def test_every_key_of_format_1_is_needed(learners):
    value = learners["unknown-sigma-Mixture"]
    old = format1.downgrade(value._contents().lasting)
    for key in old:
        with pytest.raises(ValueError, match=f"the key {key} is missing"):
            format1.rebuild(type(value), value._settings(), Contents({k: old[k] for k in old if k != key}, {}), "")


def test_a_sequence_has_no_working_part_and_a_policy_stores_its_rows_once(learners):
    for name, value in learners.items():
        working = value._contents().working
        assert bool(working) == isinstance(value, policies.Policy)
        entry = rows(value.family, 59, 60)[0][0, 0]
        assert not [key for key, x in working.items() if x.size >= 60 and (x == entry).any()], name


def test_a_pickle_names_one_function_of_the_package(everything):
    for name, value in everything.items():
        words = {word for _, word, _ in pickletools.genops(pickle.dumps(value)) if isinstance(word, str)}
        assert {word for word in words if word.startswith("fastcs")} == {"fastcs"} and "_rebuild" in words, name


def test_parts_come_back_from_their_settings():
    ragged = arms.Given([np.eye(2), [[0.5, 0.5]], np.eye(2)[::-1], -np.eye(2)])
    labelled = fastcs.Environment(fastcs.Multinomial(["a", "b", "c"]), np.eye(2), ragged, rewards=dict(a=0, b=1, c=2))
    for name, value in (others.parts() | {"ragged": ragged, "labelled": labelled}).items():
        twin = pickle.loads(pickle.dumps(value))
        assert type(twin) is type(value) and fingerprint({"": twin}) == fingerprint({"": value}), name
        assert others.answers(twin) == others.answers(value), name


@pytest.mark.parametrize("repeats", [0, 40])
def test_stored_rows_go_on_merging_as_they_would_have(repeats):
    X, y = rows(fastcs.Logistic(), 0, 300)
    cs = fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2)
    for stop in [5] * repeats + [256]:
        cs.update(X[:stop], y[:stop])
    assert cs._stream.history.merging == (repeats == 40)
    twin = reopened(cs)
    for value in cs, twin:
        value.update(X[200:], y[200:])
    assert_same(twin, cs)
    assert answers(twin) == answers(cs)


@pytest.mark.parametrize("model", [[0.5], np.array([1, 2]), None], ids=repr)
def test_a_python_model_keeps_its_type(model):
    cs = fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2, rule=rules.Forecaster(model, predict=lambda model, x: 0.5))
    assert repr(reopened(cs)._stream.threshold.model) == repr(model)


def through_format_1(cs):
    return format1.rebuild(type(cs), cs._settings(), Contents(format1.downgrade(cs._contents().lasting), {}), "")


def test_an_unknown_sigma_of_format_1_starts_unwidened_and_then_widens():
    X, y = rows(fastcs.Gaussian(), 0, 200)
    cs = through_format_1(others.taught(fastcs.ConfidenceSequence(fastcs.Gaussian(), dim=2)))
    assert cs.inflation == pytest.approx(1, abs=1e-12)
    cs.update(X, y + 20 * X[:, 0] ** 2 * np.sign(y))
    assert cs.inflation > 1.2


@pytest.mark.parametrize("n", [0, 1, 2])
def test_an_unknown_sigma_of_format_1_with_no_rows_to_spare_loses_nothing(n):
    cs = fastcs.ConfidenceSequence(fastcs.Gaussian(), dim=2)
    X, y = rows(cs.family, 0, 30)
    cs.update(X[:n], y[:n])
    old = through_format_1(cs)
    assert old.inflation == np.inf
    for value in cs, old:
        value.update(X[n:], y[n:])
    assert old.inflation == pytest.approx(cs.inflation, rel=1e-9)


class Total(Threshold):
    total: float

    @method
    def observe(self, seen: Observation) -> None:
        self.total += seen.y

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative = -np.inf, confidence + self.total


class DeclaredTotal(Total):
    def schema(self):
        return self.scalars(total="total")


@dataclass(frozen=True)
class Own(rules.Rule):
    state: type

    @classmethod
    def applies_to(cls, family):
        return True

    def threshold(self, family, dim, norm_bound):
        return self.state()


class Follower(Agent):
    history: History
    last: Vector

    def __init__(self):
        super().__init__(2, fastcs.Logistic().outcomes)
        self.history, self.last, self.notes = History(2), np.zeros(1), []

    @method
    def observe(self, seen: Observation) -> None:
        self.history.add(seen)
        self.last[0] += seen.y
        self.n += 1

    @method
    def select(self) -> int:
        return int(self.last[0] + self.history.size) % self.count


class Following(policies.Policy):
    def __init__(self):
        super().__init__(fastcs.Logistic(), Follower(), {})


def own_sequence(state):
    return others.taught(fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2, norm_bound=4, rule=Own(state)))


@pytest.mark.parametrize(
    "make",
    [lambda: own_sequence(Total), lambda: policies.Optimistic(own_sequence(Total)), lambda: others.taught(Following())],
)
def test_a_state_without_a_schema_is_copied_whole_and_refused_by_other_code(make, monkeypatch):
    value = make()
    pickled = pickle.dumps(value)
    assert [answers(copy.deepcopy(value)), answers(pickle.loads(pickled))] == [answers(value)] * 2
    monkeypatch.setattr(objects, "sources", lambda: "other code")
    with pytest.raises(ValueError, match="declares no schema"):
        pickle.loads(pickled)


def test_a_state_without_a_schema_keeps_its_rows_and_attributes_and_counts_in_a_checkpoint():
    policy = others.taught(Following())
    policy._agent.notes.append("kept")
    twin = copy.deepcopy(policy)
    np.testing.assert_equal(twin._agent.history.rows(), policy._agent.history.rows())
    assert twin._agent.notes == ["kept"] and twin._agent.notes is not policy._agent.notes
    assert fingerprint({"p": twin}) == fingerprint({"p": policy})
    twin._agent.last[0] += 1
    assert fingerprint({"p": twin}) != fingerprint({"p": policy})


def test_a_users_schema_lets_other_code_open_it():
    cs = own_sequence(DeclaredTotal)
    assert answers(reopened(cs)) == answers(cs)


def test_a_users_rule_is_fingerprinted_by_its_code_whatever_has_been_compiled():
    class Unused(Total):
        pass

    found = fingerprint({"rule": Own(Unused)})
    assert found["rule.state.observe of base 1.function"].startswith("Total.observe with code of the hash")
    Unused()
    assert fingerprint({"rule": Own(Unused)}) == found
