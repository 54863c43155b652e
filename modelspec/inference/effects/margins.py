"""Averages over the population or a subgroup: of the regression's predictions, and of the weighted outcomes.

Each answer is a smooth function of such averages. A `Margins` linearizes them at the estimate, and gives their values
under the θ and weights of a replicate.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array, chunks
from modelspec.design import Design, Table
from modelspec.design.columns import take
from modelspec.errors import UsageError, require_choice
from modelspec.estimation.capabilities import Reweighting
from modelspec.graphs.families import Family
from modelspec.graphs.links import Link
from modelspec.inference.effects.groups import Groups
from modelspec.inference.effects.statistic import Statistic
from modelspec.inference.effects.targets import Target, mean_targets, outcome_values
from modelspec.inference.effects.weights import Weights, calibrated_weights, method_weights
from modelspec.inference.estimate import Estimate
from modelspec.inference.leverage import retained_by_mean
from modelspec.spec import Factor, Term, Terms
from modelspec.thresholds import COLLAPSED_SHARE, NO_VARIANCE

_ROWS_AT_ONCE = 65_536


@dataclass(frozen=True, eq=False)
class Margins:
    """A fit's averages at θ = `point`, under `weights` (m,) on the cells of its `groups`.

    They are over all rows if `everyone`, else the observed. The covariates are `random`, or else taken as fixed.
    A replicate is not `linearized`: its statistics' derivatives are not to be used.
    """

    estimate: Estimate
    link: Link
    family: Family
    groups: Groups
    everyone: bool
    random: bool
    point: Array
    weights: Array
    linearized: bool = True

    @staticmethod
    def of(
        estimate: Estimate, link: Link, family: Family, over: str | None, covariates: str, by: str | None
    ) -> Margins:
        """At the estimate. `over`, `covariates` and `by` are as in `Fit.mean`."""
        require_choice("all" if over is None else over, "over", ("all", "observed"))
        require_choice(covariates, "covariates", ("random", "fixed"))
        estimator, groups = estimate.estimator, Groups.of(estimate.estimator.design, by)
        everyone = over == "all" if over else not estimator.traits.complete_cases
        weights = groups.weights(estimator.design.weights)
        return Margins(estimate, link, family, groups, everyone, covariates == "random", estimate.point, weights)

    def replicate(self, point: Array, weights: Array) -> Margins:
        """At another θ, under other weights on the cells."""
        return replace(self, point=point, weights=weights, linearized=False)

    @property
    def design(self) -> Design:
        """The data."""
        return self.estimate.estimator.design

    @cached_property
    def values(self) -> Array:
        """The coefficients."""
        return self.estimate.estimator.layout.values(self.point)

    @cached_property
    def seen(self) -> Array:
        """Which cells have their outcome."""
        return np.asarray(self.design.observed[self.groups.rows])

    @property
    def complete(self) -> bool:
        """Whether every row that the averages are over has its outcome."""
        return not self.everyone or bool(self.seen.all())

    @cached_property
    def targets(self) -> list[tuple[tuple[str, ...], Target]]:
        """The outcome or, for an ordinal one, each labelled category."""
        return list(mean_targets(self.design, self.link, self.estimate.estimator.layout.rows("thresholds")))

    @cached_property
    def zero(self) -> Statistic:
        """The statistic that is always 0."""
        return Statistic(0.0, np.zeros(len(self.values)), np.zeros(len(self.point)), np.zeros(len(self.weights)))

    def inside(self, code: int | None) -> Array:
        """The cells of one group, or of all, that averages are over."""
        return np.asarray((self.seen | self.everyone) & (code is None or self.groups.codes == code))

    @cached_property
    def regression_rows(self) -> Array:
        """The positions of the regression's coefficients."""
        return self.estimate.estimator.layout.rows("outcome")

    def _own(self, columns: Array) -> Array:
        """Those of the encoded columns that have a coefficient: cut points take the place of the constant."""
        return columns[:, columns.shape[1] - len(self.regression_rows) :]

    def predictor(self, table: Table) -> tuple[Array, Array]:
        """The linear predictor (n,), and the regression's columns."""
        encoder = self.design.encoder(self.design.spec.outcome.terms)
        matrix, offset = self._own(encoder.matrix(table)), encoder.offset(table)
        return matrix @ self.values[self.regression_rows] + (0.0 if offset is None else offset), matrix

    def _rates(self, table: Table, name: str) -> tuple[Array, Array]:
        """The derivatives in a covariate of the linear predictor (n,), and of the regression's columns."""
        terms = self.design.spec.outcome.terms
        jumps = any(each.compares for each in terms.factors if name in each.columns)
        if jumps or np.isnan(slopes := self.design.encoder(terms).slopes(table, name)).any():
            raise UsageError(
                f"The regression jumps or is infinitely steep in `{name}`, so it has no average slope. Give two "
                "values to compare, as values=(from, to)."
            )
        matrix = self._own(slopes[:, :-1])
        return matrix @ self.values[self.regression_rows] + slopes[:, -1], matrix

    def _predicted(self, target: Target, weights: Array, changed: Table, along: str | None) -> tuple[Array, Array]:
        """The predictions (m,) where `weights` (m,) are not 0, and the gradient of their weighted sum."""
        table = {name: self.design.table[name] for name in self.design.spec.outcome.terms.columns} | changed
        values, gradient, where = np.zeros(len(weights)), np.zeros(len(self.values)), np.flatnonzero(weights)
        function = target.expected if along is None else target.slope
        assert function is not None
        for span in chunks(len(where), _ROWS_AT_ONCE):
            cells = where[span]
            part = take(table or self.design.table, self.groups.rows[cells])
            linear = [self.predictor(part), *([] if along is None else [self._rates(part, along)])]
            values[cells], *slopes = function(*(each[0] for each in linear), *self.values[list(target.others)])
            for slope, (_, matrix) in zip(slopes, linear, strict=False):
                gradient[self.regression_rows] += (weights[cells] * slope) @ matrix
            for slope, row in zip(slopes[len(linear) :], target.others, strict=True):
                gradient[row] += (weights[cells] * slope).sum()
        return values, gradient

    def _retained(self, inside: Array, inverse: Array | None = None) -> float:
        """E[sandwich] / variance for a mean over these cells, under the sampling weights times `inverse`."""
        if not self.linearized:
            return 1.0
        sampling, factors = self.groups.units(inside), np.ones(len(self.design.counts))
        if inverse is not None:
            factors[self.groups.rows[inside]] = inverse[inside]
        return retained_by_mean(sampling, sampling.observed, factors[sampling.observed])

    def average(
        self, target: Target, code: int | None, changed: Table | None = None, along: str | None = None
    ) -> Statistic:
        """A group's mean prediction with some columns `changed`, or the mean of its slope `along` a covariate."""
        inside = self.inside(code)
        if not (total := self.weights @ inside):
            return self.zero.unknown()
        shares = self.weights * inside / total
        values, gradient = self._predicted(target, shares, changed or {}, along)
        value = float(shares @ values)
        by_cell = (values - value) * inside * self.random / total
        return Statistic(value, gradient, self.zero.reweighted, by_cell, self._retained(inside))

    @property
    def weighs(self) -> bool:
        """Whether the method gives weights to the observed rows, which θ sets. Under visits() it does not set them."""
        return self.estimate.weighting is not None and self.design.spec.visits is None

    @property
    def modelled(self) -> bool:
        """Whether the regression alone answers for the groups: its columns set them, and there are no weights."""
        known = self.groups.name is None or self.groups.name in self.design.spec.outcome.terms.columns
        return known and not self.weighs and not self.estimate.estimator.traits.complete_cases

    def _calibration(self) -> Array:
        """What responding may depend on besides the outcome: the model's always-observed terms, and the group."""
        spec, groups = self.design.spec, self.groups
        lists = [spec.outcome.terms]
        if spec.propensity is not None:
            lists.append(spec.propensity.without(spec.outcome_columns))
        if spec.auxiliary is not None:
            lists.append(Terms(tuple(Term((Factor.of(name),)) for name in sorted(spec.auxiliary.response.columns))))
        columns = [self.design.encoder(each).matrix(self.design.table)[groups.rows] for each in lists if each.terms]
        answered = np.unique(groups.codes[self.seen & (self.weights > 0)])
        return np.column_stack([*columns, groups.codes[:, None] == answered[1:], np.ones(len(self.seen))])

    @cached_property
    def reweighting(self) -> Weights:
        """The weights of the observed cells: 1 if none is missing, the method's own, or a calibration to the fit."""
        estimator, design = self.estimate.estimator, self.design
        if self.complete or not self.weights[~self.seen].any():
            return Weights(self.seen.astype(float), lambda _: self.zero)
        if self.weighs:
            assert isinstance(estimator, Reweighting)
            return method_weights(estimator, self.point, design.observed, self.groups.rows, self.weights, self.zero)
        if design.spec.visits is not None and not estimator.traits.complete_cases:
            raise UsageError(
                "Under visits() this method predicts only the mean, given the regression's columns. For a subgroup's "
                "mean put its column in the regression. It gives no quantiles."
            )
        outcome = None
        if not estimator.traits.complete_cases:
            mean = replace(self, random=True).average(self.targets[0][1], None)
            outcome = outcome_values(design)[self.groups.rows], mean
        counts, least = self.groups.weights(design.counts), COLLAPSED_SHARE * self.linearized
        return calibrated_weights(self._calibration(), self.seen, self.weights, counts, self.zero, outcome, least)

    def weighted(self, values: Array, code: int) -> Statistic:
        """A group's weighted mean of values (m,) that its observed cells have (Hájek's estimator)."""
        inside, inverse = self.inside(code) & self.seen, self.reweighting.inverse
        if not (total := self.weights @ (inverse * inside)):
            return self.zero.unknown()
        value = float((self.weights * inverse)[inside] @ values[inside] / total)
        if not self.linearized:
            return replace(self.zero, value=value)
        centred = np.where(inside, values - value, 0.0) / total
        # The outcomes of one unit or cluster show no variance, and that of the fitted models cannot stand for it.
        retained = share if (share := self._retained(inside, inverse)) > NO_VARIANCE else np.nan
        own = replace(self.zero, value=value, by_cell=inverse * centred, retained=retained)
        return own + self.reweighting.error(centred)

    def mean(self, target: Target, code: int) -> Statistic:
        """The population's mean as the average prediction, and a subgroup's as that plus its mean weighted residual.

        The residual makes it right whether or not the regression holds the group (the model-assisted estimator of
        Särndal, Swensson and Wretman 1992). It is left out where the regression alone answers, and the prediction is
        left out where the sum would pass every observed value.
        """
        if self.groups.name is None or (self.modelled and not self.complete):
            return self.average(target, code)
        observed, inside = target.observed[self.groups.rows], self.inside(code) & self.seen
        shares = self.weights * self.reweighting.inverse * inside
        if (self.complete and self.random) or not shares.any():
            return self.weighted(observed, code)
        predictions, gradient = self._predicted(target, shares / shares.sum(), {}, None)
        residual = self.weighted(observed - predictions, code)
        total = self.average(target, code) + replace(residual, gradient=residual.gradient - gradient)
        possible = observed[self.seen].min() <= total.value <= observed[self.seen].max()
        return total if possible else self.weighted(observed, code)
