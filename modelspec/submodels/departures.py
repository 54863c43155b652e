"""The shadow assumption, and the two sensitivity parameters that let more than is assumed affect who responds."""

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.design import Design
from modelspec.errors import UsageError
from modelspec.estimation.capabilities import Departure

_IN_PROPENSITY = "{} is added to the propensity's predictor."


def shadow_departure(design: Design, effect: str = _IN_PROPENSITY) -> tuple[Departure, Array]:
    """The departure κz, and z on every row, less its mean. `effect` says in words where {} acts."""
    name, *more = design.spec.shadows
    column, weights = design.table[name], design.weights
    if more or len(column.levels or ()) > 2:
        raise UsageError("A sensitivity analysis needs a single shadow that is numeric or has two levels.")
    centred = column.values - weights @ column.values
    unit = name if column.levels is None else f"[{name} is {column.levels[1]}]"
    return Departure("kappa", effect.format(f"kappa * {unit}"), 0.25 / float(np.sqrt(weights @ centred**2))), centred


def outcome_departure(design: Design) -> tuple[Departure, Array]:
    """The departure δy, and y on the observed rows, less its mean there."""
    model, shares = design.spec.outcome, design.weights[design.observed]
    shares = shares / shares.sum()
    values = design.response(model).values[design.observed]
    centred = values - shares @ values
    unit = model.response.label if model.event is None else f"[{model.response.label} is {model.event}]"
    meaning = f"delta * {unit} is added to the propensity's predictor, so the outcome is not missing at random."
    return Departure("delta", meaning, 0.5 / float(np.sqrt(shares @ centred**2))), centred


def shadow_assumption(design: Design) -> str:
    """The shadow assumption in words."""
    spec = design.spec
    shadows, outcome = " and ".join(spec.shadows), spec.outcome.response.label
    return (
        f"Whether {outcome} is observed may depend on {outcome} itself and on the other covariates, but given those it "
        f"does not depend on {shadows}. If it does, these estimates can be far worse than the complete cases'."
    )


def weighting_departure(design: Design) -> tuple[Departure, Array]:
    """κz with a shadow and δy without, and the column that it multiplies on the observed rows."""
    if design.spec.ignorable:
        return outcome_departure(design)
    departure, values = shadow_departure(design)
    return departure, values[design.observed]


def random_assumption(design: Design) -> str:
    """Missing at random with a correct propensity model, in words."""
    name = design.spec.outcome.response.label
    return (
        f"Whether {name} is observed depends only on the propensity's terms, not on {name} itself (missing at random), "
        "and the propensity model is right."
    )
