"""The built-in methods: how each is built, and the checks that apply to it."""

from modelspec.design import Design
from modelspec.estimation.protocol import Estimator
from modelspec.estimators.dropout.methods import visits, weighted_visits
from modelspec.estimators.joint.auxiliary import auxiliary
from modelspec.estimators.joint.heckman import heckman
from modelspec.estimators.joint.selection import selection_model
from modelspec.estimators.moments.tilting import tilting
from modelspec.estimators.shadow.conditional import conditional
from modelspec.estimators.shadow.pseudo import pseudo
from modelspec.estimators.weighting.weighted import aipw, ipw
from modelspec.graphs.registry import Method, Registry
from modelspec.submodels.regression import complete_case

_SHADOW = ("shadow strength", "chances of responding", "missing at random")
_LIKELIHOOD = (*_SHADOW, "outcome distribution")
_NUISANCE = (*_LIKELIHOOD, "nuisance model", "agreement")
_WEIGHTS = ("balance", "effective size", "extreme weights")
_TILTING = (*_SHADOW, *_WEIGHTS, "agreement", "spare moments", "roots", "heavy tails")


def _weighting(design: Design, registry: Registry) -> Estimator:
    return weighted_visits(design, registry) if design.spec.visits else ipw(design, registry)


# The language has its own rules for their clauses.
METHODS = (
    Method("complete_case", complete_case),
    Method("pseudo", pseudo, checks=_NUISANCE),
    Method("conditional", conditional, checks=_NUISANCE),
    Method("et", tilting, checks=_TILTING),
    Method("el", tilting, checks=_TILTING),
    Method("gmm", tilting, checks=_TILTING),
    Method("ipw", _weighting, checks=(*_SHADOW, *_WEIGHTS, "agreement", "roots", "heavy tails")),
    Method("aipw", aipw, checks=_WEIGHTS),
    Method("visits", visits),
    Method("selection", selection_model, checks=_LIKELIHOOD),
    Method("heckman", heckman, checks=("exclusion restriction",)),
    Method("auxiliary", auxiliary, checks=("outcome distribution",)),
)
