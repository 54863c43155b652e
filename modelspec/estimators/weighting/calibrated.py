"""A response model that holds the outcome, fitted by the moments Σ w (r/π - 1) (b, A)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from modelspec import thresholds
from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, gram, product, symmetric_inverse, whitening
from modelspec.backends.kernels.objectives import Derivatives, Ridge, Weighted
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.backends.kernels.stack import Block
from modelspec.backends.solvers.newton import maximize
from modelspec.design import Design
from modelspec.errors import FitError
from modelspec.estimators.weighting.instruments import Instruments, instruments
from modelspec.estimators.weighting.response import ResponseModel
from modelspec.estimators.weighting.terms import Bins, ResponseTerms, automatic_terms, written_terms
from modelspec.graphs.densities import Linked, mean_summand
from modelspec.graphs.links import Link
from modelspec.graphs.moments import calibration_summand, nonrespondent_summand, odds_summand
from modelspec.graphs.registry import Registry
from modelspec.submodels.propensity import Propensity, check_overlap, effective_units, outcome_values, require_seen

_STRAIGHT = "No weights balance the covariates' ranks as well, so the model of responding leaves them out."


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibrated(ResponseModel):
    """The weights balance the columns b of its `terms` exactly, and the `instruments` up to the ridge.

    Those are a pair: on the observed rows, and on the others. They are combinations of `candidates`, A.
    """

    instruments: tuple[Array, Array]
    terms: ResponseTerms
    candidates: Instruments

    def reweighted(self, weights: Array, centre: Array) -> Calibrated | None:
        """The minimum under other weights (n,) and another `centre` of the ridge (q,), where a ridge ensures one."""
        if not len(self.deviations):
            return None
        profile = _Profile(self.design, self.terms, self.candidates, weights, self.start, self.shift)
        model = _minimum(self.design, self.link, profile, centre[len(profile.gamma) :])
        return model and replace(model, shift=self.shift)

    def blocks(self, predictor: Linear) -> list[Block]:
        """(r/π - 1) times those columns."""
        seen, others, blocks = np.flatnonzero(self.design.observed), np.flatnonzero(~self.design.observed), []
        for observed, missing in ((self.terms.known, self.terms.others), self.instruments):
            blocks.append(Block(odds_summand(self.link), [predictor], [], observed, seen))
            blocks.append(Block(nonrespondent_summand(), [], [], missing, others, continues=True))
        return blocks


class _Profile:
    """-½ mᵀV⁻¹m as a function of φ, where m = Σ w (r/π - 1) A, and γ solves Σ w (r/π - 1) b = 0.

    The missing rows enter only by their totals. Gauss-Newton gives the Hessian.
    """

    def __init__(
        self,
        design: Design,
        terms: ResponseTerms,
        found: Instruments,
        weights: Array,
        start: Array,
        shift: Array | None,
    ) -> None:
        self.terms, self.found, self.shift = terms, found, 0.0 if shift is None else shift
        self.weights, absent = weights[design.observed], weights[~design.observed]
        self.whitening = whitening(found.variance, tolerances.VANISHING_MOMENT)
        totals = RowSum(calibration_summand(), [Linear((absent @ terms.others)[None], 0)], [np.zeros(1)])
        self.others, self.total = Weighted(totals, np.ones((1, 1))), absent @ found.missing
        self.gamma, self.phi = np.split(start, [terms.others.shape[1]])
        self.drift, self.jacobian = np.zeros((len(self.gamma), len(self.phi))), np.zeros((0, 0))

    def __call__(self, points: Array, members: Array) -> Derivatives:
        phi, terms, moments = points[0], self.terms, self.found.observed
        predictor = Linear(terms.known, 0, terms.tilts @ phi + self.shift)
        observed = RowSum(calibration_summand(), [predictor], [np.ones(len(moments))])
        balance = Weighted(observed, self.weights[None]) + self.others
        inner = maximize(balance, (self.gamma + self.drift @ (phi - self.phi))[None], tolerances.START_STEP)
        if not inner.converged[0]:
            return Derivatives(np.full(1, -np.inf), np.zeros((1, len(phi))), np.zeros((1, len(phi), len(phi))))
        residuals, slopes = self.weights * observed.by_row(((0,), (0, 0)), inner.point[0])
        mean = (residuals @ moments - self.total) @ self.whitening
        self.gamma, self.phi = inner.point[0], phi
        self.drift = symmetric_inverse(inner.curvature[0], 1e-8) @ gram(terms.known, slopes, terms.tilts)
        self.jacobian = (
            self.whitening.T @ gram(moments, slopes, terms.matrix) @ np.vstack([self.drift, np.eye(len(phi))])
        )
        parts = -mean @ mean / 2, -mean @ self.jacobian, -self.jacobian.T @ self.jacobian
        return Derivatives(*(np.asarray(each)[None] for each in parts))


def _fitted(design: Design, registry: Registry, terms: ResponseTerms, bins: Bins) -> Calibrated | None:
    """Find the instruments, and fit these terms by them. None if no weights balance b."""
    logit = registry.links["logit"]
    found = instruments(design, terms, bins, Linked(registry.families["binomial"], logit))
    check_overlap(design, found.chances)
    profile = _Profile(design, terms, found, design.weights, found.start, None)
    if not terms.precision.any() and (count := profile.whitening.shape[1]) < terms.rank:
        raise FitError(
            f"There are too few moments: {' and '.join(design.spec.shadows)} can identify {count} of the propensity's "
            f"{terms.rank} terms that hold the outcome. Remove some, or add a shadow."
        )
    return _minimum(design, logit, profile, np.zeros(len(terms.precision)))


def _minimum(design: Design, logit: Link, profile: _Profile, centre: Array) -> Calibrated | None:
    """Minimize mᵀV⁻¹m + φᵀΛφ, with φ taken from the `centre` in the second term. None if no weights balance b.

    The minimum is a root of JᵀV⁻¹m + Λφ, where J = ∂m/∂φ. So with J held there, the equations are as many as the
    parameters, and their columns are b and A V⁻¹ J.
    """
    shadows, terms, found = " and ".join(design.spec.shadows), profile.terms, profile.found
    precision = terms.precision / effective_units(design)
    ridge = Ridge(precision, centre)
    solution = maximize(lambda *at: profile(*at) + ridge(*at), profile.phi[None], tolerances.START_STEP)
    if not np.isfinite(solution.value[0]):
        return None
    combination, information = profile.whitening @ profile.jacobian, profile.jacobian.T @ profile.jacobian
    sizes, axes = np.linalg.eigh(information + np.diag(precision))
    scale = axes / np.sqrt(np.maximum(sizes, 1e-12)) @ axes.T
    observed, missing = (product(each, combination @ scale) for each in (found.observed, found.missing))
    ridged, start = precision > 0, np.concatenate([profile.gamma, profile.phi])
    # Under the prior, the minimum is a chi-square with as many degrees of freedom as there are instruments.
    conflict = (
        special.chdtrc(len(profile.jacobian), -2 * solution.value[0] * effective_units(design))
        < thresholds.PRIOR_CONFLICT_LEVEL
    )
    doubts = {
        f"no plausible effect of the outcome explains how responding is linked to {shadows}": conflict,
        f"{shadows} says too little about how the outcome affects responding": ridged.any()
        and (scale @ scale)[0, 0] * precision[0] > thresholds.PRIOR_SHARE,
    }
    return Calibrated(
        design=design, link=logit, layout=terms.layout, matrix=terms.matrix,
        start=start, ridge=np.pad(scale * precision, ((len(profile.gamma), 0), (0, 0)))[:, ridged],
        deviations=terms.precision[ridged] ** -0.5,
        instruments=(observed, missing), terms=terms, candidates=found,
        doubt=next((doubt for doubt, holds in doubts.items() if holds), None),
    )  # fmt: skip


def _written(design: Design, registry: Registry, outcome: Array, bins: Bins) -> Calibrated | None:
    """A user's own propensity. Under another link, the logit's fit gives the instruments and the start."""
    propensity = Propensity.of(design, registry)
    terms, columns = written_terms(propensity, outcome, bins), propensity.columns
    varies = terms.known.any(axis=0) | terms.others.any(axis=0)
    require_seen(design, columns.terms.without(design.spec.outcome_columns), terms.known[:, varies])
    if (model := _fitted(design, registry, terms, bins)) is None or propensity.link == model.link:
        return model
    chances = mean_summand(model.link).value(model.matrix @ model.start)
    return replace(model, link=propensity.link, start=columns.project(propensity.predictor(chances)))


def calibrated(design: Design, registry: Registry) -> Calibrated:
    """The formula's propensity, or else the automatic one."""
    outcome = outcome_values(design)
    bins, written = Bins.of(design, outcome), design.spec.propensity
    if len(bins.shares) == 1:
        raise FitError(
            f"Every observed {design.spec.outcome.response.label} is the same, so no shadow can predict it, and its "
            "effect on responding cannot be estimated."
        )
    if written is not None:
        model = _written(design, registry, outcome, bins)
    elif not (model := _fitted(design, registry, automatic_terms(design, outcome, bins, curved=True), bins)):
        straight = _fitted(design, registry, automatic_terms(design, outcome, bins, curved=False), bins)
        model = straight and replace(straight, notes=(_STRAIGHT,))
    if model is None:
        raise FitError(
            "The calibration cannot be met: no weighting of the observed rows matches the covariates of the rows whose "
            "outcome is missing, so the two do not overlap. Use fewer or coarser terms, or restrict the data to where "
            "outcomes are seen."
        )
    return model
