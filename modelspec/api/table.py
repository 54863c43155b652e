"""The public table for a paper."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from modelspec.errors import UsageError, require_choice, require_flag, require_names, require_path, require_whole
from modelspec.report.publication import Publication
from modelspec.report.render import render
from modelspec.results.bootstrap import BootstrapResults
from modelspec.results.comparison import MOST_DIGITS, ComparisonResults, ModelResult, TableOptions
from modelspec.results.provenance import Provenance
from modelspec.results.summary import summarize
from modelspec.results.uncertainty import Uncertainty

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Table:
    """What `Comparison.table` and `Fit.table` return: one table, which can be written in any format."""

    def __init__(self, comparison: ComparisonResults, options: TableOptions) -> None:
        self._publication = Publication(comparison, options)

    def _rendered(self, style: str) -> str:
        return render(self._publication.tables(style), style)

    def to_text(self) -> str:
        """For a terminal."""
        return self._rendered("text")

    def to_markdown(self) -> str:
        """A pipe table, with its caption and notes."""
        return self._rendered("markdown")

    def to_latex(self) -> str:
        r"""Ready for \input, and a floating table if it has a caption. It needs the booktabs package."""
        return self._rendered("latex")

    def to_html(self) -> str:
        """A fragment of a page."""
        return self._rendered("html")

    def to_docx(self, path: str | os.PathLike[str]) -> Path:
        """Write a Word document, and return its path."""
        from modelspec.report.word import to_docx  # python-docx is slow to import

        file = require_path(path, "path")
        if file.suffix.lower() != ".docx":
            raise UsageError(f"A Word document's name must end in .docx, and {file.name} does not.")
        try:
            file.write_bytes(to_docx(self._publication.tables("word")))
        except OSError as error:
            raise UsageError(f"Cannot write {file}: {error.strerror}. Close it if it is open in Word.") from None
        return file

    def to_frame(self) -> pd.DataFrame:
        """The numbers at full precision, with a row for each model and line of the table."""
        return self._publication.frame()

    def plot(self) -> Figure:
        """The table as a forest plot. Ratios are on a log axis."""
        from modelspec.report.plots.forest import of_publication  # matplotlib is slow to import

        return of_publication(self._publication)

    __repr__, _repr_html_ = to_text, to_html


def _texts(mapping: Any, name: str, example: str) -> dict[str, str]:
    if not isinstance(mapping, Mapping) or not all(isinstance(text, str) for pair in mapping.items() for text in pair):
        raise UsageError(f"{name} must map names to text, such as {example}.")
    return dict(mapping)


def table_options(
    base: TableOptions,
    exponentiate: bool | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    pvalues: bool | None = None,
    caption: str | None = None,
    terms: str | Sequence[str] | None = None,
    models: str | Sequence[str] | Mapping[str, str] | None = None,
    intervals: str | None = None,
) -> TableOptions:
    """`base` with the arguments that are given, checked."""
    if caption is not None and not isinstance(caption, str):
        raise UsageError(f"caption must be text, not {caption!r}.")
    require_choice(base.intervals if intervals is None else intervals, "intervals", ("wald", "bootstrap"))
    if models is not None and not isinstance(models, Mapping):
        models = {name: name for name in require_names(models, "models")}
    given: dict[str, Any] = {
        "exponentiate": None if exponentiate is None else require_flag(exponentiate, "exponentiate"),
        "labels": None if labels is None else base.labels | _texts(labels, "labels", '{"age": "Age, years"}'),
        "digits": None if digits is None else require_whole(digits, "digits", 0, MOST_DIGITS),
        "pvalues": None if pvalues is None else require_flag(pvalues, "pvalues"),
        "caption": caption,
        "terms": None if terms is None else tuple(require_names(terms, "terms")),
        "models": None if models is None else _texts(models, "models", '{"cc": "Complete cases"}'),
        "intervals": intervals,
    }
    return replace(base, **{key: value for key, value in given.items() if value is not None})


def table_of_result(result: ModelResult, bootstrap: BootstrapResults | None = None, **options: Any) -> Table:
    """One model with no name, with its bootstrap's intervals if it has one. `options` are those of `table_options`."""
    assert result.record is not None
    runs = {} if bootstrap is None else {result.name: bootstrap}
    chosen = table_options(TableOptions(intervals="bootstrap" if runs else "wald"), **options)
    alone = ComparisonResults(
        "", result.record.level, (result,), pd.DataFrame(), (), Provenance("", "", 0, {}, ""), runs
    )
    return Table(alone, chosen)


def table_of_fit(fit: Uncertainty, level: float, **options: Any) -> Table:
    """As `table_of_result`, from a fit."""
    return table_of_result(ModelResult("", fit.formula, summarize(fit, level)), **options)
