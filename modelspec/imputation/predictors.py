"""What the imputation models are made of: the incomplete variables, and one matrix of standardized predictors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from modelspec import thresholds
from modelspec.backends.arrays import Array, group_sums
from modelspec.design import Column, Design, Encoder
from modelspec.design.cells import renumbered
from modelspec.design.encoding.bases import check_levels
from modelspec.errors import DataError
from modelspec.grammar.printer import show
from modelspec.grammar.tree import Call, Chain
from modelspec.imputation.draws import BINOMIAL, GAUSSIAN, POISSON, Canonical
from modelspec.spec import Factor, Spec, Term, Terms

ROWS_PER_PREDICTOR = 5  # that respondents or nonrespondents need for a model of their own
ROWS_PER_STRATUM = 50  # on average, for an indicator of each; smaller strata get random intercepts
EQUAL_PAIRS = 10  # of rows that share a cluster and a value, with none that differ: the column describes clusters


@dataclass(frozen=True, eq=False)
class Coding:
    """A column as predictors: a number standardized, or an indicator for each of `levels` but the commonest."""

    levels: Array | None  # with the commonest first
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, name: str, column: Column, categorical: bool) -> Coding:
        """Learned from the observed values."""
        values = column.values[~np.isnan(column.values)]
        if categorical or column.levels is not None or (column.discrete and len(column.distinct()) <= 2):
            levels, counts = np.unique(values, return_counts=True)
            check_levels(f"`{name}`", len(levels), np.inf)
            return cls(levels[np.argsort(-counts, kind="stable")])
        return cls(None, float(values.mean()), float(values.std()) or 1.0)

    def __call__(self, values: Array) -> Array:
        """(n,) -> (columns, n)."""
        if self.levels is None:
            return ((values - self.centre) / self.scale)[None]
        return np.asarray(values == self.levels[1:, None], dtype=float)


@dataclass(frozen=True, eq=False)
class Step:
    """One regression of a sweep: it draws the rows `missing` of the group `rows`, and learns from `known`.

    Those are the group's other rows or, where these are too few, the other rows of both `groups`.
    """

    group: int
    groups: tuple[int, ...]
    missing: Array
    known: Array
    unknown: Array  # the rows of `groups` that are not `known`


@dataclass(frozen=True, eq=False)
class Variable:
    """An incomplete column. It has the rows `place` of the matrix, and is regressed on the rows `given`.

    `given_alone` has the regression's covariates only. `by_cluster` says that it has one value in each cluster,
    and `bounded` that a term may have no value outside its observed range.
    """

    name: str
    column: Column
    coding: Coding
    place: slice
    given: Array
    given_alone: Array
    missing: Array
    steps: tuple[Step, ...]
    by_cluster: bool
    bounded: bool

    @cached_property
    def support(self) -> Array:
        """The observed values, each once."""
        return self.column.distinct()

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The observed extremes, where they look like limits: by sign, by a pile of values, or for a term's sake."""
        values, (low, high) = self.column.values, self.support[[0, -1]]
        piled = [np.count_nonzero(values == end) > 1 for end in (low, high)]
        return (
            low if self.bounded or piled[0] or low >= 0 else -np.inf,
            high if self.bounded or piled[1] or high <= 0 or (low >= 0 and high <= 1) else np.inf,
        )

    def admissible(self, values: Array) -> Array:
        """The nearest observed values or, for a column whose values seldom repeat, the nearest within its `bounds`."""
        support = self.support
        if 2 * len(support) > len(self.column.values) - len(self.missing):
            return np.asarray((values if (support % 1).any() else values.round()).clip(*self.bounds))
        return np.asarray(support[np.searchsorted((support[1:] + support[:-1]) / 2, values)])


def require_observed(name: str, count: int | np.integer, needed: int, what: str) -> None:
    """Refuse to impute a column from too few rows or clusters."""
    if count < needed:
        raise DataError(
            f"`{name}` is observed in only {count:,} {what}, and its imputation model needs {needed:,}. Remove it from "
            f"the formula{'' if count < thresholds.FEWEST_OBSERVED else ', or use fewer other columns'}."
        )


def _is_plain(term: Term) -> bool:
    return len(term.factors) == 1 and (term.factors[0].column or term.factors[0].categorized) is not None


def _defined_everywhere(factor: Factor) -> bool:
    """Whether it holds only arithmetic with whole powers, and functions that take any number."""
    for node in factor.expression.walk():
        if isinstance(node, Call) and node.function not in ("I", "center", "scale", "poly", "ns", "abs"):
            return False
        if isinstance(node, Chain) and {"^", "**"} & set(node.operators) and not show(node.operands[-1]).isdigit():
            return False
    return True


