"""Inverse-probability weighting, Σ w (r/π) g(β) = 0, and its augmented form, which adds (1 - r/π) E[g | x].

Every equation is in one stack: the regression's, the response model's, and for `aipw` the outcome model's.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pytensor.tensor as pt

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array
from modelspec.backends.kernels.rows import Linear
from modelspec.backends.kernels.stack import Block, StackAt
from modelspec.backends.lowering.summand import Summand, built_once
from modelspec.backends.solvers.newton import Solution
from modelspec.backends.solvers.saddle import Quadratic, inverse_root
from modelspec.design import Design
from modelspec.errors import FitError, UsageError
from modelspec.estimation.capabilities import Departure, Reweighting, Screened, Sensitive
from modelspec.estimation.completion import Imputing
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator, Linearization, Refit, Solutions, Traits
from modelspec.estimation.records import Weighting
from modelspec.estimation.resampling import Perturbed
from modelspec.estimators.moments.equations import Equations
from modelspec.estimators.moments.narrowing import narrow
from modelspec.estimators.weighting.calibrated import calibrated
from modelspec.estimators.weighting.response import AtRandom, ResponseModel
from modelspec.estimators.weighting.ridge import Recentred, RidgedStack
from modelspec.estimators.weighting.terms import pilot_rows
from modelspec.graphs.links import Link
from modelspec.graphs.moments import inverse_propensity, odds_summand
from modelspec.graphs.registry import Registry
from modelspec.spec import Terms
from modelspec.spec.defaults import default_calibration
from modelspec.submodels.departures import random_assumption, shadow_assumption, weighting_departure
from modelspec.submodels.likelihood import Glm
from modelspec.submodels.propensity import collapsed, effective_sizes, weighting
from modelspec.submodels.regression import complete_case, glm


@built_once
def _given() -> Summand:
    """The summand that returns its one input, a fixed weight."""
    weight = pt.dscalar("weight")
    return Summand(weight, [], [weight])


@built_once
def _augmenting(link: Link) -> Summand:
    """-r (1/π - 1). Inputs: the propensity's predictor, r."""
    odds, observed = odds_summand(link), pt.dscalar("r")
    return Summand(-observed * odds.expression, odds.predictors, [observed])


@dataclass(frozen=True, eq=False)
class _Parts:
    """θ holds the parameters of these models in turn. `tipping` (n,) is added to the outcome model's predictor."""

    outcome: Glm
    response: ResponseModel
    augmentation: Glm | None = None
    tipping: Array | None = None

    @property
    def span(self) -> slice:
        """The response model's parameters."""
        return slice(self.outcome.width, self.outcome.width + self.response.layout.size)

    def _augmented(self, model: Glm, predictor: Linear) -> list[Block]:
        """(1 - r/π) E[g | x], as -(1/π - 1) times it on the observed rows, and itself, tipped, on the others."""
        seen, start, link = self.outcome.design.observed, self.span.stop, self.response.link
        matrix, shift = np.zeros((len(seen), self.response.layout.size)), np.zeros(len(seen))
        matrix[seen], shift[seen] = predictor.matrix, 0.0 if predictor.offset is None else predictor.offset
        everyone = Linear(matrix, predictor.start, shift)
        observed = self.outcome.expected_blocks(model, start, _augmenting(link), [everyone], [seen * 1.0])
        missing = self.outcome.expected_blocks(model, start, _given(), [], [1.0 - seen])
        return [*observed, *(missing if self.tipping is None else map(self._tipped, missing))]

    def _tipped(self, block: Block) -> Block:
        # An ordinal model's predictors are its cut points less the linear one.
        assert self.tipping is not None
        shift = self.tipping if self.outcome.width == self.outcome.columns.size else -self.tipping
        predictors = [
            replace(each, offset=shift if each.offset is None else each.offset + shift)
            if each.start == self.span.stop
            else each
            for each in block.predictors
        ]
        return replace(block, predictors=predictors)

    def stack(self) -> RidgedStack:
        """All the equations."""
        response, span, model = self.response, self.span, self.augmentation
        predictor = response.linear(span.start)
        blocks = self.outcome.score_blocks(inverse_propensity(response.link), [predictor])
        blocks += self._augmented(model, predictor) if model else []
        blocks += response.blocks(predictor)
        blocks += model.score_blocks(_given(), [], [1.0], span.stop) if model else []
        below, after = (model.rank, model.width) if model else (0, 0)
        ridge = np.pad(response.ridge, ((self.outcome.rank, below), (span.stop - response.ridge.shape[1], after)))
        return RidgedStack(blocks, len(self.outcome.design.counts), ridge)


