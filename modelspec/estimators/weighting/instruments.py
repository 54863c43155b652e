"""The best instruments for a response model that holds the outcome, from a model of the respondents' outcomes.

With P_k(u, z) the chance of bin k among respondents, the odds of not responding given (u, z) alone are
exp(-bᵀγ) Σ_k P_k exp(-T_kᵀφ) (Riddles, Kim and Im 2016). That likelihood only chooses the instruments and a start, so a
subsample serves, and its error biases nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, filled, gram, summed, symmetric_inverse
from modelspec.backends.kernels.factored import Factored
from modelspec.backends.kernels.objectives import Derivatives, Ridge, Weighted
from modelspec.backends.solvers.newton import maximize
from modelspec.design import Design
from modelspec.estimation.columns import whiten
from modelspec.estimation.subsampling import thinned
from modelspec.estimators.weighting.terms import Bins, ResponseTerms, features
from modelspec.graphs.densities import Linked, row_summand
from modelspec.graphs.links import Link
from modelspec.spec import Terms
from modelspec.submodels.ordinal import CumulativeLink
from modelspec.submodels.propensity import effective_units

_ROWS = 12_000
_LIGHT_RIDGE = 0.1  # the precision of a coefficient of unit variance, which keeps it finite under separation


def _outcome_model(
    design: Design, logit: Link, known: Factored, rows: Array, codes: Array, weights: Array
) -> tuple[Array, Array]:
    """Proportional odds on b(u), the shadows' terms and their ranks to the cube: cut points, and each predictor."""
    spec = design.spec
    held = Terms(tuple(term for term in spec.outcome.terms.terms if term.columns & set(spec.shadows)))
    encoder, curves = design.encoder(held.union(Terms.of(spec.shadows))), list[Array]()
    for name in spec.shadows:
        for label, values in features(design, name).items():
            curves += [values, values**2, values**2 * values] if label.startswith("rank(") else [values]

    def columns(part: Array | slice) -> Array:
        return np.column_stack([encoder.chunk(design.table, part), known[part], *(each[part] for each in curves)])

    basis, live = whiten(raw := columns(rows), weights)
    basis = basis[:, live][:, 1:]
    model = CumulativeLink(logit, raw @ basis, int(codes.max()) + 1)
    start = model.neutral(codes, weights)
    ridge = Ridge(_LIGHT_RIDGE / effective_units(design) * (np.arange(len(start)) < basis.shape[1]), start)
    solution = maximize(Weighted(model.row_sum(codes), weights[None]) + ridge, start[None], tolerances.FIRST_STAGE_STEP)
    slopes, cuts = np.split(solution.point[0], [basis.shape[1]])
    return cuts, filled(lambda part: columns(part) @ (basis @ slopes), (known.count,))


def _bin_chances(cuts: Array, predictor: Array) -> Array:
    """P_k, (n, K)."""
    below = 1 / (1 + np.exp(np.clip(predictor, -200, 200))[:, None] * np.exp(-cuts))
    return np.asarray(np.maximum(np.diff(below, axis=1, prepend=0.0, append=1.0), 1e-30))


@dataclass(frozen=True)
class _Nonrespondent:
    """Given (u, z) alone: the `log_odds` of not responding (n,), and a nonrespondent's `mean` of T, E₀T (n, d).

    `harmonic` is 1 / E₀(1/π), (n,).
    """

    log_odds: Array
    mean: Array
    harmonic: Array

    @staticmethod
    def of(terms: ResponseTerms, known: Array, by_row: Array, chances: Array, point: Array) -> _Nonrespondent:
        base = known @ point[: known.shape[1]]
        odds = np.exp(np.clip((by_row * -(terms.mix @ point[known.shape[1] :])) @ terms.by_bin.T, -200, 200))
        tilted = chances * odds
        total = tilted.sum(axis=1)
        mean = (by_row * (tilted @ terms.by_bin) / total[:, None]) @ terms.mix
        return _Nonrespondent(np.log(total) - base, mean, special.expit(base - np.log(np.vecdot(tilted, odds) / total)))


@dataclass(frozen=True)
class Instruments:
    """`observed` and `missing` are A on those rows, (·, d), and `variance` is that of Σ w (r/π - 1) A for one unit.

    `start` is the likelihood's (γ, φ), and `chances` (n,) are its chances of responding given (u, z).
    """

    observed: Array
    missing: Array
    variance: Array
    start: Array
    chances: Array


@np.errstate(all="ignore")
def instruments(design: Design, terms: ResponseTerms, bins: Bins, logistic: Linked) -> Instruments:
    """A = c (E₀T - its projection on b), where c = 1 / E₀(1/π), under the weights w c q for q = P(r = 0 | u, z)."""
    seen, groups = design.observed, np.zeros(len(design.weights), dtype=int)
    known = Factored.split(seen, terms.known, terms.others)
    groups[seen] = bins.codes + 1
    strides = np.clip(np.bincount(groups) // np.where(np.arange(groups.max() + 1), 30, _ROWS // 4), 1, None)
    rows, weights = thinned(groups, design.weights, np.minimum(strides, -(-len(seen) // _ROWS)))
    inside, codes = seen[rows], groups[rows[seen[rows]]] - 1
    cuts, predictor = _outcome_model(design, logistic.link, known, rows[inside], codes, weights[inside])
    sample, missing = (known[rows], terms.by_row[rows], _bin_chances(cuts, predictor[rows])), 1.0 - inside
    # Where the subsample has lost a rare level, or a level is all observed, the light ridge holds its coefficient.
    precision = np.concatenate([np.full(known.shape[1], _LIGHT_RIDGE), np.maximum(terms.precision, _LIGHT_RIDGE)])
    ridge = Ridge(precision / effective_units(design), np.zeros(len(precision)))

    def likelihood(points: Array, members: Array) -> Derivatives:
        """With Fisher's information for the Hessian."""
        at = _Nonrespondent.of(terms, *sample, points[0])
        value, slope, curve = row_summand(logistic)(((), (0,), (0, 0)), at.log_odds, missing)
        along = np.column_stack([sample[0], at.mean])
        parts = weights @ value, -(weights * slope) @ along, -gram(along, -weights * curve, along)
        return Derivatives(*(np.asarray(each)[None] for each in parts)) + ridge(points, members)

    start = maximize(likelihood, np.zeros((1, len(precision))), tolerances.FIRST_STAGE_STEP).point[0]
    matrix, absent, harmonic = np.empty((len(seen), terms.mix.shape[1])), np.empty(len(seen)), np.empty(len(seen))

    def fill(part: slice) -> Array:
        """Set these rows, and give the weighted products of b with itself and with E₀T."""
        own = known[part]
        at = _Nonrespondent.of(terms, own, terms.by_row[part], _bin_chances(cuts, predictor[part]), start)
        matrix[part], absent[part], harmonic[part] = at.mean, special.expit(at.log_odds), at.harmonic
        weights = design.weights[part] * harmonic[part] * absent[part]
        return np.hstack([gram(own, weights, own), gram(own, weights, at.mean)])

    squares, cross = np.hsplit(summed(fill, len(seen)), [known.width])
    projection = known @ (symmetric_inverse(squares) @ cross)
    filled(lambda part: matrix[part] - projection[part], matrix)
    variance = gram(matrix, design.weights * harmonic * absent, matrix)
    matrix *= harmonic[:, None]
    return Instruments(matrix[seen], matrix[~seen], variance, start, 1 - absent)
