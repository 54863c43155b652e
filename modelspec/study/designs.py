"""Simulated studies with known truth, and the built-in example data.

A study is a frozen record. Calling it with a NumPy generator draws one sample, so it can be passed to `ms.simulate`,
which also reads its `truth`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Literal, get_args, get_origin

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from modelspec.errors import UsageError, require_choice, require_flag, require_whole

type Floats = NDArray[np.float64]
Truth = Mapping[tuple[str, str], float]

_MOST_ROWS = 100_000_000


@dataclass(frozen=True)
class Population:
    """Rows before any outcome is deleted, and each row's chance (n,) of keeping its outcome."""

    frame: pd.DataFrame
    chance: Floats


@dataclass(frozen=True, kw_only=True)
class Study(ABC):
    """A way to draw samples of `rows` rows. With `complete`, the same samples keep every outcome."""

    rows: int = 2000
    complete: bool = False

    def __post_init__(self) -> None:
        """Refuse an argument that is not of its field's type."""
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if get_origin(field.type) is Literal:
                require_choice(value, name, get_args(field.type))
            elif field.type is bool:
                require_flag(value, name)
            elif field.type is int or (field.type == int | None and value is not None):
                require_whole(value, name, 0 if field.default == 0 else 1, _MOST_ROWS)
            elif field.type is float and not (isinstance(value, Real) and math.isfinite(value)):
                raise UsageError(f"{name} must be a number, not {value!r}.")

    @property
    @abstractmethod
    def truth(self) -> Truth:
        """The true parameters, keyed by (block, term) as in `fit.params`."""

    @abstractmethod
    def population(self, rng: np.random.Generator) -> Population:
        """Draw the rows with every outcome."""

    @property
    def outcomes(self) -> list[str]:
        """The columns that go missing, all together."""
        return ["y"]

    @property
    def regression(self) -> str:
        """The full regression as formula text, with no clauses."""
        return f"{self.outcomes[0]} ~ {self._terms('outcome')}"

    def __call__(self, rng: np.random.Generator) -> pd.DataFrame:
        """Draw one sample."""
        population = self.population(rng)
        if not self.complete:
            population.frame.loc[_bernoulli(rng, population.chance) == 0, self.outcomes] = np.nan
        return population.frame

    def _terms(self, block: str) -> str:
        return " + ".join(term for owner, term in self.truth if owner == block and term != "Intercept")


def _bernoulli(rng: np.random.Generator, chance: Floats) -> Floats:
    return (rng.random(len(chance)) < chance).astype(np.float64)


def _block(name: str, values: Mapping[str, float]) -> dict[tuple[str, str], float]:
    return {(name, term): float(value) for term, value in values.items()}


def _predictor(coefficients: Mapping[str, float], columns: Mapping[str, Floats]) -> Floats:
    slopes = [value * columns[term] for term, value in coefficients.items() if term != "Intercept"]
    return np.asarray(coefficients["Intercept"] + sum(slopes))


@dataclass(frozen=True, kw_only=True)
class ShadowTable3(Study):
    """The shadow paper's Table 3: a binary `y` on binary `u1` and `u2`, where `u2` is the shadow."""

    @property
    def truth(self) -> Truth:
        """The regression's coefficients."""
        return _block("outcome", {"Intercept": -0.5, "u1": 0.1, "u2": 3.0})

    def population(self, rng: np.random.Generator) -> Population:
        """Draw the rows with every outcome."""
        u2 = _bernoulli(rng, np.full(self.rows, 0.6))
        columns = {"u1": _bernoulli(rng, special.expit(1 + 0.5 * u2)), "u2": u2}
        y = _bernoulli(rng, special.expit(_predictor(coefficients_of(self), columns)))
        return Population(pd.DataFrame({"y": y, **columns}), special.expit(-2.2 + 3.58 * y + 0.81 * columns["u1"]))


@dataclass(frozen=True, kw_only=True)
class ShadowTable4(Study):
    """The shadow paper's Table 4: a binary `y` on binary `u1`, `u2` and the shadow `z`."""

    @property
    def truth(self) -> Truth:
        """The regression's coefficients."""
        return _block("outcome", {"Intercept": -0.5, "u1": 0.1, "u2": 0.1, "z": 3.0})

    def population(self, rng: np.random.Generator) -> Population:
        """Draw the rows with every outcome."""
        z = _bernoulli(rng, np.full(self.rows, 0.6))
        u2 = _bernoulli(rng, special.expit(1 + 0.5 * z))
        u1 = _bernoulli(rng, special.expit(-1 + 0.5 * u2 + 0.5 * z))
        columns = {"u1": u1, "u2": u2, "z": z}
        y = _bernoulli(rng, special.expit(_predictor(coefficients_of(self), columns)))
        return Population(pd.DataFrame({"y": y, **columns}), special.expit(-2.2 + 3.58 * y + 0.46 * (u1 + u2)))


