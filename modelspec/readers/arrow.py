"""Arrow tables, polars frames and Parquet files as pandas frames. pyarrow is imported only when needed."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from modelspec.readers.values import level_order


def read_parquet(path: Path) -> pd.DataFrame:
    """A file, or a folder partitioned as in year=2020/part.parquet. An index with a name stays the index."""
    from pyarrow import dataset

    try:
        table = dataset.dataset(path, partitioning="hive").to_table()
    except NotImplementedError:
        if not find_spec("polars"):
            raise
        return from_polars(import_module("polars").read_parquet(path))  # only polars reads its 128-bit integers
    frame = from_arrow(table)
    return frame if any(name is not None for name in frame.index.names) else frame.reset_index(drop=True)


def from_polars(source: Any) -> pd.DataFrame:
    """Types that Arrow lacks, such as 128-bit integers, become Python's objects."""
    foreign = [name for name, dtype in source.schema.items() if "Int128" in str(dtype) or str(dtype) == "Object"]
    frame = from_arrow(source.drop(foreign).to_arrow())
    columns = {name: pd.Series(source[name].to_list(), dtype=object) for name in foreign}
    return frame.assign(**columns)[source.columns] if foreign else frame


def from_dictionary(series: pd.Series) -> pd.Series:
    """A pandas column that holds an Arrow dictionary, as categories."""
    import pyarrow as pa

    return from_arrow(pa.table({"values": pa.array(series)}))["values"].set_axis(series.index)


def from_arrow(table: Any) -> pd.DataFrame:
    """Categories keep an order that was declared. An unordered dictionary has that of its rows, so it is sorted."""
    import pyarrow as pa

    for at, field in enumerate(table.schema):
        if pa.types.is_temporal(field.type) or pa.types.is_nested(field.type):
            try:
                table.column(at).to_pandas()
            except ValueError, OverflowError, pa.ArrowException:  # such as a year past 9999, or nanoseconds
                text = table.column(at).cast(pa.string()) if pa.types.is_temporal(field.type) else pa.nulls(len(table))
                table = table.set_column(at, field.name, text)
    # By default, 64-bit integers become floats if one is missing.
    long_integers = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    frame: pd.DataFrame = table.to_pandas(types_mapper=long_integers.get)
    saved = (table.schema.pandas_metadata or {}).get("columns", ())
    chosen = {column["name"] for column in saved if column["pandas_type"] == "categorical"}
    for at, (name, dtype) in enumerate(frame.dtypes.items()):
        if isinstance(dtype, pd.CategoricalDtype):
            if not dtype.ordered and str(name) not in chosen:
                levels = sorted(dtype.categories, key=level_order)
                frame.isetitem(at, frame.iloc[:, at].cat.reorder_categories(levels).array)
        elif str(name) in chosen:  # Parquet stores only categories of text as such
            frame.isetitem(at, frame.iloc[:, at].astype("category").array)
    return frame
