"""The automatic nuisance model: a multinomial over bins of the shadow, as flexible as AIC allows.

log p(bin k | u) = a_k + ψ(k)ᵀ Θ f(u), where ψ is the shadow and powers of its rank, and f is linear or quadratic.
The bins set only the weights of the rows in them: the outcome's density always takes actual values of the shadow.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, effective_size, filled, group_sums, symmetric_inverse
from modelspec.backends.kernels.objectives import Weighted
from modelspec.backends.kernels.slots import Indicators, Slot
from modelspec.backends.kernels.softmax import Softmax
from modelspec.backends.solvers.newton import Solution, maximize
from modelspec.backends.solvers.starts import broyden, shares_jacobian
from modelspec.design import Design, Table, cell_codes
from modelspec.design.cells import renumbered
from modelspec.errors import DataError, FitError
from modelspec.estimation.columns import whiten_chunks, with_constant
from modelspec.estimation.subsampling import thinned
from modelspec.graphs.densities import LogWeight
from modelspec.spec import Terms
from modelspec.submodels.likelihood import GridFactor
from modelspec.submodels.nodes import Nodes, cut, ranks
from modelspec.submodels.nuisance.base import Nuisance, NuisanceFit, other_covariates

MAX_BINS = 500
_BINS, _SMALLEST_BIN, _DEGREES = 40, 8, 4
_MOST_PRODUCTS = 28  # beyond this many products of two covariates, the quadratic model has only their squares
_ROWS_TO_CHOOSE, _ROWS_A_BIN = 20_000, 50


def _bins(design: Design, name: str, count: int) -> Array:
    """One shadow's bins. Each holds enough units that a resample seldom empties it."""
    column = design.table[name]
    if column.discrete:
        return cell_codes(design.table, [name])
    # Bins are merged toward the longer tail, so that reversing the shadow's scale gives the same ones.
    centred = column.values - np.average(column.values, weights=design.counts)
    skew = design.counts @ (centred / np.abs(centred).max()) ** 3
    codes = cut(column.values if skew >= 0 else -column.values, design.counts, count)
    merged, current, held = np.zeros(count, dtype=int), 0, 0.0
    for code, units in enumerate(np.bincount(codes, design.counts, count)):
        merged[code], held = current, held + units
        if held >= _SMALLEST_BIN:
            current, held = current + 1, 0.0
    return np.asarray(np.minimum(merged, max(current - 1, 0))[codes])


def _nested(chunk: Callable[[slice], Array], widths: list[int], weights: Array) -> tuple[Array, list[int]]:
    """What makes a matrix's columns centred and orthonormal, and how many of those span its first blocks.

    The matrix is a constant and then blocks of these `widths`. `chunk` gives some of its rows.
    """
    basis, live = whiten_chunks(chunk, weights)
    return basis[:, live][:, 1:], sorted({int(live[1 : end + 1].sum()) for end in np.cumsum(widths)})


class _Covariates:
    """f(u) before it is whitened: a constant, the other covariates' terms, and products of those standardized."""

    def __init__(self, design: Design) -> None:
        names, self.table = other_covariates(design), design.table
        self.encoder = design.encoder(Terms.of(names).union(design.spec.outcome.terms.without(design.spec.shadows)))
        numeric = [name for name in names if design.table[name].levels is None]
        numeric += [name for name in names if len(design.table[name].levels or ()) == 2]
        self.scalings = {
            name: (mean := design.weights @ values, np.sqrt(design.weights @ (values - mean) ** 2) or 1.0)
            for name, values in ((name, design.table[name].values) for name in numeric)
        }
        pairs = list(combinations_with_replacement(numeric, 2))
        binary = {name for name in numeric if design.table[name].discrete and len(design.table[name].distinct()) <= 2}
        self.pairs = [(a, b) for a, b in pairs if (a not in binary if a == b else len(pairs) <= _MOST_PRODUCTS)]
        self.widths = [len(self.encoder.labels) - 1, len(self.pairs)]

    def __call__(self, rows: slice | Array) -> Array:
        scaled = {
            name: (self.table[name].values[rows] - mean) / spread for name, (mean, spread) in self.scalings.items()
        }
        products = (scaled[one] * scaled[other] for one, other in self.pairs)
        return np.vstack([self.encoder.chunk(self.table, rows).T, *products]).T


