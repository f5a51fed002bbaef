"""Reads a CSV file as people save it. The model's columns say where the table starts and how it is split."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from boxwood.errors import InputError
from boxwood.files.csv_cells import Cells, decimal_mark, is_value, parse_column, unescape
from boxwood.model.columns import Column, loose_name
from boxwood.model.model import Model
from boxwood.query.names import Names, listing

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_CELLS_AT_A_TIME = 1_000_000

Record = tuple[int, list[str]]
"""A line's number, from 1, and its cells."""


@dataclass(frozen=True)
class CsvDialect:
    """Each is worked out from the file if it is None."""

    decimal: str | None = None
    header: bool | None = None


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    first_line: int
    """Of the data."""


def read_csv(
    path: Path, model: Model, label: str | None, ignore: Sequence[str], dialect: CsvDialect
) -> pd.DataFrame:
    try:
        named = [name for name in (label, *ignore) if name is not None]
        layout = _find_layout(path, model, named, dialect.header)
        meanings = _meanings(layout.header, model, label, ignore)
        numeric = [i for i, column in enumerate(meanings) if column and column.categories is None]
        cells = ((line, row[i]) for line, row in _body(path, layout) for i in numeric)
        decimal = dialect.decimal or decimal_mark(cells, layout.separator)
        if decimal not in (".", ","):
            raise InputError("--decimal must be '.' or ','")
        body, size = _body(path, layout), 1 + _CELLS_AT_A_TIME // len(layout.header)
        parts = [_parse(list(itertools.islice(body, size)), layout.header, meanings, decimal)]
        while records := list(itertools.islice(body, size)):
            parts.append(_parse(records, layout.header, meanings, decimal))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as CSV (UTF-8)") from None
    except csv.Error as error:
        raise InputError(f"it is not valid CSV: {error}") from None
    return pd.concat(parts, ignore_index=True)


def _records(path: Path, separator: str) -> Iterator[Record]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        for cells in reader:
            if any(map(str.strip, cells)):
                yield reader.line_num, cells


def _body(path: Path, layout: _Layout) -> Iterator[Record]:
    width = len(layout.header)
    for line, cells in _records(path, layout.separator):
        if line >= layout.first_line:
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise InputError(f"line {line} has {len(cells)} cells, but the header has {width}")
            yield line, cells


def _find_layout(path: Path, model: Model, named: list[str], has_header: bool | None) -> _Layout:
    starts = {
        separator: [
            (line, _trimmed(cells))
            for line, cells in itertools.islice(_records(path, separator), _HEADER_WITHIN_LINES)
        ]
        for separator in _SEPARATORS
    }
    if not starts[","]:
        raise InputError("it is empty")
    names = [column.name for column in model.columns]
    if names[0] is not None and has_header is not False:
        required = [column.name for column in model.columns if not column.ignored]
        return _layout_by_names(starts, [*required, *named])  # type: ignore[list-item]
    if named and has_header is not False:
        return _layout_by_names(starts, named)
    return _layout_by_width(starts, model, has_header)


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that a spreadsheet adds on the right."""
    return [cell.strip() for cell in cells[: max(i for i, cell in enumerate(cells) if cell.strip()) + 1]]


def _layout_by_names(starts: dict[str, list[Record]], wanted: list[str]) -> _Layout:
    def absent(cells: list[str]) -> list[str]:
        present = {loose_name(unescape(cell)) for cell in cells}
        return [name for name in wanted if loose_name(name) not in present]

    lines = [(separator, line, cells) for separator, records in starts.items() for line, cells in records]
    separator, line, cells = min(lines, key=lambda found: (len(absent(found[2])), -len(found[2]), found[1]))
    if lacking := absent(cells):
        if len(lacking) == len(wanted):
            raise InputError(
                f"found no header that names {listing(lacking)}; if it has none, pass --no-header"
            )
        raise InputError(f"the header on line {line} lacks {listing(lacking)}; it has {listing(cells)}")
    return _Layout(separator, [unescape(cell) or f"Unnamed: {i}" for i, cell in enumerate(cells)], line + 1)


def _layout_by_width(starts: dict[str, list[Record]], model: Model, has_header: bool | None) -> _Layout:
    """For a model without names. The table starts at the first line that is not a title."""
    width = len(model.columns)
    separator = max(
        starts, key=lambda s: (sum(len(cells) == width for _, cells in starts[s]), len(starts[s][-1][1]))
    )
    rest = list(
        itertools.dropwhile(
            lambda record: len(record[1]) < width and not is_value(record[1][0]), starts[separator]
        )
    )
    if not rest or len(rest[0][1]) > width:
        raise InputError(
            f"the model has {width} features, "
            f"but the rows have {len((rest or starts[separator])[0][1])} cells; "
            "name other columns with --label or --ignore"
        )
    line, cells = rest[0]
    if has_header is None:
        values = [
            is_value(cell)
            for cell, column in zip(cells, model.columns, strict=False)
            if column.categories is None
        ]
        if cells == [str(i) for i in range(width)] or any(values) == (not all(values)):
            raise InputError(
                f"line {line} could be the header or the first row; pass --header or --no-header"
            )
        has_header = not any(values)
    header = cells if has_header else [column.name or str(i) for i, column in enumerate(model.columns)]
    return _Layout(separator, header, line + has_header)


def _meanings(
    header: list[str], model: Model, label: str | None, ignore: Sequence[str]
) -> list[Column | None]:
    """What each of the file's columns holds. None is text to carry through."""
    names = Names(header)
    meanings: list[Column | None] = [None] * len(header)
    others = {names.index(name, "--ignore") for name in ignore}
    if label is not None:
        others.add(place := names.index(label, "--label"))
        if model.classes is not None:
            meanings[place] = Column(categories=tuple(model.classes.tolist()))
    if model.columns[0].name is not None:
        for column in model.columns:
            if not column.ignored and (found := names.find(column.name)) is not None:
                meanings[found] = column
        return meanings
    places = [place for place in range(len(header)) if place not in others]
    columns = model.widened(len(places)).columns
    if len(places) != len(columns):
        raise InputError(
            f"the model has {len(columns)} features and no names for them, but the file has {len(places)}: "
            f"{listing(header[place] for place in places)}; name other columns with --label or --ignore"
        )
    for place, column in zip(places, columns, strict=True):
        meanings[place] = None if column.ignored else column
    return meanings


def _parse(
    records: list[Record], header: list[str], meanings: list[Column | None], decimal: str
) -> pd.DataFrame:
    lines = [line for line, _ in records]
    texts = zip(*(cells for _, cells in records), strict=False) if records else itertools.repeat(())
    parsed = {
        place: parse_column(Cells(name, lines, cells), column, decimal)
        for place, (name, column, cells) in enumerate(zip(header, meanings, texts, strict=False))
    }
    return pd.DataFrame(parsed).set_axis(header, axis=1)
