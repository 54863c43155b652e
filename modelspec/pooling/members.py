"""The models of the completed data sets, each an ordinary one."""

from dataclasses import replace
from typing import Any

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.runtime.busy import busy
from modelspec.errors import ModelspecError, UsageError, collected_warnings
from modelspec.estimation.records import Selection
from modelspec.fitting import BoundModel
from modelspec.imputation.completed import Imputed
from modelspec.inference.bootstrap import draws_of
from modelspec.inference.search import infer
from modelspec.pooling.selection import stacked


class Members:
    """One model for each completed data set. Under a penalty, all of them refit one `selection` of terms."""

    def __init__(self, model: BoundModel) -> None:
        assert model.completed is not None
        self.whole, self.completed, self.count = model, model.completed, model.completed.count
        self.selection: Selection | None = None
        if penalty := model.design.spec.penalty:
            if penalty.refit is False:
                raise UsageError("Shrunken coefficients have no rule for pooling over imputations. Remove refit=false.")
            with busy("Selecting"):
                self.selection = model.on(stacked(self.completed)).solutions.selection

    def model(self, index: int) -> BoundModel:
        """That of one completed data set, newly made."""
        return self.whole.on(self.completed.design(index) if index else replace(self.completed.first), self.selection)

    def same_data(self, other: Members) -> bool:
        """Whether the two could have the same imputations. Each pair of fits then compares its rows."""
        if isinstance(self.completed, Imputed) and isinstance(other.completed, Imputed):
            ours, theirs = (each.imputations for each in (self.completed, other.completed))
            return (ours.names, self.count) == (theirs.names, other.count) and all(
                map(np.array_equal, ours.values[-1], theirs.values[-1], strict=True)
            )
        return self.count == other.count

    def replicate(self, labels: Any, factors: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """For the bootstrap: the mean over a resample's imputations (1, k), and whether all of them have a fit (1,)."""
        assert isinstance(self.completed, Imputed)
        try:
            with collected_warnings(), np.errstate(all="ignore"):
                models = (self.whole.on(each, self.selection) for each in self.completed.resampled(factors[0], rng))
                fits = (infer(model.search(), "robust", multistart=False) for model in models)
                seed = rng.integers(2**63)  # the variance that no row causes is drawn once, and not averaged away
                draws = [draws_of(fit, labels, np.random.default_rng(seed)) for fit in fits]
                return np.mean(draws, axis=0)[None], np.ones(1, dtype=bool)
        except ModelspecError:
            return np.full((1, len(labels)), np.nan), np.zeros(1, dtype=bool)
