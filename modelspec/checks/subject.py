"""The fit that is being checked, and a subsample of its rows that keeps every check fast."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.checks.discretized import Discretized
from modelspec.checks.significance import restrictions_pvalue
from modelspec.checks.verdicts import Finding
from modelspec.design import Design
from modelspec.design.sampling import Sampling
from modelspec.errors import FitError, ModelspecError
from modelspec.estimation.records import Weighting
from modelspec.graphs.registry import Registry
from modelspec.inference.estimate import Estimate
from modelspec.spec import Spec
from modelspec.submodels.likelihood import Glm
from modelspec.submodels.regression import complete_case

MOST_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class CheckedFit:
    """An estimate, with what several checks need of it."""

    estimate: Estimate
    registry: Registry

    @property
    def spec(self) -> Spec:
        """The model."""
        return self.estimate.estimator.design.spec

    @property
    def outcome(self) -> str:
        """The outcome, for messages."""
        return " and ".join(response.label for response in self.spec.responses)

    @property
    def shadows(self) -> str:
        """The shadows, for messages."""
        return " and ".join(self.spec.shadows)

    @property
    def support(self) -> str | None:
        """The values that the outcome's family takes; None under custom moments."""
        family = self.spec.outcome.family
        return None if family is None else self.registry.families[family].support

    @property
    def plain_family(self) -> bool:
        """Whether each outcome is one number whose distribution is defined at any predictor, as a grid needs."""
        model = self.spec.outcome
        bounded = (self.support, model.link) == ("binary", "log")
        return self.support not in (None, "ordinal") and model.trials is None and not bounded

    @property
    def tilts_on_outcome(self) -> bool:
        """Whether the fit weights by a chance of responding that depends on the outcome."""
        return self.weighting is not None and not self.spec.ignorable

    @cached_property
    def weighting(self) -> Weighting | None:
        """The weights that the method gives to observed rows, if any."""
        return self.estimate.weighting

    @cached_property
    def restrictions_pvalue(self) -> float | None:
        """The p-value of its overidentifying restrictions, or None if it has none."""
        return restrictions_pvalue(self.estimate.estimator, self.estimate.point, self.estimate.sampling)

    @cached_property
    def _sample(self) -> tuple[Design, Array]:
        design = self.estimate.estimator.design
        if len(design.counts) <= MOST_ROWS:
            return design, np.arange(len(design.counts))
        # Thinning units is a second stage of sampling within clusters, which their variance already counts.
        kept = np.random.default_rng(0).binomial(design.counts.astype(int), MOST_ROWS / design.counts.sum())
        return design.reweighted(kept / design.counts), np.flatnonzero(kept)

    @property
    def design(self) -> Design:
        """The subsample, of about `MOST_ROWS` rows at most."""
        return self._sample[0]

    @property
    def rows(self) -> Array:
        """Where its rows are in the whole design."""
        return self._sample[1]

    @cached_property
    def weights(self) -> Array:
        """The subsample's row weights (n,), which sum to 1."""
        return self.design.weights

    @cached_property
    def sampling(self) -> Sampling:
        """Its sampling design."""
        return self.design.sampling

    @cached_property
    def regression(self) -> Glm:
        """The regression on its complete cases. Its θ is the scale on which the checks see every method."""
        if not self.design.observed.any():
            raise FitError("Too few outcomes are observed.")
        return complete_case(self.design, self.registry)

    def on_scale(self, estimate: Estimate, point: Array, size: int) -> tuple[Array, Array]:
        """The first `size` of the regression's θ at another estimator's point, and their derivative in that point."""
        mine, theirs = self.regression.layout, estimate.estimator.layout
        inverse = mine.inverse()[:size, :size]
        along = inverse @ theirs.basis[:size]
        return along @ point + inverse @ (theirs.shift[:size] - mine.shift[:size]), along

    @cached_property
    def distribution(self) -> Discretized:
        """The outcome's distribution in each row of the subsample, as a likelihood method has fitted it."""
        point, _ = self.on_scale(self.estimate, self.estimate.point, self.regression.layout.size)
        return Discretized.of(self.regression, point, self.design.table)

    def attempt(self, check: Callable[[CheckedFit], Finding | None]) -> Finding | None:
        """What a check finds, or why it could not run."""
        try:
            with np.errstate(all="ignore"):
                return check(self)
        except ModelspecError as error:
            return Finding("not run", str(error))
        except Exception as error:  # noqa: BLE001 - a diagnostic must not cost the user the summary of a finished fit
            return Finding("not run", f"It failed at this estimate, with {type(error).__name__}: {error}.")

    def require_missing(self) -> None:
        """Refuse a check that compares the observed rows with the others, where there are none."""
        if self.design.observed.all():
            raise FitError("No outcome is missing.")
