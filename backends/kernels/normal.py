"""The likelihood of a multivariate normal regression with missing responses, and its conditional means.

A row is z = (x, y), with p columns and T responses. The parameters are the free entries of U = [Ux Uy] (T, p + T),
where Uy is lower triangular and Uz is standard normal. So row j of U is the regression of y_j on x and the responses
before it, over its residual standard deviation; the means are Bx with B = -Uy⁻¹Ux, and the precision is P = UyᵀUy.
Given its observed responses, a row's missing ones M have the covariance V = (P_MM)⁻¹, and the mean m that minimizes
‖Um‖². Its log-likelihood is Σ_j log U_jj - ‖Um‖² / 2 - log det(P_MM) / 2, up to a constant.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from modelspec.backends.arrays import Array, apply, chunks, gram, symmetric_inverse
from modelspec.backends.kernels.leverages import RowTerms
from modelspec.backends.kernels.objectives import Derivatives

_EM_STEPS = 3


class IncompleteNormal:
    """`values` (n, T) has NaN where missing. Rows of one pattern, of K in all, share their sufficient statistics."""

    def __init__(self, columns: Array, values: Array) -> None:
        self.width, self.seen = columns.shape[1], ~np.isnan(values)
        self.data, count = np.column_stack([columns, np.nan_to_num(values)]), values.shape[1]
        _, first, self.pattern = np.unique(self.seen @ (1 << np.arange(count)), return_index=True, return_inverse=True)
        self.missing = ~self.seen[first]
        self._members = np.split(np.argsort(self.pattern, kind="stable"), np.cumsum(np.bincount(self.pattern))[:-1])
        self.free = np.nonzero(np.tri(count, self.width + count, self.width))
        self.diagonal = np.flatnonzero(self.free[1] == self.free[0] + self.width)

    def factor(self, point: Array) -> Array:
        """U, (..., Q) -> (..., T, p + T)."""
        factor = np.zeros((*point.shape[:-1], self.seen.shape[1], self.data.shape[1]))
        factor[..., self.free[0], self.free[1]] = point
        return factor

    def statistics(self, weights: Array) -> tuple[Array, Array]:
        """Each pattern's total weight (B, K) and Σ w zzᵀ (B, K, p + T, p + T), with zeros for what is missing."""
        totals = [weights[:, rows].sum(axis=1) for rows in self._members]
        moments = [gram(self.data[rows], weights[:, rows], self.data[rows]) for rows in self._members]
        return np.stack(totals, axis=1), np.stack(moments, axis=1)

    def conditional(self, factor: Array) -> tuple[Array, Array, Array]:
        """For each pattern: V padded with zeros and the map F from z to m, (..., K, p + T, p + T), and log det P_MM."""
        whole, own = (factor.mT @ factor)[..., None, :, :], slice(self.width, None)
        both = self.missing[:, :, None] & self.missing[:, None]
        precision = np.where(both, whole[..., own, own], np.eye(both.shape[1]))
        covariance = np.zeros((*precision.shape[:-2], *whole.shape[-2:]))
        covariance[..., own, own] = np.linalg.inv(precision) * both
        return covariance, np.eye(whole.shape[-1]) - covariance @ whole, np.linalg.slogdet(precision)[1]

    def start(self, totals: Array, moments: Array) -> tuple[Array, Array]:
        """A point (Q,) from one replicate's statistics, and each response's residual variance there, (T,).

        It takes steps of EM that fill in only the gaps before a row's last response, so the first step is exact where
        there are none. It stops at a response that has no variance.
        """
        count, size = self.seen.shape[1], self.data.shape[1]
        reached = np.logical_or.accumulate(~self.missing[:, ::-1], axis=1)[:, ::-1]
        factor, variances = np.eye(count, size, self.width), np.ones(count)
        for _ in range(_EM_STEPS if (reached & self.missing).any() else 1):
            covariance, filling, _ = self.conditional(factor)
            expected = filling @ moments @ filling.mT + totals[:, None, None] * covariance
            for response, sums in enumerate(np.tensordot(reached / (totals @ reached), expected, (0, 0))):
                at = self.width + response
                row = np.append(-symmetric_inverse(sums[:at, :at]) @ sums[:at, at], 1.0)
                variances[response] = row @ sums[at, : at + 1]
                factor[response, : at + 1] = row / np.sqrt(max(variances[response], np.finfo(float).eps))
        return factor[self.free], variances

    @np.errstate(all="ignore")
    def derivatives(self, point: Array, totals: Array, moments: Array) -> Derivatives:
        """At (B, Q), from `statistics`.

        The gradient is the complete data's expected score (Fisher's identity), and the Hessian is their expected
        Hessian plus the covariance of their score (Louis's), which is one of products of normals (Isserlis's).
        """
        factor, scales, total = self.factor(point), point[:, self.diagonal], totals.sum(axis=1, keepdims=True)
        covariance, filling, logs = self.conditional(factor)
        filled, spread = filling @ moments @ filling.mT, totals[..., None, None] * covariance
        value = (total * np.log(scales)).sum(axis=1) - np.vecdot(totals, logs) / 2
        value -= (factor @ filled.sum(axis=1) * factor).sum(axis=(1, 2)) / 2
        expected = (filled + spread).sum(axis=1)
        gradient = -(factor @ expected)[:, *self.free]
        gradient[:, self.diagonal] += total / scales

        def products(one: Array, other: Array) -> Array:
            flat = one.reshape(*one.shape[:2], -1).mT @ other.reshape(*other.shape[:2], -1)
            return np.asarray(flat.reshape(len(one), *one.shape[2:], *other.shape[2:]))

        half, each = filled + spread / 2, factor[:, None]
        with_spread, with_half = each @ covariance, each @ half
        (down, left), (across, right) = (index[:, None] for index in self.free), self.free
        straight = products(with_spread @ each.mT, half) + products(with_half @ each.mT, covariance)
        crossed = products(with_spread, with_half)[:, down, right, across, left]
        hessian = straight[:, down, across, left, right] + crossed + crossed.mT
        hessian -= (down == across) * expected[:, left, right]
        hessian[:, self.diagonal, self.diagonal] -= total / scales**2
        return Derivatives(value, gradient, hessian)

    def by_row(self, point: Array) -> tuple[Array, Callable[[Array], RowTerms]]:
        """At (Q,): each row's score (n, Q), and the function that gives some rows' parts of the Hessian.

        A part is that of the regressions of the row's observed responses on what comes before them, with any gap
        there filled in. It leaves out the curvature of log U_jj, which no row has more than its share of.
        """
        factor, (responses, positions) = self.factor(point), self.free
        covariance, filling, _ = self.conditional(factor)
        filled, scores = np.empty_like(self.data), np.empty((len(self.data), len(point)))
        for members, each in zip(self._members, filling, strict=True):
            filled[members] = self.data[members] @ each.T
        constant = -(factor @ covariance)[:, responses, positions]
        constant[:, self.diagonal] += 1 / point[self.diagonal]
        for part in chunks(len(filled)):
            scores[part] = (
                constant[self.pattern[part]] - (filled[part] @ factor.T)[:, responses] * filled[part][:, positions]
            )

        def terms(rows: Array) -> RowTerms:
            right = np.zeros((len(rows), len(factor), len(point)))
            right[:, responses, np.arange(len(point))] = filled[rows][:, positions] * self.seen[rows][:, responses]
            return RowTerms(scores[rows], -right, right)

        return scores, terms


