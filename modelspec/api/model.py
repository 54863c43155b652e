"""The public model and `fit`."""

from collections.abc import Iterable

from modelspec.api.fit import Fit
from modelspec.errors import require_list
from modelspec.fitting import BoundModel
from modelspec.graphs.moments import Moments
from modelspec.graphs.registry import Extension


def listed_extensions(extensions: Iterable[Extension] | None) -> list[Extension]:
    """The argument `extensions`, which may be one extension, several or None."""
    return [] if extensions is None else require_list(extensions, "extensions")


class Model(BoundModel):
    """A formula that is parsed, checked and bound to data, but not yet fitted.

    `data` is a pandas or polars frame, or a path. `extensions` are your own families, links and penalties, and
    `moments` your own moment conditions.
    """

    def __init__(
        self, formula: str, data: object, *, extensions: Iterable[Extension] | None = (), moments: Moments | None = None
    ) -> None:
        super().__init__(formula, data, extensions=listed_extensions(extensions), moments=moments)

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
    extensions: Iterable[Extension] | None = (),
    moments: Moments | None = None,
) -> Fit:
    """Fit a formula to a pandas or polars frame, or to a file. See `Model` and `Model.fit` for the options."""
    return Model(formula, data, extensions=extensions, moments=moments).fit(vcov)
