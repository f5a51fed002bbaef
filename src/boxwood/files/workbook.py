"""Reads the sheet of an .xlsx workbook that has the model's columns, as if it were a CSV file."""

import contextlib
import datetime
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from boxwood.data.names import listing
from boxwood.errors import BoxwoodError, InputError
from boxwood.files.cell_table import read_table
from boxwood.files.csv_reader import CsvDialect
from boxwood.files.layout import Layout, Record, column_meanings, find_layout
from boxwood.files.numbers import StoredNumber
from boxwood.model.model import Model
from boxwood.quiet import quietly

_MOST_SHEETS_EXPLAINED = 3


def read_workbook(
    path: Path, model: Model, label: str | None, ignore: Sequence[str], dialect: CsvDialect, sheet: str | None
) -> pd.DataFrame:
    layouts: dict[str, Layout] = {}
    faults = []
    valueless: set[tuple[int, int]] = set()
    with _sheets(path, formulas=False) as sheets:
        if sheet is not None and sheet not in sheets:
            raise InputError(f"it has no sheet {sheet!r}; --sheet can be {listing(sheets)}")
        for name in sheets if sheet is None else [sheet]:
            try:
                layout = find_layout(
                    {"": _records(sheets[name], set())}, model, label, ignore, dialect.header
                )
                column_meanings(layout.header, model, label, ignore)
                layouts[name] = layout
            except InputError as fault:
                faults.append(f"sheet {name!r}: {fault}")
        if len(layouts) > 1:
            raise InputError(f"the sheets {listing(layouts)} all fit the model; choose one with --sheet")
        if not layouts:
            raise InputError(". ".join(faults[:_MOST_SHEETS_EXPLAINED]) or "it has no sheets")
        name, layout = layouts.popitem()
        # A sheet does not store the empty cells at the end of a row.
        width = len(layout.header)
        records = [
            (line, cells + [""] * (width - len(cells))) for line, cells in _records(sheets[name], valueless)
        ]
    meanings = column_meanings(layout.header, model, label, ignore)
    read = {place + 1 for place, column in enumerate(meanings) if column}
    _refuse_formulas(path, name, {at for at in valueless if at[0] >= layout.first_line and at[1] in read})
    return read_table(lambda: records, layout, meanings, dialect.decimal)


@contextlib.contextmanager
def _sheets(path: Path, *, formulas: bool) -> Iterator[dict[str, Any]]:
    import openpyxl

    with path.open("rb") as file, quietly():  # openpyxl warns about styles and the like, which it drops
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas, keep_links=False)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs state too small a size, which would cut rows off
            yield {sheet.title: sheet for sheet in book.worksheets}
        except BoxwoodError:
            raise
        except Exception as error:  # whatever the ZIP and XML readers raise, as late as the last row
            raise InputError(
                f"it is damaged, has a password or is not a workbook ({error}); save it again as .xlsx"
            ) from error


def _records(sheet: Any, valueless: set[tuple[int, int]]) -> Iterator[Record]:
    """Adds to `valueless` the places of cells that are stored, but without a value."""
    for line, row in enumerate(sheet.iter_rows(), 1):
        for cell in row:
            if cell.value is None and cell.data_type == "n" and hasattr(cell, "row"):
                valueless.add((cell.row, cell.column))
        cells = [_text(cell.value) for cell in row]
        if any(map(str.strip, cells)):
            yield line, cells


def _text(value: Any) -> str:
    if isinstance(value, float):
        return StoredNumber(repr(value).removesuffix(".0"))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _refuse_formulas(path: Path, name: str, places: set[tuple[int, int]]) -> None:
    """A formula that a program wrote, and no spreadsheet has worked out, would pass for a gap."""
    if not places:
        return
    with _sheets(path, formulas=True) as sheets:
        for cell in (cell for row in sheets[name].iter_rows() for cell in row):
            if cell.data_type == "f" and (cell.row, cell.column) in places:
                raise InputError(
                    f"the formula in {cell.coordinate} has no value yet; open the workbook and save it again"
                )
