"""The counter-based generator: its exact values, and the distributions drawn from it."""

import numpy as np
import pytest
from scipy import stats

from fastcs._math.random import Random, ball, circle, normals, uniforms
from fastcs._numba import Matrix, Vector, kernel
from fastcs._numba.lanes import WIDTH, load, store, zeros
from tests.twins import simulation as twin

LEVEL = 1e-4  # of each test; all are seeded


@kernel
def fill_uniform(rng: Random, out: Vector) -> None:
    for j in range(0, len(out), WIDTH):
        store(out, j, uniforms(rng))


@kernel
def turn(table: Matrix) -> None:
    for j in range(0, table.shape[1], WIDTH):
        cosine, sine = circle(load(table, 0, j))
        store(table, 1, j, cosine)
        store(table, 2, j, sine)


def stream(size, seed=0, counter=0):
    rng, out = Random(np.random.SeedSequence(seed)), zeros(size)
    rng.counter = counter
    fill_uniform(rng, out)
    return out


@pytest.mark.parametrize("counter", [0, 12345, 2**59])
def test_uniforms_match_their_twin(counter):
    seed = np.random.SeedSequence(7)
    assert stream(64, 7, counter).tolist() == [twin.uniform(seed, WIDTH * counter + i) for i in range(64)]


def test_every_bit_is_fair_and_unrelated_to_the_next_number():
    words = (stream(2**16) * 2**52).astype(np.int64)
    signs = 2.0 * (words[:, None] >> np.arange(52) & 1) - 1
    limit = stats.norm.isf(LEVEL / 52**2) / np.sqrt(len(signs))
    assert np.abs(signs.mean(axis=0)).max() < limit
    for lag in (1, WIDTH):
        assert np.abs(signs[lag:].T @ signs[:-lag] / len(signs)).max() < limit


@pytest.mark.parametrize("lag", [1, 2, WIDTH, 200 * WIDTH, 2**16])
def test_triples_fill_the_cube(lag):
    cells = (stream(3 * lag * -(-(2**18) // lag) + WIDTH) * 16).astype(int)
    triples = cells[: len(cells) // (3 * lag) * 3 * lag].reshape(-1, 3, lag)
    counts = np.bincount((triples[:, 0] * 256 + triples[:, 1] * 16 + triples[:, 2]).ravel(), minlength=4096)
    assert LEVEL < stats.chisquare(counts).pvalue < 1 - LEVEL


def test_neighbouring_seeds_are_independent():
    cells = [(stream(2**18, seed) * 64).astype(int) for seed in (0, 1)]
    assert stats.chisquare(np.bincount(cells[0] * 64 + cells[1])).pvalue > LEVEL


def test_circle_is_accurate():
    table = zeros(3, 4096)
    table[0] = np.linspace(0, 1, 4096)
    turn(table)
    angles = 2 * np.pi * (table[0] - 0.5)
    np.testing.assert_allclose(table[1:], [np.cos(angles), np.sin(angles)], rtol=0, atol=3e-15)


def test_normals():
    rng, out = Random(np.random.SeedSequence(1)), zeros(10**6 + 3)
    normals(rng, out, 10**6 + 3)
    sample = out[: 10**6 + 3]
    assert not out[len(sample) :].any()
    assert stats.kstest(sample, "norm").pvalue > LEVEL
    assert stats.binomtest(int((abs(sample) > 3.5).sum()), len(sample), 2 * stats.norm.sf(3.5)).pvalue > LEVEL
    assert stats.kstest([rng.standard_normal() for _ in range(20_000)], "norm").pvalue > LEVEL
    assert stats.kstest([rng.random() for _ in range(20_000)], "uniform").pvalue > LEVEL


@pytest.mark.parametrize("dim", [1, 2, 3, 4, 5, 10, 21])
def test_ball_is_uniform(dim):
    columns, generator = zeros(dim, 40_000), np.random.default_rng(dim)
    ball(Random(np.random.SeedSequence(dim)), columns, 40_000)
    points, radii = columns.T, np.linalg.norm(columns, axis=0)
    assert radii.max() <= 1 + 1e-14
    assert stats.kstest(radii**dim, "uniform").pvalue > LEVEL
    for direction in [*np.eye(dim), *generator.standard_normal((3, dim))]:
        shadow = (1 + points @ direction / np.linalg.norm(direction)) / 2
        assert stats.kstest(shadow, stats.beta((dim + 1) / 2, (dim + 1) / 2).cdf).pvalue > LEVEL
    reference = twin.ball(generator, len(points), dim)
    for statistic in (lambda x: abs(x).max(axis=1), lambda x: x[:, 0] * x[:, -1], lambda x: abs(x).sum(axis=1)):
        assert stats.ks_2samp(statistic(points), statistic(reference)).pvalue > LEVEL
