"""Tilting on a shorter formula, so that a term that leaves the model takes its moments with it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.design import Design
from modelspec.estimation.protocol import Estimator
from modelspec.estimation.shortening import shortened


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
