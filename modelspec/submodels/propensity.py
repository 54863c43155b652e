"""The chance of being observed: its columns, and a first fit that finds poor overlap and separation."""

from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array, apply
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.backends.solvers.newton import Solution, maximize
from modelspec.design import Design
from modelspec.errors import FitError
from modelspec.estimation.columns import Columns, orthonormal
from modelspec.graphs.densities import Linked, link_summand, mean_summand, row_summand
from modelspec.graphs.moments import odds_summand
from modelspec.graphs.registry import Registry

SMALL_CHANCE = 0.01
_SHARE_WITHOUT_OVERLAP = 0.1


class Propensity:
    """γ is whitened on the observed rows. The first `known` columns are the ones that do not hold the outcome."""

    def __init__(self, design: Design, registry: Registry) -> None:
        spec, self.design, self.weights = design.spec, design, design.weights
        assert spec.propensity is not None
        self.density = Linked(registry.families["binomial"], registry.links[str(spec.propensity_link)])
        self.rows = np.flatnonzero(design.observed)
        encoder = design.encoder(spec.propensity)
        hidden = np.array([bool(term and term.columns & spec.outcome_columns) for term in encoder.terms], dtype=bool)
        self.known = int((~hidden).sum())
        self.columns = Columns(design, spec.propensity, self.rows, np.argsort(hidden, kind="stable"))
        self.layout = self.columns.layout("propensity")
        self.linear = self.columns.linear(0)
        self.visible = orthonormal(encoder.matrix(design.table)[:, ~hidden], self.weights)
        self.level = float(self.predictor(self.weights[self.rows].sum()))
        self.neutral = self.columns.project(np.full(len(self.rows), self.level))

    @property
    def nonignorable(self) -> bool:
        """Whether it holds the outcome."""
        return self.known < self.columns.size

    def predictor(self, chances: Array) -> Array:
        """The link of these chances."""
        return link_summand(self.density.link).value(np.clip(chances, 1e-12, 1 - 1e-12))

    def odds(self, point: Array, orders: tuple[tuple[int, ...], ...] = ((),)) -> tuple[Array, ...]:
        """1/π - 1 on the observed rows, or its derivatives in the predictor: (B, q) -> (B, n)."""
        return odds_summand(self.density.link)(orders, self.linear(point))

    def _likelihood(self, weights: Array, start: Array) -> Solution:
        total = RowSum(row_summand(self.density), [Linear(self.visible, 0)], [self.design.observed.astype(float)])
        return maximize(total.objective(weights), np.tile(start, (len(weights), 1)), tolerance=1e-3)

    @cached_property
    def _first_fit(self) -> Solution:
        return self._likelihood(self.weights[None], self.level * self.weights @ self.visible)

    @property
    def chances(self) -> Array:
        """Each row's chance of being observed, by the always-observed terms alone."""
        return mean_summand(self.density.link).value(self.visible @ self._first_fit.point[0])

    @property
    def start(self) -> Array:
        """γ from the likelihood of the always-observed terms."""
        return self.columns.project(self.visible[self.rows] @ self._first_fit.point[0])

    def escape(self, weights: Array) -> Array:
        """How far separation sends γ under each row of weights, (B, q)."""
        first = self._first_fit
        solution = first if (weights == self.weights).all() else self._likelihood(weights, first.point[0])
        moves = apply(solution.flat, solution.point) @ self.visible[self.rows].T
        return np.broadcast_to(self.direction(moves), (len(weights), self.columns.size))

    def direction(self, moves: Array) -> Array:
        """The change in γ that moves the predictor by this much on the observed rows."""
        return np.asarray(self.columns.project(moves) - self.columns.project(np.zeros(len(self.rows))))

    def check_overlap(self) -> None:
        """Refuse data in which many people had almost no chance of being observed."""
        share = self.weights @ (self.chances < SMALL_CHANCE)
        if share >= _SHARE_WITHOUT_OVERLAP:
            raise FitError(
                f"There is too little overlap: by the propensity's always-observed terms, {share:.0%} of rows have a "
                f"chance below {SMALL_CHANCE} of being observed, so no observed rows can stand for them. Restrict the "
                "data to where outcomes are seen, or use method(complete_case), which extrapolates."
            )
