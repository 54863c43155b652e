"""Two more optional interfaces of an estimator: shifting imputed outcomes, and refitting at another visit."""

from abc import ABC, abstractmethod

from modelspec.backends.arrays import Array
from modelspec.estimation.protocol import Estimator


class Imputing(ABC):
    """An estimator that has a prediction of each missing outcome."""

    @abstractmethod
    def tipped(self, shifts: Array) -> Estimator:
        """The method in the same θ, with `shifts` (n,) added to those predictions on the link's scale."""


class Longitudinal(ABC):
    """An estimator whose outcome is one of several visits."""

    @abstractmethod
    def at_visit(self, visit: int) -> Estimator:
        """The same regression under the same assumption, for the visit at this position."""
