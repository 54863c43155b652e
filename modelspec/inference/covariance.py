"""The influence function of a solution, and its covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array
from modelspec.backends.solvers.newton import Solution
from modelspec.errors import UsageError
from modelspec.estimation.protocol import Estimator


@dataclass(frozen=True)
class Covariance:
    """`bread` (P, P) inverts minus the Jacobian. `influence` (n, P) is θ's derivative in each row's weight, centred."""

    bread: Array
    influence: Array
    matrix: Array


@dataclass(frozen=True, eq=False)
class Sandwich:
    """A solution, with its covariance of one `kind`: "robust" or "model". Directions where it is flat are left out."""

    estimator: Estimator
    solution: Solution
    kind: str = "robust"

    @cached_property
    def covariance(self) -> Covariance:
        """J⁻¹ S J⁻ᵀ, where the sampling design gives S, and the Jacobian J need not be symmetric."""
        linear, sampling = self.estimator.linearize(self.solution.point[0]), self.estimator.design.sampling
        sizes, axes = np.linalg.eigh(self.solution.flat[0])
        live = axes[:, sizes < 0.5]

        def inverse(matrix: Array) -> Array:
            return np.asarray(live @ np.linalg.pinv(live.T @ matrix @ live, tolerances.SINGULAR_JACOBIAN) @ live.T)

        bread = inverse(-linear.jacobian)
        influence = sampling.centred(linear.scores @ bread.T)
        if self.kind == "robust":
            return Covariance(bread, influence, sampling.covariance(influence))
        if linear.information is None:
            raise UsageError(
                f'method({self.estimator.design.spec.method}) is no true likelihood, so it has no vcov="model". '
                'Use the default, vcov="robust".'
            )
        return Covariance(bread, influence, inverse(linear.information) / sampling.counts.sum())
