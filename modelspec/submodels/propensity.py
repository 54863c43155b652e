"""The response model, or propensity: the chance π that the outcome is observed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from modelspec import thresholds
from modelspec.backends.arrays import Array, apply, effective_size, gram, summed
from modelspec.backends.kernels.rows import Linear
from modelspec.backends.solvers.newton import Solution
from modelspec.design import Column, Design, Encoder
from modelspec.errors import FitError
from modelspec.estimation.columns import Columns
from modelspec.estimation.layout import Layout
from modelspec.estimation.levels import unobserved_levels
from modelspec.estimation.protocol import Estimator
from modelspec.estimation.records import Weighting
from modelspec.graphs.densities import link_summand
from modelspec.graphs.links import Link
from modelspec.graphs.moments import odds_summand
from modelspec.graphs.registry import Registry
from modelspec.spec import Factor, Regression, Terms
from modelspec.submodels.likelihood import Glm
from modelspec.submodels.nodes import ranks
from modelspec.submodels.regression import glm

# The backticks are part of these names, which keeps them apart from the data's columns.
_OBSERVED, OFFSET = "`observed`", "`offset`"
_TENTHS = 10  # bins in the table of the chance of responding


def response_regression(
    design: Design, registry: Registry, terms: Terms, rows: Array, offset: Array | None = None
) -> Glm:
    """The regression of r on these rows, in a design that holds r and any offset (n,) as columns."""
    table = design.table | {_OBSERVED: Column(design.observed.astype(float), discrete=True)}
    if offset is not None:
        terms, table = replace(terms, offsets=(Factor.of(OFFSET),)), table | {OFFSET: Column(offset)}
    model = Regression(Factor.of(_OBSERVED), terms, "binomial", design.spec.propensity_link)
    return glm(replace(design, table=table), model, registry, rows, "propensity")


def response_model(design: Design, registry: Registry) -> Glm:
    """The regression of r on all rows, on those of the propensity's terms that are always observed."""
    assert design.spec.propensity is not None
    terms = design.spec.propensity.without(design.spec.outcome_columns)
    return response_regression(design, registry, terms if terms.terms else Terms(), np.arange(len(design.counts)))


def unexplained_separation(estimator: Estimator, solution: Solution) -> bool:
    """Whether the propensity ran to infinity on rows that the always-observed terms do not make certain to respond."""
    design, rows = estimator.design, estimator.layout.rows("propensity")
    if design.spec.propensity is None or not len(rows):
        return False
    travel = estimator.layout.basis[rows] @ solution.flat[0] @ (solution.point[0] - estimator.neutral)
    moves = np.abs(design.encoder(design.spec.propensity).matrix(design.table)[design.observed] @ travel)
    if not (moves > thresholds.RAN_OFF).any():
        return False
    first = response_model(replace(design, spec=replace(design.spec, propensity_link="logit")), Registry.extended())
    chances = first.means(first.solution.point[0])[design.observed]
    return bool(((moves > thresholds.RAN_OFF) & (chances < thresholds.CERTAIN_TO_RESPOND)).any())


@dataclass(frozen=True, eq=False)
class Propensity:
    """π on the observed rows, where γ is whitened. Its first `known` columns do not hold the outcome."""

    design: Design
    registry: Registry
    link: Link
    rows: Array
    columns: Columns
    known: int
    shift: Array | None = None  # added to the predictor by a sensitivity analysis

    @staticmethod
    def of(design: Design, registry: Registry) -> Propensity:
        """That of the design's formula."""
        spec, rows = design.spec, np.flatnonzero(design.observed)
        assert spec.propensity is not None
        terms = design.encoder(spec.propensity).terms
        hidden = np.array([bool(term and term.columns & spec.outcome_columns) for term in terms], dtype=bool)
        columns = Columns(design, spec.propensity, rows, np.argsort(hidden, kind="stable"))
        return Propensity(
            design, registry, registry.links[str(spec.propensity_link)], rows, columns, int((~hidden).sum())
        )

    @property
    def layout(self) -> Layout:
        """Its coefficients."""
        return self.columns.layout("propensity")

    @property
    def neutral(self) -> Array:
        """The γ at which every unit's π is the overall response rate."""
        return self.columns.project(np.full(len(self.rows), self.predictor(self.columns.weights.sum())))

    def linear(self, start: int = 0) -> Linear:
        """Its predictor, with γ from θ[start] on."""
        return Linear(self.columns.matrix, start, self.shift)

    def predictor(self, chances: Array | float) -> Array:
        """The linear predictor that gives these probabilities, clipped away from 0 and 1."""
        return link_summand(self.link).value(np.clip(chances, 1e-12, 1 - 1e-12))

    def inverse(self, point: Array) -> Array:
        """1/π on the observed rows: (B, q) -> (B, n')."""
        return 1 + odds_summand(self.link).value(self.linear()(point))

    @cached_property
    def first_fit(self) -> Glm:
        """The likelihood of its always-observed terms, which gives a start, and shows poor overlap and separation."""
        return response_model(self.design, self.registry)

    @property
    def chances(self) -> Array:
        """Each row's chance of being observed, by the first fit."""
        return self.first_fit.means(self.first_fit.solution.point[0])

    def _nearest(self, points: Array) -> Array:
        return self.columns.project((points @ self.first_fit.columns.matrix.T)[..., self.rows])

    @property
    def start(self) -> Array:
        """γ from the first fit."""
        return self._nearest(self.first_fit.solution.point[0])

    def separation(self, weights: Array) -> Array:
        """The part of γ that diverges under separation, for each row of weights, (B, q)."""
        solution = self.first_fit.solution
        if (weights != self.design.weights).any():
            solution = self.first_fit.refit(weights, solution.point.repeat(len(weights), 0)).main
        return np.broadcast_to(self._nearest(apply(solution.flat, solution.point)), (len(weights), self.columns.size))

    def check_overlap(self) -> None:
        """Refuse data in which many rows had almost no chance of being observed."""
        check_overlap(self.design, self.chances)