class Automatic(Nuisance):
    """Its parameters γ are Θ, and then the intercepts a_k."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        shadows = design.spec.shadows
        continuous = sum(not design.table[name].discrete for name in shadows)
        count = _BINS if continuous < 2 else round(144 ** (1 / continuous))
        for name in shadows:
            bins = _bins(design, name, count)
            self.groups = renumbered(self.groups * (bins.max() + 1) + bins)
        self.shares = np.bincount(self.groups, self.weights)
        if len(self.shares) < 2:
            raise DataError("There are too few rows to model the shadow automatically. Write a nuisance(...) clause.")
        if len(self.shares) > MAX_BINS:
            raise DataError(
                f"The shadows take {len(self.shares):,} combinations of values, and the automatic nuisance model's "
                f"limit is {MAX_BINS}. Use fewer shadows, or write a nuisance(...) clause."
            )
        self.softmax, self.start, note = self._choose()
        self.notes = (note,)

    def _shadow_features(self) -> tuple[Array, list[int]]:
        def means(values: Array) -> Array:
            return np.asarray(group_sums(values.T, self.groups, len(self.shares), self.weights) / self.shares).T

        columns = [self.design.table[name] for name in self.design.spec.shadows]
        first = [Indicators(c.values, len(c.levels))[:] if c.levels else c.values[:, None] for c in columns]
        scores = [means(2 * ranks(c.values, self.weights)[:, None] - 1) for c in columns if not c.levels]
        powers = [np.column_stack(scores) ** degree for degree in range(1, _DEGREES)] if scores else []
        matrix = with_constant(*(blocks := [means(np.column_stack(first)), *powers]))
        basis, depths = _nested(matrix.__getitem__, [block.shape[1] for block in blocks], self.shares)
        return matrix @ basis, depths

    def _sample(self) -> tuple[Array, Array]:
        """Rows to choose the model on, with weights that keep each bin's share. A thin bin gives more of its rows."""
        longest = -(-len(self.groups) // _ROWS_TO_CHOOSE)
        return thinned(self.groups, self.weights, np.clip(np.bincount(self.groups) // _ROWS_A_BIN, 1, longest))

    def _choose(self) -> tuple[Softmax, Array, str]:
        """The model with the least AIC. Each candidate starts from the last, which it contains."""
        (classes, depths), covariates, (rows, weights) = (
            self._shadow_features(),
            _Covariates(self.design),
            self._sample(),
        )
        basis, widths = _nested(covariates, covariates.widths, self.weights)
        features = covariates(rows) @ basis
        units = float(effective_size(weights / self.design.counts[rows], self.design.counts[rows]))
        best: tuple[float, int, int, Array] | None = None
        core, levels = np.zeros((classes.shape[1], features.shape[1])), np.log(self.shares[1:] / self.shares[0])
        for width in widths:
            for depth in depths:
                if best is not None and depth * width > min(units / 5, 400):
                    break
                model = Softmax(features[:, :width], classes[:, :depth], self.groups[rows])
                start = np.concatenate([core[:depth, :width].ravel(), levels])
                solution = maximize(Weighted(model, weights[None]), start[None], tolerance=0.05)
                point = solution.point[0]
                core[:depth, :width], levels = point[: model.slopes].reshape(depth, width), point[model.slopes :]
                score = units * solution.value[0] - model.slopes
                if best is None or score > best[0]:
                    best = (score, depth, width, point)
        assert best is not None
        _, depth, width, point = best
        note = (
            f"The nuisance model was chosen by AIC: a multinomial over {len(self.shares)} bins of the shadow, "
            f"{'linear' if width == widths[0] else 'quadratic'} in the other covariates, with {depth} "
            f"function{'s' * (depth != 1)} of the shadow."
        )
        features = filled(lambda part: covariates(part) @ basis[:, :width], (len(self.groups), width))
        return Softmax(features, classes[:, :depth], self.groups), point, note

    @cached_property
    def _solution(self) -> Solution:
        solution = maximize(Weighted(self.softmax, self.weights[None]), self.start[None], tolerances.NUISANCE_STEP)
        if not solution.converged[0]:
            raise FitError("The automatic nuisance model did not converge. Write a nuisance(...) clause.")
        return solution

    @cached_property
    def _inverse(self) -> Array:
        return symmetric_inverse(self._solution.curvature[0], 1e-9)

    @cached_property
    def fitted(self) -> NuisanceFit:
        """γ on the data itself."""
        return NuisanceFit(self._solution.point, self._solution.converged)

    def refit(self, weights: Array) -> NuisanceFit:
        """The bins and the chosen model stay as they are."""
        points, found = self._solution.point.repeat(len(weights), 0), np.zeros(len(weights), dtype=bool)
        if shares_jacobian(len(self.groups), points.shape[1]):  # a flat direction of γ matters to nothing
            points, found = broyden(Weighted(self.softmax, weights).gradient, points, self._inverse)
        if len(rest := np.flatnonzero(~found)):
            solution = maximize(Weighted(self.softmax, weights[rest]), points[rest], tolerances.NUISANCE_STEP)
            points[rest], found[rest] = solution.point, solution.converged
        return NuisanceFit(points, found)

    def factors(self, start: int, rows: Array, nodes: Table, groups: Array) -> list[GridFactor]:
        """ψ(k)ᵀ Θ f(u_i). The a_k go in the masses, and the normalizer cancels."""
        every, classes = self.softmax.rows, self.softmax.classes
        features = filled(lambda part: every[rows[part]], np.empty((every.shape[1], len(rows))).T)

        def own() -> Slot:
            products = classes[self.groups[rows]].T[:, None] * features.T
            return Slot.product(products.reshape(-1, len(rows)).T, None, start)

        slot = Slot.product(classes[groups], features, start).mirrored
        return [GridFactor(LogWeight(), np.zeros(len(rows)), True, (slot,), (own,))]

    def _levels(self, weights: Array, fit: NuisanceFit) -> Array:
        """exp(a_k) over the share of bin k, (B, bins)."""
        shares = group_sums(weights, self.groups, len(self.shares))
        levels = np.exp(np.pad(fit.parameters[:, self.softmax.slopes :], ((0, 0), (1, 0))))
        return np.asarray(levels / np.where(shares > 0, shares, np.inf))

    def masses(self, nodes: Nodes, weights: Array, fit: NuisanceFit) -> Array:
        """A bin's exp(a_k), shared among its nodes."""
        return np.asarray(nodes.masses(weights) * self._levels(weights, fit)[:, nodes.groups])

    def through_parameters(self, cross: Array) -> Array:
        """By the multinomial's influence function."""
        return self.softmax.scores(self._solution.point[0], self._inverse @ cross.T)

    def through_masses(self, nodes: Nodes, cross: Array, by_mass: Array) -> Array:
        """The masses move with the a_k, and with the rows' weights within each bin."""
        levels = self._levels(self.weights[None], self.fitted)[0]
        masses = self.masses(nodes, self.weights[None], self.fitted)[0]
        by_level = group_sums(by_mass.T, nodes.groups, len(levels), masses)
        cross = cross + np.pad(by_level[:, 1:], ((0, 0), (self.softmax.slopes, 0)))
        within = by_mass * levels[nodes.groups, None] - (by_level / self.shares).T[nodes.groups]
        return nodes.spread(within, self.through_parameters(cross))
