"""The tilting moments G = (r/π g(β), (r/π - 1) d), on rows ordered with the observed ones first."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array, apply, block_diagonal, gram
from modelspec.backends.lowering.summand import Tensor
from modelspec.design import Design
from modelspec.estimators.moments.calibration import Calibration
from modelspec.estimators.moments.scores import Score, ScoreAt, standardizer
from modelspec.graphs.moments import odds_summand
from modelspec.submodels.propensity import Propensity


@dataclass(frozen=True)
class EquationsAt:
    """G and its derivatives at B points, by the product rule. `odds` is 1/π - 1 with two derivatives, each (B, n')."""

    score: ScoreAt
    odds: tuple[Array, ...]
    propensity: Array  # (n', q)
    calibration: Array  # (n, d)

    @property
    def _seen(self) -> slice:
        return slice(0, len(self.propensity))

    @cached_property
    def values(self) -> Array:
        """G, (B, n, m)."""
        score, odds = self.score.values, self.odds[0][..., None]
        count, seen, size = score.shape
        values = np.zeros((count, len(self.calibration), size + self.calibration.shape[1]))
        np.multiply(score, 1 + odds, out=values[:, :seen, :size])
        np.multiply(self.calibration[:seen], odds, out=values[:, :seen, size:])
        values[:, seen:, size:] = -self.calibration[seen:]
        return values

    def mean(self, weights: Array) -> Array:
        """Σ_i c_i G_i, (B, m)."""
        seen = self._seen
        excess = np.concatenate([weights[:, seen] * self.odds[0], -weights[:, seen.stop :]], axis=1)
        first = ((weights[:, seen] + excess[:, seen])[:, None] @ self.score.values)[:, 0]
        return np.concatenate([first, excess @ self.calibration], axis=1)

    def jacobian(self, weights: Array) -> Array:
        """Σ_i c_i ∂G_i/∂θ, (B, m, P)."""
        weights = weights[:, self._seen]
        own, slopes = self.score.jacobian(weights * (1 + self.odds[0])), weights * self.odds[1]
        below = gram(self.calibration[self._seen], slopes, self.propensity)
        zeros = np.zeros((*below.shape[:2], own.shape[2]))
        return np.block([[own, gram(self.score.values, slopes, self.propensity)], [zeros, below]])

    def _parts(self, multipliers: Array) -> tuple[Array, Array, Array]:
        """The score's multipliers, what multiplies the odds in λᵀG (B, n'), and ∂(λᵀg)/∂β (B, n', p)."""
        first, second = np.split(multipliers, [self.score.values.shape[2]], axis=1)
        factor = apply(self.score.values, first) + apply(self.calibration[self._seen], second)
        return first, factor, self.score.directional(first)

    def directional(self, multipliers: Array) -> Array:
        """∂(λᵀG_i)/∂θ, (B, n', P)."""
        _, factor, slopes = self._parts(multipliers)
        by_propensity = (factor * self.odds[1])[..., None] * self.propensity
        return np.concatenate([slopes * (1 + self.odds[0])[..., None], by_propensity], axis=2)

    def curvature(self, multipliers: Array, weights: Array) -> Array:
        """Σ_i c_i ∂²(λᵀG_i)/∂θ², (B, P, P)."""
        weights = weights[:, self._seen]
        first, factor, slopes = self._parts(multipliers)
        own = self.score.curvature(first, weights * (1 + self.odds[0]))
        cross = gram(slopes, weights * self.odds[1], self.propensity)
        last = gram(self.propensity, weights * factor * self.odds[2], self.propensity)
        return np.block([[own, cross], [cross.mT, last]])


class Equations:
    """θ is β and then γ. `order` lists the design's rows as G has them."""

    def __init__(self, design: Design, score: Score, propensity: Propensity) -> None:
        self.design, self.score, self.propensity = design, score, propensity
        self.order = np.argsort(~design.observed, kind="stable")
        self.calibration = Calibration(design, propensity, self.order)
        self.split = score.layout.size
        self.size = score.size + self.calibration.matrix.shape[1]

    @np.errstate(all="ignore")
    def __call__(self, point: Array) -> EquationsAt:
        """At (B, P)."""
        odds = self.propensity.odds(point[:, self.split :], ((), (0,), (0, 0)))
        return EquationsAt(
            self.score(point[:, : self.split]), odds, self.propensity.columns.matrix, self.calibration.matrix
        )

    def standard(self) -> Array:
        """The matrix that turns G into the moments on standardized columns."""
        raw = self.calibration.raw()
        calibration = standardizer(self.calibration.columns, raw, raw, self.calibration.weights)
        return block_diagonal([self.score.standard(), calibration]).T

    def graph(self, point: Tensor) -> Any:
        """G in the data's own units, (n, m)."""
        odds = odds_summand(self.propensity.density.link).graph(self.propensity.linear.graph(point[self.split :]))
        raw, seen = self.calibration.raw()[:, : self.calibration.kept], len(self.propensity.rows)
        score = self.score.graph(point[: self.split]) * (1 + odds)[:, None]
        above = pt.concatenate([score, odds[:, None] * raw[:seen]], axis=1)
        return pt.concatenate(
            [above, pt.concatenate([pt.zeros((len(raw) - seen, score.shape[1])), -raw[seen:]], axis=1)]
        )
