"""Estimating equations with a ridge: Σ_i w_i G_i(θ) + L (θ - centre) = 0."""

from collections.abc import Sequence

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.stack import Block, Stack, StackAt
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.solvers.saddle import Quadratic


class RidgedStack(Stack):
    """`ridge` is L (m, P). It belongs to the mean of the equations, and to no row."""

    def __init__(self, blocks: Sequence[Block], count: int, ridge: Array) -> None:
        super().__init__(blocks, count)
        self.ridge = ridge

    def __call__(self, point: Array, centre: Array | float = 0.0) -> StackAt:
        """At (B, P)."""
        return _RidgedAt(self, point, (point - centre) @ self.ridge.T)

    def graph(self, point: Tensor) -> Tensor:
        """With the ridge in every row, whose weights sum to 1."""
        return super().graph(point) + self.ridge @ point  # type: ignore[no-any-return]


class _RidgedAt(StackAt):
    def __init__(self, stack: RidgedStack, point: Array, pull: Array) -> None:
        super().__init__(stack, point)
        self.ridge, self.pull = stack.ridge, pull

    def mean(self, weights: Array) -> Array:
        return np.asarray(super().mean(weights) + self.pull)

    def jacobian(self, weights: Array) -> Array:
        return np.asarray(super().jacobian(weights) + self.ridge)

    def covariance(self, weights: Array) -> Array:
        whole = self.mean(weights)
        own = whole - self.pull
        return np.asarray(
            super().covariance(weights) + whole[:, :, None] * whole[:, None] - own[..., None] * own[:, None]
        )


class Recentred(Quadratic):
    """The GMM distance, where each replicate has its own centre of the ridge, (B, P)."""

    stack: RidgedStack

    def __init__(self, stack: RidgedStack, weights: Array, root: Array, quick: int, centres: Array) -> None:
        super().__init__(stack, weights, root, quick)
        self.centres = centres

    def _stack_at(self, point: Array, members: Array) -> StackAt:
        return self.stack(point, self.centres[members])
