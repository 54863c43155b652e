"""Design columns made orthonormal, so that no solver or verdict depends on the units or the origin of a column."""

from collections.abc import Callable

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import CHUNK, Array, chunk_for, filled, gram, is_definite, product, summed
from modelspec.backends.kernels.rows import Linear
from modelspec.backends.kernels.slots import Slot
from modelspec.design import Design, Encoder, Table
from modelspec.design.columns import require_magnitude
from modelspec.errors import DataError
from modelspec.estimation.layout import Coefficient, Group, Layout
from modelspec.spec import Term, Terms


def whiten(matrix: Array, weights: Array) -> tuple[Array, Array]:
    """An upper triangular V (p, p) and a mask of live columns.

    The live columns of matrix · V are orthonormal under the weights. The others, each a combination of those before
    it, are zero but for rounding.
    """
    return whiten_chunks(matrix.__getitem__, weights)


def whiten_chunks(chunk: Callable[[slice], Array], weights: Array) -> tuple[Array, Array]:
    """As `whiten`, for a matrix whose rows are made a chunk at a time."""
    return _orthonormalize(_triangle(chunk, weights))[:2]


def _triangle(chunk: Callable[[slice], Array], weights: Array) -> Array:
    """R (p, p) of the weighted QR decomposition. Its columns have the lengths and angles of the matrix's.

    Where many rows are far from collinear, the Cholesky factor of their cross-products is as exact, and far faster.
    """
    shares = weights / weights.sum()
    if len(weights) > CHUNK:
        size = chunk_for(chunk(slice(0, 1)).size)
        products = summed(lambda rows: gram(part := chunk(rows), shares[rows], part), len(weights), size=size)
        lengths = np.sqrt(np.diag(products))
        if lengths.all() and is_definite(products / lengths / lengths[:, None], tolerances.SQUARED):
            return np.asarray(np.linalg.cholesky(products, upper=True))

    def upper(*matrices: Array) -> Array:
        return np.asarray(np.linalg.qr(np.concatenate(matrices), mode="r"))

    factor = summed(lambda rows: upper(chunk(rows) * np.sqrt(shares[rows, None])), len(weights), upper)
    return np.pad(factor, ((0, factor.shape[1] - len(factor)), (0, 0)))


def _orthonormalize(factor: Array) -> tuple[Array, Array, Array]:
    """V, the live columns, and those that are not live though they may be no combination of the others.

    A column's condition number is the summed length of the parts that cancel in its residual on the columns before
    it, over the length of that residual. A column far from 0 has a large one, κ, and a product or the next power of
    such columns has up to about κ² with no collinearity at all. So a small residual shows collinearity only if the
    condition number is well above the square of that of each column that takes part. A product is as large as
    the parts that cancel it; a column that is far smaller than they are, as a duration is, is their difference.
    """
    size = len(factor)
    spread, length = np.linalg.norm(factor[1:], axis=0), np.linalg.norm(factor, axis=0)
    live, lost = np.zeros(size, dtype=bool), np.zeros(size, dtype=bool)
    if (np.abs(np.diag(factor)) > tolerances.COLLINEAR * spread + length / tolerances.MAX_CONDITION).all():
        basis = np.triu(np.linalg.inv(factor * np.sign(np.diag(factor))[:, None]))
        if (length @ np.abs(basis) < tolerances.MAX_CONDITION).all():
            return basis, ~live, lost
    basis, images = np.eye(size), factor.copy()
    for index in range(size):
        for _ in range(2):  # Gram-Schmidt is accurate on its second pass
            overlap = (images[:, index] @ images) * live
            images[:, index] -= images @ overlap
            basis[:, index] -= basis @ overlap
        parts = length * np.abs(basis[:, index])
        cancelled = parts.sum() or 1.0
        rest = max(float(np.linalg.norm(images[:, index])), np.finfo(float).eps * cancelled)
        inherited = (parts / cancelled * length * np.diag(basis) * live).max()
        difference = (
            length[index] < tolerances.HIDDEN_POWER * cancelled and rest < tolerances.HIDDEN_POWER * spread[index]
        )
        product = cancelled / rest < tolerances.PRODUCT_MARGIN * inherited**2 and not difference
        live[index] = (
            product or rest > tolerances.COLLINEAR * spread[index]
        ) and cancelled / rest < tolerances.MAX_CONDITION
        lost[index] = product and not live[index]
        varies = spread[index] > length[index] / tolerances.MAX_CONDITION
        scale = rest if live[index] else spread[index] if varies else length[index] or 1.0
        images[:, index] /= scale
        basis[:, index] /= scale
    return basis, live, lost


