"""What was fitted, and its estimates."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.errors import UsageError
from modelspec.estimation.records import Selection, Weighting
from modelspec.fitting import BoundModel
from modelspec.grammar.mistakes import suggest
from modelspec.inference.criteria import Criteria
from modelspec.inference.estimate import Estimate
from modelspec.inference.ranges import parameter_columns
from modelspec.inference.table import Parameters
from modelspec.inference.testing.difference import row_influence


@dataclass(frozen=True)
class Rows:
    """Counts of units. `dropped` is by the column that they lacked; one that lacked two is counted under both."""

    total: int
    observed: int
    missing: int
    dropped_total: int
    dropped: Mapping[str, int]
    clusters: int | None
    strata: int | None

    @staticmethod
    def of(estimate: Estimate) -> Rows:
        """Those of an estimate's data."""
        design = estimate.estimator.design
        total, observed = int(design.counts.sum()), int(design.counts @ design.observed)
        clusters, strata = (
            None if codes is None else int(codes.max()) + 1 for codes in (design.clusters, design.strata)
        )
        return Rows(total, observed, total - observed, design.dropped_total, dict(design.dropped), clusters, strata)


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """The part of a `Fit` that the others build on. It never changes: each table is a fresh copy."""

    model: BoundModel
    _parameters: Parameters
    _table: pd.DataFrame

    # What was fitted

    @property
    def formula(self) -> str:
        """The formula with every default written out."""
        return self.model.formula

    @property
    def method(self) -> str:
        """The method's name."""
        return str(self.model.design.spec.method)

    @property
    def response(self) -> str:
        """The left-hand side."""
        return " + ".join(each.label for each in self.model.design.spec.responses)

    @property
    def family(self) -> str | None:
        """The family's name; None under custom moments."""
        return self.model.design.spec.outcome.family

    @property
    def link(self) -> str | None:
        """The link's name; None under custom moments."""
        return self.model.design.spec.outcome.link

    @property
    def event(self) -> str | None:
        """The level of a binary outcome whose probability is modelled."""
        return self.model.design.spec.outcome.event

    @property
    def assumption(self) -> str:
        """What the method takes for granted about missing outcomes, in words."""
        return self._estimate.assumption

    @property
    def notes(self) -> tuple[str, ...]:
        """Choices that the fit made."""
        return self.model.solutions.notes

    @property
    def rows(self) -> Rows:
        """How many rows were used, observed and dropped."""
        return Rows.of(self._estimate)

    @property
    def vcov_kind(self) -> str:
        """The kind of covariance: "robust", "jackknife", "replicates" or "model"."""
        return self._estimate.vcov_kind

    @property
    def degrees_of_freedom(self) -> float:
        """Those of the t distribution: clusters less strata, or infinite for independent rows."""
        return self._estimate.sampling.degrees_of_freedom

    @property
    def imputations(self) -> list[pd.DataFrame]:
        """The completed frames of a fit to imputed data."""
        if (completed := self.model.completed) is None:
            why = "no covariate is missing" if self.model.design.spec.imputes else "it has no incomplete(impute) clause"
            raise UsageError(f"This fit has no imputations, because {why}.")
        return [completed.frame(index) for index in range(completed.count)]

    # Estimates

    @property
    def _estimate(self) -> Estimate:
        return self._parameters.main

    def _analyses(self) -> Sequence[Estimates]:
        """The fits to one data set each that this one consists of: itself, or one for each imputation."""
        return [self]

    @cached_property
    def _terms(self) -> list[str]:
        """The regression's columns, which lead the table."""
        return [term for block, term in self._table.index if block == "outcome"]

    def _column(self, name: str) -> Array:
        return self._table[name].to_numpy()[: len(self._terms)].copy()

    def _positions(self, terms: Iterable[str]) -> list[int]:
        for term in (terms := list(terms)):
            if not isinstance(term, str) or term not in self._terms:
                raise UsageError(f"`{term}` is not a coefficient. {suggest(str(term), self._terms, 'coefficients')}")
        return [self._terms.index(term) for term in terms]

    def _picked(self, terms: Iterable[str]) -> Array:
        """The rows (k, p) that pick these coefficients from all."""
        return np.eye(len(self._estimate.values))[self._positions(terms)]

    def _require_estimates(self, terms: Sequence[str]) -> None:
        for term, position in zip(terms, self._positions(terms), strict=True):
            if np.isnan(self.se[term]):
                status, reason = self._table[["status", "reason"]].iloc[position]
                raise UsageError(f"`{term}` is {status}, because {reason}.")

    def _estimated(self, terms: Sequence[str]) -> Array:
        """As `_picked`, for coefficients that must have an estimate of their own."""
        self._require_estimates(terms)
        return self._picked(terms)

    @property
    def params(self) -> pd.DataFrame:
        """Every parameter by (block, term): estimate, se, statistic, pvalue, lower, upper (95%), status, reason."""
        return self._table.copy()

    def _params_at(self, level: float) -> pd.DataFrame:
        """`params` with its intervals at another level."""
        values, errors = (self._table[name].to_numpy() for name in ("estimate", "se"))
        columns = parameter_columns(self._table.index, values, errors, level, self.degrees_of_freedom)
        return self._table.assign(lower=columns["lower"], upper=columns["upper"])

    @property
    def coef(self) -> pd.Series[float]:
        """The regression's coefficients; NaN where not reportable."""
        return pd.Series(self._column("estimate"), self._terms, name="estimate")

    @property
    def se(self) -> pd.Series[float]:
        """Their standard errors; NaN where not reportable, or set to 0 by a penalty."""
        return pd.Series(self._column("se"), self._terms, name="se")

    def _along(self, terms: Iterable[str]) -> Array:
        """The derivatives (k, P) of these coefficients in θ, NaN for one that has no standard error."""
        terms = list(terms)
        return np.asarray(self._picked(terms) @ self._estimate.jacobian + 0 * self.se[terms].to_numpy()[:, None])

    @property
    def vcov(self) -> pd.DataFrame:
        """Their covariance."""
        along = self._along(self._terms)
        return pd.DataFrame(along @ self._estimate.covariance @ along.T, self._terms, self._terms)

    def influence(self) -> pd.DataFrame:
        """The influence function of each coefficient at each row used, under the row's label in the data."""
        index = self.model.design.kept_index
        return pd.DataFrame(row_influence(self._estimate, self._along(self._terms)), index, self._terms)

    @property
    def selection(self) -> Selection | None:
        """A penalty's path, strengths and selected terms."""
        return copy.deepcopy(self.model.solutions.selection)

    @property
    def weighting(self) -> Weighting[pd.Series[float]] | None:
        """A weighting method's balance, and the propensity and weight of each observed row under its own label."""
        if (distinct := self._estimate.weighting) is None:
            return None
        design = self.model.design
        used = np.flatnonzero(design.source_rows >= 0)
        observed = used[design.observed[design.source_rows[used]]]
        positions, labels = (
            (np.cumsum(design.observed) - 1)[design.source_rows[observed]],
            design.source_index[observed],
        )
        return Weighting(
            distinct.balance.copy(),
            pd.Series(distinct.propensities[positions], labels, name="propensity"),
            pd.Series(distinct.weights[positions], labels, name="weight"),
            pd.Series(design.source_counts[observed], labels, name="count"),
            distinct.effective_size,
            distinct.extreme_share,
            None if distinct.by_outcome is None else distinct.by_outcome.copy(),
        )

    @property
    def roots(self) -> pd.DataFrame | None:
        """Of several roots or maxima, ours first: the coefficients, then `effective_size` or `loglik`."""
        if (roots := self.model.roots()) is None:
            return None
        unreported = 0 * self._column("estimate")
        return roots + np.pad(unreported, (0, roots.shape[1] - len(unreported)))

    @property
    def criteria(self) -> Criteria | None:
        """The log-likelihood, AIC and BIC, where the objective is a true likelihood."""
        family = self.family and self.model.registry.families[self.family]
        return Criteria.of(self._estimate, family.support) if family else None