def _columns_of(encoder: Encoder, wanted: Callable[[Term], bool]) -> Encoder:
    """The columns of the wanted terms that are more than a plain column. An offset counts as such a column."""
    terms = [*encoder.terms, *(Term((part.factor.as_term,)) for part in encoder.offsets)]
    products = [*encoder.products, *((part,) for part in encoder.offsets)]
    kept = [at for at, term in enumerate(terms) if term and not _is_plain(term) and wanted(term)]
    return Encoder(tuple(map(str, kept)), tuple(terms[at] for at in kept), tuple(products[at] for at in kept), ())


def _standardized(values: Array) -> Array:
    """Rows (k, n) with mean 0 and variance 1, and 0 where they are missing. Indicators keep their unit."""
    seen = np.isfinite(values)
    values, counts = np.where(seen, values, 0.0), np.maximum(seen.sum(axis=1, keepdims=True), 1)
    binary = ((values == 0) | (values == 1)).all(axis=1, keepdims=True)
    values = (values - values.sum(axis=1, keepdims=True) / counts) * seen
    spread = np.sqrt((values**2).sum(axis=1, keepdims=True) / counts)
    return np.asarray(values / np.where(binary | (spread == 0), 1.0, spread))


def _working_response(design: Design, family: str | None) -> tuple[Canonical, Array, Array]:
    """A canonical family that stands for the outcome's, with the response and the number of trials (n,)."""
    outcome = design.spec.outcome
    column, ones = design.values_of(outcome.response), np.ones(len(design.counts))
    values, distinct = column.values, column.distinct()
    if outcome.trials is not None:
        trials = design.table[outcome.trials].values
        return BINOMIAL, values / np.maximum(trials, 1), trials
    if family in ("poisson", "negbinomial"):
        return POISSON, values, ones
    if len(distinct) == 2:
        return BINOMIAL, (values - distinct[0]) / (distinct[1] - distinct[0]), ones
    return GAUSSIAN, _standardized((np.log(values) if family == "gamma" else values)[None])[0], ones


