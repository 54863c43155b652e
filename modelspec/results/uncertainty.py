"""A fit's tests, confidence intervals and checks."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.backends.runtime.busy import busy
from modelspec.checks.verdicts import Checks
from modelspec.errors import UsageError, require_choice, require_names, require_whole
from modelspec.grammar.mistakes import listing
from modelspec.inference.distributions import Test, check_level, wald_columns
from modelspec.inference.testing import hypotheses
from modelspec.inference.testing.difference import difference_covariance
from modelspec.inference.testing.roots import ratio_of
from modelspec.results.estimates import Estimates
from modelspec.spec import parse_hypothesis

TEST_KINDS = ("wald", "ratio")
_RAYS = 48
_MOST_POINTS = 1_000


class Uncertainty(Estimates):
    """The part of a `Fit` that says how far to trust its coefficients."""

    def _hypothesis(self, text: str) -> tuple[Array, Array]:
        """Its rows (k, p) over all coefficients, and its values (k,). A term's name stands for each of its columns."""
        terms: dict[str, list[str]] = {}
        for each in self._estimate.estimator.layout.coefficients:
            if each.block == "outcome" and each.group and each.group.label not in self._terms:
                terms.setdefault(each.group.label, []).append(each.label)
        parsed = parse_hypothesis(text, [*self._terms, *terms])
        rows, values = [], []
        for row, value in zip(np.array(parsed.rows), parsed.values, strict=True):
            named = [list(terms)[index] for index in np.flatnonzero(row[len(self._terms) :])]
            if named and (value or np.count_nonzero(row) > 1):
                raise UsageError(
                    f"`{named[0]}` is a whole term, which can only be tested alone against 0. For any other "
                    f"hypothesis, name its coefficients: {listing(terms[named[0]])}."
                )
            rows.append(
                self._picked(terms[named[0]]) if named else row[None, : len(self._terms)] @ self._picked(self._terms)
            )
            values += [value] * len(rows[-1])
        return np.concatenate(rows), np.array(values)

    def test(self, hypothesis: str, kind: str = "wald") -> Test:
        """Test linear equations such as "u1 = 0.6, u2 - z = 0", by "wald" or by the likelihood "ratio".

        The name of a term, such as "g" or "g:x", tests that all its columns are zero.
        """
        require_choice(kind, "kind", TEST_KINDS)
        rows, values = self._hypothesis(hypothesis)
        with busy("Testing"):
            return hypotheses.linear_test(self._estimate, rows, values, kind)

    def confidence_set(self, term: str, level: float = 0.95) -> pd.DataFrame:
        """A coefficient's confidence set, which holds however weak the shadow is. See `Model.confidence_set`."""
        return self.model.confidence_set(term, level)

    @cached_property
    def overidentification(self) -> Test | None:
        """The test of the overidentifying restrictions, if there are any."""
        with busy("Testing"):
            return hypotheses.overidentification(self._estimate)

    def interval(
        self, level: float = 0.95, kind: str = "wald", terms: str | Iterable[str] | None = None
    ) -> pd.DataFrame:
        """Columns lower and upper, by "wald" or by inverting the "ratio" test, whose limits may be infinite.

        A ratio interval spans every value that the test accepts, around every root.
        """
        require_choice(kind, "kind", TEST_KINDS)
        terms = self._terms if terms is None else require_names(terms, "terms")
        rows, coef, se = self._picked(terms), self.coef[terms].to_numpy(), self.se[terms].to_numpy()
        columns = wald_columns(coef, se, level, self.degrees_of_freedom)
        limits = np.column_stack([columns["lower"], columns["upper"]])
        if kind == "ratio":
            with busy("Ratio intervals", len(terms)) as advance:
                for index in np.flatnonzero(se > 0):
                    limits[index] = ratio_of(self._estimate, rows[[index]]).limits(level)
                    advance(1)
        return pd.DataFrame(limits, terms, ["lower", "upper"])

    def profile(self, term: str, points: int = 25) -> pd.DataFrame:
        """The ratio test's `statistic` at each `value` of a coefficient, to 3.5 standard errors past its roots."""
        ratio, reach = ratio_of(self._estimate, self._estimated([term])), 3.5 * self.se[term]
        count = require_whole(points, "points", 2, _MOST_POINTS)
        values = np.linspace(ratio.centres.min() - reach, ratio.centres.max() + reach, count)
        with busy("Profiling"):
            return pd.DataFrame({"value": values, "statistic": ratio.statistics(values[:, None])})

    def region(self, first: str, second: str, level: float = 0.95) -> pd.DataFrame:
        """Points around the boundary of the ratio test's confidence region for two coefficients.

        With several roots there is a closed outline around each, and a row of NaN between them.
        """
        check_level(level)
        rows = self._estimated([first, second])
        if first == second:
            raise UsageError("A region needs two different coefficients.")
        rays = _RAYS if self._estimate.estimator.batch > 1 else _RAYS // 2  # on large data it is nearly an ellipse
        angles = np.linspace(0, 2 * np.pi, rays, endpoint=False)
        with busy("Profiling"):
            outlines = ratio_of(self._estimate, rows).outlines(np.column_stack([np.cos(angles), np.sin(angles)]), level)
        points = np.concatenate([outlines, outlines[:, :1], np.full((len(outlines), 1, 2), np.nan)], axis=1)
        return pd.DataFrame(points.reshape(-1, 2)[:-1], columns=[first, second])

    def difference(self, other: Estimates, level: float = 0.95) -> pd.DataFrame:
        """This fit's coefficients less another's on the same rows, with the standard errors of the differences."""
        if not isinstance(other, Estimates) or any(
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
