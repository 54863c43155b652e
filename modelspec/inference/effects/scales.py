"""The scale on which two means of an outcome are compared, and its name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from modelspec.design import Design
from modelspec.errors import UsageError, require_choice
from modelspec.grammar.printer import show
from modelspec.grammar.tree import Call, Chain, Name, Node, Signed
from modelspec.spec import Factor

EFFECT_KINDS = ("difference", "ratio", "odds_ratio")


def identity(mean: Any) -> Any:
    """The scale of a difference."""
    return mean


def log(mean: Any) -> Any:
    """The scale of a ratio."""
    return pt.log(mean)


def logit(mean: Any) -> Any:
    """The scale of an odds ratio."""
    return pt.log(mean) - pt.log1p(-mean)


@dataclass(frozen=True)
class Scale:
    """An effect is a change in `function`((mean - origin) / unit), exponentiated if it is a `ratio`."""

    measure: str
    function: Callable[[Any], Any] = identity
    ratio: bool = False
    origin: float = 0.0
    unit: float = 1.0


def is_share(design: Design) -> bool:
    """Whether the outcome's means are probabilities."""
    outcome = design.spec.outcome
    return outcome.event is not None or outcome.trials is not None or outcome.family == "ordinal"


def mean_measure(design: Design) -> str:
    """What the average prediction is, in words."""
    outcome = design.spec.outcome
    label = outcome.response.label
    if outcome.trials is not None:
        return f"mean share of {label} out of {outcome.trials}"
    if outcome.family == "ordinal":
        return f"share in each category of {label}"
    return f"mean of {label}" if outcome.event is None else f"share with {label} = {outcome.event}"


def _reads_data(node: Node) -> bool:
    return any(isinstance(each, Name) for each in node.walk())


def _standardized(node: Node) -> bool:
    return any(isinstance(each, Call) and each.function in ("center", "scale") for each in node.walk())


def _core(node: Node) -> Node:
    """The innermost part of an expression of which the whole is a linear function."""
    match node:
        case Call("I" | "center" | "scale", (inner,)) | Signed(_, inner):
            return _core(inner)
        case Chain(operands, operators) if set(operators) <= {"+", "-", "*", "/"}:
            varying = [step for step in zip(("+", *operators), operands, strict=True) if _reads_data(step[1])]
            if len(varying) == 1 and varying[0][0] != "/":
                return _core(varying[0][1])
    return node


def _line(design: Design, response: Factor, core: Node) -> tuple[float, float]:
    """The a and b of response = a + b core, from two rows, since center() and scale() learn theirs from the data."""
    outer, inner = (design.values_of(each).values for each in (response, Factor(show(core), core, response.columns)))
    low, high = np.nanargmin(inner), np.nanargmax(inner)
    unit = float((outer[high] - outer[low]) / (inner[high] - inner[low]))
    return float(outer[low] - unit * inner[low]), unit


def _ratio(design: Design, response: Factor) -> Scale:
    """Mean logs give geometric means. Means of another transformation give no mean of the outcome, and so no ratio."""
    core = _core(response.expression)
    match core:
        case Call("log", (inner,)):
            return Scale(f"ratio of geometric means of {show(inner)}", identity, True, *_line(design, response, core))
        case Call("log10" | "log2" as function, (inner,)):
            origin, unit = _line(design, response, core)
            measure = f"ratio of geometric means of {show(inner)}"
            return Scale(measure, identity, True, origin, unit / np.log(int(function.removeprefix("log"))))
        case Call("log1p", (inner,)):
            measure = f"ratio of geometric means of 1 + {show(inner)}"
            return Scale(measure, identity, True, *_line(design, response, core))
        case Name() if _standardized(response.expression):
            return Scale(f"ratio of means of {core.name}", log, True, *_line(design, response, core))
    size = isinstance(core, Call) and core.function == "abs" and isinstance(_core(core.arguments[0]), Name)
    if isinstance(core, Name) or size or response.compares:
        return Scale("ratio" if response.column else f"ratio of means of {response.label}", log, ratio=True)
    raise UsageError(
        f"A ratio of means of {response.label} is no ratio of the outcome itself. Model the outcome with link=log "
        'for a ratio of means, or its log() for one of geometric means, or use kind="difference". If '
        f"{response.label} is the quantity to compare, make it a column of the data."
    )


def effect_scale(design: Design, kind: str) -> Scale:
    """The scale of a "difference", "ratio" or "odds_ratio" of the design's outcome."""
    require_choice(kind, "kind", EFFECT_KINDS)
    response = design.spec.outcome.response
    if is_share(design):
        what = "" if design.spec.outcome.event is not None else f" in the {mean_measure(design)}"
        return {
            "difference": Scale(f"difference{what}" if what else "risk difference"),
            "ratio": Scale(f"ratio{what}" if what else "risk ratio", log, ratio=True),
            "odds_ratio": Scale(f"marginal odds ratio{what}", logit, ratio=True),
        }[kind]
    if kind == "odds_ratio":
        raise UsageError('An odds ratio needs a binary outcome. Use kind="ratio" or "difference".')
    if kind == "ratio":
        return _ratio(design, response)
    return Scale("difference" if response.column else f"difference in means of {response.label}")