@dataclass(frozen=True, eq=False)
class ConditionalMean:
    """The mean of one missing `response` on r `rows` given their observed ones, where their means are moved.

    A row's means are ν = Bx + S(B·contrast + known), for `carry` S (K, T, T) by pattern, `contrasts` (r, p) and `known`
    (r, T). The conditional mean is fᵀy + gᵀν, where f is the response's row of F, and g is its row of I - F.
    """

    normal: IncompleteNormal
    response: int
    rows: Array
    carry: Array
    contrasts: Array
    known: Array

    def _parts(self, point: Array) -> tuple[Array, Array, Array, Array]:
        """U, B, and for each pattern V and F among the responses."""
        factor, own = self.normal.factor(point), slice(self.normal.width, None)
        covariance, filling, _ = self.normal.conditional(factor)
        slopes = -np.linalg.solve(factor[..., own], factor[..., : own.start])
        return factor, slopes, covariance[..., own, own], filling[..., own, own]

    def __call__(self, point: Array) -> Array:
        """(B, Q) -> (B, r)."""
        _, slopes, _, filling = self._parts(point)
        (columns, values), pattern = (
            np.hsplit(self.normal.data[self.rows], [self.normal.width]),
            self.normal.pattern[self.rows],
        )
        on_values = filling[:, :, self.response]
        on_means = np.eye(values.shape[1])[self.response] - on_values
        on_moves = apply(self.carry.mT, on_means)
        moves = self.contrasts @ slopes.mT + self.known
        parts = (
            on_values[:, pattern] * values + on_means[:, pattern] * (columns @ slopes.mT) + on_moves[:, pattern] * moves
        )
        return np.asarray(parts.sum(axis=2))

    def gradient(self, point: Array) -> Array:
        """(Q,) -> (r, Q), from dB = -Uy⁻¹(dUx + dUy B) and d(Fe) = -V dP Fe."""
        factor, slopes, covariance, filling = self._parts(point)
        width, (responses, positions) = self.normal.width, self.normal.free
        root, extend = factor[:, width:], np.vstack([np.eye(width), slopes]).T
        on_means = np.eye(len(root))[self.response] - filling[:, self.response]
        backs = [each @ np.linalg.inv(root) for each in (on_means, apply(self.carry.mT, on_means))]
        gradient = np.zeros((len(self.rows), len(point)))
        for part in chunks(len(self.rows)):
            data, pattern = self.normal.data[self.rows[part]], self.normal.pattern[self.rows[part]]
            own, moved = data[:, :width] @ extend, self.contrasts[part] @ extend
            means = own[:, width:] + apply(self.carry[pattern], moved[:, width:] + self.known[part])
            residuals, spread = apply(filling[pattern], data[:, width:] - means), covariance[pattern, self.response]
            padded = np.pad([spread, residuals], ((0, 0), (0, 0), (width, 0)))
            lefts = backs[0][pattern], backs[1][pattern], residuals @ root.T, spread @ root.T
            gradient[part] = -(np.stack(lefts, axis=2) @ np.stack([own, moved, *padded], axis=1))[
                :, responses, positions
            ]
        return gradient
