"""Frames and arrays that are already in memory. pandas is never imported here, only recognised."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenhand.core.errors import EvenhandError, quoted
from evenhand.data.header import checked_names, find_column

SOURCE = "The table"


def read_frame(
    data: Any, wanted: Sequence[str], every_column: bool, source: str = SOURCE
) -> pl.DataFrame | pl.LazyFrame:
    """Only the wanted columns are converted, unless `every_column` is set. A lazy frame stays lazy."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping) or _is_pandas(data, "DataFrame"):
        columns = list(data.items())
        kept = _kept([str(name) for name, _ in columns], wanted, every_column, source)
        return _from_columns({name: columns[index][1] for index, name in kept.items()})
    if not isinstance(data, pl.DataFrame | pl.LazyFrame):
        if not hasattr(data, "__arrow_c_stream__"):
            raise EvenhandError(
                f"Cannot read a {type(data).__name__}. "
                "Give a path, a pandas, polars or Arrow frame, or a dict of arrays."
            )
        data = pl.DataFrame(data)
    kept = _kept(data.collect_schema().names(), wanted, every_column, source)
    return data.select(pl.nth(index).alias(name) for index, name in kept.items())


def _kept(header: list[str], wanted: Sequence[str], every_column: bool, source: str) -> dict[int, str]:
    names = checked_names(header, wanted, source)
    positions = range(len(names)) if every_column else sorted({find_column(name, header, source) for name in wanted})
    return {index: names[index] for index in positions}


def _is_pandas(data: object, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(data, getattr(sys.modules["pandas"], kind))


def _from_columns(columns: Mapping[str, Any]) -> pl.DataFrame:
    indexed = [(name, values.index) for name, values in columns.items() if _is_pandas(values, "Series")]
    series = [_series(name, values) for name, values in columns.items()]
    for other in series[1:]:
        if len(other) != len(series[0]):
            raise EvenhandError(
                f"The columns differ in length: {quoted(series[0].name)} has {len(series[0]):,} rows "
                f"and {quoted(other.name)} has {len(other):,}."
            )
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise EvenhandError(
                f"{quoted(indexed[0][0])} and {quoted(name)} have different pandas indexes, so their rows may not "
                "belong together. Align them in one DataFrame."
            )
    return pl.DataFrame(series)


def _series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if _is_pandas(values, "Series") or _is_pandas(values, "Categorical"):
        return _from_pandas(name, values)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return pl.Series(values).alias(name)
    # NumPy would turn a NaN in a list of text into the word "nan".
    array = np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)
    if array.ndim != 1:
        raise EvenhandError(f"Column {quoted(name)} must hold one value per row, but has the shape {array.shape}.")
    if array.dtype.kind == "M" and np.datetime_data(array.dtype)[0] not in ("D", "ms", "us", "ns"):
        array = array.astype("datetime64[us]")  # polars takes no other unit.
    if array.dtype.kind in "biufUM":
        series = pl.Series(name, array)
    else:
        series = pl.Series(name, [_text(value) for value in array], dtype=pl.String)
    return series.scatter(np.flatnonzero(values.mask), None) if np.ma.is_masked(values) else series


def _from_pandas(name: str, values: Any) -> pl.Series:
    if values.dtype.kind in "biuf":
        if isinstance(values.dtype, np.dtype):
            return pl.Series(name, values.to_numpy())
        if values.dtype.kind == "f":
            return pl.Series(name, values.to_numpy(dtype=float, na_value=np.nan))
    try:
        codes, distinct = values.factorize()
    except TypeError:  # Cells such as lists cannot be hashed.
        return pl.Series(name, [_text(value) for value in values], dtype=pl.String)
    # The code of a missing value is -1, which counts from the end.
    texts = pl.Series(name, [*map(_text, distinct), None], dtype=pl.String)
    return texts.cast(pl.Enum(texts.drop_nulls().unique())).gather(codes)


def _text(value: Any) -> str | None:
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)) or _is_pandas_blank(value):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value).encode(errors="replace").decode()


def _is_pandas_blank(value: object) -> bool:
    return type(value).__name__ in ("NAType", "NaTType")
