"""The conditional likelihood: -Σ_{i<j} w_i w_j r_i r_j softplus(M_ij + M_ji - M_ii - M_jj)."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.grids import PairSum
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.solvers.newton import Derivatives, Objective
from modelspec.design import Design
from modelspec.estimation.columns import take
from modelspec.estimation.protocol import Departure, Estimator, Graph, Linearization, Solutions
from modelspec.estimators.shadow.likelihood import ShadowLikelihood
from modelspec.graphs.densities import InTwoParts
from modelspec.graphs.likelihoods import pair_summand
from modelspec.graphs.registry import Registry
from modelspec.submodels.departures import shadow_departure
from modelspec.submodels.nuisance.base import NuisanceFit
from modelspec.submodels.regression import GridFactor

EXACT_ROWS = 8_000  # 32 million pairs
_FEWEST_PARTNERS = 256
_ROWS_TO_SKETCH = 2_000
_MANY_COLUMNS = 12
_MANY_PAIRS, _FEW_PARTNERS = 200_000, 64  # past so many, rough work pairs each row with so few


def _narrowed(outcome: GridFactor) -> GridFactor:
    """The same density, with the columns that hold no shadow in a predictor of their own.

    The Hessian then sums those columns over the pairs once, and not for each of the shadow's terms and each row's own.
    """
    slot = outcome.slots[0]
    swapped = slot.left_index[slot.right_index > 0]
    if not len(swapped) or slot.shape[0] - swapped.max() <= _MANY_COLUMNS:
        return outcome
    by_row, rest, diagonal = slot.apart()
    slots, own = (by_row, rest, *outcome.slots[1:]), (None, diagonal, *outcome.own[1:])
    return replace(outcome, density=InTwoParts(outcome.density), slots=slots, own=own)


class Conditional(ShadowLikelihood):
    """Past `EXACT_ROWS` distinct observed rows, they are dealt into equal blocks and paired within each."""

    def __init__(self, design: Design, registry: Registry) -> None:
        super().__init__(design, registry)
        # The design's rows are in a canonical order, so the same data is always dealt the same way.
        self.rows = np.random.default_rng(0).permutation(self.outcome.rows)
        count = len(self.rows)
        nodes = take({name: design.table[name] for name in design.spec.shadows}, self.rows)
        factors = self.factors(self.rows, nodes, self.nuisance.groups[self.rows])
        factors[0] = _narrowed(factors[0])
        slots = [
            [slot for pair in zip(factor.slots, factor.own, strict=True) for slot in pair if slot is not None]
            for factor in factors
        ]
        exact = count <= EXACT_ROWS or design.spec.pairs == "all"
        self.pairs = PairSum(
            pair_summand(tuple(factor.shape for factor in factors)),
            [slot for group in slots for slot in group],
            [factor.response for factor in factors],
            self._blocks(count if exact else max(EXACT_ROWS**2 // count, _FEWEST_PARTNERS)),
            len(slots[0]),
            self.layout.size,
        )
        if len(self.pairs.blocks) > 1:
            note = (
                f"Of {count * (count - 1) // 2:,} pairs of observed rows, a balanced and reproducible subset of "
                f"{self.terms:,} was used, which the standard errors count. method(conditional, pairs=all) uses all."
            )
            self.notes += (note,)

    def _blocks(self, size: int) -> list[slice]:
        edges = np.linspace(0, len(self.rows), -(-len(self.rows) // size) + 1).astype(int).tolist()
        return [slice(*pair) for pair in pairwise(edges)]

    @property
    def terms(self) -> int:
        """The pairs."""
        return sum((rows.stop - rows.start) * (rows.stop - rows.start - 1) // 2 for rows in self.pairs.blocks)

    @property
    def _inflation(self) -> float:
        """The factor on each weight that lets a subset of pairs stand for all."""
        return float(np.sqrt(len(self.pairs.blocks)))

    def given(self, weights: Array, fit: NuisanceFit) -> Objective:
        """It includes each row's pair with itself, a constant."""
        observed = weights[:, self.rows] * self._inflation

        def objective(point: Array, members: Array) -> Derivatives:
            return self.pairs.derivatives(np.concatenate([point, fit.parameters[members]], axis=1), observed[members])

        return objective

    def linearize(self, point: Array) -> Linearization:
        """A row's weight acts on the pairs that it is in, and on the nuisance."""
        pairs = self.pairs.sensitivities(self.with_nuisance(point), self.weights[self.rows] * self._inflation)
        scores = self.nuisance.through_parameters(pairs.cross)
        scores[self.rows] += pairs.scores * self._inflation
        return Linearization(pairs.hessian, scores)

    def _thinned(self, partners: int = _FEW_PARTNERS, most: int | None = None) -> "Conditional":
        """The method on small blocks, and on no more than `most` of those."""
        return self.altered(pairs=replace(self.pairs, blocks=self._blocks(partners)[:most]))

    def sketch(self) -> "Conditional":
        """With as few partners as the largest data sets give each row."""
        return self._thinned(_FEWEST_PARTNERS) if len(self.rows) > _ROWS_TO_SKETCH else self

    def structure(self) -> Array:
        """A few partners for each row show which directions are flat."""
        return Estimator.structure(self._thinned() if self.terms > _MANY_PAIRS else self)

    def settle(self) -> Solutions:
        """Start from the estimate on a small share of the pairs, which saves passes over all of them."""
        start = self.start[None]
        if self.terms > _MANY_PAIRS:
            solution = self._thinned(most=400).solve(start)
            if solution.converged[0] and np.abs(solution.point - start).max() < 10:  # else it may have run off
                start = solution.point
        return Solutions(self, self.checked(self.solve(start)), self.notes)

    def graph(self, point: Tensor) -> Graph:
        """With γ at its estimate. The constant takes out each person's pair with themselves."""
        weights = self.weights[self.rows] * self._inflation
        constant = np.log(2) / 2 * (weights**2 / self.design.counts[self.rows]).sum()
        return Graph(self.pairs.graph(pt.concatenate([point, self.nuisance.fitted.parameters[0]]), weights) + constant)

    def departure(self) -> Departure:
        """The offset cancels from every pair."""
        effect = "The chance of being observed is multiplied by exp({}), which leaves this method's estimate as it is."
        return shadow_departure(self.design, self.weights, effect)[0]

    def shifted(self, value: float) -> "Conditional":
        """The same estimator."""
        return self
