"""The tilting paper's experiments, in which outcomes are missing at random."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from modelspec.errors import UsageError
from modelspec.study.designs.outcomes import OUTCOMES
from modelspec.study.designs.study import Floats, Population, Study, Truth, coefficients_of, in_block, linear_predictor

_MECHANISMS: Mapping[str, Callable[[Floats], Floats]] = {
    "M1": special.expit,
    "M2": lambda index: np.where(index <= 1, 0.5, 0.85),
    "M3": special.ndtr,
}


@dataclass(frozen=True, kw_only=True)
class TiltingExperiment(Study):
    """The tilting paper's Experiment 1 (gaussian) or 2 (binomial), repaired so that the propensities overlap.

    The regression has `columns` columns: an intercept, `u1`, `u2`, ... and as many `z1`, `z2`, ... Neighbouring z have
    correlation `correlation` (the paper: 0.5 in Experiment 1, 0 in Experiment 2), and u = `coupling` z + N(0, 1). The
    paper's literal design is `coupling=10`. Response is logistic (M1), a step (M2) or probit (M3) in 1 + 0.8 u1 +
    0.5 u2. `signal` multiplies the regression's two true slopes.
    """

    rows: int = 500
    columns: int = 23
    family: Literal["gaussian", "binomial"] = "gaussian"
    mechanism: Literal["M1", "M2", "M3"] = "M1"
    correlation: float = 0.5
    coupling: float = 0.5
    signal: float = 1.0

    def __post_init__(self) -> None:
        """Refuse a width that has no room for the two true terms and their partners, and an impossible correlation."""
        super().__post_init__()
        if self.columns < 5 or self.columns % 2 == 0:
            raise UsageError(
                f"columns counts the intercept and pairs of u and z: use 5, 7, 9, ..., not {self.columns}."
            )
        if not -1 < self.correlation < 1:
            raise UsageError(f"correlation must be between -1 and 1, not {self.correlation}.")

    @property
    def truth(self) -> Truth:
        """The regression's coefficients, and those of the response index (a logistic propensity's only under M1)."""
        u, z = ({f"{letter}{k + 1}": 0.0 for k in range(self.columns // 2)} for letter in "uz")
        outcome = {"Intercept": 1.0, **u, **z} | {"u1": 0.6 * self.signal, "u2": 0.5 * self.signal}
        return in_block("outcome", outcome) | in_block("propensity", {"Intercept": 1.0, **u} | {"u1": 0.8, "u2": 0.5})

    @property
    def formula(self) -> str:
        """The full regression with the full propensity model."""
        return f"{self.regression} | propensity({self._terms('propensity')})"

    def population(self, rng: np.random.Generator) -> Population:
        """Draw the rows with every outcome."""
        lags = np.arange(self.columns // 2)
        covariance = self.correlation ** np.abs(lags[:, None] - lags)
        z = np.linalg.cholesky(covariance) @ rng.standard_normal((len(lags), self.rows))
        u = self.coupling * z + rng.standard_normal(z.shape)
        columns = {f"u{k + 1}": u[k] for k in lags} | {f"z{k + 1}": z[k] for k in lags}
        y = OUTCOMES[self.family].quantile(rng.random(self.rows), linear_predictor(coefficients_of(self), columns))
        index = linear_predictor(coefficients_of(self, "propensity"), columns)
        return Population(pd.DataFrame({"y": y, **columns}), _MECHANISMS[self.mechanism](index))


@dataclass(frozen=True, kw_only=True)
class FactorExperiment(Study):
    """The tilting paper's Experiment 3, repaired so that the loadings are identified.

    `factors` independent standard normal factors drive twice as many outcomes `y1`, `y2`, ..., whose noise has the
    known variance `noise`. Factor k loads on outcomes k and k + `factors`. Loadings above the diagonal are fixed at 0,
    which rules out rotations. A row's outcomes go missing together, at random given `u1`, a proxy of the first factor.
    """

    rows: int = 241
    factors: int = 4
    loading: float = 1.0
    noise: float = 0.8

    @property
    def outcomes(self) -> list[str]:
        """The columns that go missing, all together."""
        return [f"y{j + 1}" for j in range(2 * self.factors)]

    @property
    def loadings(self) -> Floats:
        """The true loadings, (outcomes, factors)."""
        return self.loading * np.tile(np.eye(self.factors), (2, 1))

    @property
    def truth(self) -> Truth:
        """The loadings `b<outcome>_<factor>` on or below the diagonal, and the propensity's coefficients."""
        loadings = {f"b{j + 1}_{k + 1}": value for (j, k), value in np.ndenumerate(self.loadings) if j >= k}
        inert = {f"u{k + 1}": 0.0 for k in range(max(self.factors // 2, 1))}
        return in_block("outcome", loadings) | in_block("propensity", {"Intercept": 0.8, **inert} | {"u1": -0.8})

    @property
    def regression(self) -> str:
        """The outcomes, which custom moments model."""
        return f"{' + '.join(self.outcomes)} ~ 1"

    @property
    def formula(self) -> str:
        """The outcomes with the full propensity model."""
        return f"{self.regression} | propensity({self._terms('propensity')})"

    def population(self, rng: np.random.Generator) -> Population:
        """Draw the rows with every outcome."""
        factors = rng.standard_normal((self.factors, self.rows))
        y = self.loadings @ factors + np.sqrt(self.noise) * rng.standard_normal((2 * self.factors, self.rows))
        propensity = coefficients_of(self, "propensity")
        u = {f"u{k + 1}": 0.5 * factors[k] + rng.standard_normal(self.rows) for k in range(len(propensity) - 1)}
        frame = pd.DataFrame(dict(zip(self.outcomes, y, strict=True)) | u)
        return Population(frame, special.expit(linear_predictor(propensity, u)))
