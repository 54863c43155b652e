"""Compare candidate shadows on one regression."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from modelspec import thresholds
from modelspec.api.common_rows import bind_all, columns_named, vocabulary_with
from modelspec.api.model import listed_extensions
from modelspec.backends.runtime.busy import busy
from modelspec.design import read_table
from modelspec.errors import DataError, FitError, UsageError, require_list, warn
from modelspec.grammar.printer import show_name
from modelspec.graphs.registry import Extension
from modelspec.inference.distributions import check_level
from modelspec.inference.effects.scales import mean_measure
from modelspec.inference.effects.shadows import Candidate, disagreement
from modelspec.inference.search import infer
from modelspec.report.shadows import describe_shadows
from modelspec.spec import parse

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CANDIDATES = 50
_COLUMNS = [
    "partial_r2", "estimate", "se", "lower", "upper", "shift", "fragile", "contradicts", "pvalue", "status", "reason",
]  # fmt: skip


class Shadows(pd.DataFrame):
    """What `shadows` returns: a frame by candidate, which prints with its notes. Any part of it is a plain frame."""

    def plot(self) -> Figure:  # type: ignore[override]
        """The nonrespondents' mean under each candidate, beside the respondents'."""
        from modelspec.report.plots.shadows import plot_shadows  # matplotlib is slow to import

        return plot_shadows(self)

    def __repr__(self) -> str:
        return describe_shadows(self) if list(self.columns) == _COLUMNS else super().__repr__()

    def _repr_html_(self) -> str:
        return describe_shadows(self, "html") if list(self.columns) == _COLUMNS else self.to_html()


def formulas_for(formula: str, candidates: Any, extensions: Iterable[Extension] = ()) -> Mapping[str, str]:
    """The formula with each candidate as its shadow. All have one method, so that only the shadows differ."""
    names = require_list(candidates, "candidates", MAX_CANDIDATES)
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise UsageError(f"candidates must be the names of one or more different columns, not {candidates!r}.")
    if not isinstance(formula, str):
        raise UsageError(f"formula must be text, not {formula!r}.")
    known, formulas = vocabulary_with(extensions), {}
    for name in names:
        text = f"{formula}\n| shadow({show_name(name)})"
        spec = parse(text, known)
        if spec.imputes or spec.penalty or spec.nuisance:
            raise UsageError(
                "Shadows are compared on one regression, with no incomplete(impute), penalty() or nuisance()."
            )
        formulas[name] = text if spec.method else f"{text} | method(ipw)"
    return formulas


def shadows(
    formula: str,
    data: object,
    *,
    candidates: Iterable[str],
    level: float = 0.95,
    extensions: Iterable[Extension] | None = (),
) -> Shadows:
    """Fit a formula that has no shadow() with each of the `candidates` as its shadow, all on the same rows.

    `partial_r2` is a candidate's strength among the respondents. `estimate`, `se`, `lower` and `upper` are the mean
    outcome that it implies for the nonrespondents. `shift` is how far that moves if the candidate itself changes the
    log odds of responding by 0.1 a standard deviation, and it is `fragile` if that is over 0.1 SD of the outcome.
    `contradicts` names the candidates whose means differ from its own by more than chance, and `pvalue` is the
    smallest of those tests'. A candidate with no fit has the `status` "failed".
    """
    check_level(level)
    extensions = listed_extensions(extensions)
    formulas = formulas_for(formula, candidates, extensions)
    columns, labels = columns_named(formulas.values(), extensions)
    bound = bind_all(formulas, read_table(data, columns=columns, labels=labels), extensions)
    for name, error in bound.errors.items():
        raise DataError(f"With the shadow {name}: {error}")
    for message in dict.fromkeys([*bound.notes, *(each for found in bound.warnings.values() for each in found)]):
        warn(message)
    fitted, rows = dict[str, Candidate](), dict[str, dict[str, object]]()
    for name, model in bound.models.items():
        try:
            with busy(f"Fitting with {name}"):
                candidate = Candidate(infer(model.solutions, None))
                rows[name], fitted[name] = candidate.row(level), candidate
        except FitError as error:
            rows[name] = {"fragile": True, "status": "failed", "reason": str(error)}
    if not fitted:
        raise FitError(f"No candidate has a fit. {rows[name]['reason']}")
    pvalues = disagreement(fitted).reindex(list(rows))
    table = pd.DataFrame.from_dict(rows, orient="index").reindex(list(rows))
    table["contradicts"] = [
        ", ".join(each.index[each < thresholds.DISAGREEMENT_LEVEL]) for _, each in pvalues.iterrows()
    ]
    result = Shadows(table.assign(pvalue=pvalues.min(axis=1))[_COLUMNS].rename_axis("candidate"))
    respondents = next(iter(fitted.values())).respondents
    result.attrs = {"measure": mean_measure(model.design), "respondents": respondents, "level": level}
    return result
