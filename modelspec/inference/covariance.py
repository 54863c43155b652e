"""The influence function of a solution, and its covariance of each kind."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, chunks, complement, gram
from modelspec.backends.kernels.factored import Factored
from modelspec.backends.solvers.newton import Solution
from modelspec.design import Design
from modelspec.design.sampling import Sampling
from modelspec.errors import FitError, UsageError, require_choice
from modelspec.estimation.capabilities import Jackknifed
from modelspec.estimation.jackknife import influential, leverage_correction
from modelspec.estimation.protocol import Estimator
from modelspec.grammar.mistakes import listing

Kind = Literal["robust", "model", "jackknife", "replicates"]
KINDS: tuple[str, ...] = get_args(Kind)
DESCRIPTIONS = {
    "robust": "robust (sandwich)",
    "model": "from the model's information",
    "jackknife": "jackknife (each unit left out in turn)",
    "replicates": "from the replicate weights",
}


def require_kind(vcov: str | None, design: Design) -> None:
    """Refuse a kind of covariance that has no meaning for this sampling design. None is the default."""
    if vcov is None:
        return
    require_choice(vcov, "vcov", KINDS)
    replicated = design.spec.replicates is not None
    if vcov == "model" and design.spec.is_survey:
        raise UsageError('vcov="model" ignores weights, clusters and strata. Leave vcov out, for the default.')
    if vcov == "jackknife" and replicated:
        raise UsageError('vcov="jackknife" needs the clusters that replicates(...) stands for. Leave vcov out.')
    if vcov == "replicates" and not replicated:
        raise UsageError('vcov="replicates" needs replicate weights. Name them in a replicates(...) clause.')


def default_kind(estimator: Estimator) -> str:
    """Replicate weights where the design has them, and otherwise what the method declares."""
    return "replicates" if estimator.design.spec.replicates else estimator.traits.vcov


@dataclass(frozen=True)
class Covariance:
    """The covariance `matrix` (P, P) of θ, and what it is made of.

    `bread` (P, P) inverts minus the Jacobian. `influence` (n, P) is θ's influence function at each row, centred.
    `shocks` (K, P) add shocksᵀ shocks, the variance due to a prior. The jackknife adds `correction` to the influence
    of the `corrected` rows. `replicates` (R, P) is θ under each set of replicate weights, if that is the kind.
    """

    bread: Array
    influence: Factored
    shocks: Array
    matrix: Array
    corrected: Array | slice
    correction: Array
    replicates: Array | None

    def moves(self, along: Array) -> Array:
        """The influence function of linear functions of θ, with the jackknife's correction, (k, P) -> (n, k)."""
        moves = np.asarray(self.influence @ along.T)
        moves[self.corrected] += self.correction @ along.T
        return np.asarray(moves)


def replicate_weights(design: Design, part: slice) -> Array:
    """The rows' weights in some of the replicates, each summing to 1, (B, n)."""
    assert design.sampling.replicates is not None
    weights = design.sampling.replicates.factors[part] * design.weights
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _corrected(sampling: Sampling, influence: Factored, rows: Array | slice, correction: Array) -> Array:
    """The covariance of the mean of an influence function, with a correction added to some of its rows."""
    if not len(correction):
        return sampling.covariance(influence)
    if sampling.designed or isinstance(rows, slice):
        moves = np.asarray(influence)
        moves[rows] += correction
        return sampling.covariance(moves)
    cross = gram(influence[rows] + correction / 2, (sampling.counts * sampling.shares**2)[rows], correction)
    return np.asarray(sampling.covariance(influence) + cross + cross.T)


@dataclass(frozen=True, eq=False)
class Sandwich:
    """A solution, with its covariance of one of the `KINDS`. Directions where it is flat are left out."""

    estimator: Estimator
    solution: Solution
    kind: str = "robust"

    @cached_property
    def covariance(self) -> Covariance:
        """J⁻¹ S J⁻ᵀ, where the sampling design gives S, and the Jacobian J need not be symmetric."""
        point, sampling = self.solution.point[0], self.estimator.design.sampling
        linear, live = self.estimator.linearize(point), complement(self.solution.flat[0])

        def inverse(matrix: Array) -> Array:
            return np.asarray(live @ np.linalg.pinv(live.T @ matrix @ live, tolerances.SINGULAR_JACOBIAN) @ live.T)

        bread, information, points = inverse(-linear.jacobian), linear.information, None
        influence = (Factored.of(linear.scores) @ bread.T).centred(self.estimator.design.weights)
        shocks = np.zeros((0, len(point))) if linear.shocks is None else linear.shocks @ bread.T
        rows, correction = self._left_out(influence, live) if self.kind == "jackknife" else (slice(0), shocks[:0])
        if self.kind == "model":
            if information is None:
                raise self._refusal("is no true likelihood")
            matrix = inverse(information) / sampling.counts.sum()
        elif self.kind == "replicates":
            assert sampling.replicates is not None
            points = self._refitted(len(sampling.replicates.factors), live)
            matrix = sampling.replicates.covariance(points, point)
        else:
            matrix = _corrected(sampling, influence, rows, correction)
        return Covariance(bread, influence, shocks, matrix + shocks.T @ shocks, rows, correction, points)

    @cached_property
    def shared_inverse(self) -> Array | None:
        """What speeds up a refit from this solution under other weights."""
        return self.estimator.shared_inverse(self.solution)

    def _refusal(self, reason: str) -> UsageError:
        method = self.estimator.design.spec.method
        return UsageError(
            f'method({method}) {reason}, so it has no vcov="{self.kind}". Leave vcov out, for its default.'
        )

    def _left_out(self, influence: Factored, live: Array) -> tuple[Array | slice, Array]:
        """Some rows, and what the jackknife adds to their influence."""
        estimator, point, sampling = self.estimator, self.solution.point[0], self.estimator.design.sampling
        if isinstance(estimator, Jackknifed):
            return slice(None), estimator.left_out(point) - np.asarray(influence)
        if (system := estimator.leverages(point)) is None:
            raise self._refusal("gives no leverage for each unit")
        rows = influential(influence, sampling)
        return rows, leverage_correction(system.along(live), sampling, live.shape[1], rows) @ live.T

    def _refitted(self, count: int, live: Array) -> Array:
        """θ under each set of replicate weights, with every stage fitted again. None may fail, or determine less."""
        estimator, start, points, failed = self.estimator, self.solution.point, [], []
        for part in chunks(count, estimator.batch):
            weights = replicate_weights(estimator.design, part)
            found = estimator.refit(weights, np.repeat(start, len(weights), axis=0), self.shared_inverse).main
            lost = np.trace(found.flat, axis1=1, axis2=2) > np.trace(self.solution.flat[0]) + 0.5
            failed += (part.start + np.flatnonzero(lost | ~found.converged)).tolist()
            points.append(start + (found.point - start) @ live @ live.T)
        if failed:
            assert estimator.design.sampling.replicates is not None
            names = estimator.design.sampling.replicates.names
            raise FitError(
                "The model has no unique, finite estimate under the replicate weights "
                f"{listing([names[each] for each in failed])}, and leaving them out would understate the variance. "
                "Merge rare levels or use fewer terms, "
                'or pass vcov="robust", which applies the replicates to the linearized estimate.'
            )
        return np.concatenate(points)
