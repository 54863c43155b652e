"""The estimator of each method."""

from collections.abc import Callable

from modelspec.design import Design
from modelspec.estimators.auxiliary import Auxiliary
from modelspec.estimators.base import Estimator, Settled
from modelspec.estimators.conditional import Conditional
from modelspec.estimators.gmm import Gmm
from modelspec.estimators.penalized import select
from modelspec.estimators.pseudo import Pseudo
from modelspec.estimators.regression import complete_case
from modelspec.estimators.selection import SelectionModel
from modelspec.estimators.tilting import EmpiricalLikelihood, Tilting
from modelspec.graphs.moments import Moments
from modelspec.graphs.registry import Registry

ESTIMATORS: dict[str, Callable[..., Estimator]] = {
    "complete_case": complete_case,
    "pseudo": Pseudo,
    "conditional": Conditional,
    "et": Tilting,
    "el": EmpiricalLikelihood,
    "gmm": Gmm,
    "selection": SelectionModel,
    "auxiliary": Auxiliary,
}


def build(design: Design, registry: Registry, moments: Moments | None = None) -> Estimator:
    """The design's method, bound to its data. The language lets only the tilting methods have `moments`."""
    estimator = ESTIMATORS[str(design.spec.method)]
    return estimator(design, registry) if moments is None else estimator(design, registry, moments)


def settle(estimator: Estimator, registry: Registry) -> Settled:
    """The estimate, after selection if the formula has a penalty."""
    return select(estimator, registry) if estimator.design.spec.penalty else estimator.settle()
