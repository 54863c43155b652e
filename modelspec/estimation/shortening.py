"""A formula with some of its terms removed."""

from collections.abc import Collection
from dataclasses import replace

from modelspec.spec import Spec, Terms
from modelspec.spec.defaults import default_calibration


def shortened(spec: Spec, kept: Collection[tuple[str, str]]) -> Spec:
    """The spec with only these (block, term) pairs. A calibration of the user's own stays as it is."""

    def cut(block: str, terms: Terms) -> Terms:
        return replace(terms, terms=tuple(term for term in terms.terms if (block, term.label) in kept))

    short = replace(spec, outcome=replace(spec.outcome, terms=cut("outcome", spec.outcome.terms)))
    if spec.propensity is None:
        return short
    propensity = cut("propensity", spec.propensity)
    if spec.calibrate != default_calibration(spec, spec.propensity):
        return replace(short, propensity=propensity)
    return replace(short, propensity=propensity, calibrate=default_calibration(short, propensity))
