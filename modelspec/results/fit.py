"""A fitted model: its estimates, and every question that can be put to it."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.backends.runtime.busy import busy
from modelspec.backends.runtime.tuning import quiet_blas
from modelspec.checks.verdicts import Checks
from modelspec.errors import UsageError, require_choice, require_whole
from modelspec.estimation.records import Selection, Weighting
from modelspec.fitting import BoundModel
from modelspec.grammar.mistakes import suggest
from modelspec.inference import hypotheses
from modelspec.inference.bootstrap import bootstrap
from modelspec.inference.criteria import Criteria
from modelspec.inference.difference import difference_covariance, row_influence
from modelspec.inference.distributions import Test, wald_columns
from modelspec.inference.estimate import Estimate
from modelspec.inference.margins import Margins
from modelspec.inference.ratio import ProfileRatio
from modelspec.inference.sensitivity import Tracer
from modelspec.inference.table import Parameters
from modelspec.report import summary
from modelspec.results.bootstrap import Bootstrap
from modelspec.results.facts import Rows, Sensitivity
from modelspec.spec import parse_hypothesis

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_RAYS = 48
_MOST_POINTS = 1_000


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `modelspec.fit` returns. It never changes: each table is a fresh copy."""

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
        """The level of a binary outcome whose chance is modelled."""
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
        """Either "robust" or "model"."""
        return self._estimate.vcov_kind

    @property
    def degrees_of_freedom(self) -> float:
        """Those of the t distribution: clusters less strata, or infinite for independent rows."""
        return self._estimate.sampling.degrees_of_freedom

    # Estimates

    @property
    def _estimate(self) -> Estimate:
        return self._parameters.main

    @cached_property
    def _terms(self) -> list[str]:
        """The regression's columns, which lead the table."""
        return [term for block, term in self._parameters.labels if block == "outcome"]

    def _column(self, name: str) -> Array:
        return self._table[name].to_numpy()[: len(self._terms)].copy()

    def _picked(self, terms: Iterable[str]) -> Array:
        """The rows (k, p) that pick these coefficients from all."""
        for term in (terms := list(terms)):
            if term not in self._terms:
                raise UsageError(f"`{term}` is not a coefficient. {suggest(str(term), self._terms, 'coefficients')}")
        return np.eye(len(self._estimate.values))[[self._terms.index(term) for term in terms]]

    def _estimated(self, terms: Sequence[str]) -> Array:
        """As `_picked`, for coefficients that must have an estimate of their own."""
        rows = self._picked(terms)
        for term in terms:
            if np.isnan(self.se[term]):
                status, reason = self._parameters.verdicts[self._terms.index(term)]
                raise UsageError(f"`{term}` is {status}, because {reason}.")
        return rows

    @property
    def params(self) -> pd.DataFrame:
        """Every parameter by (block, term): estimate, se, statistic, pvalue, lower, upper (95%), status, reason."""
        return self._table.copy()

    @property
    def coef(self) -> "pd.Series[float]":
        """The regression's coefficients; NaN where not reportable."""
        return pd.Series(self._column("estimate"), self._terms, name="estimate")

    @property
    def se(self) -> "pd.Series[float]":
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
        """N times one person's pull on each coefficient, for each row used, under its label in the data."""
        index = self.model.design.kept_index
        return pd.DataFrame(row_influence(self._estimate, self._along(self._terms)), index, self._terms)

    @property
    def selection(self) -> Selection | None:
        """A penalty's path, strengths and selected terms."""
        return copy.deepcopy(self.model.solutions.selection)

    @property
    def weighting(self) -> Weighting | None:
        """A tilting method's balance, propensities and weights."""
        return self._estimate.weighting

    @property
    def roots(self) -> pd.DataFrame | None:
        """Where the equations have several roots: the coefficients and effective sample size of each, ours first."""
        if (roots := self.model.roots()) is None:
            return None
        return roots.iloc[:, :-1].add(0 * self._column("estimate")).assign(effective_size=roots.iloc[:, -1])

    @property
    def criteria(self) -> Criteria | None:
        """The log-likelihood, AIC and BIC, where the objective is a true likelihood."""
        family = self.family and self.model.registry.families[self.family]
        return Criteria.of(self._estimate, family.support) if family else None

    # Tests and intervals

    def test(self, hypothesis: str, kind: str = "wald") -> Test:
        """Test linear equations such as "u1 = 0.6, u2 - z = 0", by "wald" or by the likelihood "ratio"."""
        require_choice(kind, "kind", ("wald", "ratio"))
        parsed = parse_hypothesis(hypothesis, self._terms)
        rows = np.array(parsed.rows) @ self._picked(self._terms)
        with busy("Testing"):
            return hypotheses.linear_test(self._estimate, rows, np.array(parsed.values), kind)

    @cached_property
    def overidentification(self) -> Test | None:
        """The test of the moments beyond the number of parameters, if there are any."""
        with busy("Testing"):
            return hypotheses.overidentification(self._estimate)

    def interval(
        self, level: float = 0.95, kind: str = "wald", terms: str | Iterable[str] | None = None
    ) -> pd.DataFrame:
        """Columns lower and upper, by "wald" or by inverting the "ratio" test, whose limits may be infinite."""
        require_choice(kind, "kind", ("wald", "ratio"))
        terms = self._terms if terms is None else [terms] if isinstance(terms, str) else list(terms)
        rows, coef, se = self._picked(terms), self.coef[terms].to_numpy(), self.se[terms].to_numpy()
        columns = wald_columns(coef, se, level, self.degrees_of_freedom)
        limits = np.column_stack([columns["lower"], columns["upper"]])
        if kind == "ratio":
            with busy("Ratio intervals", len(terms)) as advance:
                for index in np.flatnonzero(se > 0):
                    shifts = ProfileRatio(self._estimate, rows[[index]]).boundary(np.array([[-1.0], [1.0]]), level)
                    limits[index] = coef[index] + shifts[:, 0]
                    advance(1)
        return pd.DataFrame(limits, terms, ["lower", "upper"])

    def profile(self, term: str, points: int = 25) -> pd.DataFrame:
        """The ratio test's `statistic` at each `value` of a coefficient, within 3.5 standard errors."""
        piece = ProfileRatio(self._estimate, self._estimated([term]))
        shifts = np.linspace(-3.5, 3.5, require_whole(points, "points", 2, _MOST_POINTS))
        with busy("Profiling"):
            statistics = piece.statistics(shifts[:, None]) / piece.factors[0]
        return pd.DataFrame({"value": self.coef[term] + shifts * self.se[term], "statistic": statistics})

    def region(self, first: str, second: str, level: float = 0.95) -> pd.DataFrame:
        """Points around the boundary of the ratio test's confidence region for two coefficients."""
        if first == second:
            raise UsageError("A region needs two different coefficients.")
        rays = _RAYS if self._estimate.estimator.batch > 1 else _RAYS // 2  # on large data it is nearly an ellipse
        piece, angles = (
            ProfileRatio(self._estimate, self._estimated([first, second])),
            np.linspace(0, 2 * np.pi, rays + 1),
        )
        with busy("Profiling"):
            shifts = piece.boundary(np.column_stack([np.cos(angles), np.sin(angles)])[:-1], level)
        points = self.coef[[first, second]].to_numpy() + np.concatenate([shifts, shifts[:1]])
        return pd.DataFrame(points, columns=[first, second])

    def difference(self, other: "Fit", level: float = 0.95) -> pd.DataFrame:
        """This fit's coefficients less another's on the same rows, with the standard errors of the differences."""
        if not isinstance(other, Fit) or any(
            getattr(self, n) != getattr(other, n) for n in ("response", "link", "event")
        ):
            raise UsageError("A difference needs another fit with the same outcome, link and event.")
        terms = [term for term in self._terms if term in other._terms]
        mine, theirs = (each._picked(terms) @ each._estimate.jacobian for each in (self, other))
        values = (self.coef[terms] - other.coef[terms]).to_numpy()
        errors = np.sqrt(np.diag(difference_covariance(self._estimate, mine, other._estimate, theirs))) + 0 * values
        for each in (self, other):
            errors[~each._estimate.measurable(each._picked(terms))] = np.nan
        # Two methods can give one coefficient by the same formula, and then what is left is rounding.
        same = np.maximum(errors, np.abs(values)) < 1e-6 * self.se[terms].to_numpy()
        columns = wald_columns(np.where(same, 0.0, values), np.where(same, 0.0, errors), level, self.degrees_of_freedom)
        return pd.DataFrame(columns, terms)

    @cached_property
    def _checks(self) -> Checks:
        return self.model.checks(self._estimate)

    def check(self) -> Checks:
        """Diagnostics of the assumptions, each with a verdict in plain words."""
        return self._checks

    def bootstrap(
        self,
        replicates: int = 1000,
        *,
        seed: int | None = None,
        workers: Any = None,
        progress: bool | None = None,
        reselect: bool = False,
    ) -> Bootstrap:
        """Refit everything on resamples that follow the sampling design.

        `workers` is a number of processes or a Dask `Client`; by default long runs use every core. The draws depend on
        `seed` alone. `reselect` repeats a penalty's selection in each replicate.
        """
        if reselect and self.model.solutions.selection is None:
            raise UsageError("reselect repeats a penalty's selection, and this formula has no penalty().")
        refit = self.model.refit if reselect else None
        with quiet_blas():
            draws = bootstrap(
                self._parameters, replicates, seed=seed, workers=workers, progress=progress, reselect=refit
            )
        return Bootstrap(draws)

    # Answers

    def _margins(self, over: str | None = None, covariates: str = "random") -> Margins:
        if self.link is None:
            raise UsageError("Custom moments do not define the outcome's mean, so there are no predictions or effects.")
        return Margins(self._estimate, self.model.registry.links[self.link], over, covariates)

    def predict(self, new: object = None, level: float = 0.95, scale: str = "response") -> pd.DataFrame:
        """The mean outcome for each row of `new`, or of the rows used: estimate, se, lower, upper.

        `scale` is "response" or "link". Rows keep their labels. One whose mean the data do not determine is NaN.
        """
        design, margins = self.model.design, self._margins()
        with busy("Predicting"):
            if new is None:
                rows = design.source_rows[design.source_rows >= 0]
                return margins.predict(design.table, level, scale).iloc[rows].set_axis(design.kept_index)
            table = margins.predict(design.new_table(new, design.spec.outcome.terms.columns), level, scale)
        return table.set_axis(new.index) if isinstance(new, pd.DataFrame) and len(new) == len(table) else table

    def mean(self, level: float = 0.95, over: str | None = None, covariates: str = "random") -> "pd.Series[float]":
        """The population's mean or prevalence, as the average prediction: estimate, se, lower, upper.

        It averages `over` "all" rows, except that complete_case by default keeps to its "observed" ones. With
        `covariates="fixed"`, the standard error leaves out the sampling of the covariates.
        """
        with busy("Averaging"):
            return self._margins(over, covariates).mean(level, binary=self.event is not None)

    def effect(
        self,
        column: str,
        kind: str = "difference",
        values: Sequence[Any] | None = None,
        level: float = 0.95,
        over: str | None = None,
        covariates: str = "random",
    ) -> pd.DataFrame:
        """The average effect of a column, as a "difference", "ratio" or "odds_ratio" of the population's mean.

        It compares `values=(from, to)`; by default each level with the first, or for a numeric column a small change,
        per unit. `over` and `covariates` are as in `mean`.
        """
        with busy("Averaging"):
            return self._margins(over, covariates).effect(column, kind, values, level)

    def sensitivity(self, term: str, values: Sequence[float] | None = None, level: float = 0.95) -> Sensitivity:
        """A coefficient as the assumption about missing outcomes fails by each of `values`."""
        tracer = Tracer(self._estimate, int(self._estimated([term]).argmax()), level)
        with busy("Sensitivity"):
            curve, tipping_point = tracer.trace(values)
        return Sensitivity(term, tracer.departure.parameter, tracer.departure.meaning, curve, tipping_point)

    # Display

    def plot(self, kind: str = "forest", term: str | Sequence[str] | None = None) -> "Figure":
        """A "forest" plot, or the "path", "balance", "weights", "profile" or "region"."""
        from modelspec.report.plots.fit import plot_fit

        return plot_fit(self, kind, term)

    def __repr__(self) -> str:
        return summary.summary_text(self)

    def _repr_html_(self) -> str:
        return summary.summary_html(self)
