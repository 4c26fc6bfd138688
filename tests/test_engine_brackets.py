"""Each stage's bracket on its own: it always holds the twin's value. docs/proofs.md has the proofs."""

import cvxpy
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import linalg

from fastcs import ConfidenceSequence, Logistic, Multinomial, Poisson, policies, rules
from fastcs._loss.coordinates import Coordinates
from fastcs._loss.quadratic import Quadratic
from fastcs._loss.scan import Scan
from fastcs._loss.taylor import Taylor
from fastcs._numba import Matrix, kernel
from fastcs._numba.lanes import first, zeros
from fastcs._sets.level_set import LevelSet
from fastcs._solvers.certificate import ceilings
from fastcs._solvers.problem import COARSE, EXACT, FINE, NEAREST, SLOPE
from fastcs._solvers.solver import Solver
from tests.cases import Case, assert_bound, cases, fitted, outcomes, pad, sample, twin, twin_family, unit_ball
from tests.twins import sets

pytestmark = pytest.mark.filterwarnings("error", "ignore::fastcs.ModelWarning")
SCREENED = [Logistic(), Poisson()]


def converted(solver, x):
    """A direction in the solver's coordinates, or None if no row spans it."""
    result = zeros(np.size(x))
    return result if solver.problem.coordinates.direction(result, pad(x)) else None


def assert_holds(low, high, x, problem, radius):
    assert_bound(high, x, problem, radius, tol=np.inf, low=low)


def assert_floor(solver, problem):
    """The engine's losses leave out the same constant as the twin's `excess`."""
    least, rounding = problem.excess(problem.estimate), 1e-11 + 100 * problem.noise(problem.estimate)
    assert solver.floor.low - rounding <= least <= solver.floor.high + rounding


def screened(cs, X, y, share):
    """An agent whose anchor is up to a fifth older than its rows."""
    policy, start = policies.Optimistic(cs), round(len(y) * (1 - share / 5))
    for part in slice(start), slice(start, None):
        policy.update(X[part], y[part])
        policy._agent.refits.catch_up()
    return policy._agent.refits


@given(cases(SCREENED), st.floats(0, 1))
def test_the_screen_brackets_every_arm(case, share):
    cs, X, y, more = case.build()
    agent = screened(cs, X, y, share)
    solver, screen, (problem, radius) = agent.set.solver, agent.screen, twin(cs, X, y)
    assert_floor(solver, problem)
    level, rounding = cs.level - problem.constant, 1e-8 + 1e-12 * cs.level
    assert solver.level.low - rounding <= level <= solver.level.high + rounding
    highs = []
    for x in [*more[:3], *X[:1]]:
        if (arm := converted(solver, x)) is not None and arm.any():
            columns, cut, whole = zeros(cs.dim, 1), zeros(1), zeros(1)
            columns[:, 0] = arm[: cs.dim]
            screen.upper(cut, columns, 1, True)
            screen.upper(whole, columns, 1, False)
            assert whole[0] == pytest.approx(screen.outer(arm), rel=1e-6)
            if screen.extent < np.inf:
                agent.minorant.tighten(cut, columns, 1)
            assert_holds(screen.lower(arm), min(cut[0], whole[0]), x, problem, radius)
            highs.append(min(cut[0], whole[0]))
    assume(np.isfinite(highs).any())  # an example counts only if it put a bound to the test


@pytest.mark.parametrize("family", SCREENED, ids=str)
@pytest.mark.parametrize("S", [None, 2.02, 4.0])
def test_the_screen_closes_in(family, S):
    X, y, _ = sample(family, 50000)
    agent = screened(cs := ConfidenceSequence(family, dim=3, norm_bound=S), X, y, 0.9)
    problem, radius = twin(cs, X, y)
    for x in np.vstack([np.eye(3), -np.eye(3)]):
        arm, columns, high = converted(agent.set.solver, x), zeros(3, 1), zeros(1)
        columns[:, 0] = arm[:3]
        agent.screen.upper(high, columns, 1, True)
        low, value = agent.screen.lower(arm), problem.reach(x, radius)[0]
        assert low <= value <= high[0] < value + 0.01
        assert value - low < 0.01 or S == 2.02


