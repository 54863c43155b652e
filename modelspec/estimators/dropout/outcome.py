"""The outcome's regression on every subject, and its summands."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.rows import Linear
from modelspec.backends.lowering.summand import Summand, built_once
from modelspec.design import Design
from modelspec.errors import UsageError
from modelspec.estimation.columns import Columns
from modelspec.estimation.protocol import Traits
from modelspec.graphs.densities import Linked
from modelspec.graphs.families import FAMILIES
from modelspec.graphs.registry import Registry
from modelspec.submodels.likelihood import Glm
from modelspec.submodels.regression import complete_case


def _inputs(density: Linked) -> list[Any]:
    return [pt.dscalar() for _ in range(density.size + 3)]


@built_once
def imputed_density(density: Linked) -> Summand:
    """The log-density of y if seen, and else of the mean that u predicts. Inputs: η, u, y, seen, the dispersion."""
    predictor, handed, response, seen, *others = inputs = _inputs(density)
    completed = seen * response + (1 - seen) * density.link.inverse(handed * (1 - seen))
    return Summand(density.log(completed, [predictor, *others]), inputs[:2], inputs[2:])


@built_once
def weighted_density(density: Linked) -> Summand:
    """The log-density times exp(u), where y is seen. The inputs are those of `imputed_density`."""
    predictor, handed, response, seen, *others = inputs = _inputs(density)
    return Summand(seen * pt.exp(handed) * density.log(response, [predictor, *others]), inputs[:2], inputs[2:])


@dataclass(frozen=True, eq=False)
class Outcome:
    """The regression's `columns` on all rows, and the complete-case regression, which sets the centre and the scale.

    The score of an exponential family is linear in the outcome, so a conditional mean can stand in for one. That says
    nothing of the dispersion, which only weights the rows: it is held at the complete cases' value, `others`.
    """

    design: Design
    complete: Glm
    columns: Columns
    others: Array

    @classmethod
    def of(cls, design: Design, registry: Registry, use: str) -> Outcome:
        """That of the design's formula. `use` names what it is for, in a refusal."""
        model = design.spec.outcome
        family = registry.families.get(str(model.family))
        if family not in FAMILIES or family.support == "ordinal" or model.trials:
            what = "trials()" if model.trials else f"family({model.family})"
            raise UsageError(f"{use} needs a gaussian, binary, count or gamma outcome, and cannot take {what}.")
        if family.support == "binary" and model.link == "log":
            raise UsageError(
                f'{use} cannot take a chance on the log link. Use the logit, and fit.effect(kind="ratio").'
            )
        complete = complete_case(design, registry)
        columns = Columns(design, model.terms, np.arange(len(design.counts)))
        columns.rescale(complete.unit)
        point = complete.start if complete.identity or not family.dispersion else complete.safe_start
        return cls(design, complete, columns, point[complete.columns.size :])

    @property
    def linear(self) -> Linear:
        """η on all rows, less the centre."""
        return self.columns.linear(0)

    @property
    def level(self) -> float:
        """The complete cases' mean on the link's scale, less the centre."""
        complete = self.complete
        return float(
            np.average(complete.columns.linear(0)(complete.neutral[None])[0], weights=complete.columns.weights)
        )

    def data(self, response: Array) -> list[Array]:
        """The data of both summands, from a response with NaN where it is missing."""
        seen = ~np.isnan(response)
        values = np.where(seen, response - self.complete.centre, 1.0)
        return [values, seen.astype(float), *(np.full(len(seen), each) for each in self.others)]

    def fields(self, response: Array, assumption: str) -> dict[str, Any]:
        """The keyword arguments of `Analysis` that imputation and weighting share."""
        neutral = self.columns.project(np.full(len(response), self.level))
        return {
            "design": self.design,
            "layout": self.columns.layout("outcome", centre=self.complete.centre),
            "neutral": neutral,
            "start": neutral,
            "traits": Traits(assumption, maxima="one", regression=self.complete, vcov="jackknife"),
            "linear": self.linear,
            "data": self.data(response),
        }
