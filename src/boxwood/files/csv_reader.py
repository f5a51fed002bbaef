"""Reads a CSV file as people save it."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from boxwood.errors import InputError
from boxwood.files.cell_table import read_table
from boxwood.files.csv_cells import is_value
from boxwood.files.layout import Record, column_meanings, find_layout
from boxwood.model.columns import Column
from boxwood.model.model import Model

_SEPARATORS = ",;\t|"
# Given every code page to choose from, a detector takes a short Windows-1252 file for another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_END = "\ufdd0"  # Unicode keeps it out of texts.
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

    def records(separator: str, *, skips_spaces: bool = True) -> Iterator[Record]:
        text = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
        return _records(text, separator, skips_spaces)

    try:
        splits = {separator: records(separator) for separator in _SEPARATORS}
        layout = find_layout(splits, model, label, ignore, dialect.header)
        meanings = column_meanings(layout.header, model, label, ignore)
        _refuse_padded_cells(records(layout.separator, skips_spaces=False), layout.header, meanings)
        return read_table(lambda: records(layout.separator), layout, meanings, dialect.decimal)
    except UnicodeError:
        raise InputError(_NOT_TEXT) from None
    except csv.Error as error:
        raise InputError(f"it is not valid CSV: {error}") from None


def _records(lines: Iterable[str], separator: str, skips_spaces: bool) -> Iterator[Record]:
    """Yield those that are not empty. An unclosed quote would take the rest of the file as text."""
    reader = csv.reader(itertools.chain(lines, [_END]), delimiter=separator, skipinitialspace=skips_spaces)
    start = 1
    for cells in reader:
        if cells and cells[-1].endswith(_END):
            if cells != [_END]:
                raise csv.Error(f"a quote on line {start} is never closed")
        elif any(map(str.strip, cells)):
            yield reader.line_num, cells
        start = reader.line_num + 1


def _refuse_padded_cells(records: Iterator[Record], header: list[str], meanings: list[Column | None]) -> None:
    """A step that is not mirrored does not say whether it was fitted on " a" or on "a"."""
    held = [i for i, column in enumerate(meanings) if column and column.is_opaque]
    for line, cells in records if held else ():
        for place in (place for place in held if place < len(cells)):
            if (
                cells[place].startswith(" ")
                and cells[place].strip() not in header
                and not is_value(cells[place])
            ):
                raise InputError(
                    f"line {line}, column {header[place]!r}: the space that {cells[place]!r} starts with "
                    "may be part of the text; use a Parquet file"
                )
