"""What every simulated study shares: its truth, its population, and the deletion of outcomes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Literal, get_args, get_origin

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
            population.frame.loc[bernoulli(rng, population.chance) == 0, self.outcomes] = np.nan
        return population.frame

    def _terms(self, block: str) -> str:
        return " + ".join(term for owner, term in self.truth if owner == block and term != "Intercept")


def bernoulli(rng: np.random.Generator, chance: Floats) -> Floats:
    """A 0 or 1 for each chance."""
    return (rng.random(len(chance)) < chance).astype(np.float64)


def in_block(name: str, values: Mapping[str, float]) -> dict[tuple[str, str], float]:
    """The values keyed by (block, term)."""
    return {(name, term): float(value) for term, value in values.items()}


def linear_predictor(coefficients: Mapping[str, float], columns: Mapping[str, Floats]) -> Floats:
    """The intercept plus each slope times its column."""
    slopes = [value * columns[term] for term, value in coefficients.items() if term != "Intercept"]
    return np.asarray(coefficients["Intercept"] + sum(slopes))


def coefficients_of(study: Study, block: str = "outcome") -> dict[str, float]:
    """Return the true coefficients of one block, by term."""
    return {term: value for (owner, term), value in study.truth.items() if owner == block}
