"""Two-step GMM on the tilting moments: identity weights on standardized columns, then the centred covariance."""

from functools import cached_property
from typing import Self

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array, gram, symmetric_inverse
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.solvers.newton import Objective, Solution
from modelspec.backends.solvers.saddle import Quadratic, covariance, inverse_root
from modelspec.estimation.protocol import Graph
from modelspec.estimators.moments.tilting import Tilting


class Gmm(Tilting):
    """ℓ(θ) = -½ Ḡᵀ S⁻¹ Ḡ, with S taken at the first step's estimate."""

    def _first_step(self, weights: Array, start: Array) -> tuple[Solution, Array]:
        """Its solution, and the root of the second step's metric (B, m, m)."""
        first = self._least_squares(weights, start, self.equations.standard())
        with np.errstate(all="ignore"):
            return first, inverse_root(covariance(self.equations(first.point), weights[:, self.equations.order]))

    @cached_property
    def _own_first_step(self) -> tuple[Solution, Array]:
        return self._first_step(self.weights[None], self.start[None])

    def _started_at(self, start: Array) -> Self:
        return self.altered("_own_first_step", start=start)

    def objective(self, weights: Array) -> Objective:
        """The second step, after repeating the first."""
        if (weights == self.weights).all():
            root = self._own_first_step[1][0]
        else:
            root = self._first_step(weights, np.tile(self.start, (len(weights), 1)))[1]
        return Quadratic(self.equations, weights[:, self.equations.order], root)

    def _optimum(self, weights: Array, start: Array) -> Solution:
        first, root = self._first_step(weights, start)
        second = self._least_squares(weights, first.point, root)
        second.converged[:] &= first.converged
        return second

    def _multipliers(self, point: Array) -> Array:
        """It has no inner search, and needs no convex hull."""
        return self.multipliers

    def _sensitivities(self, point: Array) -> tuple[Array, Array]:
        """A row's weight also acts on S, both directly and through the first step."""
        first, root = self._own_first_step
        hessian, scores, multipliers, response = Quadratic(self.equations, self._own, root).sensitivities(point)
        if not self.conditions:
            return hessian, scores
        earlier = Quadratic(self.equations, self._own, self.equations.standard()).sensitivities(first.point[0])
        at = self.equations(first.point)
        centred = at.values[0] - at.mean(self._own)
        tilts, slopes = centred @ multipliers[0], at.directional(multipliers)[0]
        by_first = at.jacobian(self._own * tilts)[0] + gram(centred[: len(slopes)], self._own[0, : len(slopes)], slopes)
        scores += earlier[1] @ (symmetric_inverse(earlier[0]) @ by_first.T @ response)
        centred *= tilts[:, None]
        scores -= centred @ response
        return hessian, scores

    def graph(self, point: Tensor) -> Graph:
        """With S at the first step's estimate."""
        first = self.equations.graph(pt.as_tensor(self._own_first_step[0].point[0])).eval(mode="FAST_COMPILE")
        spread = np.cov(first.T, aweights=self._own[0], ddof=0)
        scales = np.outer(*[np.sqrt(np.diag(spread)) + 1e-300] * 2)
        mean = pt.dot(self._own[0], self.equations.graph(point))
        return Graph(-pt.dot(mean, pt.dot(symmetric_inverse(spread / scales) / scales, mean)) / 2)
