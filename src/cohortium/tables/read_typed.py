"""Sources whose columns have types: frames, Parquet, SAS, Stata and SPSS."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cohortium.errors import DataError
from cohortium.study.columns import Column
from cohortium.tables.read_layout import RawTable, positions

STATISTICAL_READERS = {".sas7bdat": "read_sas7bdat", ".xpt": "read_xport", ".dta": "read_dta", ".sav": "read_sav"}


def read_frame(source: Any, wanted: Sequence[Column], name: str) -> RawTable:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame):
        return _read_pandas(source, wanted, name)
    if isinstance(source, dict) or hasattr(source, "column_names"):  # columns by name, or an Arrow table
        source = pl.DataFrame(source)
    if not isinstance(source, pl.DataFrame | pl.LazyFrame):
        raise DataError(f"{name} must be a path or a pandas or polars frame, not {type(source).__name__}.")
    header = source.collect_schema().names()
    found = positions(header, wanted, name)
    frame = source.select(pl.nth(index).alias(each) for each, index in found.items())
    return RawTable(name, frame.collect() if isinstance(frame, pl.LazyFrame) else frame, header)


def read_parquet(path: Path, wanted: Sequence[Column]) -> RawTable:
    try:
        return read_frame(pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False), wanted, str(path))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _damaged(path, error) from None


def read_statistical(path: Path, wanted: Sequence[Column]) -> RawTable:
    import pyreadstat

    read = getattr(pyreadstat, STATISTICAL_READERS[path.suffix.lower()])
    try:
        header = read(path.absolute(), metadataonly=True, output_format="dict")[1].column_names
        found = {each: header[index] for each, index in positions(header, wanted, str(path)).items()}
        frame, about = read(path.absolute(), usecols=list(found.values()) or header[:1], output_format="polars")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise _damaged(path, error) from None
    labels = {
        each: about.variable_value_labels[own] for each, own in found.items() if own in about.variable_value_labels
    }
    frame = pl.DataFrame([frame[own].alias(each) for each, own in found.items()])
    return RawTable(str(path), frame, header, value_labels=labels)


def _damaged(path: Path, error: BaseException) -> DataError:
    cause = str(error).partition("\n")[0][:200]
    return DataError(f"{path} is damaged, or not what its name says ({cause}). Export the table again.")


def _read_pandas(frame: Any, wanted: Sequence[Column], name: str) -> RawTable:
    index_names = [level for level in frame.index.names if level is not None and level not in frame.columns]
    header = [str(column) for column in (*frame.columns, *index_names)]
    width = frame.shape[1]
    columns = [
        _from_pandas(frame.iloc[:, at] if at < width else frame.index.get_level_values(index_names[at - width])).alias(
            each
        )
        for each, at in positions(header, wanted, name).items()
    ]
    return RawTable(name, pl.DataFrame(columns), header)


def _from_pandas(column: Any) -> pl.Series:
    """Needs no pyarrow, and takes a column of mixed objects, which polars' own conversion refuses."""
    dtype = column.dtype
    if dtype.kind == "f":
        return pl.Series(np.asarray(column, dtype=float))
    if dtype.kind in "biu":
        plain = dtype if isinstance(dtype, np.dtype) else getattr(dtype, "numpy_dtype", np.dtype(float))
        if not column.hasnans:
            return pl.Series(column.to_numpy(plain))
        return pl.Series(column.to_numpy(plain, na_value=plain.type(0))).scatter(np.flatnonzero(column.isna()), None)
    if dtype.kind in "mM":
        return pl.Series(column.to_numpy(f"{dtype.kind}8[us]"))
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(column)
    try:
        codes, distinct = column.factorize()
    except TypeError:  # cells such as lists
        codes, distinct = column.astype(str).factorize()
    texts = [f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value) for value in distinct]
    return pl.Series([*texts, None], dtype=pl.String).gather(codes)
