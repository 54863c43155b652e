"""The values of the shadow, or of a missing outcome, that a sum or an integral runs over."""

from dataclasses import dataclass, replace

import numpy as np

from modelspec.backends.arrays import Array, filled, group_sums
from modelspec.design import Column, Design, Table, cell_codes
from modelspec.design.cells import renumbered, representatives
from modelspec.design.columns import take
from modelspec.spec import Term, Terms

_GAUSS_POINTS = 8


@dataclass(frozen=True)
class Nodes:
    """K values that stand for the rows' own. Row i gives the share `shares[i, q]` of its weight to node `index[i, q]`.

    `groups` (K,) is the group, such as the bin, that each node lies in.
    """

    table: Table
    groups: Array
    index: Array
    shares: Array
    exact: bool

    def masses(self, weights: Array) -> Array:
        """(B, n) -> (B, K)."""
        spread = (weights[:, :, None] * self.shares).reshape(len(weights), -1)
        return group_sums(spread, self.index.ravel(), len(self.groups))

    def spread(self, by_mass: Array, by_row: Array) -> Array:
        """Derivatives in the rows' weights (n, P), with those through the masses (K, P) added in place."""
        return filled(lambda rows: by_row[rows] + (self.shares[rows, None] @ by_mass[self.index[rows]])[:, 0], by_row)


def ranks(values: Array, weights: Array) -> Array:
    """Mid-ranks in (0, 1)."""
    _, codes = np.unique(values, return_inverse=True)
    masses = np.bincount(codes, weights) / weights.sum()
    return np.asarray((np.cumsum(masses) - masses / 2)[codes])


def cut(values: Array, weights: Array, count: int) -> Array:
    """Codes below `count`, midway between equal shares and equal widths, so that no interval is full or wide."""
    position = (2 * ranks(values, weights) + (values - values.min()) / (np.ptp(values) or 1.0)) / 3
    return np.asarray(np.minimum(position * count + 1e-6, count - 1), dtype=int)


def _gauss_rules(values: Array, weights: Array, panels: Array, points: int) -> tuple[Array, Array]:
    """Each panel's Gauss rule for the distribution of its values, by the Stieltjes (Lanczos) recurrence.

    Returns the nodes (panels, points) and each row's Lagrange polynomials (n, points). A panel with too few distinct
    values gets a shorter rule: its spare nodes have all-zero polynomials.
    """
    count = panels.max() + 1
    weights = weights / np.bincount(panels, weights)[panels]
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(low, panels, values)
    np.maximum.at(high, panels, values)
    width = np.where(high > low, high - low, 1.0)
    position = (values - low[panels]) / width[panels] + 1.0  # from 1 to 2, apart from the spare nodes at 0
    jacobi, polynomials = np.zeros((count, points, points)), np.zeros((points, len(values)))
    polynomials[0] = 1.0
    for degree in range(points):
        current = polynomials[degree]
        jacobi[:, degree, degree] = np.bincount(panels, weights * position * current**2)
        if degree + 1 == points:
            break
        rest = (position - jacobi[:, degree, degree][panels]) * current
        if degree:
            rest -= jacobi[:, degree, degree - 1][panels] * polynomials[degree - 1]
        length = np.sqrt(np.bincount(panels, weights * rest**2))
        length[length < 1e-4] = 0.0
        jacobi[:, degree + 1, degree] = length
        polynomials[degree + 1] = rest / np.where(length > 0, length, np.inf)[panels]
    nodes, vectors = np.linalg.eigh(jacobi)
    lagrange = vectors * np.where(nodes > 0.5, vectors[:, 0], 0.0)[:, None]
    shares = filled(lambda rows: (polynomials.T[rows, None] @ lagrange[panels[rows]])[:, 0], (len(values), points))
    return low[:, None] + np.clip(nodes - 1.0, 0.0, 1.0) * (high - low)[:, None], shares


def _steps(design: Design, name: str) -> Table:
    """The terms that are step functions of one shadow, such as I(z > 0). No polynomial rule can span a jump."""
    factors = {each.text: each for terms in design.spec.term_lists for each in terms.factors if each.columns == {name}}
    steps: Table = {}
    for text, factor in factors.items():
        if factor.column is None:
            matrix = design.encoder(Terms((Term((factor,)),), intercept=False)).matrix(design.table)
            steps |= {f"{text}[{index}]": Column(values).settled() for index, values in enumerate(matrix.T)}
    return {text: column for text, column in steps.items() if column.discrete}


def empirical_nodes(design: Design, weights: Array, groups: Array, level: int) -> Nodes:
    """Nodes for the shadows' own distribution, never mixing `groups`. Each level has twice the nodes of the last.

    They are the distinct values themselves when those are few, or when more than one shadow is continuous.
    """
    table = {name: design.table[name] for name in design.spec.shadows}
    continuous = [name for name, column in table.items() if not column.discrete]
    distinct = cell_codes(table, list(table))
    if len(continuous) == 1:
        (name,) = continuous
        values = table[name].values
        # Bins already make narrow panels, so there the rule's order rises first.
        binned = groups.max() >= _GAUSS_POINTS
        points = min(2 << level, _GAUSS_POINTS) if binned else _GAUSS_POINTS
        pieces = (1 if level < 3 else 64 << (level - 3)) if binned else 4 << level
        apart = table | _steps(design, name)
        others = cell_codes(apart, [each for each in apart if each != name])
        keys: Array = (groups * (others.max() + 1) + others) * pieces + (
            cut(values, weights, pieces) if pieces > 1 else 0
        )
        panels = renumbered(keys)
        if distinct.max() > 1.5 * points * panels.max():
            nodes, shares = _gauss_rules(values, weights, panels, points)
            index = panels[:, None] * points + np.arange(points)
            used = np.bincount(index.ravel(), np.abs(shares).ravel()) > 0
            rows = representatives(panels).repeat(points)[used]
            found = take(table, rows) | {name: replace(table[name], values=nodes.ravel()[used])}
            return Nodes(found, groups[rows], np.maximum(np.cumsum(used) - 1, 0)[index], shares, exact=False)
    rows = representatives(distinct)
    return Nodes(take(table, rows), groups[rows], distinct[:, None], np.ones((len(distinct), 1)), exact=True)


def trapezoid(means: Array, spread: float, level: int, detail: float | None = None) -> Array:
    """Equally spaced points for integrals against bell curves with these means. Each level is finer and wider.

    `detail` is the width of the integrand, where another factor makes it narrower than the bell.
    """
    margin, step = 6 * 1.25**level * spread, 0.8 / 1.6**level * (detail or spread)
    return np.arange(means.min() - margin, means.max() + margin + step, step)
