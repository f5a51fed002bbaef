"""Reads a CSV file as people save it."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from boxwood.errors import InputError
from boxwood.files.cell_table import read_table
from boxwood.files.layout import Record, column_meanings, find_layout
from boxwood.model.model import Model

_SEPARATORS = ",;\t|"
# Given every code page to choose from, a detector takes a short Windows-1252 file for another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_NOT_TEXT = "it is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV (UTF-8) or .xlsx"


@dataclass(frozen=True)
class CsvDialect:
    """Each is worked out from the file if it is None."""

    decimal: str | None = None
    header: bool | None = None


def read_csv(
    path: Path, model: Model, label: str | None, ignore: Sequence[str], dialect: CsvDialect
) -> pd.DataFrame:
    import chardet

    content = path.read_bytes()
    encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    if encoding is None:
        raise InputError(_NOT_TEXT)

    def records(separator: str) -> Iterator[Record]:
        text = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        return ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))

    try:
        splits = {separator: records(separator) for separator in _SEPARATORS}
        layout = find_layout(splits, model, label, ignore, dialect.header)
        meanings = column_meanings(layout.header, model, label, ignore)
        return read_table(lambda: records(layout.separator), layout, meanings, dialect.decimal)
    except UnicodeError:
        raise InputError(_NOT_TEXT) from None
    except csv.Error as error:
        raise InputError(f"it is not valid CSV: {error}") from None
