"""Inputs that break other libraries."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numba.core import event

import fastcs
from fastcs import ConfidenceSequence, Gaussian, Logistic, ModelWarning, Multinomial, Poisson, policies, rules
from tests.cases import FAMILIES, PAIRS, SCALAR, assert_matches_twin, fitted, outcomes, sample, unit_ball

pytestmark = pytest.mark.filterwarnings("error")
POLICIES = {
    "OFULog+": lambda: policies.OFULogPlus(dim=3, norm_bound=3.0),
    "OFUGLB": lambda: policies.OFUGLB(dim=3, norm_bound=3.0),
    "OFUGLB, Poisson": lambda: policies.OFUGLB(dim=3, norm_bound=3.0, family=Poisson()),
    "OFUL": lambda: policies.OFUL(dim=3, norm_bound=3.0),
} | {
    f"{family}, S={S}, exact={exact}": lambda family=family, S=S, exact=exact: policies.Optimistic(
        ConfidenceSequence(family, dim=3, norm_bound=S), exact=exact
    )
    for family in SCALAR
    for S, exact in [(None, True), (3.0, True), (None, False), (3.0, False)]
}
WRONG_OUTCOMES = {Logistic: [7, -1], Poisson: [-1, 0.5], Multinomial: [-1, 3, 0.5], Gaussian: []}
each_family = pytest.mark.parametrize("family", FAMILIES, ids=str)
each_policy = pytest.mark.parametrize("make", POLICIES.values(), ids=POLICIES)


def state(learner):
    return {name: value.tobytes() for name, value in learner._contents().lasting.items()}


def along(family, x):
    """The direction that gives the first logit of x."""
    return np.outer(np.eye(family.logits)[0], x).reshape(family.shape(len(x)))


@pytest.mark.parametrize("family", [Gaussian(), Gaussian(1.0)], ids=str)
def test_single_updates_of_nearly_collinear_rows_match_a_direct_solve(family):
    z, e, noise = np.random.default_rng(0).normal(size=(3, 20000))
    X, y, cs = np.column_stack([z**0, 1e4 * z, 1e4 * z + e]), 1 + z + noise, ConfidenceSequence(family, dim=3)
    for x, outcome in zip(X, y, strict=True):
        cs.update(x, outcome)
    Q, R = np.linalg.qr(X)
    np.testing.assert_allclose(cs.estimate, np.linalg.solve(R, Q.T @ y), rtol=1e-8)
    assert_matches_twin(cs, X, y, np.vstack([np.eye(3), [0, 1, 1]]))


@pytest.mark.parametrize("family", [Logistic(), Poisson(), Multinomial(3)], ids=str)
def test_nearly_collinear_rows_of_other_families(family):
    rng = np.random.default_rng(0)
    z, e = rng.normal(size=(2, 3000))
    X = np.column_stack([z**0, 1e4 * z, 1e4 * z + e])
    y = outcomes(rng, family, X, along(family, [1, 1e-4, 0]))
    assert_matches_twin(fitted(family, X, y), X, y, np.array([along(family, x) for x in ([0, 1, 0], [0, 1, 1])]))


@pytest.mark.parametrize("family", [Logistic(), Poisson(), Gaussian(1.0), Multinomial(3)], ids=str)
@pytest.mark.parametrize("cls", [policies.Thompson, policies.Greedy])
def test_the_laplace_mode_follows_nearly_collinear_rows(cls, family):
    rng = np.random.default_rng(0)
    z, e = rng.normal(size=(2, 20000))
    X = np.column_stack([z**0, 1e4 * z, 1e4 * z + e])
    y = outcomes(rng, family, X, along(family, [1, 1e-4, 0]))
    policy = cls(dim=3, norm_bound=100.0, family=family, rewards=[0, 1, 2] if family.logits > 1 else None)
    for x, outcome in zip(X, y, strict=True):
        policy.update(x, outcome)
    mle = fitted(family, X, y).estimate.reshape(-1, 3)
    mode = policy._agent.posterior.mean[: mle.size].reshape(-1, 3)
    np.testing.assert_allclose(X @ mode.T, X @ mle.T, rtol=0, atol=1e-3)  # the logits' standard error is about 1e-2


def test_ten_million_updates_match_a_fresh_factorisation():
    rng, gram = np.random.default_rng(0), np.eye(3)
    cs = ConfidenceSequence(Gaussian(1.0), dim=3, norm_bound=1.0, rule=rules.EWAEllipsoid(1.0))
    for _ in range(20):
        X = rng.random((500_000, 3))
        cs.update(X, X[:, 0])
        gram += X.T @ X
    assert 2 * cs.radius - 1 - 2 * np.log(20) == pytest.approx(np.linalg.slogdet(gram)[1], rel=1e-9)
    np.testing.assert_allclose(cs._stream.factor[:3, :3], np.linalg.cholesky(gram).T, rtol=1e-9)


@pytest.mark.parametrize("S", [None, 5.0])
@pytest.mark.parametrize(
    ("family", "x", "y", "sign"),
    [
        (Logistic(), [-2, -1, 1, 2], [0, 0, 1, 1], 1),
        (Logistic(), [1, 2], [0, 0], -1),
        (Poisson(), [1, 2], [0, 0], -1),
        (Multinomial(2), [1, 2], [1, 1], 1),
    ],
)
def test_separated_rows_are_open_on_one_side(family, x, y, sign, S):
    X = np.reshape(x, (-1, 1))
    cs = fitted(family, X, y, norm_bound=S)
    low, high = cs.interval(along(family, [sign]))
    assert high == pytest.approx(S or np.inf) and -5 < low < high
    assert cs.separated == (S is None)
    assert_matches_twin(cs, X, y, np.array([along(family, [1.0])]))


@pytest.mark.parametrize("S", [None, 9.0])
@pytest.mark.parametrize("unseen", [0, 1, 3])
def test_a_class_not_yet_seen(unseen, S):
    X, y, _ = sample(Multinomial(4), 80, dim=2)
    X, y = np.column_stack([np.ones(80), X])[y != unseen], y[y != unseen]
    cs = fitted(Multinomial(4), X, y, norm_bound=S)
    assert cs.separated == (S is None)
    assert_matches_twin(cs, X, y, np.eye(9).reshape(9, 3, 3)[[0, 1, 3, 6]])


@each_family
@pytest.mark.parametrize("S", [None, 5.0])
def test_columns_that_add_up_to_another(family, S):
    rng, widths = np.random.default_rng(0), []
    t = 1.0 * (rng.random(4000) < 0.5)
    X = np.column_stack([t**0, t, 1 - t])
    y = outcomes(rng, family, X, along(family, [0, 0.5, -0.5]))
    directions = np.array([along(family, [0, 1, 0]), along(family, [0, 1, -1])])
    for n in 200, 4000:
        cs = fitted(family, X[:n], y[:n], norm_bound=S)
        widths.append(-np.subtract(*cs.interval(directions)))
        assert_matches_twin(cs, X[:n], y[:n], directions)
    assert widths[1][0] > (S or 1e300) and widths[1][1] < widths[0][1] / 3 < np.inf


@pytest.mark.parametrize(("family", "rule"), PAIRS, ids=str)
def test_few_rows_tiny_delta_constant_outcomes_and_zeros(family, rule):
    X = unit_ball(np.random.default_rng(0), 12, 2) * (np.arange(12) % 5 > 0)[:, None]
    directions = np.array([along(family, [0, 0]), along(family, [1, -1])])
    for S in [2.0] if rule.needs_norm_bound else [2.0, None]:
        for n, y in [(0, 0), (1, 1), (2, 1), (12, 0), (12, 1)]:
            cs = fitted(family, X[:n], np.full(n, y), norm_bound=S, rule=rule, delta=1e-12)
            assert cs.interval(directions[0]) == (0, 0)
            assert cs.contains(cs.estimate) and cs.p_value(cs.estimate) == 1 and "nan" not in cs.summary()
            assert_matches_twin(cs, X[:n], np.full(n, y), directions)


def test_an_exact_linear_fit_with_unknown_sigma_still_holds_the_truth():
    X, _, theta = sample(Gaussian(), 200)
    cs = fitted(Gaussian(), X, X @ theta)
    low, high = cs.interval()
    assert cs.contains(theta) and (low < theta).all() and (theta < high).all() and (high - low < 1e-6).all()


@pytest.mark.parametrize(
    "make", [*POLICIES.values(), *(lambda f=f: ConfidenceSequence(f, dim=3) for f in FAMILIES)], ids=lambda _: ""
)
def test_a_bad_row_is_named_and_changes_nothing(make):
    learner = make()
    X, y, _ = sample(learner.family, 40)
    learner.update(X, y)
    before, row = state(learner), np.arange(40) == 17
    wrong = WRONG_OUTCOMES[type(learner.family)]
    batches = [(np.where(row[:, None], bad, X), y) for bad in (np.nan, np.inf, -np.inf, 1e200)]
    batches += [(X, np.where(row, bad, y)) for bad in (np.nan, np.inf, 1e200, *wrong)]
    for take in learner.update, getattr(learner, "track", learner.update):
        for rows, values in batches:
            with pytest.raises(ValueError, match="row 17"):
                take(rows, values)
            with pytest.raises(ValueError, match="row 0"):
                take(rows[17], values[17])
        for rows, values in (X[:, :2], y), (X[0, :2], 1.0), (np.ones(4) / 2, 1.0), (X, y[1:]), (X[None], y), (X, X):
            with pytest.raises(ValueError, match=r"^(X|y) must"):
                take(rows, values)
        for rows, values in (X.astype(str), y), (X + 0j, y), (X[0], "1"), ([[0, 0, 0], [0, 0]], [1, 1]), (X[0], None):
            with pytest.raises((TypeError, ValueError), match=r"^(X|y) "):
                take(rows, values)
    assert state(learner) == before


@pytest.mark.parametrize(("family", "rule"), [(f, r) for f, r in PAIRS if r.needs_unit_rows(f)], ids=str)
def test_rows_longer_than_a_rule_assumes(family, rule):
    cs, x = ConfidenceSequence(family, dim=2, norm_bound=1.0, rule=rule), np.array([0.6, 0.8])
    with pytest.raises(ValueError, match=r"1\.5 \(row 1\).*divide"):
        cs.update([x, 1.5 * x], [0, 1])
    cs.update([x * (1 + 1e-12), x.astype(np.float32)], [0, 1])
    assert cs.n == 2


@each_policy
def test_bad_arms(make):
    policy = make()
    for arms in np.zeros((0, 3)), [], np.zeros((2, 4)), np.zeros(3), np.zeros((1, 2, 3)):
        with pytest.raises(ValueError, match="arms must have shape"):
            policy.select(arms)
    for bad in [np.nan, np.inf] + [1.5] * policy.cs.rule.needs_unit_rows(policy.family):
        with pytest.raises(ValueError, match=r"arms .*row 1"):
            policy.select(np.array([[0, 0, 1], [bad, 0, 0]]))
    assert policy.select(np.zeros((3, 3))) == policy.select([[0, 1, 0]]) == 0


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("delta", [5, 0, 1, -0.1, np.nan, "0.05", None]),
        ("norm_bound", [0, -1, np.nan, np.inf, "1"]),
        ("dim", [0, -1, 2.5, None, True, 10**6]),
    ],
)
def test_bad_settings_are_named(name, values):
    makers = [policies.OFULogPlus, policies.OFUGLB, policies.OFUL, lambda **s: ConfidenceSequence(Poisson(), **s)]
    for make in makers:
        for value in values:
            with pytest.raises((TypeError, ValueError), match=name):
                make(**dict(dim=2, norm_bound=1.0) | {name: value})


def test_other_bad_arguments_are_named():
    cs = ConfidenceSequence(Logistic(), dim=1)
    for message, call in [
        ("rule R2CS .*Mixture", lambda: ConfidenceSequence(Poisson(), dim=2, norm_bound=1.0, rule=rules.R2CS())),
        ("norm_bound", lambda: ConfidenceSequence(Logistic(), dim=2, rule=rules.R2CS())),
        ("rule", lambda: ConfidenceSequence(Logistic(), dim=2, rule=rules.Mixture)),
        ("family", lambda: ConfidenceSequence("logistic", dim=2)),
        ("cs", lambda: policies.Optimistic(Logistic())),
        ("tol", lambda: policies.Optimistic(cs, tol=0)),
        ("arms must be a matrix", lambda: policies.Optimistic(cs).select(fastcs.arms.Fresh(3))),
        ("exact", lambda: policies.Optimistic(cs, exact="no")),
        ("radius_scale", lambda: policies.Optimistic(cs, radius_scale=-1)),
        ("every", lambda: cs.track([1], [1], every=0)),
        ("tol", lambda: cs.track([1], [1], tol=2)),
        ("directions", lambda: cs.track([1], [1], [[1, 2]])),
        ("GB", lambda: cs.track(np.ones(10**5), np.ones(10**5), np.ones((10**5, 1)))),
        ("equals", lambda: cs.p_value([1], equals=np.nan)),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert cs.n == 0


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


FORMS = [read_only, unaligned, np.asfortranarray, np.ndarray.tolist, lambda a: np.repeat(a, 2, axis=-1)[..., ::2]]
FORMS += [lambda a, kind=kind: a.astype(kind) for kind in (np.float32, int, np.uint8, bool, object, ">f8")]
FORMS += [lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a), np.ma.masked_invalid]


@each_family
def test_every_form_of_array_gives_the_result_of_a_float64_copy(family):
    table = 1.0 * (np.random.default_rng(0).random((60, 4)) < 0.5)
    X, y, x = table[:, :3].copy(), table[:, 3].copy(), along(family, [1.0, 0.0, 1.0])

    def answers(form):
        cs, inputs = ConfidenceSequence(family, dim=3, norm_bound=4.0), [form(a) for a in (X, y, x, X[0])]
        rows, values, direction, one = inputs
        cs.update(rows, values)
        cs.update(one, np.asarray(values)[0])
        found = [cs.interval(direction), cs.maximize(direction)[0], cs.loss(direction), cs.p_value(direction)]
        found.append(np.ravel(cs.track(rows, values, direction, every=30)).tolist())
        if family.logits == 1:
            found.append(policies.Optimistic(cs).select(rows))
        for given, original in zip(inputs, (X, y, x, X[0]), strict=True):
            np.testing.assert_array_equal(np.asarray(given, float), original)
        return found

    expected = answers(np.copy)
    with event.install_recorder("numba:compile") as compiled:
        for form in FORMS:
            assert answers(form) == expected
    assert not compiled.buffer


@each_policy
def test_every_arm_is_tried_and_the_best_wins(make):
    policy, rng, choices = make(), np.random.default_rng(0), []
    for _ in range(3000):
        choices.append(policy.select(np.eye(3)))
        x = np.eye(3)[choices[-1]]
        policy.update(x, outcomes(rng, policy.family, x[None], [0, 0, 1])[0])
    assert set(choices) == {0, 1, 2} and np.bincount(choices).argmax() == 2


@each_policy
def test_outcomes_that_arrive_late_and_shuffled(make):
    policy, rng = make(), np.random.default_rng(0)
    X = np.array([arms[policy.select(arms)] for arms in unit_ball(rng, 100, 5, 3)])
    y, ordered = outcomes(rng, policy.family, X, [1, 0, -1]), copy.deepcopy(policy)
    ordered.update(X, y)
    for i in rng.permutation(100):
        policy.update(X[i], y[i])
    np.testing.assert_allclose(policy.cs.estimate, ordered.cs.estimate, rtol=0, atol=1e-9)


@each_family
@pytest.mark.parametrize("S", [None, 5.0])
def test_a_table_sorted_by_its_outcome_is_reported(family, S):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(2000), rng.normal(size=(2000, 2))])
    y = outcomes(rng, family, X, along(family, [0.2, 0.5, -0.5]))
    fitted(family, X, y, norm_bound=S).interval()
    for order in np.argsort(y, kind="stable"), np.argsort(-y, kind="stable"):
        with pytest.warns(ModelWarning, match="sorted"):
            fitted(family, X[order], y[order], norm_bound=S).interval()


@each_policy
def test_a_pickle_makes_the_same_next_choices(make):
    def play(policy, seed):
        rng, choices = np.random.default_rng(seed), []
        for arms in unit_ball(rng, 200, 10, 3):
            choices.append(i := policy.select(arms))
            policy.update(arms[i], outcomes(rng, policy.family, arms[i : i + 1], [1, 0, -1])[0])
        return choices

    play(policy := make(), 0)
    assert play(pickle.loads(pickle.dumps(policy)), 1) == play(policy, 1)


@each_family
def test_threads_that_share_one_object_lose_nothing(family):
    X, y, theta = sample(family, 6000)
    cs = ConfidenceSequence(family, dim=3, norm_bound=4.0, delta=1e-6)
    learner = policies.Optimistic(cs) if family.logits == 1 else cs

    def work(start):
        for i in range(start, 6000, 200):
            learner.update(X[i : i + 49], y[i : i + 49])
            cs.update(X[i + 49], y[i + 49])
            low, high = cs.interval(theta)
            assert low <= np.vdot(theta, theta) <= high
            if learner is not cs:
                assert 0 <= learner.select(X[: 1 + i // 20]) <= i // 20
        return copy.deepcopy(learner).n

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(work, [0, 50, 100, 150])) == 6000
    np.testing.assert_allclose(cs.estimate, fitted(family, X, y, norm_bound=4.0).estimate, rtol=0, atol=1e-9)