@dataclass(eq=False, kw_only=True)
class Weighted(Equations, Sensitive, Reweighting, Screened, Perturbed):
    """The just-identified `ipw` estimator. `centres` (B, P) are the ridge's in a batch of bootstrap replicates."""

    stack: RidgedStack
    parts: _Parts
    registry: Registry
    centres: Array | None = None

    @property
    def _prior(self) -> Array:
        """Each independent move of the ridge's centre, by one prior standard deviation, (k, P)."""
        deviations, stop = self.parts.response.deviations, self.parts.span.stop
        return np.asarray(deviations[:, None] * np.eye(self.layout.size)[stop - len(deviations) : stop])

    def _linearized(self, at: StackAt, jacobian: Array) -> Linearization:
        """The ridge's centre is uncertain too, which adds H⁻¹ΛH⁻¹ to the covariance of the terms that it holds."""
        shocks = self._prior @ (self.root @ self.stack.ridge).T @ (self.root @ jacobian)
        return replace(super()._linearized(at, jacobian), shocks=shocks)

    def distance(self, weights: Array) -> Quadratic:
        """With each replicate's own centre, if they are drawn."""
        if self.centres is None:
            return super().distance(weights)
        return Recentred(self.stack, weights, self.root, tolerances.GAUSS_NEWTON_STEPS, self.centres)

    def refit(self, weights: Array, start: Array, inverse: Array | None = None) -> Refit:
        """Equations that were chosen for the data may have no root in a replicate, which then chooses its own."""
        solution, span = super().refit(weights, start, inverse).main, self.parts.span
        for index in np.flatnonzero(~solution.converged):
            own, point = weights[index, None], start[index, None].copy()
            centre = np.zeros_like(point) if self.centres is None else self.centres[index, None]
            if response := self.parts.response.reweighted(own[0], centre[0, span]):
                parts, point[0, span] = replace(self.parts, response=response), response.start
                again = replace(self, parts=parts, stack=parts.stack(), centres=centre)
                solution = solution.merged(np.array([index]), Equations.refit(again, own, point).main)
        return Refit(solution)

    def solve(self, start: Array) -> Solution:
        """A root of these very equations, whose derivatives give the covariance."""
        return super().refit(np.tile(self.design.weights, (len(start), 1)), start).main

    def perturbations(self, generator: np.random.Generator, count: int) -> Array:
        """Centres of the ridge, drawn from its prior."""
        return np.asarray(generator.standard_normal((count, len(self._prior))) @ self._prior)

    def refit_perturbed(self, weights: Array, start: Array, perturbations: Array, inverse: Array | None) -> Refit:
        """Refit with the ridge centred at `perturbations` (B, P). The instruments are not estimated again."""
        return replace(self, centres=perturbations).refit(weights, start, inverse)

    def search(self) -> Solutions:
        """The start solves each model in turn, so it is at the root, or a few steps away."""
        design, response, solution = self.design, self.parts.response, self.solution
        if not solution.converged[0]:
            raise FitError(_no_root(design))
        size = float(effective_sizes(design, self.inverse_propensities(solution.point))[0])
        few = f"the weights rest on the equivalent of {size:,.0f} people" if collapsed(design, size) else None
        doubts = [response.doubt, few]
        return Solutions(self, solution, (), response.notes, " and ".join(filter(None, doubts)) or None)

    def inverse_propensities(self, points: Array) -> Array:
        """1/π on the observed rows."""
        return self.parts.response.inverse(points[:, self.parts.span])

    def weighting(self, point: Array) -> Weighting:
        """The weights at θ, and their balance of every always-observed term and of the shadows."""
        design, spec = self.design, self.design.spec
        encoder = design.encoder(default_calibration(spec, spec.propensity or Terms()))
        return weighting(design, self.inverse_propensities(point[None])[0], encoder)

    def narrowed(self, present: Array) -> Estimator | None:
        """A shorter regression under the same weights."""

        def build(design: Design) -> Estimator:
            return _weighted(self.registry, replace(self.parts, outcome=complete_case(design, self.registry)))

        return narrow(self, present, build)

    def screens(self) -> tuple[Estimator, ...]:
        """No screening is needed, since the equations are just identified however many the terms."""
        return ()

    def departure(self) -> Departure:
        """An offset in the propensity: δy under missing at random, and otherwise κz, for the shadow z."""
        return weighting_departure(self.design)[0]

    def shifted(self, value: float) -> Self:
        """With that offset in the propensity."""
        parts = replace(
            self.parts, response=replace(self.parts.response, shift=value * weighting_departure(self.design)[1])
        )
        return replace(self, parts=parts, stack=parts.stack())


@dataclass(eq=False, kw_only=True)
class Augmented(Weighted, Imputing):
    """`aipw`, whose outcome model predicts each missing outcome."""

    def tipped(self, shifts: Array) -> Self:
        """With these added to its predictor on the missing rows."""
        parts = replace(self.parts, tipping=shifts)
        return replace(self, parts=parts, stack=parts.stack(), start=self.solution.point[0])


