"""The response model's equations: its likelihood score under missing at random, and with a shadow, calibration."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.rows import Linear
from modelspec.backends.kernels.stack import Block
from modelspec.backends.lowering.linked import derivative
from modelspec.backends.lowering.summand import Summand, built_once
from modelspec.design import Design
from modelspec.estimation.layout import Layout
from modelspec.graphs.links import Link, Mean
from modelspec.graphs.moments import odds_summand
from modelspec.graphs.registry import Registry
from modelspec.submodels.propensity import check_overlap, require_seen, response_model


@dataclass(frozen=True, eq=False, kw_only=True)
class ResponseModel(ABC):
    """A fitted π, whose predictor on the observed rows is `matrix` (n', q) times the estimate `start`, plus `shift`.

    The last k parameters have a normal prior with the standard `deviations` (k,), and `ridge` (q, k) times them is
    added to the mean of the q equations.
    """

    design: Design
    link: Link
    layout: Layout
    matrix: Array
    start: Array
    ridge: Array
    deviations: Array
    shift: Array | None = None  # of a sensitivity analysis
    notes: tuple[str, ...] = ()
    doubt: str | None = None

    @abstractmethod
    def blocks(self, predictor: Linear) -> list[Block]:
        """Its equations, given its `linear` predictor."""

    def reweighted(self, weights: Array, centre: Array) -> ResponseModel | None:
        """The model with equations chosen for other weights (n,) and ridge's `centre` (q,), if it chooses them."""
        return None

    def linear(self, start: int = 0) -> Linear:
        """Its predictor on the observed rows, with its parameters from θ[start] on."""
        return Linear(self.matrix, start, self.shift)

    def inverse(self, points: Array) -> Array:
        """1/π on the observed rows: (B, q) -> (B, n')."""
        return 1 + odds_summand(self.link).value(self.linear()(points))


@built_once
def _score(link: Link, observed: bool) -> Summand:
    """(r/π - 1) π₀′ / (1 - π₀), where π₀ is π without its shift. Inputs: the predictor, the shift in it.

    With no shift this is the likelihood's score. With one that holds the outcome, its mean is still zero.
    """
    predictor, shift = pt.dscalars("eta", "shift")
    shifted = Mean(link, predictor)
    hazard = derivative(-Mean(link, predictor - shift).log_complement, predictor)
    return Summand(hazard * (pt.exp(shifted.log_complement - shifted.log) if observed else -1), [predictor], [shift])


@dataclass(frozen=True, eq=False, kw_only=True)
class AtRandom(ResponseModel):
    """π by maximum likelihood. `others` are its columns on the rows with no outcome."""

    others: Array

    @staticmethod
    def of(design: Design, registry: Registry) -> AtRandom:
        """That of the formula's propensity."""
        model, seen = response_model(design, registry), design.observed
        matrix, start = model.columns.matrix[seen], model.solution.point[0]
        require_seen(design, model.columns.terms, matrix[:, model.columns.live])
        check_overlap(design, model.means(start))
        return AtRandom(
            design=design, link=model.density.link, layout=model.layout, matrix=matrix, start=start,
            ridge=np.zeros((len(start), 0)), deviations=np.zeros(0), others=model.columns.matrix[~seen],
        )  # fmt: skip

    def blocks(self, predictor: Linear) -> list[Block]:
        """The score, on the observed rows and on the others."""
        seen, shift = self.design.observed, 0.0 if self.shift is None else self.shift
        others = Linear(self.others, predictor.start)
        return [
            Block(_score(self.link, True), [predictor], [shift], self.matrix, np.flatnonzero(seen)),
            Block(_score(self.link, False), [others], [0.0], self.others, np.flatnonzero(~seen), continues=True),
        ]
