"""The terms of a response model that holds the outcome: logit π = b(u)ᵀγ + T(y, u)ᵀφ."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
from scipy import special

from modelspec import thresholds
from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, by_size, filled, gram, symmetric_inverse
from modelspec.design import Design
from modelspec.design.columns import take
from modelspec.estimation.columns import coefficients_of, whiten, whiten_chunks, with_constant
from modelspec.estimation.layout import Coefficient, Group, Layout
from modelspec.spec import Terms, Vocabulary
from modelspec.spec.defaults import with_weighting
from modelspec.submodels.nodes import ranks
from modelspec.submodels.propensity import Propensity, outcome_bins, require_seen

# The prior standard deviation of the coefficient of each term of T, which has unit variance.
_DEVIATIONS, _INTERACTION = np.array([2.0, 0.5, 0.25, 0.15]), 0.1
_CUTS = 23
_MOST_CURVED = 8  # covariates whose ranks are added; each costs three parameters
_UNITS_PER_CURVE = 20  # in the smaller of the observed and the missing
_PILOT_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Bins:
    """The bin of each respondent's outcome, `codes` (n'), with each bin's share of them, (K,)."""

    codes: Array
    shares: Array

    @staticmethod
    def of(design: Design, outcome: Array) -> Bins:
        """Cut at quantiles that are evenly spaced in normal score, with about ten units or more at each end."""
        weights = design.weights[design.observed]
        units = min(float(design.counts @ design.observed), _PILOT_ROWS)
        end = special.ndtri(min(thresholds.FULL_CELL / units, 0.25))
        codes = outcome_bins(outcome, weights, special.ndtr(np.linspace(end, -end, _CUTS)))
        return Bins(codes, np.bincount(codes, weights) / weights.sum())

    @property
    def ranks(self) -> Array:
        """Each bin's mid-rank less a half, (K,)."""
        return np.asarray(np.cumsum(self.shares) - self.shares / 2 - 0.5)


@dataclass(frozen=True, eq=False)
class ResponseTerms:
    """`matrix` is b(u) and then T on the respondents (n', q + d), and `others` is b(u) on the other rows.

    Row i with an outcome in bin k has T = (by_row[i] * by_bin[k]) · mix. `precision` (d,) is the ridge Λ on φ, and
    `rank` counts the terms of T that repeat no others.
    """

    layout: Layout
    matrix: Array
    others: Array
    by_row: Array
    by_bin: Array
    mix: Array
    precision: Array
    rank: int

    @property
    def known(self) -> Array:
        """b(u) on the respondents, (n', q)."""
        return self.matrix[:, : self.others.shape[1]]

    @property
    def tilts(self) -> Array:
        """T, (n', d)."""
        return self.matrix[:, self.others.shape[1] :]


def written_terms(propensity: Propensity, outcome: Array, bins: Bins) -> ResponseTerms:
    """A user's own propensity, with no ridge. A bin stands for the outcome of its respondent nearest to its mean."""
    design, columns, known = propensity.design, propensity.columns, propensity.known
    means = np.bincount(bins.codes, columns.weights * outcome) / np.bincount(bins.codes, columns.weights)
    order = np.lexsort((np.abs(outcome - means[bins.codes]).round(9), bins.codes))
    typical = propensity.rows[order[np.searchsorted(bins.codes[order], np.arange(len(means)))]]
    nodes = take({name: design.table[name] for name in design.spec.outcome_columns}, typical)
    split = columns.encoder.split(design.table, nodes)
    by_row, by_bin = split.left[:, split.left_index], split.right[:, split.right_index]
    mix = columns.basis[split.column]
    others = by_row[~design.observed] @ (by_bin[0, :, None] * mix[:, :known])
    # A column that repeats others is rounding noise, which whitening again would turn into a regressor.
    for index in np.flatnonzero(~columns.live[:known]):
        columns.matrix[:, index] = 0.0
        others[:, index] *= np.abs(others[:, index]).max() > tolerances.COLLINEAR
    return ResponseTerms(
        propensity.layout, columns.matrix, others, by_row, by_bin,
        mix[:, known:], np.zeros(columns.size - known), int(columns.live[known:].sum()),
    )  # fmt: skip


