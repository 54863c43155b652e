"""A factored matrix against the dense one that it stands for."""

import numpy as np
import pytest

from modelspec.backends.kernels.factored import Factored, Scaled


def pair(count, seed):
    rng, dense, blocks = np.random.default_rng(seed), np.zeros((count, 6)), []
    for start, width, share in [(0, 3, 0.6), (2, 4, 0.3), (1, 2, 1.0)][: 1 + seed % 3]:
        rows = rng.permutation(count)[: int(share * count)]
        columns, factors = rng.normal(1, size=(len(rows), width)), rng.normal(1, size=len(rows))
        dense[rows, start : start + width] += columns * factors[:, None]
        blocks.append(Scaled(columns, factors, rows, start))
    return Factored(count, 6, tuple(blocks)), dense, rng


@pytest.mark.parametrize("count", [50, 70_000])
@pytest.mark.parametrize("seed", range(3))
def test_every_operation_is_that_of_the_dense_matrix(count, seed):
    factored, dense, rng = pair(count, seed)
    weights, factors, right = rng.dirichlet(np.ones(count)), rng.normal(size=count), rng.normal(size=(12, 4))
    factored = (factored.beside(factored.scaled(factors)) @ right).centred(weights) @ right[:4]
    dense = np.hstack([dense, dense * factors[:, None]]) @ right
    dense, chosen, other = (dense - weights @ dense) @ right[:4], rng.integers(count, size=9), rng.random(count)
    for found, expected in [
        (np.asarray(factored), dense),
        (factored[chosen], dense[chosen]),
        (factored[7:31], dense[7:31]),
        (factored.total(other), other @ dense),
        (factored.gram(other), dense.T * other @ dense),
        (factored.squared_lengths(), (dense**2).sum(axis=1)),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-9)


def test_a_direction_that_nearly_cancels_keeps_its_digits():
    rng = np.random.default_rng(0)
    first, noise = rng.normal(size=(2, 20_000))
    matrix = Factored.of(np.column_stack([first, first + 1e-8 * noise])) @ np.array([[1.0, -1e8], [0.0, 1e8]])
    assert matrix.gram(np.ones(20_000))[1, 1] == pytest.approx(noise @ noise, rel=1e-6)
