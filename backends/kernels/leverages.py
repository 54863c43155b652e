"""Each row's term of a Jacobian, for the jackknife. It has low rank, since a row enters through a few predictors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from modelspec.backends.arrays import Array, block_diagonal


@dataclass(frozen=True)
class RowTerms:
    """For r rows: their `values` ψ_i (r, m), and their Jacobians Σ_k left_ik right_ikᵀ, (r, K, m) and (r, K, d)."""

    values: Array
    left: Array
    right: Array


@dataclass(frozen=True)
class Leverages:
    """Q equations E Σ_i w_i ψ_i(T ξ), plus anything that is no sum over rows, in Q unknowns ξ.

    ξ holds θ and then any others, such as multipliers. E is `equations` (Q, m), and T is `unknowns` (d, Q).
    `jacobian` (Q, Q) is that of the whole, `total` is Σ_i w_i ψ_i, and `terms` takes positions among the data's rows.
    """

    jacobian: Array
    total: Array
    terms: Callable[[Array], RowTerms]
    equations: Array
    unknowns: Array

    def along(self, directions: Array) -> Leverages:
        """The system with θ restricted to the span of `directions` (P, P'), and the other unknowns free."""
        basis = block_diagonal([directions, np.eye(len(self.jacobian) - len(directions))])
        return replace(
            self,
            jacobian=basis.T @ self.jacobian @ basis,
            equations=basis.T @ self.equations,
            unknowns=self.unknowns @ basis,
        )

    def bent(self, hessian: Array) -> Leverages:
        """The system after adding to the objective a function of θ, such as a penalty, with this Hessian (P, P)."""
        return replace(self, jacobian=self.jacobian + np.pad(hessian, (0, len(self.jacobian) - len(hessian))))


def lookup(rows: Array | slice, count: int) -> Array:
    """For each of `count` rows, its position among `rows`, or -1."""
    positions = np.full(count, -1)
    positions[rows] = np.arange(len(positions[rows]))
    return positions