def pilot_rows(design: Design) -> slice:
    """A subsample for choices that need no precision."""
    return slice(None, None, -(-len(design.counts) // _PILOT_ROWS))


def features(design: Design, name: str, rows: slice = slice(None)) -> dict[str, Array]:
    """A numeric column's mid-rank less a half, or the centred indicator of each level of a categorical one."""
    column, weights = design.table[name].take(rows), design.weights[rows] / design.weights[rows].sum()
    if column.levels is None and all(factor.categorized != name for factor in design.spec.outcome.terms.factors):
        return {f"rank({name})": ranks(column.values, weights) - 0.5}
    levels = design.table[name].distinct()
    found = {f"{name}[{column.name_of(level)}]": column.values == level for level in levels[int(len(levels) == 2) :]}
    return {label: each - weights @ each for label, each in found.items()}


def _leading(design: Design, names: list[str], scores: Array, most: int) -> dict[str, Array]:
    """The `most` features of these covariates that best predict who responds, and the respondents' `scores`."""
    rows, outcome = pilot_rows(design), np.zeros(len(design.weights))
    found = {(name, label): each for name in names for label, each in features(design, name, rows).items()}
    chosen = [key for key, each in found.items() if np.ptp(each)]
    if len(chosen) > most:
        seen, weights, outcome[design.observed] = design.observed[rows], design.weights[rows], scores
        matrix, merit = with_constant(*map(found.__getitem__, chosen)), np.zeros(len(chosen) + 1)
        for target, shares in ((seen, weights), (outcome[rows], weights * seen)):
            inverse = symmetric_inverse(gram(matrix, shares, matrix))
            slopes = inverse @ ((shares * target) @ matrix)
            merit += slopes**2 / (np.diag(inverse) * (shares @ (target - matrix @ slopes) ** 2) + 1e-100)
        chosen = [chosen[index] for index in np.sort(np.argsort(-merit[1:], kind="stable")[:most])]
    names = sorted({name for name, _ in chosen})
    whole = dict(zip(names, by_size(partial(features, design), names, len(outcome)), strict=True))
    return {label: whole[name][label] for name, label in chosen}


def _coefficient(label: str, *columns: str) -> Coefficient:
    return Coefficient("propensity", label, Group(label, frozenset([label]), frozenset(columns)))


def _shadow_free_terms(design: Design) -> Terms:
    """The regression's terms that hold no shadow, and a main effect for each covariate that those lack."""
    spec = with_weighting(replace(design.spec, method="et", propensity_link="logit"), Vocabulary({}, ()))
    assert spec.propensity is not None
    return spec.propensity.without(spec.outcome_columns)


def _covariate_terms(design: Design, ranked: dict[str, Array], spare: int) -> tuple[Array, Array, Layout]:
    """The whitened columns b: the shadow-free terms, `ranked` covariates and their squares, less any that repeat.

    They are given on the respondents, followed by `spare` columns to fill, and on the others.
    """
    encoder, curves = design.encoder(terms := _shadow_free_terms(design)), [*ranked, *(f"{each}^2" for each in ranked)]

    def raw(rows: slice | Array) -> Array:
        values = [each[rows] for each in ranked.values()]
        return np.vstack([encoder.chunk(design.table, rows).T, *values, *map(np.square, values)]).T

    basis, live = whiten(raw(pilot_rows(design)), design.weights[pilot_rows(design)])
    if pilot_rows(design).step > 1 and not live[: len(encoder.labels)].all():  # the subsample may lack a rare level
        basis, live = whiten_chunks(raw, design.weights)
    listed = compress([*coefficients_of(encoder, "propensity"), *map(_coefficient, curves)], live)
    reported, own = np.eye(len(live)), slice(0, len(encoder.labels))
    reported[own, own] = basis[own, own]
    seen, unseen, basis = np.flatnonzero(design.observed), np.flatnonzero(~design.observed), basis[:, live]
    matrix = np.empty((len(seen), basis.shape[1] + spare))
    filled(lambda part: raw(seen[part]) @ basis, matrix[:, : basis.shape[1]])
    require_seen(design, terms, matrix[:, : live[own].sum()])
    others = filled(lambda part: raw(unseen[part]) @ basis, (len(unseen), basis.shape[1]))
    return matrix, others, Layout(tuple(listed), reported[np.ix_(live, live)], np.zeros(live.sum()))


def _outcome_terms(design: Design, means: Array, bins: Bins) -> tuple[Array, Array, Layout, Array]:
    """The terms of the outcome alone in each bin (K, d), their prior deviations, layout and part of the intercept.

    They are reported as the outcome's own slope, and then what each curve adds to that.
    """
    name, middle = design.spec.outcome.response.label, bins.ranks
    curves = {f"rank({name})": middle, f"rank({name})^2": middle**2, f"score({name})": special.ndtri(middle + 0.5)}
    grid = with_constant(*curves.values(), means)
    basis, live = whiten(grid, bins.shares)
    terms, deviations = (grid @ basis[:, live])[:, 1:], _DEVIATIONS[live[1:]]
    grid = with_constant(means, *curves.values())
    basis, live = whiten(grid, bins.shares)
    shown = np.flatnonzero(live)[1 : 1 + len(deviations)]
    terms, deviations = terms[:, : len(shown)], deviations[: len(shown)]
    reported = gram(grid @ basis[:, shown], bins.shares, terms)
    intercept, reported[0] = basis[0, 1] * reported[0], basis[1, 1] * reported[0]
    listed = tuple(_coefficient([name, *curves][at - 1], *design.spec.outcome_columns) for at in shown)
    return terms, deviations, Layout(listed, reported, np.zeros(len(shown))), intercept


def automatic_terms(design: Design, outcome: Array, bins: Bins, *, curved: bool) -> ResponseTerms:
    """In b are the regression's shadow-free terms and, if `curved`, the covariates' ranks and their squares.

    T holds the bin's mid-rank, its square, its normal score and the bin's mean, each orthogonal to those before, and
    the mid-rank times each covariate's rank. Each added term has unit variance.
    """
    spec, seen = design.spec, design.observed
    own, middle = design.weights[seen] / (design.weights @ seen), bins.ranks
    most = (
        min(int(design.counts @ seen), int(design.counts @ ~seen), _MOST_CURVED * _UNITS_PER_CURVE) // _UNITS_PER_CURVE
    )
    names = sorted(_shadow_free_terms(design).columns | ({spec.outcome.trials} if spec.outcome.trials else set()))
    covariates = _leading(design, names, middle[bins.codes], most)
    curves = {label: each for label, each in covariates.items() if curved and label.startswith("rank(")}
    alone, deviations, second, intercept = _outcome_terms(
        design, np.bincount(bins.codes, own * outcome) / bins.shares, bins
    )

    products = {label: each for label, each in covariates.items() if np.ptp(each[seen])}
    matrix, others, first = _covariate_terms(design, curves, len(deviations) + len(products))
    spreads = np.sqrt([own @ (middle[bins.codes] * each[seen]) ** 2 + 1e-100 for each in products.values()])
    by_row = np.vstack([np.broadcast_to(1.0, (len(deviations), len(seen))), *products.values()]).T
    by_bin = np.column_stack([alone, middle[:, None] / spreads])
    listed = tuple(
        _coefficient(f"rank({spec.outcome.response.label}):{each}", *spec.outcome_columns) for each in products
    )
    layout = Layout.join([first, second, Layout(listed, np.eye(len(listed)), np.zeros(len(listed)))])
    layout.basis[0, first.size : first.size + second.size] = intercept
    precision = np.append(deviations, np.full(len(products), _INTERACTION)) ** -2
    rows = np.flatnonzero(seen)
    filled(lambda part: by_row[rows[part]] * by_bin[bins.codes[part]], matrix[:, first.size :])
    return ResponseTerms(layout, matrix, others, by_row, by_bin, np.eye(len(precision)), precision, len(precision))
