"""Forward selection of terms by least squares. It needs only the columns' correlations, and works at any width."""

from collections.abc import Collection

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, gram, symmetric_inverse
from modelspec.design import Design
from modelspec.design.columns import take
from modelspec.spec import Term, Terms


class Stepwise:
    """The columns of `terms` on some `rows` of a design, followed by one `response` (rows,) if there is one."""

    def __init__(self, design: Design, terms: Terms, rows: Array, response: Array | None = None) -> None:
        encoder, shares = design.encoder(terms), design.weights[rows] / design.weights[rows].sum()
        matrix = encoder.matrix(take(design.table, rows))
        matrix = matrix if response is None else np.column_stack([matrix, response])
        varies = np.ptp(matrix, axis=0) > 0
        matrix -= shares @ matrix
        matrix /= np.where(varies, np.abs(matrix).max(axis=0), np.inf)
        covariance = gram(matrix, shares, matrix)
        spreads = np.where(varies, np.sqrt(np.diag(covariance)), 1.0)
        self.correlation, self.size = covariance / np.outer(spreads, spreads), float(design.counts[rows].sum())
        # Sorted, so that a tie is not decided by the order in which the terms were written.
        self.terms = sorted(terms.terms, key=lambda term: sorted(term.key))
        self.columns: dict[Term, list[int]] = {term: [] for term in self.terms}
        for index, term in enumerate(encoder.terms):
            if term is not None:
                self.columns[term].append(index)

    def _with_margins(self, term: Term) -> list[Term]:
        return [term] if len(term.key) == 1 else [each for each in self.terms if each.key <= term.key]

    def forward(
        self, target: int, given: Collection[Term], price: float, most: float, barred: Collection[Term] = ()
    ) -> set[Term]:
        """The `given` terms, and those that predict one column, each with the terms that are marginal to it.

        Each step adds the term that lowers n log RSS most beyond `price` a column. It ends when none does, or at
        `most` columns. No term in `barred` is added.
        """
        chosen, partial = set[Term](), self.correlation
        entering = [each for term in given for each in self._with_margins(term)]
        offers = [self._with_margins(term) for term in self.terms]
        offers = [offer for offer in offers if not any(each in barred for each in offer)]
        while True:
            chosen.update(entering)
            swept = [index for term in set(entering) for index in self.columns[term]]
            partial = partial - partial[:, swept] @ _inverse(partial[np.ix_(swept, swept)]) @ partial[swept]
            offers = [rest for offer in offers if (rest := [each for each in offer if each not in chosen])]
            room = most - sum(len(self.columns[term]) for term in chosen)
            if not offers or room <= 0 or partial[target, target] < tolerances.EXPLAINED:
                return chosen
            gains = self._gains(partial, target, offers, price)
            if gains.max() <= 0:
                return chosen
            entering = offers[int(np.argmax(gains))]

    def _gains(self, partial: Array, target: int, offers: list[list[Term]], price: float) -> Array:
        columns = [[index for term in offer for index in self.columns[term]] for offer in offers]
        widths, first = np.array([len(each) for each in columns]), [each[0] for each in columns]
        variances = partial[first, first]
        explained = partial[target, first] ** 2 / np.where(variances > tolerances.EXPLAINED, variances, np.inf)
        for index in np.flatnonzero(widths > 1):
            cross = partial[target, columns[index]]
            explained[index] = cross @ _inverse(partial[np.ix_(columns[index], columns[index])]) @ cross
        left = np.maximum(1 - explained / partial[target, target], tolerances.EXPLAINED)
        return np.asarray(-self.size * np.log(left) - price * widths)


def _inverse(partial: Array) -> Array:
    """Of partial covariances, leaving out what earlier columns explain."""
    largest = np.diag(partial).max(initial=0.0)
    return symmetric_inverse(partial, tolerances.EXPLAINED / largest) if largest > 0 else 0 * partial
