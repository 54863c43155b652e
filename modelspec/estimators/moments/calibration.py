"""The second block of the tilting moments, (r/π - 1) · d: the columns d that the weights must balance."""

import numpy as np

from modelspec import thresholds
from modelspec.backends.arrays import Array, gram
from modelspec.backends.kernels.rows import Linear
from modelspec.backends.kernels.stack import Block
from modelspec.design import Design
from modelspec.estimation.columns import Columns, whiten
from modelspec.estimators.moments.scores import column_units
from modelspec.graphs.links import Link
from modelspec.graphs.moments import nonrespondent_summand, odds_summand
from modelspec.spec.defaults import default_calibration
from modelspec.submodels.propensity import Propensity


def _one_sided(design: Design, propensity: Propensity, optional: Array, side: Array) -> Array:
    """A mask of the `optional` columns that are collinear with others on the rows of `side`, plausibly by chance.

    An example is a rare level with no row on that side. The probability of that, under the propensity's first fit,
    must exceed `ONE_SIDED_BY_CHANCE`.
    """
    assert design.spec.calibrate is not None
    order = np.argsort(optional, kind="stable")
    raw = design.encoder(design.spec.calibrate).matrix(design.table)[:, order]
    basis, live = whiten(raw[side], design.weights[side])
    elsewhere = np.log(np.where(design.observed, propensity.chances, 1 - propensity.chances) + 1e-300)
    found = np.zeros(len(order), dtype=bool)
    for index in np.flatnonzero(~live & optional[order]):
        rows = np.abs(raw @ basis[:, index]) > 1e-6
        found[order[index]] = rows.any() and design.counts[rows] @ elsewhere[rows] > np.log(
            thresholds.ONE_SIDED_BY_CHANCE
        )
    return found


class Calibration:
    """The calibration columns d. `matrix` is orthonormal, on the design's rows in `order`: the observed ones first.

    A rare level can be all observed or all missing by chance, and then no weights balance it. The default calibration
    leaves such a column out, unless the propensity or a shadow needs it.
    """

    def __init__(self, design: Design, propensity: Propensity) -> None:
        spec, self.design = design.spec, design
        order = self.order = np.argsort(~design.observed, kind="stable")
        assert spec.calibrate is not None
        assert spec.propensity is not None
        self.columns = Columns(design, spec.calibrate, order)
        self.labels = np.array(self.columns.encoder.labels)
        needed, shadows = set(spec.propensity.terms), set(spec.shadows)
        optional = np.array(
            [bool(t and t not in needed and not t.columns & shadows) for t in self.columns.encoder.terms]
        )
        left_out = np.zeros(len(optional), dtype=bool)
        if optional.any() and spec.calibrate == default_calibration(spec, spec.propensity):
            for side in (design.observed, ~design.observed):
                if not self.varies_on(side[order]):
                    left_out |= _one_sided(design, propensity, optional, side)
        self.left_out: list[str] = self.labels[left_out].tolist()
        # Those go last, where the whitened columns before them hold nothing of them.
        self.sequence, self.kept = np.argsort(left_out, kind="stable"), int((~left_out).sum())
        if self.left_out:
            self.columns, self.labels = (
                Columns(design, spec.calibrate, order, self.sequence),
                self.labels[self.sequence],
            )
            self.columns.live[self.kept :] = False
        self.matrix = self.columns.matrix if self.columns.live.all() else self.columns.matrix[:, self.columns.live]

    @property
    def weights(self) -> Array:
        """The rows' weights, in its order."""
        return self.columns.weights

    def varies_on(self, rows: Array) -> bool:
        """Whether no combination of its columns is zero on all these rows, a mask in its order."""
        spread, live = gram(self.columns.matrix, self.weights * rows, self.columns.matrix), self.columns.live
        return bool((np.linalg.eigvalsh(spread[np.ix_(live, live)]) > 1e-12).all())

    def raw(self) -> Array:
        """The columns in the data's own units, one for each of `labels`; the first `kept` are balanced."""
        return np.asarray(
            self.columns.encoder.matrix(self.design.table, self.order, np.eye(len(self.labels))[:, self.sequence])
        )

    def blocks(self, propensity: Linear, link: Link) -> list[Block]:
        """(r/π - 1) · d, on the observed rows and on the others."""
        seen = int(self.design.observed.sum())
        return [
            Block(odds_summand(link), [propensity], [], self.matrix[:seen], self.order[:seen]),
            Block(nonrespondent_summand(), [], [], self.matrix[seen:], self.order[seen:], continues=True),
        ]

    def units(self, *, standardized: bool) -> Array:
        """T such that `matrix` · T are the balanced columns, standardized or in the data's own units."""
        raw = self.raw()[:, : self.kept]
        return column_units(self.columns, raw, raw, self.weights, standardized=standardized)
