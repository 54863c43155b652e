"""The conditional likelihood: -Σ_{i<j} w_i w_j r_i r_j softplus(M_ij + M_ji - M_ii - M_jj)."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from modelspec.backends.arrays import Array, chunks
from modelspec.backends.kernels.grids import PairSum
from modelspec.backends.kernels.objectives import Constant, Objective, Weighted
from modelspec.backends.solvers.starts import is_finite_maximum
from modelspec.design import Design
from modelspec.design.columns import take
from modelspec.estimation.capabilities import Departure, Sketched
from modelspec.estimation.protocol import Linearization, Solutions, converged, generic_point
from modelspec.estimators.shadow.likelihood import ShadowLikelihood, ShadowModels
from modelspec.graphs.densities import InTwoParts
from modelspec.graphs.likelihoods import pair_summand
from modelspec.graphs.registry import Registry
from modelspec.submodels.departures import shadow_departure
from modelspec.submodels.likelihood import GridFactor
from modelspec.submodels.nuisance.base import NuisanceFit

EXACT_ROWS = 8_000  # 32 million pairs
_FEWEST_PARTNERS = 256
_FIRST_BLOCKS = 400  # a search begins on so many of the small blocks
_ROWS_TO_SKETCH = 2_000
_MANY_PAIRS, _FEW_PARTNERS = 200_000, 64  # past so many, rough work pairs each row with so few


def _narrowed(outcome: GridFactor) -> GridFactor:
    """The same density, with the columns that hold no shadow in a predictor of their own.

    They then cancel from M_ij - M_ii with no rounding, and the Hessian sums them over the pairs only once.
    """
    slot = outcome.slots[0]
    swapped = slot.left_index[slot.right_index > 0]
    if not len(swapped):
        return outcome
    by_row, rest, diagonal = slot.apart()
    slots, own = (by_row, rest, *outcome.slots[1:]), (None, lambda: diagonal, *outcome.own[1:])
    return replace(outcome, density=InTwoParts(outcome.density), slots=slots, own=own)


def _blocks(count: int, size: int) -> list[slice]:
    edges = np.linspace(0, count, -(-count // size) + 1).astype(int).tolist()
    return [slice(*pair) for pair in pairwise(edges)]


@dataclass(eq=False, kw_only=True)
class Conditional(ShadowLikelihood, Sketched):
    """The pairwise conditional likelihood. `pairs` sums over pairs of the observed `rows`, in that order."""

    rows: Array
    pairs: PairSum

    @property
    def cost(self) -> int:
        """The number of pairs."""
        return sum((rows.stop - rows.start) * (rows.stop - rows.start - 1) // 2 for rows in self.pairs.blocks)

    @property
    def _inflation(self) -> float:
        """The factor on each weight that lets a subset of pairs stand for all."""
        return float(np.sqrt(len(self.pairs.blocks)))

    def given(self, weights: Array, fit: NuisanceFit) -> Objective:
        """The objective given the fitted nuisance model. A constant removes each unit's pair with itself, -log 2."""
        observed = weights[:, self.rows] * self._inflation
        own = np.log(2) / 2 * observed**2 @ (1 / self.design.counts[self.rows])
        return Weighted(self.pairs, observed, held=fit.parameters) + Constant(own)

    def linearize(self, point: Array) -> Linearization:
        """A row's weight acts on the pairs that it is in, and on the nuisance model."""
        weights = self.design.weights[self.rows] * self._inflation
        pairs = self.pairs.sensitivities(self.models.with_nuisance(point), weights)
        scores = self.models.nuisance.through_parameters(pairs.cross)
        pairs.scores[:] *= self._inflation
        for part in chunks(len(self.rows)):
            scores[self.rows[part]] += pairs.scores[part]
        return Linearization(pairs.hessian, scores)

    def _thinned(self, partners: int = _FEW_PARTNERS, most: int | None = None) -> Conditional:
        """The method on small blocks, and on no more than `most` of those."""
        return replace(self, pairs=replace(self.pairs, blocks=_blocks(len(self.rows), partners)[:most]))

    def sketch(self) -> Conditional:
        """On over `_ROWS_TO_SKETCH` rows, the estimator that pairs them only within blocks of `_FEWEST_PARTNERS`."""
        return self._thinned(_FEWEST_PARTNERS) if len(self.rows) > _ROWS_TO_SKETCH else self

    def structure(self) -> Array:
        """From the pairs' own scores, on a subset of the pairs if they are many."""
        pairs, weights = (self._thinned() if self.cost > _MANY_PAIRS else self).pairs, self.design.weights[self.rows]
        return pairs.structure(self.models.with_nuisance(generic_point(self.neutral)), weights)

    def search(self) -> Solutions:
        """Start from the estimate on a small share of the pairs, which saves passes over all of them."""
        start, count, notes = self.start[None], len(self.rows), self.models.nuisance.notes
        stages = [self._thinned(most=_FIRST_BLOCKS), self._thinned()][: 1 + (count > 4 * _FIRST_BLOCKS * _FEW_PARTNERS)]
        for stage in stages if self.cost > _MANY_PAIRS else ():
            solution = stage.solve(start)
            start = solution.point if is_finite_maximum(solution, start) else start
        if len(self.pairs.blocks) > 1:
            note = (
                f"Of {count * (count - 1) // 2:,} pairs of observed rows, a balanced and reproducible subset of "
                f"{self.cost:,} was used, which the standard errors count. method(conditional, pairs=all) uses all."
            )
            notes += (note,)
        return Solutions(self, converged(self.solve(start)), notes=notes)

    def departure(self) -> Departure:
        """The offset cancels from every pair."""
        effect = "The chance of being observed is multiplied by exp({}), which leaves this method's estimate as it is."
        return shadow_departure(self.design, effect)[0]

    def shifted(self, value: float) -> Conditional:
        """The estimator itself, since the offset cancels from every pair."""
        return self


def conditional(design: Design, registry: Registry) -> Conditional:
    """Past `EXACT_ROWS` distinct observed rows, they are dealt into equal blocks and paired within each."""
    models = ShadowModels.of(design, registry)
    # The design's rows are in a canonical order, so the same data is always dealt the same way.
    rows = np.random.default_rng(0).permutation(models.outcome.rows)
    nodes = take({name: design.table[name] for name in design.spec.shadows}, rows)
    factors, count = models.factors(rows, nodes, models.nuisance.groups[rows]), len(rows)
    factors[0] = _narrowed(factors[0])
    slots = [
        [
            each
            for slot, own in zip(factor.slots, factor.own, strict=True)
            for each in ([slot, own()] if own else [slot])
        ]
        for factor in factors
    ]
    exact = count <= EXACT_ROWS or design.spec.pairs == "all"
    pairs = PairSum(
        pair_summand(tuple(factor.shape for factor in factors)),
        [slot for group in slots for slot in group],
        [factor.response for factor in factors],
        _blocks(count, count if exact else max(EXACT_ROWS**2 // count, _FEWEST_PARTNERS)),
        len(slots[0]),
        models.outcome.layout.size,
    )
    return Conditional(**models.fields(), rows=rows, pairs=pairs)