def orthonormal(matrix: Array, weights: Array) -> Array:
    """Orthonormal columns that span the same nested spaces."""
    basis, live = whiten(matrix, weights)
    return product(matrix, basis[:, live])


def with_constant(*columns: Array) -> Array:
    """A column of ones, and then these."""
    return np.column_stack([np.ones(len(columns[0])), *columns])


def _group(term: Term | None) -> Group | None:
    if term is None:
        return None
    return Group(term.label, frozenset(factor.label for factor in term.factors), frozenset(term.columns))


def coefficients_of(encoder: Encoder, block: str, prefix: str = "") -> tuple[Coefficient, ...]:
    """One coefficient for each of the encoder's columns, grouped by term."""
    pairs = zip(encoder.labels, encoder.terms, strict=True)
    return tuple(Coefficient(block, prefix + label, _group(term)) for label, term in pairs)


class Columns:
    """The columns of some terms, whitened on some rows. They are whitened from left to right, or in `order`."""

    def __init__(self, design: Design, terms: Terms, rows: Array, order: Array | None = None) -> None:
        self.terms, self.encoder = terms, design.encoder(terms)
        self.weights = design.weights[rows]
        order = np.arange(len(self.encoder.labels)) if order is None else order
        arranged = slice(None) if (np.diff(order) > 0).all() else order
        factor = _triangle(lambda part: self.encoder.chunk(design.table, rows[part])[:, arranged], self.weights)
        for at, column in zip(order, factor.T, strict=True):
            require_magnitude(self.encoder.labels[at], np.abs(column).max())
        basis, self.live, lost = _orthonormalize(factor)
        if lost.any():
            raise DataError(
                f"Rounding hides how {self.encoder.labels[order[np.argmax(lost)]]} differs from the terms before it, "
                "because their values are far from 0 for their spread, as years and dates are. Write powers with "
                "poly(), as in poly(year, 4), and put center() around such a column in a product. If it is a sum "
                "of those terms, remove it."
            )
        self.basis = basis[np.argsort(order)]
        self.unit = 1.0
        self.matrix, self.offset = (
            self.encoder.matrix(design.table, rows, self.basis),
            self.encoder.offset(design.table, rows),
        )

    @property
    def size(self) -> int:
        """How many parameters they take."""
        return len(self.basis)

    def rescale(self, unit: float) -> None:
        """Let one unit of θ move the predictor by `unit`."""
        if unit != 1:
            self.basis *= unit
            self.matrix *= unit
            self.unit *= unit

    def project(self, values: Array) -> Array:
        """The θ whose predictor, offset included, is nearest to `values` (..., rows)."""
        target = (values if self.offset is None else values - self.offset) * self.weights
        return np.asarray(target @ self.matrix * self.live / (self.unit**2 * self.weights.sum()))

    def fitted(self, values: Array) -> Array:
        """That nearest predictor, (rows,)."""
        return np.asarray(self.linear(0)(self.project(values)[None])[0])

    def layout(self, block: str, prefix: str = "", centre: float = 0.0) -> Layout:
        """Their coefficients. `centre` is added to the intercept."""
        coefficients = coefficients_of(self.encoder, block, prefix)
        return Layout(coefficients, self.basis, centre * np.eye(1, len(coefficients))[0])

    def linear(self, start: int, table: Table | None = None) -> Linear:
        """The predictor on the rows that they were whitened on, or on `table`."""
        if table is None:
            return Linear(self.matrix, start, self.offset)
        return Linear(self.encoder.matrix(table, times=self.basis), start, self.encoder.offset(table))

    def slot(self, start: int, rows: Table, nodes: Table) -> Slot:
        """The predictor of each of `rows` with each node's values put in."""
        split = self.encoder.split(rows, nodes)
        # Both sides are whitened too, or a column far from zero would cancel away the digits of the Hessian.
        left, right = (whiten(side, np.ones(len(side)))[0] for side in (split.left, split.right))
        left_parts, right_parts = np.triu(np.linalg.inv(left)), np.triu(np.linalg.inv(right))
        core = np.zeros((len(self.basis) + 1, len(left), len(right)))
        for one, other, column in zip(split.left_index, split.right_index, split.column, strict=True):
            core[column] += np.outer(left_parts[:, one], right_parts[:, other])
        left_index, right_index = np.nonzero(core.any(axis=0))
        terms = core[:, left_index, right_index].T
        return Slot(
            filled(lambda part: split.left[part] @ left, split.left),  # in place, and stored by column
            split.right @ right,
            left_index,
            right_index,
            start,
            terms[:, :-1] @ self.basis,
            terms[:, -1],
        )