def _no_root(design: Design) -> str:
    spec = design.spec
    if spec.ignorable or spec.propensity is None:
        return "The weighted equations have no root. Look for extreme values, and try fewer terms."
    return (
        f"The equations have no root: no effect of the outcome on being observed balances the shadow "
        f"{' and '.join(spec.shadows)} under this propensity. Remove propensity(...), to use the automatic one."
    )


def _assumption(design: Design, augmented: bool) -> str:
    name = design.spec.outcome.response.label
    if not design.spec.ignorable:
        smooth = "The log odds of responding are smooth in it and in the covariates, and nearly additive."
        return (
            f"{shadow_assumption(design)} {'The propensity model must be right.' if design.spec.propensity else smooth}"
        )
    if augmented:
        return (
            f"Whether {name} is observed depends only on the terms of the regression and the propensity, not on {name} "
            f"itself (missing at random), and either the propensity model or that of {name} on those terms is right."
        )
    return random_assumption(design)


def _weighted(registry: Registry, parts: _Parts) -> Weighted:
    outcome, response, model = parts.outcome, parts.response, parts.augmentation
    design, weights = outcome.design, np.zeros((1, len(outcome.design.counts)))
    weights[:, outcome.rows] = outcome.columns.weights * response.inverse(response.start[None])
    layouts = [outcome.layout.head(outcome.width), response.layout]
    start = [outcome.approach(weights, outcome.safe_start[None]).point[0, : outcome.width], response.start]
    neutral = [outcome.neutral[: outcome.width], np.zeros(response.layout.size)]
    if model:
        layouts.append(model.layout.head(model.width))
        start.append(model.solution.point[0, : model.width])
        neutral.append(model.neutral[: model.width])
    layout, stack, point = Layout.join(layouts), parts.stack(), np.concatenate(start)
    prior = stack.ridge[:, parts.span.stop - len(response.deviations) : parts.span.stop] * response.deviations
    rows = pilot_rows(design)
    values = stack(point[None]).by_row()[np.arange(len(design.counts))[rows]]
    spread = np.atleast_2d(np.cov(values.T, aweights=design.weights[rows], ddof=0))
    spread += design.counts.sum() * prior @ prior.T + tolerances.MOMENT_FLOOR * np.eye(stack.size)
    traits = Traits(
        _assumption(design, model is not None),
        restrictions=0,
        maxima="one",
        needs_shadow=not design.spec.ignorable,
        regression=outcome,
        protected=frozenset((each.block, each.group.label) for each in response.layout.coefficients if each.group),
        vcov="jackknife",
    )
    return (Augmented if model else Weighted)(
        design=design, layout=layout, neutral=np.concatenate(neutral), start=point, traits=traits, stack=stack,
        root=inverse_root(spread), parts=parts, registry=registry,
    )  # fmt: skip


def _regression(design: Design, registry: Registry) -> Glm:
    columns = len(design.encoder(design.spec.outcome.terms.union(design.spec.propensity or Terms())).labels)
    if columns >= (observed := int(design.counts @ design.observed)):
        raise FitError(f"There are too many terms: {columns} columns for {observed} observed outcomes. Use fewer.")
    return complete_case(design, registry)


def ipw(design: Design, registry: Registry) -> Weighted:
    """Inverse-probability weighting. π is by maximum likelihood under missing at random, and else by calibration."""
    outcome = _regression(design, registry)
    return _weighted(
        registry, _Parts(outcome, (AtRandom.of if design.spec.ignorable else calibrated)(design, registry))
    )


def _require_linear_score(outcome: Glm) -> None:
    """Refuse a family whose score g is not linear in y, since E[g | x] is computed as g at E[y | x]."""
    if outcome.width > outcome.columns.size:  # the expectation runs over the categories
        return
    total, point = outcome.row_sum(), outcome.safe_start[None]
    predictors, (values, *data) = [each(point) for each in total.predictors], total.data
    at, above, between = (
        total.summand(((0,),), *predictors, each, *data)[0]
        for each in (values, values.max(), (values + values.max()) / 2)
    )
    if not np.allclose(at + above, 2 * between, atol=1e-6 * np.abs(at).max()):
        raise UsageError(
            f"The aipw method needs a family whose score is linear in the outcome, and that of {outcome.model.family} "
            "is not. Use method(ipw)."
        )


def aipw(design: Design, registry: Registry) -> Weighted:
    """AIPW, under missing at random. Its outcome model has the regression's and the propensity's terms."""
    outcome, spec = _regression(design, registry), design.spec
    _require_linear_score(outcome)
    assert spec.propensity is not None
    wider = replace(spec.outcome, terms=spec.outcome.terms.union(spec.propensity))
    model = glm(design, wider, registry, outcome.rows, "nuisance", f"{wider.response.label} ~ ")
    return _weighted(registry, _Parts(outcome, AtRandom.of(design, registry), model))
