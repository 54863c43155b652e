"""Tilting on a shorter formula, so that a term that leaves the model takes its moments with it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.design import Design
from modelspec.estimation.protocol import Estimator
from modelspec.spec import Spec, Terms
from modelspec.spec.defaults import default_calibration


def shortened(spec: Spec, kept: set[tuple[str, str]]) -> Spec:
    """The spec with only these (block, term) pairs. A calibration of the user's own stays as it is."""

    def cut(block: str, terms: Terms) -> Terms:
        return replace(terms, terms=tuple(term for term in terms.terms if (block, term.label) in kept))

    assert spec.propensity is not None
    propensity = cut("propensity", spec.propensity)
    short = replace(
        spec, outcome=replace(spec.outcome, terms=cut("outcome", spec.outcome.terms)), propensity=propensity
    )
    if spec.calibrate != default_calibration(spec, spec.propensity):
        return short
    return replace(short, calibrate=default_calibration(short, propensity))


def narrow(estimator: Estimator, present: Array, build: Callable[[Design], Estimator]) -> Estimator | None:
    """The method on the present coefficients, with a layout that still lists them all.

    It is None if the shorter formula would have no columns in a block, or would code its terms otherwise.
    """
    layout, design = estimator.layout, estimator.design
    wanted = [each for each, here in zip(layout.coefficients, present, strict=True) if here]
    if {each.block for each in wanted} != {each.block for each in layout.coefficients}:
        return None
    kept = {(each.block, each.group.label) for each in wanted if each.group}
    short = build(replace(design, spec=shortened(design.spec, kept)))
    if list(short.layout.coefficients) != wanted:
        return None
    spread = np.eye(len(present))[:, present]
    layout = replace(layout, basis=spread @ short.layout.basis, shift=spread @ short.layout.shift)
    return replace(short, design=design, layout=layout)
