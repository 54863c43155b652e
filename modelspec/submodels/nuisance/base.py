"""What the shadow likelihoods need from a model of how the shadow and the other covariates go together."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.solvers.newton import Solution
from modelspec.design import Design, Table
from modelspec.submodels.likelihood import GridFactor, Likelihood
from modelspec.submodels.nodes import Nodes, empirical_nodes


@dataclass(frozen=True)
class NuisanceFit:
    """Parameters γ (B, Q), whether each replicate's were found, and the solution of each reported model."""

    parameters: Array
    found: Array
    solutions: tuple[Solution, ...] = ()


def other_covariates(design: Design) -> list[str]:
    """The regression's columns that are not shadows."""
    return sorted(set(design.spec.outcome.terms.columns) - set(design.spec.shadows))


class Nuisance(ABC):
    """Supplies the part of M_ij that does not hold the outcome, and the masses of the nodes that j runs over."""

    models: tuple[Likelihood, ...] = ()
    notes: tuple[str, ...] = ()
    empirical = True  # whether the masses move with the rows' weights

    def __init__(self, design: Design) -> None:
        self.design, self.weights = design, design.weights
        self.groups = np.zeros(len(self.weights), dtype=int)

    @abstractmethod
    def refit(self, weights: Array) -> NuisanceFit:
        """γ under each row of `weights` (B, n)."""

    @cached_property
    def fitted(self) -> NuisanceFit:
        """γ on the data itself."""
        return self.refit(self.weights[None])

    def under(self, weights: Array) -> NuisanceFit:
        """As `refit`, but with no work for the data's own weights."""
        if (weights == self.weights).all():
            fit = self.fitted
            return NuisanceFit(fit.parameters.repeat(len(weights), 0), fit.found.repeat(len(weights)), fit.solutions)
        return self.refit(weights)

    @abstractmethod
    def factors(self, start: int, rows: Array, nodes: Table, groups: Array) -> list[GridFactor]:
        """Its densities for these rows of the design and these nodes, with γ from θ[start] on."""

    @abstractmethod
    def through_parameters(self, cross: Array) -> Array:
        """A derivative in γ (P, Q), as a derivative in the rows' weights (n, P)."""

    def nodes(self, level: int) -> Nodes:
        """The nodes of the pseudo-likelihood's sum."""
        return empirical_nodes(self.design, self.weights, self.groups, level)

    def masses(self, nodes: Nodes, weights: Array, fit: NuisanceFit) -> Array:
        """(B, K)."""
        return nodes.masses(weights)

    def through_masses(self, nodes: Nodes, cross: Array, by_mass: Array) -> Array:
        """Derivatives in γ (P, Q) and in the masses (K, P), as one derivative in the rows' weights (n, P)."""
        return nodes.spread(by_mass, self.through_parameters(cross))
