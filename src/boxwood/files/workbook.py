"""Reads the sheet of an .xlsx workbook that has the model's columns, as if it were a CSV file."""

import contextlib
import datetime
import zipfile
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
# What any workbook may have, and what it may have besides for each byte of its file.
_UNPACKED_BYTES, _UNPACKED_A_BYTE = 1 << 20, 50
_CELLS, _CELLS_A_BYTE = 2_000_000, 10


class _CellCount:
    """A sheet stores no empty cells, so a small file can span billions of them."""

    def __init__(self, path: Path) -> None:
        self._left = _CELLS + _CELLS_A_BYTE * path.stat().st_size

    def add(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise InputError(
                "it spans millions of empty cells; delete all that lies beyond the table, or save it as CSV"
            )

    def rows(self, sheet: Any) -> Iterator[Any]:
        for row in sheet.iter_rows():
            self.add(1 + len(row))
            yield row


def read_workbook(
    path: Path, model: Model, label: str | None, ignore: Sequence[str], dialect: CsvDialect, sheet: str | None
) -> pd.DataFrame:
    layouts: dict[str, Layout] = {}
    faults = []
    valueless: set[tuple[int, int]] = set()
    count = _CellCount(path)
    with _sheets(path, formulas=False) as sheets:
        if sheet is not None and sheet not in sheets:
            raise InputError(f"it has no sheet {sheet!r}; --sheet can be {listing(sheets)}")
        for name in sheets if sheet is None else [sheet]:
            try:
                lines = _records(count.rows(sheets[name]), set())
                layout = find_layout({"": lines}, model, label, ignore, dialect.header)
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
        records = list(_records(count.rows(sheets[name]), valueless))
    count.add(sum(max(0, width - len(cells)) for _, cells in records))
    records = [(line, cells + [""] * (width - len(cells))) for line, cells in records]
    meanings = column_meanings(layout.header, model, label, ignore)
    read = {place + 1 for place, column in enumerate(meanings) if column}
    _refuse_formulas(path, name, {at for at in valueless if at[0] >= layout.first_line and at[1] in read})
    return read_table(lambda: records, layout, meanings, dialect.decimal)


@contextlib.contextmanager
def _sheets(path: Path, *, formulas: bool) -> Iterator[dict[str, Any]]:
    import openpyxl

    with path.open("rb") as file, quietly():  # openpyxl warns about styles and the like, which it drops
        try:
            unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            if unpacked > _UNPACKED_BYTES + _UNPACKED_A_BYTE * path.stat().st_size:
                raise InputError(f"it unpacks to over {_UNPACKED_A_BYTE} times its size; save it as CSV")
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


def _records(rows: Iterator[Any], valueless: set[tuple[int, int]]) -> Iterator[Record]:
    """Adds to `valueless` the places of cells that are stored, but without a value."""
    from openpyxl.cell.read_only import EMPTY_CELL

    for line, row in enumerate(rows, 1):
        stored, cells = [cell for cell in row if cell is not EMPTY_CELL], [""] * len(row)
        for cell in stored:
            cells[cell.column - 1] = _text(cell.value)
            if cell.value is None and cell.data_type == "n":
                valueless.add((cell.row, cell.column))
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
