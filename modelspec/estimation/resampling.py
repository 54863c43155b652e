"""The optional interface of an estimator whose bootstrap replicates vary in more than their row weights."""

from abc import ABC, abstractmethod

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.estimation.protocol import Refit


class Perturbed(ABC):
    """An estimator with a source of uncertainty that no resample of rows shows, such as the centre of a ridge."""

    @abstractmethod
    def perturbations(self, generator: np.random.Generator, count: int) -> Array:
        """A draw of it for each replicate, (count, k)."""

    @abstractmethod
    def refit_perturbed(self, weights: Array, start: Array, perturbations: Array, inverse: Array | None) -> Refit:
        """As `Estimator.refit`, with a row of `perturbations` (B, k) for each row of `weights`."""