class Predictors:
    """The imputation models for `specs`, on a design with one row for each unit and the respondents first.

    `matrix` (p, n) holds the constant, whether the outcome is observed, the outcome there, every variable of the
    formulas and of `using`, their complete interactions and curves, the weights, the strata and the clusters' means.
    `model` is a design with no missing covariate, from which the terms take their bases and the outcome its family.
    """

    def __init__(self, units: Design, specs: Sequence[Spec], model: Design) -> None:
        self.units, self.respondents = units, int(units.observed.sum())
        self.groups = (slice(0, self.respondents), slice(self.respondents, len(units.counts)))
        self.family, self.response, self.trials = _working_response(units, model.spec.outcome.family)
        self.clusters = self._clusters()
        table, lists = units.table, [terms for spec in specs for terms in spec.term_lists]
        outcomes = {*units.spec.outcome_columns, *units.spec.visit_columns, units.spec.outcome.trials}
        names = sorted({name for spec in specs for name in spec.imputed | spec.variables} - outcomes)
        incomplete = [name for name in names if name in units.missingness.missing]
        for name in incomplete:
            require_observed(
                name, np.count_nonzero(~units.missingness.missing[name]), thresholds.FEWEST_OBSERVED, "rows"
            )
        categorized = {factor.categorized for terms in lists for factor in terms.factors}
        factors = [factor for terms in lists for factor in terms.factors]
        self._bounded = {name for factor in factors if not _defined_everywhere(factor) for name in factor.columns}
        codings = {name: Coding.of(name, table[name], name in categorized) for name in names}

        regression = model.encoder(reduce(Terms.union, (spec.outcome.terms for spec in specs)))
        self.curves = {name: _columns_of(regression, lambda t, name=name: name in t.columns) for name in incomplete}  # type: ignore[misc]
        self.all_curves = _columns_of(regression, lambda term: not term.columns.isdisjoint(incomplete))
        # A count's mean is a curve in every covariate.
        self.compatible = bool(self.all_curves.labels) or self.family is POISSON
        everything = model.encoder(reduce(Terms.union, lists).without(units.missingness.missing))
        self.covariates = frozenset().union(*(spec.outcome.terms.columns for spec in specs))
        own = _columns_of(everything, lambda term: term.columns <= self.covariates)
        further = _columns_of(everything, lambda t: not t.columns <= self.covariates and t.columns.isdisjoint(outcomes))

        blocks = {
            ("constant", ""): np.ones((1, len(units.counts))),
            ("design", ""): _standardized(np.array(list(self._design_columns()))),
            ("outcome", ""): _standardized(np.array(list(self._outcomes()))),
            ("visits", ""): _standardized(np.reshape(list(self._visits()), (-1, len(units.counts)))),
            ("terms", ""): _standardized(own.matrix(table).T),
            ("further terms", ""): _standardized(further.matrix(table).T),
        }
        blocks |= {("variable", name): codings[name](table[name].values) for name in names}
        if units.clusters is not None:
            seen = {("outcome", ""): units.observed} | {("variable", n): ~np.isnan(table[n].values) for n in names}
            blocks |= {("mean", key[1]): self._cluster_means(blocks[key], rows) for key, rows in seen.items()}
        self.matrix = np.nan_to_num(np.concatenate(list(blocks.values())), copy=False)
        self._keys = [key for key, block in blocks.items() for _ in block]
        self.alone, self.outcomes, self.auxiliary = map(np.flatnonzero, zip(*map(self._roles, self._keys), strict=True))
        self.variables = [self._variable(name, codings[name]) for name in incomplete]

    def _roles(self, key: tuple[str, str]) -> tuple[bool, bool, bool]:
        """Whether a block is among the covariates of the outcome's model, is the outcome, or is auxiliary to both."""
        kind, name = key
        covariate = name in self.covariates and (kind == "variable" or name not in self.units.missingness.missing)
        auxiliary = kind == "visits" or (kind == "variable" and not covariate)
        return covariate or kind in ("constant", "design", "terms"), kind == "outcome", auxiliary

    def _clusters(self) -> Array | None:
        """The groups that get random intercepts."""
        units = self.units
        small = units.strata is not None and len(np.unique(units.strata)) * ROWS_PER_STRATUM > len(units.counts)
        codes = units.strata if units.clusters is None and small else units.clusters
        return None if codes is None else renumbered(codes)

    def _design_columns(self) -> Iterator[Array]:
        """Who responded, the weights and the larger strata."""
        units = self.units
        yield units.observed * 1.0
        if units.spec.weights is not None:
            yield np.log(units.unit_weights)
        if units.strata is not None and len(strata := np.unique(units.strata)) * ROWS_PER_STRATUM <= len(units.counts):
            yield from ((units.strata == each) * 1.0 for each in strata[1:])

    def _visits(self) -> Iterator[Array]:
        """The outcome at each other visit, and whether it was missed."""
        units = self.units
        if schedule := units.schedule:
            for name in schedule.columns[: schedule.at] + schedule.columns[schedule.at + 1 :]:
                yield from (units.table[name].values, np.isnan(units.table[name].values) * 1.0)

    def _outcomes(self) -> Iterator[Array]:
        first = np.log1p(self.response) if self.family is POISSON else self.response
        yield np.where(self.units.observed, first, np.nan)
        yield from (self.units.values_of(factor).values for factor in self.units.spec.further_responses)

    def _cluster_means(self, block: Array, seen: Array) -> Array:
        """Each row's cluster mean of the observed values, or the overall mean where the cluster has none."""
        assert self.clusters is not None
        centred = np.where(seen, block - block[:, seen].mean(axis=1, keepdims=True), 0.0)
        counts = np.maximum(np.bincount(self.clusters, seen), 1)
        return np.asarray(group_sums(centred, self.clusters, len(counts)) / counts)[:, self.clusters]

    def _constant_in_clusters(self, values: Array, seen: Array) -> bool:
        if self.units.clusters is None or self.clusters is None:
            return False
        each = np.full(self.clusters.max() + 1, np.nan)
        each[self.clusters[seen]] = values[seen]
        pairs = seen.sum() - np.isfinite(each).sum()
        return bool(pairs >= EQUAL_PAIRS and (each[self.clusters[seen]] == values[seen]).all())

    def _variable(self, name: str, coding: Coding) -> Variable:
        column, own = self.units.table[name], [at for at, key in enumerate(self._keys) if key == ("variable", name)]
        lacking = self.units.missingness.missing[name]
        by_cluster = self._constant_in_clusters(column.values, ~lacking)
        given = np.flatnonzero([key[1] != name and not (by_cluster and key[0] == "mean") for key in self._keys])
        if by_cluster and self.clusters is not None:
            seen = np.bincount(self.clusters, ~lacking) > 0
            if not seen.all():
                require_observed(name, seen.sum(), len(given) + 1, "clusters")
            unknown = np.flatnonzero(~seen)
            steps = [Step(0, (0,), unknown, np.flatnonzero(seen), unknown)]
        else:
            require_observed(name, np.count_nonzero(~lacking), len(given) + 1, "rows")
            steps = [self._step(group, lacking, len(given)) for group in (0, 1)]
        place = slice(own[0], own[-1] + 1) if own else slice(0, 0)
        steps = [step for step in steps if len(step.missing) and own]
        alone = np.intersect1d(given, self.alone)
        missing, bounded = np.flatnonzero(lacking), name in self._bounded
        return Variable(name, column, coding, place, given, alone, missing, tuple(steps), by_cluster, bounded)

    def _step(self, group: int, lacking: Array, predictors: int) -> Step:
        rows = self.groups[group]
        missing, known = (rows.start + np.flatnonzero(each[rows]) for each in (lacking, ~lacking))
        step = Step(group, (group,), missing, known, missing)
        if len(known) >= ROWS_PER_PREDICTOR * predictors:
            return step
        return replace(step, groups=(0, 1), known=np.flatnonzero(~lacking), unknown=np.flatnonzero(lacking))