@pytest.mark.parametrize("family", SCREENED, ids=str)
@pytest.mark.parametrize("n", [0, 30, 100, 3000])
@pytest.mark.parametrize("whole_ball", [True, False])
def test_the_minorant_lies_below_the_loss_in_the_ball_and_the_screens_span(family, n, whole_ball):
    X, y, _ = sample(family, n + 20, norm=3.0)
    agent = screened(ConfidenceSequence(family, dim=3, norm_bound=4.0), X, y, 0.5)
    agent.screen.span = 1e6 if whole_ball else agent.screen.span
    agent.minorant.tighten(zeros(1), zeros(3, 1), 1)
    problem, anchor = sets.Problem(twin_family(family), X, y), agent.screen.model.point[:3]
    points = 4 * unit_ball(np.random.default_rng(0), 500, 3)
    lengths = np.linalg.norm(np.linalg.solve(agent.screen.inverse[1, :, :3], (points - anchor).T), axis=0)
    points = anchor + (points - anchor) * np.minimum(agent.screen.span / lengths, 1)[:, None]
    steps, slope = points - anchor, problem.derivatives(anchor)[0]
    rises = np.array([problem.excess(point) for point in points]) - problem.excess(anchor) - steps @ slope
    shares = np.sum(steps @ agent.minorant.hessian[:3, :3] * steps, axis=1) / 2 / rises
    assert 0.5 < shares.max() <= 1


@given(
    st.sampled_from(SCREENED),
    st.sampled_from([4, 6]),
    st.integers(1, 10),
    st.integers(64, 600),
    st.floats(0, 12),
    st.floats(0.001, 0.99),
    st.integers(0, 2**32),
)
def test_taylor_error_bars(family, order, dim, n, norm, share, seed):
    X, y, centre = sample(family, n, dim, norm, seed)
    rng, record = np.random.default_rng(seed), fitted(family, X, y)._stream
    (coordinates := Coordinates(record.history, 1)).update()
    taylor, model, step = Taylor(Scan(coordinates, record.link), order, 2), Quadratic(dim), rng.normal(size=dim)
    point = centre + step * share * order / np.linalg.norm(step)
    taylor.plant(1, pad(centre))
    model.point[:dim] = point
    taylor.measure(model, 1)
    problem = sets.Problem(twin_family(family), X, y)
    gradient, root = problem.derivatives(point)
    rounding, R = 1e-12 * (1 + np.sum(root**2) + abs(gradient).sum()), model.remainder[:, :dim]
    assert abs(model.value - problem.excess(point)) <= model.error + rounding
    slip = model.gradient[:dim] - gradient
    assert slip @ slip <= np.sqrt(model.slope_error * (slip @ R @ slip)) + rounding * np.linalg.norm(slip)
    assert np.linalg.eigvalsh(model.slope_error * R - np.outer(slip, slip))[0] >= -rounding * (1 + model.error)
    for sign in 1, -1:
        assert np.linalg.eigvalsh(R + sign * (model.hessian[:, :dim] - root.T @ root))[0] >= -rounding