def check_overlap(design: Design, chances: Array) -> None:
    """Refuse data in which many rows had almost no chance (n,) of being observed."""
    share = design.weights @ (chances < thresholds.SMALL_CHANCE)
    if share >= thresholds.SHARE_WITHOUT_OVERLAP:
        raise FitError(
            f"There is too little overlap: by the propensity's always-observed terms, {share:.0%} of rows have a "
            f"chance below {thresholds.SMALL_CHANCE} of being observed, so no observed rows can stand for them. "
            "Restrict the data to where outcomes are seen, or use method(complete_case), which extrapolates."
        )


def require_seen(design: Design, terms: Terms, matrix: Array) -> None:
    """Refuse terms whose whitened columns have a combination that is zero on all the observed rows, (n', q)."""
    if np.linalg.eigvalsh(gram(matrix, design.weights[design.observed], matrix)).min(initial=1.0) > 1e-12:
        return
    for level in unobserved_levels(design, terms):
        raise FitError(
            f"No outcome is observed where {level.column} is {level.level}, so no observed rows can stand for those. "
            "Merge that level with another, or leave its rows out."
        )
    raise FitError(
        "Some of the propensity's terms vary only where the outcome is missing, so no observed rows can stand for "
        "those. Remove or coarsen them, or restrict the data to where outcomes are seen."
    )


def effective_units(design: Design) -> float:
    """The number of units, or under sampling weights Kish's effective number."""
    return float(effective_size(design.unit_weights, design.counts))


@np.errstate(all="ignore")
def effective_sizes(design: Design, inverse: Array) -> Array:
    """Kish's effective number of observed units under each set of inverse propensities, (B, n') -> (B,)."""
    seen = design.observed
    return np.nan_to_num(effective_size(design.unit_weights[seen] * inverse, design.counts[seen]))


def collapsed(design: Design, size: float) -> bool:
    """Whether weighting leaves so small an effective sample size that a few units decide the fit."""
    return bool(size < thresholds.COLLAPSED_SHARE * effective_sizes(design, np.ones(1)))


def outcome_values(design: Design) -> Array:
    """The observed outcomes, (n',): a category's number, the share of successes in trials, or the first of several."""
    response = design.response(design.spec.outcome)
    values = response.values if response.trials is None else response.values / np.maximum(response.trials, 1)
    return np.asarray(values[design.observed])


def outcome_bins(values: Array, weights: Array, shares: Array) -> Array:
    """Codes from 0 with no gaps, which cut the mid-ranks at these `shares`. A few distinct values are a bin each."""
    few = Column(values).settled().discrete
    keys = values if few else np.searchsorted(shares + 1e-9, ranks(values, weights))
    return np.unique(keys, return_inverse=True)[1]


def _by_outcome(design: Design, inverse: Array) -> pd.DataFrame:
    """P(r = 1 | y in a bin): the observed rows' weight there, over that of all the units that they stand for."""
    values, weights = outcome_values(design), design.weights[design.observed]
    codes = outcome_bins(values, weights, np.arange(1, _TENTHS) / _TENTHS)
    observed, whole = np.bincount(codes, weights), np.bincount(codes, weights * inverse)
    table = {
        "outcome": np.bincount(codes, weights * values) / observed,
        "observed": np.bincount(codes, design.counts[design.observed]).round().astype(int),
        "share": whole / whole.sum(),
        "chance": observed / whole,
    }
    levels, named = design.response(design.spec.outcome).levels, np.unique(values)
    if levels and design.spec.outcome.trials is None and len(named) == len(observed):
        table["outcome"] = np.array(levels)[named.astype(int)]
    return pd.DataFrame(table)


def _balance(design: Design, inverse: Array, encoder: Encoder) -> pd.DataFrame:
    """The standardized mean difference of the observed rows from all, in each column that varies."""
    seen, shares = design.observed, np.tile(design.weights, (3, 1))
    shares[1:, ~seen] = 0.0
    shares[2, seen] *= inverse
    shares /= shares.sum(axis=1, keepdims=True)
    origin = encoder.chunk(design.table, np.array([np.argmax(design.weights)]))  # a constant is then exactly 0

    def moments(rows: slice) -> Array:
        columns = encoder.chunk(design.table, rows) - origin
        return np.vstack([shares[:, rows] @ columns, shares[0, rows] @ columns**2])

    mean, before, after, square = summed(moments, len(seen))
    varies = square > 0
    gaps = (np.array([before, after]) - mean)[:, varies] / np.sqrt((square - mean**2)[varies])
    return pd.DataFrame(gaps.T, np.array(encoder.labels)[varies], ["before", "after"])


def weighting(design: Design, inverse: Array, encoder: Encoder) -> Weighting:
    """The diagnostics of the observed rows' inverse propensities (n',), with their balance of an encoder's columns."""
    seen = design.observed
    counts = design.counts[seen]
    return Weighting(
        _balance(design, inverse, encoder),
        1 / inverse,
        inverse * design.unit_weights[seen],
        counts,
        float(effective_sizes(design, inverse)),
        float(counts @ (inverse > 1 / thresholds.SMALL_CHANCE) / counts.sum()),
        _by_outcome(design, inverse),
    )
