"""The log-likelihood of a conditional logit, whose logits are a product of row and class features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.special import logsumexp

from modelspec.backends.arrays import Array, filled, group_sums, summed
from modelspec.backends.kernels.objectives import Derivatives
from modelspec.backends.lowering.summand import Tensor

_ROWS_AT_ONCE = 2048  # each has a chance of every class


def _outer(left: Array, right: Array) -> Array:
    """(..., a, n), (..., b, n) -> (..., a·b, n)."""
    product = left[..., :, None, :] * right[..., None, :, :]
    return np.asarray(product.reshape(*product.shape[:-3], -1, product.shape[-1]))


@dataclass(frozen=True)
class Softmax:
    """Σ_i w_i log p(codes_i), with logit_ik = a_k + classes[k] Θ rows[i].

    `rows` is (n, a) and `classes` (K, b). The parameters are Θ (b, a), row by row, and then a_1 .. a_K-1;
    a_0 is 0.
    """

    rows: Array
    classes: Array
    codes: Array

    @property
    def slopes(self) -> int:
        """The size of Θ."""
        return int(self.rows.shape[1] * self.classes.shape[1])

    def _at(self, point: Array, rows: slice) -> tuple[Array, Array]:
        """The probabilities (B, K, I), and log p(codes_i) (B, I)."""
        core = point[:, : self.slopes].reshape(len(point), self.classes.shape[1], self.rows.shape[1])
        logits = self.classes @ (core @ self.rows[rows].T)
        logits[:, 1:] += point[:, self.slopes :, None]
        logits -= logits.max(axis=1, keepdims=True)
        own = logits[:, self.codes[rows], np.arange(logits.shape[2])]
        chances = np.exp(logits, out=logits)
        totals = chances.sum(axis=1, keepdims=True)
        chances *= 1 / totals
        return chances, own - np.log(totals[:, 0])

    def _gradient(self, chances: Array, share: Array, rows: slice) -> Array:
        codes = self.codes[rows]
        slopes = ((self.classes.T[:, codes] - self.classes.T @ chances) * share) @ self.rows[rows]
        levels = group_sums(share[:, 0], codes, len(self.classes)) - (chances @ share.mT)[..., 0]
        return np.concatenate([slopes.reshape(len(slopes), -1), levels[:, 1:]], axis=1)

    @np.errstate(all="ignore")
    def gradient(self, point: Array, weights: Array) -> Array:
        """The gradient alone, (B, P)."""

        def part(rows: slice) -> Array:
            return self._gradient(self._at(point, rows)[0], weights[:, None, rows], rows)

        return summed(part, weights.shape[1], size=_ROWS_AT_ONCE)

    def take(self, rows: Array) -> Softmax:
        """The sum over some of its rows."""
        return replace(self, rows=self.rows[rows], codes=self.codes[rows])

    @np.errstate(all="ignore")
    def derivatives(self, point: Array, weights: Array) -> Derivatives:
        """(B, P), (B, n) -> the sum with its gradient and Hessian."""
        slopes, width, depth = self.slopes, self.rows.shape[1], self.classes.shape[1]
        squares = _outer(self.classes.T, self.classes.T)

        def part(rows: slice) -> Derivatives:
            total = Derivatives.zeros(*point.shape)
            chances, own = self._at(point, rows)
            share, features = weights[:, None, rows], self.rows[rows].T
            weighted = features * share
            means = self.classes.T @ chances
            spread = (squares @ chances - _outer(means, means)).reshape(len(point), depth, depth, -1)
            total.value[:] += np.vecdot(share[:, 0], own)
            total.gradient[:] = self._gradient(chances, share, rows)
            for index in range(depth):
                span = slice(index * width, (index + 1) * width)
                total.hessian[:, span, :slopes] -= weighted @ _outer(spread[:, index], features).mT
            others, mass = chances[:, 1:], (chances[:, 1:] @ share.mT)
            total.hessian[:, slopes:, slopes:] += (others * share) @ others.mT - mass * np.eye(mass.shape[1])
            block = _outer(means, weighted) @ others.mT - _outer(self.classes[1:].T, weighted @ others.mT)
            total.hessian[:, :slopes, slopes:] += block
            total.hessian[:, slopes:, :slopes] += block.mT
            return total

        return summed(part, weights.shape[1], size=_ROWS_AT_ONCE)

    def graph(self, point: Tensor, weights: Array) -> Any:
        """The same sum in pytensor."""
        core = point[: self.slopes].reshape((self.classes.shape[1], self.rows.shape[1]))
        logits = pt.dot(self.rows, pt.dot(self.classes, core).T) + pt.concatenate([[0.0], point[self.slopes :]])
        return pt.dot(weights, logits[np.arange(len(self.codes)), self.codes] - logsumexp(logits, axis=1))

    def scores(self, point: Array, onto: Array) -> Array:
        """Each row's gradient (n, P) times `onto` (P, q), without ever holding the gradients."""

        def part(rows: slice) -> Array:
            residuals = -self._at(point[None], rows)[0][0]
            residuals[self.codes[rows], np.arange(residuals.shape[1])] += 1.0
            slopes = _outer(self.classes.T @ residuals, self.rows[rows].T)
            return np.asarray(slopes.T @ onto[: self.slopes] + residuals[1:].T @ onto[self.slopes :])

        return filled(part, (len(self.codes), onto.shape[1]), len(self.classes))
