"""Frames and files to a pandas frame."""

import os
from collections.abc import Iterable

import pandas as pd

from modelspec.errors import DataError


def read_table(
    source: object,
    *,
    columns: Iterable[str] = (),
    missing: Iterable[str] = (),
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, str | os.PathLike):
        try:
            return pd.read_csv(
                source,
                sep=separator or ",",
                decimal=decimal or ".",
                encoding=encoding,
                keep_default_na=False,
                na_values=["", "NA", ".", *missing],
            )
        except (OSError, ValueError) as error:
            raise DataError(f"Cannot read {source}: {error}") from None
    return source.to_pandas()
