"""Studies of an outcome that is missing not at random, and has a shadow."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from modelspec.study.designs.outcomes import OUTCOMES
from modelspec.study.designs.study import (
    Floats,
    Population,
    Study,
    Truth,
    bernoulli,
    coefficients_of,
    in_block,
    linear_predictor,
)


@dataclass(frozen=True, kw_only=True)
class ShadowTable3(Study):
    """The shadow paper's Table 3: a binary `y` on binary `u1` and `u2`, where `u2` is the shadow."""

    @property
    def truth(self) -> Truth:
        """The regression's coefficients."""
        return in_block("outcome", {"Intercept": -0.5, "u1": 0.1, "u2": 3.0})

    def population(self, rng: np.random.Generator) -> Population:
        """Draw the rows with every outcome."""
        u2 = bernoulli(rng, np.full(self.rows, 0.6))
        columns = {"u1": bernoulli(rng, special.expit(1 + 0.5 * u2)), "u2": u2}
        y = bernoulli(rng, special.expit(linear_predictor(coefficients_of(self), columns)))
        return Population(pd.DataFrame({"y": y, **columns}), special.expit(-2.2 + 3.58 * y + 0.81 * columns["u1"]))


@dataclass(frozen=True, kw_only=True)
class ShadowTable4(Study):
    """The shadow paper's Table 4: a binary `y` on binary `u1`, `u2` and the shadow `z`."""

    @property
    def truth(self) -> Truth:
        """The regression's coefficients."""
        return in_block("outcome", {"Intercept": -0.5, "u1": 0.1, "u2": 0.1, "z": 3.0})

    def population(self, rng: np.random.Generator) -> Population:
        """Draw the rows with every outcome."""
        z = bernoulli(rng, np.full(self.rows, 0.6))
        u2 = bernoulli(rng, special.expit(1 + 0.5 * z))
        u1 = bernoulli(rng, special.expit(-1 + 0.5 * u2 + 0.5 * z))
        columns = {"u1": u1, "u2": u2, "z": z}
        y = bernoulli(rng, special.expit(linear_predictor(coefficients_of(self), columns)))
        return Population(pd.DataFrame({"y": y, **columns}), special.expit(-2.2 + 3.58 * y + 0.46 * (u1 + u2)))


@dataclass(frozen=True, kw_only=True)
class ContinuousShadow(Study):
    """An outcome of any family on `u1`, a binary `u2` and a continuous shadow `z`, missing not at random.

    The log-odds of response are linear in `y` and `u1`, so pseudo and tilting are both correctly specified. Counts and
    gamma outcomes have a log link. `skewed` gives the shadow a gamma law. `extra` adds inert covariates `x1`, `x2`, ...
    `clusters` correlates covariates and outcomes within a `cluster` column, and adds `stratum`. `weighted` oversamples
    high outcomes and adds the sampling weight `w`; the number of rows is then random, near `rows`.
    """

    family: Literal["binomial", "gaussian", "poisson", "negbinomial", "gamma"] = "gaussian"
    skewed: bool = False
    extra: int = 0
    clusters: int | None = None
    weighted: bool = False

    @property
    def truth(self) -> Truth:
        """The regression's coefficients."""
        active = {"Intercept": 0.3, "u1": 0.5, "u2": -0.4, "z": OUTCOMES[self.family].shadow_slope}
        return in_block("outcome", active | {f"x{k + 1}": 0.0 for k in range(self.extra)})

    def population(self, rng: np.random.Generator) -> Population:
        """Draw the rows with every outcome."""
        rows = 2 * self.rows if self.weighted else self.rows
        cluster = np.arange(rows) % (self.clusters or rows)

        def normal() -> Floats:
            # Sharing part of a normal score correlates a cluster and leaves every marginal model true.
            own = rng.standard_normal(rows)
            if self.clusters is None:
                return own
            return np.asarray(np.sqrt(0.7) * own + np.sqrt(0.3) * rng.standard_normal(self.clusters)[cluster])

        z = normal()
        if self.skewed:
            # Gamma, not lognormal: under a log link a lognormal shadow gives an outcome with no mean.
            z = (special.gammainccinv(2.0, special.ndtr(-z)) - 2) / np.sqrt(2)
        u2 = bernoulli(rng, special.expit(0.5 * z))
        columns = {"u1": 0.3 * z + 0.3 * u2 + normal(), "u2": u2, "z": z}
        columns |= {f"x{k + 1}": normal() for k in range(self.extra)}
        outcome = OUTCOMES[self.family]
        rank = special.ndtr(normal())
        y = outcome.quantile(rank, linear_predictor(coefficients_of(self), columns))
        chance = special.expit(outcome.response_intercept + outcome.response_slope * y + 0.3 * columns["u1"])
        frame = pd.DataFrame({"y": y, **columns})
        if self.clusters is not None:
            frame = frame.assign(cluster=cluster, stratum=cluster % 4)
        if not self.weighted:
            return Population(frame, chance)
        inclusion = 0.25 + 0.5 * rank
        kept = bernoulli(rng, inclusion) == 1
        return Population(frame.assign(w=1 / inclusion)[kept].reset_index(drop=True), chance[kept])


@dataclass(frozen=True, kw_only=True)
class HealthSurvey(Study):
    """A survey in which heavier subjects more often decline to give their `weight_kg`.

    `waist_cm` is always measured. It predicts weight, and given weight has no part in declining, so it is a shadow.
    `age` is in years, and `smoker` is 0 or 1.
    """

    @property
    def outcomes(self) -> list[str]:
        """The column that goes missing."""
        return ["weight_kg"]

    @property
    def truth(self) -> Truth:
        """The regression's coefficients."""
        return in_block("outcome", {"Intercept": 5.0, "age": -0.1, "smoker": -2.0, "waist_cm": 0.85})

    def population(self, rng: np.random.Generator) -> Population:
        """Draw the rows with every outcome."""
        age, smoker = rng.integers(20, 80, self.rows).astype(np.float64), bernoulli(rng, np.full(self.rows, 0.25))
        waist = np.round(82.5 + 0.15 * age + 11 * rng.standard_normal(self.rows), 1)
        columns = {"age": age, "smoker": smoker, "waist_cm": waist}
        weight = np.round(linear_predictor(coefficients_of(self), columns) + 8 * rng.standard_normal(self.rows), 1)
        chance = special.expit(1.0 - 0.08 * (weight - 76) - 0.6 * smoker)
        return Population(pd.DataFrame({"weight_kg": weight, **columns}), chance)