def _counts(uniform: Floats, mean: Floats, size: float | None) -> Floats:
    from scipy import stats  # slow to import, and needed only here

    law = stats.poisson(mean) if size is None else stats.nbinom(size, size / (size + mean))
    return np.asarray(law.ppf(uniform), dtype=np.float64)


@dataclass(frozen=True)
class _Outcome:
    """One family: its quantile function of (uniform, predictor), its shadow slope, and its log-odds of response."""

    quantile: Callable[[Floats, Floats], Floats]
    shadow_slope: float
    response_intercept: float
    response_slope: float


_OUTCOMES = {
    "binomial": _Outcome(lambda p, eta: (p > special.expit(-eta)).astype(np.float64), 1.5, 0.0, 1.5),
    "gaussian": _Outcome(lambda p, eta: eta + special.ndtri(p), 1.0, 1.0, 0.5),
    "poisson": _Outcome(lambda p, eta: _counts(p, np.exp(eta), None), 0.5, -0.2, 0.6),
    "negbinomial": _Outcome(lambda p, eta: _counts(p, np.exp(eta), 3.0), 0.5, 0.0, 0.5),
    "gamma": _Outcome(lambda p, eta: np.exp(eta) * special.gammaincinv(4.0, p) / 4.0, 0.5, -0.2, 0.6),
}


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
        active = {"Intercept": 0.3, "u1": 0.5, "u2": -0.4, "z": _OUTCOMES[self.family].shadow_slope}
        return _block("outcome", active | {f"x{k + 1}": 0.0 for k in range(self.extra)})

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
        u2 = _bernoulli(rng, special.expit(0.5 * z))
        columns = {"u1": 0.3 * z + 0.3 * u2 + normal(), "u2": u2, "z": z}
        columns |= {f"x{k + 1}": normal() for k in range(self.extra)}
        outcome = _OUTCOMES[self.family]
        rank = special.ndtr(normal())
        y = outcome.quantile(rank, _predictor(coefficients_of(self), columns))
        chance = special.expit(outcome.response_intercept + outcome.response_slope * y + 0.3 * columns["u1"])
        frame = pd.DataFrame({"y": y, **columns})
        if self.clusters is not None:
            frame = frame.assign(cluster=cluster, stratum=cluster % 4)
        if not self.weighted:
            return Population(frame, chance)
        inclusion = 0.25 + 0.5 * rank
        kept = _bernoulli(rng, inclusion) == 1
        return Population(frame.assign(w=1 / inclusion)[kept].reset_index(drop=True), chance[kept])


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
        """Refuse a width that has no room for the two true terms and their partners."""
        super().__post_init__()
        if self.columns < 5 or self.columns % 2 == 0:
            raise UsageError(
                f"columns counts the intercept and pairs of u and z: use 5, 7, 9, ..., not {self.columns}."
            )

    @property
    def truth(self) -> Truth:
        """The regression's coefficients, and those of the response index (a logistic propensity's only under M1)."""
        u, z = ({f"{letter}{k + 1}": 0.0 for k in range(self.columns // 2)} for letter in "uz")
        outcome = {"Intercept": 1.0, **u, **z} | {"u1": 0.6 * self.signal, "u2": 0.5 * self.signal}
        return _block("outcome", outcome) | _block("propensity", {"Intercept": 1.0, **u} | {"u1": 0.8, "u2": 0.5})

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
        y = _OUTCOMES[self.family].quantile(rng.random(self.rows), _predictor(coefficients_of(self), columns))
        index = _predictor(coefficients_of(self, "propensity"), columns)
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
        return _block("outcome", loadings) | _block("propensity", {"Intercept": 0.8, **inert} | {"u1": -0.8})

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
        return Population(frame, special.expit(_predictor(propensity, u)))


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
        return _block("outcome", {"Intercept": 5.0, "age": -0.1, "smoker": -2.0, "waist_cm": 0.85})

    def population(self, rng: np.random.Generator) -> Population:
        """Draw the rows with every outcome."""
        age, smoker = rng.integers(20, 80, self.rows).astype(np.float64), _bernoulli(rng, np.full(self.rows, 0.25))
        waist = np.round(82.5 + 0.15 * age + 11 * rng.standard_normal(self.rows), 1)
        columns = {"age": age, "smoker": smoker, "waist_cm": waist}
        weight = np.round(_predictor(coefficients_of(self), columns) + 8 * rng.standard_normal(self.rows), 1)
        chance = special.expit(1.0 - 0.08 * (weight - 76) - 0.6 * smoker)
        return Population(pd.DataFrame({"weight_kg": weight, **columns}), chance)


@dataclass(frozen=True, kw_only=True)
class Trial(Study):
    """A trial of `rows` patients in long form: `patient`, `arm` (placebo or drug), `baseline`, `week` and `score`.

    Visits are two weeks apart, and a lower score is better. The drug's `effect` grows evenly to the last visit. Before
    each visit a patient may leave, and more likely so on placebo or after a high score, which is dropout at random.
    `gaps` is the chance of missing a visit and coming back. A binomial `score` is a Markov chain of 0 and 1, in which
    the last score and the arm act on the log odds. A missed visit has a row with no score.
    """

    rows: int = 300
    visits: int = 4
    effect: float = -3.0
    gaps: float = 0.0
    family: Literal["gaussian", "binomial"] = "gaussian"

    @property
    def regression(self) -> str:
        """The analysis at the last visit."""
        return f"score ~ arm{' + baseline' * (self.family == 'gaussian')} | visits(time=week, id=patient)"

    @property
    def truth(self) -> Truth:
        """The regression's coefficients."""
        if self.family == "gaussian":
            return _block("outcome", {"Intercept": 4.0, "arm[T.drug]": self.effect, "baseline": 0.6})
        risks = np.full(2, 0.5)
        for _ in range(self.visits):
            risks = risks * self._risk(np.arange(2.0), 1.0) + (1 - risks) * self._risk(np.arange(2.0), 0.0)
        placebo, drug = special.logit(risks)
        return _block("outcome", {"Intercept": placebo, "arm[T.drug]": drug - placebo})

    def _risk(self, drug: Floats, last: Floats | float) -> Floats:
        return np.asarray(special.expit(-1 + 2 * last + self.effect / 6 * drug))

    def _scores(self, rng: np.random.Generator, drug: Floats, baseline: Floats) -> Floats:
        """(rows, visits). Normal errors have a standard deviation that grows to 6, and correlations 0.75 ** lag."""
        if self.family == "binomial":
            scores = [baseline]
            for _ in range(self.visits):
                scores.append(_bernoulli(rng, self._risk(drug, scores[-1])))
            return np.column_stack(scores[1:])
        times = np.arange(1, self.visits + 1)
        root = np.linalg.cholesky(0.75 ** abs(times[:, None] - times))
        errors = rng.standard_normal((self.rows, self.visits)) @ root.T
        last, share = 4 + self.effect * drug + 0.6 * baseline, times / self.visits
        return np.asarray(baseline[:, None] + np.outer(last - baseline, share) + (4 + 2 * share) * errors).round(1)

    def population(self, rng: np.random.Generator) -> Population:
        """Draw every visit. The chance of keeping each is 0 or 1, since leaving is drawn here."""
        drug, binary = (np.arange(self.rows) % 2).astype(np.float64), self.family == "binomial"
        baseline = _bernoulli(rng, np.full(self.rows, 0.5)) if binary else np.round(rng.normal(24, 4, self.rows))
        scores = self._scores(rng, drug, baseline)
        last = np.column_stack([np.full(self.rows, 0.5) if binary else baseline, scores[:, :-1]])
        worse = 2.0 * (last - 0.5) if binary else 0.2 * (last - 22)
        risk = special.expit(-1.1 - np.log(self.visits) + 1.4 * (0.5 - drug[:, None]) + worse)
        stays = np.cumprod(rng.random(scores.shape) >= risk, axis=1)
        kept = stays * ((rng.random(scores.shape) >= self.gaps) | (np.diff(stays, append=0) < 0))
        patient, visit = np.indices(scores.shape).reshape(2, -1)
        arm = pd.Categorical.from_codes(patient % 2, pd.Index(["placebo", "drug"]))
        columns = {
            "patient": patient + 1,
            "arm": arm,
            "baseline": baseline[patient],
            "week": 2 * visit + 2,
            "score": scores.ravel(),
        }
        return Population(pd.DataFrame(columns), kept.ravel().astype(np.float64))

    @property
    def outcomes(self) -> list[str]:
        """The column that goes missing."""
        return ["score"]


def coefficients_of(study: Study, block: str = "outcome") -> dict[str, float]:
    """Return the true coefficients of one block, by term."""
    return {term: value for (owner, term), value in study.truth.items() if owner == block}


EXAMPLES: Mapping[str, Study] = {
    "shadow": ShadowTable4(),
    "shadow_simple": ShadowTable3(),
    "continuous": ContinuousShadow(),
    "tilting": TiltingExperiment(rows=1000, columns=9),
    "health": HealthSurvey(rows=3000),
    "trial": Trial(rows=500, gaps=0.03),
}


def example_data(name: str = "shadow") -> pd.DataFrame:
    """Return a fixed simulated sample: "health", "trial", "shadow", "shadow_simple", "continuous" or "tilting"."""
    if not isinstance(name, str) or name not in EXAMPLES:
        raise UsageError(f"There is no example data called {name!r}. Choose from: {', '.join(EXAMPLES)}.")
    return EXAMPLES[name](np.random.default_rng(1))
