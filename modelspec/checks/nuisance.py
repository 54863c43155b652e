"""Whether a nuisance model that the user wrote fits: score tests against a richer mean and a richer shape.

A moment is a bounded function of the response, less its expectation under the model, times a function of the other
variables. What the model's own scores explain is taken out, so it does not matter that the model was estimated.
Variances are the model's own, since a sample's are far too small where a level is rare.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from modelspec import thresholds
from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, chunks, gram, symmetric_inverse
from modelspec.checks.discretized import Discretized
from modelspec.checks.features import UNITS_PER_FEATURE, curved, plain
from modelspec.checks.significance import joint_pvalue, show
from modelspec.checks.subject import CheckedFit
from modelspec.checks.verdicts import Finding
from modelspec.errors import FitError
from modelspec.estimation.columns import orthonormal, with_constant
from modelspec.graphs.densities import row_summand
from modelspec.spec import Regression
from modelspec.submodels.likelihood import Glm, Likelihood


@dataclass(frozen=True)
class _Moments:
    """A function of the response, on the grid and then at the row's own value (n, K + 1), times columns (n, k)."""

    function: Array
    columns: Array
    part: str = "score"


def _given(subject: CheckedFit, link: Regression) -> list[str]:
    """What a link is conditional on: every variable but its response and those that are modelled on that."""
    spec, later = subject.spec, set(link.response.columns)
    for _ in spec.submodels:
        later.update(*(each.response.columns for each in spec.submodels if each.terms.columns & later))
    return sorted(spec.outcome.terms.columns - later, key=lambda name: (name not in spec.shadows, name))


def _of_family(subject: CheckedFit, model: Glm, wider: Array) -> tuple[Array, list[_Moments]]:
    fitted = Discretized.of(model, model.solution.point[0], subject.design.table)
    values = np.column_stack([fitted.values, model.response[subject.rows]])
    moments = [_Moments(*each) for each in fitted.scores(values)]
    if model.density.family.support == "binary":
        return fitted.probabilities, [*moments, _Moments(values, wider, "mean")]
    bounded = np.tanh(fitted.standardized(values) / 2)
    ranked = with_constant(wider[:, 0], *plain(subject, _given(subject, model.model)))
    spread = orthonormal(ranked[:, : wider.shape[1] + 2], subject.weights)
    moments += [_Moments(bounded, wider[:, 1:], "mean"), _Moments(bounded**2, spread, "shape")]
    return fitted.probabilities, moments + [_Moments(bounded**power, wider[:, :1], "shape") for power in (1, 3, 4)]


def _of_levels(subject: CheckedFit, model: Likelihood, wider: Array) -> tuple[Array, list[_Moments]]:
    levels, own = np.arange(model.linear + 1), model.response[subject.rows]
    predictors = (each(model.solution.point).T for each in model.predictors(0, subject.design.table))
    chances = np.exp(row_summand(model.density).value(*predictors, levels))
    values, matrix = np.column_stack([np.tile(levels, (len(own), 1)), own]), model.columns.matrix[subject.rows]
    kinds = ((matrix, "score"), (wider, "mean"))
    return chances, [_Moments(values == level, *kind) for kind in kinds for level in levels[1:]]


def _second_moments(chances: Array, moments: list[_Moments], weights: Array) -> tuple[Array, Array]:
    """The moments in each row (n, k), and their expected products summed under each row of `weights` (2, k, k)."""
    ends = np.cumsum([each.columns.shape[1] for each in moments])
    spans = [slice(end - each.columns.shape[1], end) for end, each in zip(ends, moments, strict=True)]
    values, products = np.empty((len(chances), ends[-1])), np.zeros((len(weights), ends[-1], ends[-1]))
    for rows in chunks(len(chances), 2048):
        functions = np.stack([each.function[rows] for each in moments], axis=1, dtype=float)
        functions -= functions[..., :-1] @ chances[rows, :, None]
        between = (functions[..., :-1] * chances[rows, None]) @ functions[..., :-1].mT
        for one, other in combinations_with_replacement(range(len(moments)), 2):
            left, right = moments[one].columns[rows], moments[other].columns[rows]
            products[:, spans[one], spans[other]] += gram(left, weights[:, rows] * between[:, one, other], right)
            if one == other:
                values[rows, spans[one]] = functions[:, one, -1:] * left
    return values, np.triu(products) + np.triu(products, 1).mT


def _link_pvalues(subject: CheckedFit, model: Likelihood) -> dict[str, float]:
    """For the mean and the shape, where the link leaves room for a richer one."""
    sampling, weights = subject.sampling, subject.weights
    room = int(sampling.counts.sum() / UNITS_PER_FEATURE * model.columns.size / model.layout.size)
    wider = curved(subject, _given(subject, model.model))[:, : max(room, 2)]
    chances, moments = (
        _of_family(subject, model, wider) if isinstance(model, Glm) else _of_levels(subject, model, wider)
    )
    values, (expected, covariance) = _second_moments(chances, moments, np.stack([weights, weights * sampling.shares]))
    parts = np.repeat([each.part for each in moments], [each.columns.shape[1] for each in moments])
    own = parts == "score"
    lengths = np.sqrt(np.diag(expected)[own]) + 1e-150
    inverse = symmetric_inverse(expected[own][:, own] / lengths / lengths[:, None]) / lengths / lengths[:, None]
    efficient = np.eye(len(parts))
    efficient[own] -= inverse @ expected[own]
    pvalues = {}
    for part in ("mean", "shape"):
        onto = efficient[:, parts == part]
        influence, floor = values @ onto, tolerances.SMALLEST_VARIANCE * (weights @ sampling.shares)
        pvalue = joint_pvalue(sampling, weights @ influence, influence, onto.T @ covariance @ onto, floor)
        if pvalue is not None:
            pvalues[part] = pvalue
    return pvalues


def nuisance_fits(subject: CheckedFit) -> Finding | None:
    """Each link against a richer one, with Bonferroni's correction."""
    nuisance = subject.spec.nuisance
    if nuisance is None:
        return None
    if nuisance.kind == "auto" and subject.spec.outcome.terms.columns - set(subject.spec.shadows):
        return Finding("ok", "It takes its shape from the data, and AIC preferred it to the other models on offer.")
    models = [each for each in subject.estimate.estimator.traits.first_stages if isinstance(each, Likelihood)]
    if not all(np.isfinite(model.solution.point).all() for model in models):
        raise FitError("The nuisance model has no finite estimate.")
    found = [(p, model.model, part) for model in models for part, p in _link_pvalues(subject, model).items()]
    if not found:
        return Finding("ok", "It is saturated, so it assumes nothing.")
    least, link, _ = min(found, key=lambda each: each[0])
    pvalue = min(least * len(found), 1.0)
    if pvalue >= thresholds.CHECK_LEVEL:
        return Finding("ok", f"A richer model fits no better ({show(pvalue)}).", pvalue=pvalue)
    wrong = " and ".join(part for p, each, part in found if each is link and p * len(found) < thresholds.CHECK_LEVEL)
    return Finding(
        "objection",
        f"The {link.family} model of {link.response.label} has the wrong {wrong} ({show(pvalue)}), which can leave "
        "the estimates far worse than the complete cases'.",
        "Use nuisance(auto), or add terms to it or transform its response.",
        pvalue,
    )
