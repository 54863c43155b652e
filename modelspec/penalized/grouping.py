"""The coordinates φ on which a penalty acts: each term's coefficients, standardized as a group.

A term's columns are made orthonormal after projecting out the intercept and the terms marginal to it, and nothing else.
So ‖φ_g‖ is the root mean square of what the term adds to the predictor, whatever the units, origins and reference
levels of the columns and the order of the terms. θ is whitened already, so all this is done without the data.
"""

from dataclasses import dataclass

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.estimation.layout import Group, Layout
from modelspec.estimation.protocol import Estimator
from modelspec.penalized.rules import Rules

BLOCKS = ("outcome", "propensity")  # those that a penalty acts on


@dataclass(frozen=True, eq=False)
class Grouping:
    """G groups, with θ = directions · φ. A block's intercept or dispersion is a group whose label is empty.

    A *support* is a mask (G,) of the groups that are in a model.
    """

    layout: Layout
    blocks: Array  # (G,)
    labels: Array  # (G,)
    members: Array  # (G, p) the coefficients of each group
    marginal: Array  # (G, G) whether one group must be in any model that holds the other
    penalized: Array  # (G,)
    groups: Array  # (P,) the group of each φ, in runs
    directions: Array  # (P, P)

    @staticmethod
    def of(estimator: Estimator, rules: Rules) -> Grouping:
        """The groups are sorted by name, so that no solver sees the order in which the terms were written."""
        layout = estimator.layout
        rows: dict[tuple[str, Group | None], list[int]] = {}
        for row in np.flatnonzero(layout.present).tolist():
            rows.setdefault((layout.coefficients[row].block, layout.coefficients[row].group), []).append(row)
        keys = sorted(rows, key=lambda key: (key[0], sorted(key[1].factors) if key[1] else []))
        members = np.zeros((len(keys), len(layout.coefficients)), dtype=bool)
        for mask, key in zip(members, keys, strict=True):
            mask[rows[key]] = True
        factors = [(block, group.factors if group else frozenset()) for block, group in keys]
        marginal = np.array([[one == other and few < many for other, many in factors] for one, few in factors])
        protected, inverse = estimator.traits.protected, layout.inverse()
        free = np.array(
            [
                group is None
                or block not in BLOCKS
                or rules.frees(block, group.label)
                or (block, group.label) in protected
                for block, group in keys
            ]
        )
        directions = [
            _beyond(inverse[:, own], inverse[:, members[below].any(axis=0)])
            for own, below in zip(members, marginal.T, strict=True)
        ]
        return Grouping(
            layout,
            np.array([block for block, _ in keys]),
            np.array([group.label if group else "" for _, group in keys]),
            members,
            marginal,
            ~(free | marginal @ free),
            np.repeat(np.arange(len(keys)), members.sum(axis=1)),
            np.concatenate(directions, axis=1),
        )

    def within(self, block: str) -> Array:
        """The penalized groups of one block."""
        return np.asarray(self.penalized & (self.blocks == block))

    def sizes(self, point: Array) -> Array:
        """‖φ_g‖, (G,)."""
        return np.sqrt(np.bincount(self.groups, point * point))

    def closed(self, active: Array) -> Array:
        """These groups, those that are not penalized, and all that are marginal to them."""
        active = active | ~self.penalized
        return np.asarray(active | self.marginal @ active)

    def removable(self, support: Array) -> Array:
        """The groups that could leave the model alone."""
        return np.asarray(support & self.penalized & ~(self.marginal @ support))

    def present(self, support: Array) -> Array:
        """The coefficients of a support, (p,)."""
        return np.asarray(self.members[support].any(axis=0))

    def selected(self, support: Array) -> dict[str, tuple[str, ...]]:
        """The terms of a support by block, in the order of the formula."""
        order = np.argsort(self.members.argmax(axis=1))
        named = support & (self.labels != "")
        return {
            block: tuple(str(self.labels[group]) for group in order if named[group] and self.blocks[group] == block)
            for block in BLOCKS
            if block in self.blocks
        }


def _beyond(columns: Array, marginal: Array) -> Array:
    """Orthonormal vectors for what `columns` add to the span of `marginal`."""
    vectors, factor = np.linalg.qr(np.concatenate([marginal, columns], axis=1))
    return np.asarray((vectors * np.sign(np.diag(factor)))[:, marginal.shape[1] :])
