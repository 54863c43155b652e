"""A fit's tests, confidence intervals and checks."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from modelspec.backends.runtime.busy import busy
from modelspec.checks.verdicts import Checks
from modelspec.errors import UsageError, require_choice, require_names, require_whole
from modelspec.inference.distributions import Test, check_level, wald_columns
from modelspec.inference.testing import hypotheses
from modelspec.inference.testing.difference import difference_covariance
from modelspec.inference.testing.ratio import ProfileRatio
from modelspec.results.estimates import Estimates
from modelspec.spec import parse_hypothesis

_RAYS = 48
_MOST_POINTS = 1_000


class Uncertainty(Estimates):
    """The part of a `Fit` that says how far to trust its coefficients."""

    def test(self, hypothesis: str, kind: str = "wald") -> Test:
        """Test linear equations such as "u1 = 0.6, u2 - z = 0", by "wald" or by the likelihood "ratio"."""
        require_choice(kind, "kind", ("wald", "ratio"))
        parsed = parse_hypothesis(hypothesis, self._terms)
        rows = np.array(parsed.rows) @ self._picked(self._terms)
        with busy("Testing"):
            return hypotheses.linear_test(self._estimate, rows, np.array(parsed.values), kind)

    @cached_property
    def overidentification(self) -> Test | None:
        """The test of the overidentifying restrictions, if there are any."""
        with busy("Testing"):
            return hypotheses.overidentification(self._estimate)

    def interval(
        self, level: float = 0.95, kind: str = "wald", terms: str | Iterable[str] | None = None
    ) -> pd.DataFrame:
        """Columns lower and upper, by "wald" or by inverting the "ratio" test, whose limits may be infinite."""
        require_choice(kind, "kind", ("wald", "ratio"))
        terms = self._terms if terms is None else require_names(terms, "terms")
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
        ratio = ProfileRatio(self._estimate, self._estimated([term]))
        shifts = np.linspace(-3.5, 3.5, require_whole(points, "points", 2, _MOST_POINTS))
        with busy("Profiling"):
            statistics = ratio.statistics(shifts[:, None]) / ratio.factors[0]
        return pd.DataFrame({"value": self.coef[term] + shifts * self.se[term], "statistic": statistics})

    def region(self, first: str, second: str, level: float = 0.95) -> pd.DataFrame:
        """Points around the boundary of the ratio test's confidence region for two coefficients."""
        check_level(level)
        rows = self._estimated([first, second])
        if first == second:
            raise UsageError("A region needs two different coefficients.")
        rays = _RAYS if self._estimate.estimator.batch > 1 else _RAYS // 2  # on large data it is nearly an ellipse
        ratio, angles = ProfileRatio(self._estimate, rows), np.linspace(0, 2 * np.pi, rays + 1)
        with busy("Profiling"):
            shifts = ratio.boundary(np.column_stack([np.cos(angles), np.sin(angles)])[:-1], level)
        points = self.coef[[first, second]].to_numpy() + np.concatenate([shifts, shifts[:1]])
        return pd.DataFrame(points, columns=[first, second])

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
