"""An estimator that solves any stack of estimating equations, Σ_i w_i G_i(θ) = 0."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, complement, whitening
from modelspec.backends.kernels.leverages import Leverages
from modelspec.backends.kernels.rows import Linear
from modelspec.backends.kernels.stack import Block, Stack, StackAt
from modelspec.backends.solvers.newton import Solution
from modelspec.backends.solvers.saddle import MomentObjective, Quadratic, inverse_root
from modelspec.backends.solvers.starts import maximize_nearby
from modelspec.design import Design
from modelspec.errors import UsageError
from modelspec.estimation.capabilities import Overidentified
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator, Linearization, Refit, Traits, generic_point
from modelspec.submodels.likelihood import Glm
from modelspec.submodels.regression import regression_of


def independent_moments(stack: Stack, weights: Array, neutral: Array) -> int:
    """The number of linearly independent moments: the rank of their covariance, summed over two generic θ.

    One θ is not enough. Two moments that are nonzero in only one row are proportional at each θ, in a varying ratio.
    """
    spread, generic, own = np.zeros((stack.size,) * 2), generic_point(neutral), stack.arranged(weights[None])
    for point in (generic, 2 * neutral - generic):
        spread += stack(point[None]).covariance(own)[0]
        sizes = np.linalg.eigvalsh(spread)
        if (count := int((sizes > tolerances.DEPENDENT_MOMENT * sizes.max()).sum())) == len(spread):
            break
    return count


@dataclass(eq=False, kw_only=True)
class Equations(Estimator, Overidentified):
    """Its objective is the GMM distance -½ ‖R Ḡ‖², where `root` R (m, m) standardizes the moments."""

    stack: Stack
    root: Array

    def objective(self, weights: Array) -> MomentObjective:
        """The GMM distance."""
        return Quadratic(self.stack, weights, self.root)

    def distance(self, weights: Array) -> Quadratic:
        """-½ ‖R Ḡ‖², for a solver."""
        quick = 0 if self.traits.restrictions else tolerances.GAUSS_NEWTON_STEPS
        return Quadratic(self.stack, weights, self.root, quick)

    def inverse_jacobian(self, solution: Solution) -> Array:
        """Of the mean moments, by least squares, (P, m)."""
        live, jacobian = complement(solution.flat[0]), self.stack(solution.point).jacobian(self._own)[0]
        return np.asarray(-live @ np.linalg.pinv(self.root @ jacobian @ live) @ self.root)

    def shared_inverse(self, solution: Solution) -> Array | None:
        """None with more moments than parameters, where each resample weighs them in its own way."""
        return None if self.traits.restrictions else super().shared_inverse(solution)

    def refit(self, weights: Array, start: Array, inverse: Array | None = None) -> Refit:
        """With as many moments as parameters, only a root is a solution."""
        distance = self.distance(weights)
        solution = maximize_nearby(distance, distance.moments, start, inverse)
        solved = bool(self.traits.restrictions) | (solution.value > -tolerances.ROOT)
        return Refit(replace(solution, converged=solution.converged & solved))

    @property
    def _own(self) -> Array:
        return self.stack.arranged(self.design.weights[None])

    def _is_root(self, at: StackAt) -> bool:
        distance = np.sum((self.root @ at.mean(self._own)[0]) ** 2) / 2
        return not self.traits.restrictions and bool(distance <= tolerances.ROOT)

    def _root_of_metric(self, efficient: Array) -> Array:
        """The R for which the objective is -½ ‖R Ḡ‖² near a root, given the one that whitens the moments."""
        return self.root

    def linearize(self, point: Array) -> Linearization:
        """The information is JᵀS⁻¹J. At a root the multipliers are zero, so no second derivative counts."""
        at = self.stack(point[None])
        return self._linearized(at, at.jacobian(self._own)[0])

    def _linearized(self, at: StackAt, jacobian: Array) -> Linearization:
        efficient = inverse_root(self.root @ at.covariance(self._own)[0] @ self.root.T) @ self.root
        information = (efficient @ jacobian).T @ (efficient @ jacobian)
        if self._is_root(at):
            half = (root := self._root_of_metric(efficient)) @ jacobian
            return Linearization(-half.T @ half, at.by_row() @ (-root.T @ half), information)
        hessian, scores = self.objective(self.design.weights[None]).sensitivities(at)
        return Linearization(hessian, scores, information)

    def leverages(self, point: Array) -> Leverages:
        """At a root the multipliers are zero with any unit left out, so the stack's own leverages are enough."""
        at = self.stack(point[None])
        if self._is_root(at):
            return at.leverages(self._own, self.root)
        return self.objective(self.design.weights[None]).leverages(at)

    def residual_moments(self, point: Array) -> Array:
        """The whitened moments, projected on the complement of the Jacobian's columns: (n, restrictions)."""
        at = self.stack(point[None])
        whitened = whitening(at.covariance(self._own)[0], tolerances.VANISHING_MOMENT)
        unabsorbed = np.linalg.svd(whitened.T @ at.jacobian(self._own)[0])[0][:, -(self.traits.restrictions or 0) :]
        return np.asarray(at.by_row() @ (whitened @ unabsorbed))

    def structure(self) -> Array:
        """JᵀJ, for the Jacobian J of the mean moments at a generic θ."""
        jacobian = self.stack(generic_point(self.neutral)[None]).jacobian(self._own)[0]
        return np.asarray(jacobian.T @ jacobian)


def predictors(models: Sequence[Glm]) -> list[Linear]:
    """Each model's linear predictor on every row of its design, where θ holds their coefficients in turn."""
    found, start = [], 0
    for model in models:
        linear = model.columns.linear(start, model.design.table)
        offset = np.full(len(model.design.counts), model.centre) + (0.0 if linear.offset is None else linear.offset)
        found.append(replace(linear, offset=offset))
        start += model.columns.size
    return found


def equations(design: Design, models: Sequence[Glm], blocks: Sequence[Block], assumption: str) -> Equations:
    """The estimator that solves these blocks for the coefficients of the `predictors` of these models.

    The outcome's model comes first. The search starts from each model's own estimate.
    """
    if not models or (regression := regression_of(models[0])) is None:
        raise UsageError("The first model of a method's equations must be the outcome's, from complete_case().")
    layout = Layout.join([model.layout.head(model.columns.size) for model in models])
    neutral = np.concatenate([model.neutral[: model.columns.size] for model in models])
    start = np.concatenate([model.safe_start[: model.columns.size] for model in models])
    stack, rank = Stack(blocks, len(design.counts)), sum(int(model.columns.live.sum()) for model in models)
    spread = stack(start[None]).covariance(stack.arranged(design.weights[None]))[0]
    if not np.isfinite(spread).all():
        raise UsageError("The equations are not finite at their start. Check that no block reads a missing outcome.")
    # Each block has one scale, so that a column of zeros is not scaled up.
    scales = np.concatenate([np.full(span.stop - span.start, np.diag(spread)[span].max()) for span in stack.equations])
    scales = np.sqrt(np.where(scales > 0, scales, 1.0))
    root = inverse_root(spread / np.outer(scales, scales)) / scales
    count = int(np.linalg.matrix_rank(root @ spread @ root.T, 0.5))
    if count < rank:
        raise UsageError(f"There are {count} independent equations for {rank} coefficients.")
    traits = Traits(assumption, restrictions=count - rank, maxima="one", regression=regression)
    return Equations(design=design, layout=layout, neutral=neutral, start=start, traits=traits, stack=stack, root=root)
