"""The public model and `fit`."""

from collections.abc import Iterable

from modelspec.api.fit import Fit
from modelspec.api.pooled import PooledFit
from modelspec.errors import require_list
from modelspec.fitting import BoundModel
from modelspec.graphs.moments import Moments
from modelspec.graphs.registry import Extension


def listed_extensions(extensions: Iterable[Extension] | None) -> list[Extension]:
    """The argument `extensions`, which may be one extension, several or None."""
    return [] if extensions is None else require_list(extensions, "extensions")


class Model(BoundModel):
    """A formula that is parsed, checked and bound to data, but not yet fitted.

    `data` is a pandas or polars frame, or a path. Data that were imputed elsewhere are a list of those, or one long
    table whose column `imputation` numbers them. `extensions` are your own families, links, penalties and methods,
    and `moments` your own moment conditions.
    """

    def __init__(
        self,
        formula: str,
        data: object,
        *,
        extensions: Iterable[Extension] | None = (),
        moments: Moments | None = None,
        imputation: str | None = None,
    ) -> None:
        listed = listed_extensions(extensions)
        super().__init__(formula, data, extensions=listed, moments=moments, imputation=imputation)

    def fit(self, vcov: str | None = None) -> Fit:
        """Fit it. `vcov` is "robust", "jackknife", "replicates" or "model". Method and design set the default."""
        return Fit(self, *self.estimate(vcov)) if self.completed is None else PooledFit(self, vcov)

    def __repr__(self) -> str:
        return f"Model({self.formula!r}, {int(self.design.counts.sum()):,} rows)"


def fit(
    formula: str,
    data: object,
    *,
    vcov: str | None = None,
    extensions: Iterable[Extension] | None = (),
    moments: Moments | None = None,
    imputation: str | None = None,
) -> Fit:
    """Fit a formula to a pandas or polars frame, or to a file. See `Model` and `Model.fit` for the options."""
    return Model(formula, data, extensions=extensions, moments=moments, imputation=imputation).fit(vcov)