@pytest.mark.parametrize("dim", [1, 3, 6])
@pytest.mark.parametrize("members", [3, 8])
def test_models_in_groups_are_the_same_as_single_ones(dim, members):
    X, y, _ = sample(Logistic(), 700, dim)
    rng, cs = np.random.default_rng(0), fitted(Logistic(), X[:300], y[:300])
    scan = Scan(coordinates := Coordinates(cs._stream.history, 1), cs._stream.link)
    grouped, single, found, expected = Taylor(scan, 6, 2, members), Taylor(scan, 6), Quadratic(dim), Quadratic(dim)
    centres = rng.normal(size=(2 * members, dim))
    for slot, centre in enumerate(centres):
        grouped.plant(slot, pad(centre))
    for stop in 300, 500, 700:
        cs.update(X[cs.n : stop], y[cs.n : stop])
        coordinates.update()
        source, target = rng.choice(2 * members, 2, replace=False)
        grouped.move(source, target)
        centres[target] = centres[source]
        for slot, centre in enumerate(centres):
            found.point[:] = expected.point[:] = pad(centre + rng.normal(size=dim) / dim)
            single.plant(0, pad(centre))
            single.measure(expected, 0)
            grouped.measure(found, slot)
            for name, value in expected.export().items():
                np.testing.assert_allclose(found.export()[name], value, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("order", [4, 6])
@pytest.mark.parametrize("step", [0.3, 1.0, 2.9])
def test_taylor_error_bars_are_attained_by_counts(order, step):
    """With equal rows and every derivative e^z, each inequality of the proof is nearly an equality."""
    X, y = np.ones((128, 1)), np.arange(128.0)
    record, model = fitted(Poisson(), X, y)._stream, Quadratic(1)
    (coordinates := Coordinates(record.history, 1)).update()
    taylor = Taylor(Scan(coordinates, record.link), order, 1)
    taylor.plant(0, pad([1.0]))
    model.point[0] = 1 + step
    taylor.measure(model, 0)
    curvature, R = 128 * np.exp(1 + step), model.remainder[0, 0]
    errors = sets.Problem(sets.Poisson(), X, y).excess(model.point[:1]) - model.value
    errors = errors, curvature - y.sum() - model.gradient[0], curvature - model.hessian[0, 0]
    ratios = np.divide(errors, [model.error, np.sqrt(model.slope_error * R), R])
    assert (ratios > 0.85).all() and (ratios <= 1).all()


@kernel
def first_ceiling(solver: Solver, columns: Matrix) -> float:
    return first(ceilings(solver.certificate, solver.level.high, columns, 0))


def iterate(solver, x, level, source, check):
    """Newton's steps with `source` as the coarsest model allowed. Returns the sources of the certificates."""
    model, used = solver.model, set()
    solver.problem.evaluate(model, source, solver.level.low, np.inf)
    for _ in range(12):
        if not solver.iterate(x, level, 0.0):
            break
        used.add(model.source)
        check()
        if not solver.step.change.any():
            break
        solver.search.source = source
        solver.search.advance(solver.step.change, level, np.inf, False)
    return used


def check_iterates(cs, X, y, x, source, start):
    """Minimise, then maximise from `start` times the way to the answer, checking the brackets after each step.

    Returns the sources that gave a finite upper bound.
    """
    level_set, (problem, radius) = LevelSet(cs._stream, True, True), twin(cs, X, y)
    solver = level_set.solver
    solver.update()
    solver.minimise(solver.inner, COARSE, 0.05, False)
    solver.problem.centre(solver.inner)
    solver.model.point[:] = solver.inner
    solver.floor.low, solver.floor.high = 0.0, np.inf
    iterate(solver, solver.inner, -np.inf, source, lambda: assert_floor(solver, problem))
    if (arm := converted(solver, x)) is None or not arm.any() or level_set.unbounded(arm):
        return set()
    solver.level.low = solver.level.high = solver.search.level = cs.level - problem.constant
    solver.begin(arm, -np.inf, np.inf)
    solver.model.point[:] = solver.inner
    solver.maximise(arm, 0.1, 0.0, -np.inf, np.inf)
    if source == NEAREST and solver.problem.ready():
        while not solver.problem.cache.places.filled:  # scans at one site, as if each came in a later round
            solver.problem.cache.used[:] = 0
            solver.problem.cache.miss(solver.model.point, 1e-6 * (1 + np.linalg.norm(solver.model.point)))
    solver.model.point[:] = solver.inner + start * (solver.best - solver.inner)
    solver.begin(arm, -np.inf, np.inf)
    brackets, columns = [], zeros(np.size(x), 1)
    columns[:, 0] = arm[: np.size(x)]

    def note():
        shared = first_ceiling(solver, columns) if solver.certificate.valid else np.inf
        brackets.append((solver.value.low, min(solver.value.high, shared)))

    used = iterate(solver, arm, solver.level.low, source, note)
    low, high = np.max([[-np.inf, np.inf], *brackets], 0)[0], np.min([[-np.inf, np.inf], *brackets], 0)[1]
    assert_holds(low, high, x, problem, radius)  # each end only ever moves inwards, so the tightest speak for all
    return used if high < np.inf else set()


@given(cases([*SCREENED, Multinomial(3)]), st.floats(0, 1))
def test_the_brackets_hold_at_every_iterate(case, start):
    cs, X, y, more = case.build()
    cs.update(X, y)
    assume(check_iterates(cs, X, y, np.broadcast_to(more[0], cs.family.shape(cs.dim)), case.seed % 4, start))


@pytest.mark.parametrize("family", SCREENED, ids=str)
@pytest.mark.parametrize("S", [None, 2.1, 5.0])
@pytest.mark.parametrize("source", [COARSE, FINE, NEAREST, EXACT])
def test_the_brackets_hold_from_every_source(family, S, source):
    X, y, _ = sample(family, 6000)
    cs = fitted(family, X, y, norm_bound=S)
    for x in unit_ball(np.random.default_rng(1), 3, 3):
        assert source in check_iterates(cs, X, y, x, source, 0.8)


def check_kept(cs, X, y, old, more, tol):
    """Keep solves over the old rows, add the rest, and return the bounds that they give."""
    agent, bounds = screened(cs, X[:old], y[:old], 0), []
    solver, kept, version = agent.set.solver, agent.certificates, agent.set.solver.problem.coordinates.version
    agent.tighten(0.01)
    for x in more[:3]:
        if (arm := converted(solver, x)) is not None and arm.any() and not agent.set.unbounded(arm):
            solver.begin(arm, -np.inf, np.inf)
            agent.screen.aim(arm)
            solver.maximise(arm, tol, 0.0, -np.inf, np.inf)
            if solver.certificate.valid:
                kept.keep(arm)
    cs.update(X[old:], y[old:])
    agent.catch_up()
    assert version == solver.problem.coordinates.version or not kept.directions.filled
    problem, radius = twin(cs, X, y)
    for x in more[:4] if kept.directions.filled else []:
        if (arm := converted(solver, x)) is not None and arm.any() and not agent.set.unbounded(arm):
            bounds.append(min(kept.bound(arm, slot) for slot in range(kept.directions.filled)))
            assert_holds(-np.inf, bounds[-1], x, problem, radius)
            if solver.problem.round():
                values = np.linspace(arm @ solver.inner, solver.problem.ball * np.linalg.norm(arm), 30)
                least = min(kept.planes.bound(arm, value, solver.level.high, solver.problem.ball) for value in values)
                assert_holds(-np.inf, least, x, problem, radius)
    return bounds


@given(cases(SCREENED), st.floats(0, 1))
def test_kept_solves_bound_every_arm_after_more_rows(case, share):
    cs, X, y, more = case.build()
    assume(np.isfinite(check_kept(cs, X, y, round(case.n * (1 - share / 2)), more, 0.05)).any())


def test_kept_solves_stay_tight():
    X, y, _ = sample(Logistic(), 3030)
    cs = ConfidenceSequence(Logistic(), dim=3, norm_bound=9.0, rule=rules.OFUGLB())
    bounds = check_kept(cs, X, y, 3000, np.eye(3), 1e-4)
    np.testing.assert_allclose(bounds, cs.interval()[1], atol=0.01)


@pytest.mark.parametrize("family", SCREENED, ids=str)
@pytest.mark.parametrize("S", [None, 2.1, 5.0])
@pytest.mark.parametrize("source", [FINE, EXACT])
def test_one_certificate_bounds_nearby_arms_closely(family, S, source):
    X, y, _ = sample(family, 3000)
    agent, rng = screened(cs := ConfidenceSequence(family, dim=3, norm_bound=S), X, y, 0), np.random.default_rng(0)
    solver, (problem, radius), x, columns = agent.set.solver, twin(cs, X, y), np.array([0.5, 0.2, -0.6]), zeros(3, 1)
    agent.tighten(1e-6)
    solver.begin(arm := converted(solver, x), -np.inf, np.inf)
    agent.screen.aim(arm)
    solver.search.source = source
    solver.maximise(arm, 1e-3, 0.0, -np.inf, np.inf)
    for shift in [1e-3] * 3 + [0.1, 0.3, 1.0, 3.0] * 2:
        columns[:, 0] = converted(solver, other := x + shift * rng.normal(size=3))[:3]
        assert_bound(first_ceiling(solver, columns), other, problem, radius, 2e-3 if shift < 0.1 else np.inf)


@pytest.fixture(scope="module", params=[(9.0, 4.0), (20.0, 19.0)], ids=["loose ball", "nearly separable"])
def played(request):
    """An OFULog+ that has kept many solves of a wide set, most of them from Taylor models, and the rows it saw."""
    (S, norm), rng = request.param, np.random.default_rng(0)
    policy, theta, rows = policies.OFULogPlus(dim=3, norm_bound=S, tol=1e-2), np.full(3, norm / 3**0.5), []
    for offered in unit_ball(rng, 3000, 5, 3):
        rows.append((x := offered[policy.select(offered)], outcomes(rng, Logistic(), x[None], theta)[0]))
        policy.update(*rows[-1])
    policy._agent.refits.catch_up()
    return policy, *map(np.array, zip(*rows, strict=True))


def test_the_kept_planes_lie_below_the_loss(played):
    policy, X, y = played
    planes, problem = policy._agent.refits.certificates.planes.envelope, sets.Problem(sets.Logistic(), X, y)
    touching = policy._agent.refits.certificates.points[:, : planes.filled].T
    near = touching + 0.05 * np.random.default_rng(0).normal(size=touching.shape)
    points = np.vstack([touching, near, policy.cs.norm_bound * unit_ball(np.random.default_rng(1), 200, 3)])
    points = points[np.linalg.norm(points, axis=1) <= policy.cs.norm_bound * (1 + 1e-12)]
    gaps = [problem.excess(point) - np.max(planes.heights + point @ planes.columns) for point in points]
    assert planes.filled > 20 and 0 <= min(gaps) < 0.1


def test_the_planes_rule_out_just_what_a_conic_solver_does(played):
    agent, theta = played[0]._agent.refits, cvxpy.Variable(3)
    planes, level, S = agent.certificates.planes, agent.set.solver.level.high, agent.set.solver.problem.ball
    slopes, heights = (A[..., : planes.envelope.filled] for A in (planes.envelope.columns, planes.envelope.heights))
    for x in unit_ball(np.random.default_rng(2), 12, 3):
        constraints = [(heights + theta @ slopes) / level <= 1, cvxpy.norm(theta) <= S]
        value = cvxpy.Problem(cvxpy.Maximize(x @ theta), constraints).solve(cvxpy.CLARABEL)
        for shift in -0.5, -0.02, 0.02, 0.5, 3:
            bound = planes.bound(pad(x), value + shift, level, S)
            assert bound >= value - 1e-6
            assert bound < value + shift or not 0 < shift < S * np.linalg.norm(x) - value or value + shift < 0


@pytest.mark.parametrize("family", SCREENED, ids=str)
@pytest.mark.parametrize(("S", "redundant"), [(None, False), (None, True), (5.0, False), (2.03, False)])
@pytest.mark.parametrize(("n", "tol"), [(1000, 0.1), (6003, 1e-3), (6003, 0.5), (100_037, 1e-4)])
def test_a_look_that_goes_on_from_the_last(family, S, redundant, n, tol):
    X, y, theta = sample(family, n, dim=2)
    directions = np.array([theta, [theta[1], -theta[0]]])
    if redundant:
        X, directions = (np.column_stack([A, A[:, 0] - A[:, 1]]) for A in (X, directions))
    cs = fitted(family, X[:-21], y[:-21], norm_bound=S)
    low, high = np.array(cs.track(X[-21:], y[-21:], directions, every=3, tol=tol))[:, -1]
    problem, radius = twin(cs, X, y)
    for x, found in zip([*directions, *-directions], [*high, *-low], strict=True):
        assert_bound(found, x, problem, radius, tol)


@pytest.mark.parametrize(("family", "dim"), [(Logistic(), 40), (Poisson(), 17), (Multinomial(3), 9)], ids=str)
@pytest.mark.parametrize("S", [None, 2.1, 5.0])
def test_the_brackets_hold_while_a_hessian_is_kept(family, dim, S):
    X, y, _ = sample(family, 900, dim)
    cs, used = fitted(family, X, y, norm_bound=S), set()
    region, (problem, radius) = cs._region, twin(cs, X, y)
    solver, model = region.set.solver, region.set.solver.model
    for x in unit_ball(np.random.default_rng(1), 2, family.logits * dim):
        solver.begin(arm := converted(solver, x), -np.inf, np.inf)
        solver.aim(arm, region.base, region.inverse, region.shift, region.multiplier)
        solver.problem.evaluate(model, SLOPE, solver.level.low, np.inf)
        for _ in range(8):
            assert solver.iterate(arm, solver.level.low, 0.0)
            used.add(model.source)
            solver.search.source = SLOPE
            solver.search.advance(solver.step.change, solver.level.low, np.inf, False)
        assert_bound(solver.value.high, x, problem, radius, 1e-3, solver.value.low)
    assert SLOPE in used


@pytest.mark.parametrize("family", [*SCREENED, Multinomial(3)], ids=str)
@pytest.mark.parametrize("length", [0.05, 3.0])
def test_a_kept_hessian_is_within_its_drift(family, length):
    X, y, theta = sample(family, 150, 7)
    cs, model, size = fitted(family, X[:37], y[:37]), Quadratic(theta.size), theta.size
    stream = cs._stream
    scan, problem = (
        Scan(Coordinates(stream.history, family.logits), stream.link),
        sets.Problem(twin_family(family), X, y),
    )
    scan.measure(model, 0, 37)
    cs.update(X[37:], y[37:])
    scan.coordinates.update()
    scan.add(model, 37)
    for step in length * unit_ball(np.random.default_rng(0), 3, size):
        model.point[:size] += step
        scan.slope(model, 150)
        gradient, root = problem.derivatives(model.point[:size])
        assert model.value == pytest.approx(problem.excess(model.point[:size]), rel=1e-12)
        np.testing.assert_allclose(model.gradient[:size], gradient, atol=1e-11)
        assert abs(np.log(linalg.eigvalsh(root.T @ root, model.hessian[:, :size]))).max() <= model.drift < 5 * length


def test_a_kept_inverse_never_serves_a_multiplier_below_its_shift():
    rng, accepted = np.random.default_rng(0), 0
    for n, S in (20, 3.0), (60, 10.0), (300, 25.0):
        cs = fitted(Logistic(), *sample(Logistic(), n, 16, S / 2)[:2], norm_bound=S)
        cs.interval(np.ones(16))
        base, step = cs._region.base, cs._region.set.solver.step
        for _ in range(100):
            step.shift = 10 ** rng.uniform(-4, 0) * np.trace(base.hessian) / 16
            root = np.linalg.inv(np.linalg.cholesky(base.hessian + step.shift * np.eye(16)))
            step.inverse[:], step.multiplier = [root, root.T], step.shift * (1 + 10 ** rng.uniform(-2, 2))
            if step.solve(base, pad(rng.normal(size=16)), base.value + rng.random() * cs.radius, 0.0, True):
                assert step.multiplier >= step.shift
                accepted += 1
    assert accepted > 30


@pytest.mark.filterwarnings("ignore:a solve did not converge")
def test_rounding_in_the_cone_search_does_not_bound_separated_data():
    cs, X, y, _ = Case((Multinomial(3), rules.Mixture()), 5, 100, None, 0.5, {"large", "rare"}, 399).build()
    cs.update(X[:33], y[:33])
    problem, radius = twin(cs, X[:33], y[:33])
    for x, low, high in zip(np.eye(10), *map(np.ravel, cs.interval()), strict=True):
        assert_bound(high, x, problem, radius, np.inf)
        assert_bound(-low, -x, problem, radius, np.inf)


def test_a_certificate_allows_for_drift():
    """Here every row's curvature falls by the full e^-drift, and the first step is a long one."""
    X, y = np.eye(16)[np.arange(300) % 16], np.arange(300) % 5.0
    cs = fitted(Poisson(1.0), X, y, norm_bound=20.0)
    region, (problem, radius), x = cs._region, twin(cs, X, y), -np.eye(16)[0]
    solver = region.set.solver
    for share in 0.6, 0.8, 0.9, 0.95, 1.05:
        solver.begin(pad(x), -np.inf, np.inf)
        solver.aim(pad(x), region.base, region.inverse, region.shift, region.multiplier)
        solver.model.point[:] = solver.inner + share * (pad(problem.reach(x, radius)[1]) - solver.inner)
        solver.problem.evaluate(solver.model, SLOPE, solver.level.low, np.inf)
        assert solver.iterate(pad(x), solver.level.low, 0.0) and solver.model.drift > 0.5
        assert_holds(solver.value.low, solver.value.high, x, problem, radius)


@pytest.mark.parametrize(("spread", "modelled"), [(1.0, True), (0.5, False)])
def test_a_loss_whose_spread_would_understate_a_step_gets_no_taylor_model(spread, modelled):
    cs = ConfidenceSequence(Logistic(), dim=2, norm_bound=3)
    cs._stream.link.spread = spread
    assert cs._region.set.likelihood.modelled == modelled
