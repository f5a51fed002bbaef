"""Reads a table file by its suffix."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boxwood.data.names import Names
from boxwood.errors import BoxwoodError, InputError
from boxwood.files.csv_reader import CsvDialect, read_csv
from boxwood.files.libsvm import read_libsvm
from boxwood.files.totals import check_for_totals
from boxwood.files.workbook import read_workbook
from boxwood.importers.placeholders import placeholder_fault
from boxwood.model.model import Model

LIBSVM_SUFFIXES = (".libsvm", ".svm", ".svmlight")


@dataclass(frozen=True)
class Reading:
    """What a file cannot say about itself."""

    label: str | None = None
    ignore: Sequence[str] = ()
    dialect: CsvDialect = CsvDialect()  # noqa: RUF009
    absent: str | None = None
    first_index: int | None = None
    sheet: str | None = None


def read_data(path: Path, model: Model, reading: Reading) -> tuple[Any, Any]:
    """The rows, and their labels: a column's name, an array, or None."""
    try:
        if fault := placeholder_fault(path):
            raise InputError(fault)
        rows, labels = _read(path, model, reading)
        if np.shape(rows)[:1] == (0,):
            raise InputError("it has no rows")
        return rows, labels
    except BoxwoodError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (EOFError, MemoryError, OverflowError, ValueError) as error:
        raise InputError(f"{path} is damaged, too large, or not what its suffix says: {error}") from error


def _read(path: Path, model: Model, reading: Reading) -> tuple[Any, Any]:
    suffix, label = path.suffix.lower(), reading.label
    if suffix in LIBSVM_SUFFIXES:
        return read_libsvm(path, model, reading.absent, reading.first_index)
    if suffix == ".npy":
        return np.load(path), None if label is None else _read_label_file(Path(label))
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{suffix} files are not read; save the sheet as .xlsx or CSV")
    if suffix in (".xlsx", ".xlsm"):
        frame = read_workbook(path, model, label, reading.ignore, reading.dialect, reading.sheet)
    elif suffix in (".parquet", ".pq"):
        reads_codes = any(column.passed_as == "codes" for column in model.columns)
        try:  # a `category` of integers must not pass for its codes
            frame = _with_the_models_gaps(
                (read_with_categories if reads_codes else pd.read_parquet)(path), model
            )
        except ImportError:
            raise InputError("reading Parquet needs pyarrow; install it with `pip install pyarrow`") from None
    else:
        frame = read_csv(path, model, label, reading.ignore, reading.dialect)
    if suffix not in (".parquet", ".pq"):
        check_for_totals(frame, model, path)
    if reading.ignore and model.columns[0].name is None:
        # A model without names takes every column as a feature, but the index is carried through.
        header = Names(list(frame.columns))
        frame = frame.set_index([header[header.index(name, "--ignore")] for name in reading.ignore])
    return frame, label


def read_with_categories(path: Path) -> pd.DataFrame:
    """A Parquet file with all its `category` dtypes, which pandas restores only for text."""
    if fault := placeholder_fault(path):
        raise InputError(f"{path}: {fault}")
    try:
        from pyarrow import parquet

        table = parquet.read_table(path)
        frame: pd.DataFrame = table.to_pandas()
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    described = (table.schema.pandas_metadata or {}).get("columns", ())
    names = {column["name"] for column in described if column["pandas_type"] == "categorical"}
    return frame.astype({name: "category" for name in frame.columns if str(name) in names})


def _with_the_models_gaps(frame: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Parquet has one kind of gap, but an encoder tells None from NaN."""
    header = Names(list(frame.columns))
    for place, column in enumerate(model.columns):
        is_by_position = column.name is None and len(header) == len(model.columns)
        found = place if is_by_position else header.find(column.name)
        if not column.none_is_a_value or found is None:
            continue
        values, gap = frame.iloc[:, found], column.gap_in_files
        if values.dtype.kind == "O" and (gap is None or values.dtype == object):
            frame.isetitem(found, values.astype(object).where(values.notna(), gap))
    return frame


def _read_label_file(path: Path) -> Any:
    if path.suffix.lower() != ".npy" or not path.exists():
        raise InputError("an array has no column names, so --label must be a .npy file of labels")
    if fault := placeholder_fault(path):
        raise InputError(f"the labels' file {path}: {fault}")
    return np.load(path)
