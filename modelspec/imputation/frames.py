"""Data that were imputed elsewhere: a list of frames, or one long table with the number of each row's imputation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from modelspec.design import Design, Subset, gather, label_columns, read_table, resolve
from modelspec.design.columns import Mask
from modelspec.errors import DataError, ModelspecError, UsageError, collected_warnings
from modelspec.grammar.mistakes import suggest
from modelspec.imputation.completed import Completed
from modelspec.readers.header import header_of
from modelspec.spec import Spec, Vocabulary

MAX_FRAMES = 1_000
_IMPUTATION, _ROW = ".imp", ".id"  # as mice names them


def _require_count(count: int, what: str) -> None:
    if not 2 <= count <= MAX_FRAMES:
        raise DataError(f"Pooling needs from 2 to {MAX_FRAMES:,} completed data sets, and {what} holds {count:,}.")


def as_long(frames: Sequence[object]) -> tuple[pd.DataFrame, str]:
    """A list of completed data sets as one table, and the name of the column that numbers them."""
    _require_count(len(frames), "the list")
    numbered = [read_table(frame).assign(**{_IMPUTATION: number}) for number, frame in enumerate(frames, 1)]
    return pd.concat(numbered), _IMPUTATION


def split(long: pd.DataFrame, name: str) -> list[pd.DataFrame]:
    """The completed data sets of a long table. Number 0 is the data before imputing, and is left out."""
    header = header_of(long, [name])
    if name not in header:
        raise DataError(
            f"The data has no column `{name}` to number the imputations. {suggest(name, header, 'columns')}"
        )
    name = long.columns[header.index(name)]
    if long[name].isna().any():
        raise DataError(f"`{name}` is missing in some rows. Give every row the number of its imputation.")
    imputed = long[pd.to_numeric(long[name].astype(object), errors="coerce").ne(0).to_numpy()]
    _require_count(imputed[name].nunique(), f"`{name}`")
    frames = [rows.drop(columns=name) for _, rows in imputed.groupby(name, observed=True)]
    if _ROW in long:
        return [frame.set_index(_ROW).sort_index(kind="stable") for frame in frames]
    labelled = all(frame.index.equals(frames[0].index) for frame in frames)
    return frames if labelled else [frame.reset_index(drop=True) for frame in frames]


def completed_frames(data: object, imputation: str | None, spec: Spec) -> list[pd.DataFrame] | None:
    """The completed data sets, if `data` is a list of them or `imputation` names their column."""
    options = {"columns": sorted(spec.columns | spec.removed), "labels": label_columns(spec)}
    if isinstance(data, list | tuple) and not any(isinstance(each, dict | list | tuple) for each in data):
        if imputation is not None:
            raise UsageError("imputation= names a column of one long table. A list of frames needs none.")
        _require_count(len(data), "the list")
        return [read_table(each, **options).copy(deep=False) for each in data]  # type: ignore[arg-type]
    if imputation is None:
        return None
    if not isinstance(imputation, str):
        raise UsageError(f'imputation must be the name of a column, such as ".imp", not {imputation!r}.')
    return split(read_table(data, **options), imputation)  # type: ignore[arg-type]


def refuse_stacked(design: Design) -> None:
    """Fitted as one sample, mice's long table would give standard errors that are far too small."""
    frame = design.source.frame
    named = frame is not None and _IMPUTATION in frame and _IMPUTATION not in design.spec.columns
    if frame is not None and named and frame[_IMPUTATION].nunique() > 1:
        raise DataError(
            f"The column `{_IMPUTATION}` shows that the data hold several imputations of the same rows. Pass "
            f'imputation="{_IMPUTATION}" to pool them, or remove the column if it means something else.'
        )


def _lacking(design: Design) -> frozenset[str]:
    """The columns that have missing values."""
    return frozenset(design.dropped).union(() if design.observed.all() else design.spec.outcome_columns)


class Frames(Completed):
    """Completed frames. `chosen` are the rows to fit in each, or None for all."""

    def __init__(self, spec: Spec, frames: list[pd.DataFrame], chosen: Mask | None, vocabulary: Vocabulary) -> None:
        if spec.imputes:
            raise UsageError("These data are imputed already. Remove incomplete(impute), or give the original data.")
        if len(sizes := sorted({len(frame) for frame in frames})) > 1:
            raise DataError(
                f"The completed data sets have from {sizes[0]:,} to {sizes[-1]:,} rows. Each must hold the same rows."
            )
        self._frames, self._chosen, self._vocabulary, self.count = frames, chosen, vocabulary, len(frames)
        self.first = resolve(self._gathered(spec, 0), vocabulary)

    def _gathered(self, spec: Spec, index: int) -> Design:
        frame = self._frames[index]
        return gather(spec, frame if self._chosen is None else Subset(frame, self._chosen), self._vocabulary)

    def design(self, index: int) -> Design:
        """That of one frame, with the first's encoding."""
        first = self.first
        try:
            with collected_warnings():  # the first frame has raised them
                design = self._gathered(first.spec, index)
                design = replace(design, source=replace(design.source, kept=first.source.kept))
                design = resolve(replace(design, _bases=first._bases, _encoders=first._encoders), self._vocabulary)
        except ModelspecError as error:
            raise type(error)(f"In completed data set {index + 1}: {error}") from None
        if first.spec.subset is None and (unlike := _lacking(first) ^ _lacking(design)):
            raise DataError(
                f"`{min(unlike)}` has missing values in only one of the completed data sets 1 and {index + 1}. Leave "
                "out the data as they were before imputing, or give them the number 0 in a long table."
            )
        categorized = {factor.categorized for terms in first.spec.term_lists for factor in terms.factors}
        for name in sorted(first.spec.variables & first.table.keys()):
            ours, theirs = first.table[name], design.table[name]
            numbered = name in categorized and not np.array_equal(ours.distinct(), theirs.distinct())
            if numbered or ours.levels != theirs.levels:
                raise DataError(
                    f"`{name}` has other levels in completed data set {index + 1} than in the first, so their "
                    "coefficients cannot be pooled. Code it alike in all, or merge its rare levels."
                )
        return design

    def frame(self, index: int) -> pd.DataFrame:
        """A copy of what was given."""
        return self._frames[index].copy()
