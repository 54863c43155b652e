"""The public model and `fit`."""

from collections.abc import Iterable

from modelspec.fitting import BoundModel
from modelspec.graphs.moments import Moments
from modelspec.graphs.registry import Extension
from modelspec.results.fit import Fit


class Model(BoundModel):
    """A formula that is parsed, checked and bound to data, but not yet fitted.

    `data` is a pandas or polars frame, or a path. `extensions` are your own families, links and penalties, and
    `moments` your own moment conditions.
    """

    def fit(self, vcov: str = "robust") -> Fit:
        """Fit it. `vcov` is "robust", the sandwich, or "model", which trusts the model and independent rows."""
        parameters = self.estimate(vcov)
        return Fit(self, parameters, parameters.frame())

    def __repr__(self) -> str:
        return f"Model({self.formula!r}, {int(self.design.counts.sum()):,} rows)"


def fit(
    formula: str,
    data: object,
    *,
    vcov: str = "robust",
    extensions: Iterable[Extension] = (),
    moments: Moments | None = None,
) -> Fit:
    """Fit a formula to a pandas or polars frame, or to a file. See `Model` and `Model.fit` for the options."""
    return Model(formula, data, extensions=extensions, moments=moments).fit(vcov)
