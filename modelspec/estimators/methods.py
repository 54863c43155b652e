"""The estimator of each method."""

from collections.abc import Callable

from modelspec.design import Design
from modelspec.estimation.protocol import Estimator, Solutions
from modelspec.estimators.joint.auxiliary import Auxiliary
from modelspec.estimators.joint.selection import SelectionModel
from modelspec.estimators.moments.gmm import Gmm
from modelspec.estimators.moments.tilting import EmpiricalLikelihood, Tilting
from modelspec.estimators.shadow.conditional import Conditional
from modelspec.estimators.shadow.pseudo import Pseudo
from modelspec.graphs.moments import Moments
from modelspec.graphs.registry import Registry
from modelspec.penalized.selection import select
from modelspec.submodels.regression import complete_case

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


def settle(estimator: Estimator, registry: Registry) -> Solutions:
    """The estimate, after selection if the formula has a penalty."""
    return select(estimator, registry) if estimator.design.spec.penalty else estimator.settle()
