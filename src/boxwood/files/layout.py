"""Where a table starts among lines of cells, and what its columns hold. The model's columns say both."""

import contextlib
import csv
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from boxwood.data.names import Names, listing
from boxwood.errors import InputError
from boxwood.files.csv_cells import is_value, unescape
from boxwood.model.columns import Column, loose_name
from boxwood.model.model import Model
from boxwood.model.spellings import plain_spelling

_HEADER_WITHIN_LINES = 50

Record = tuple[int, list[str]]
"""A line's number, from 1, and its cells."""


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    first_line: int
    """Of the data."""


def find_layout(
    splits: Mapping[str, Iterable[Record]],
    model: Model,
    label: str | None,
    ignore: Sequence[str],
    has_header: bool | None,
) -> Layout:
    """`splits` has the lines that are not empty, as each possible separator would split them."""
    starts = {separator: _first_lines(records) for separator, records in splits.items()}
    starts = {separator: lines for separator, lines in starts.items() if lines}
    if not starts:
        raise InputError("it is empty: it has no rows")
    named = [name for name in (label, *ignore) if name is not None]
    names = [column.name for column in model.columns]
    if names[0] is not None and has_header is not False:
        required = [column.name for column in model.columns if not column.is_unread]
        return _layout_by_names(starts, [*required, *named])  # type: ignore[list-item]
    if named and has_header is not False:
        return _layout_by_names(starts, named)
    return _layout_by_width(starts, model, has_header)


def _first_lines(records: Iterable[Record]) -> list[Record]:
    found = []
    with contextlib.suppress(csv.Error):  # it may be the wrong separator; the right one's is raised later
        for line, cells in itertools.islice(records, _HEADER_WITHIN_LINES):
            found.append((line, _trimmed(cells)))
    return found


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that a spreadsheet adds on the right."""
    return [cell.strip() for cell in cells[: max(i for i, cell in enumerate(cells) if cell.strip()) + 1]]


def _layout_by_names(starts: dict[str, list[Record]], wanted: list[str]) -> Layout:
    by_spelling: dict[str, set[str]] = {}
    for name in wanted:
        by_spelling.setdefault(loose_name(plain_spelling(name)), set()).add(name)

    def mended(cells: list[str]) -> list[str]:
        """A mangled name stands for the one wanted name that it could be, unless that is there too."""
        header = [unescape(cell) for cell in cells]
        present = set(map(loose_name, header))
        for place, cell in enumerate(header):
            name, *others = by_spelling.get(loose_name(plain_spelling(cell)), [cell])
            if not others and loose_name(name) not in present:
                header[place] = name
        return header

    def absent(cells: list[str]) -> list[str]:
        present = set(map(loose_name, cells))
        return [name for name in wanted if loose_name(name) not in present]

    lines = [
        (separator, line, mended(cells)) for separator, records in starts.items() for line, cells in records
    ]
    separator, line, cells = min(lines, key=lambda found: (len(absent(found[2])), -len(found[2]), found[1]))
    if lacking := absent(cells):
        if len(lacking) == len(wanted):
            raise InputError(
                f"found no header that names {listing(lacking)}; if it has none, pass --no-header"
            )
        raise InputError(f"the header on line {line} lacks {listing(lacking)}; it has {listing(cells)}")
    above = [(at, header) for found, at, header in lines if found == separator and at < line]
    for at, header in above[:-1]:  # a title may name a column too, but has no rows under it
        below = (cell for later, row in above if later > at for cell in row)
        if not absent(header) and any(cell and is_value(cell) for cell in below):
            raise InputError(f"lines {at} and {line} are both headers; give each table a file of its own")
    return Layout(separator, [cell or f"Unnamed: {i}" for i, cell in enumerate(cells)], line + 1)


def _layout_by_width(starts: dict[str, list[Record]], model: Model, has_header: bool | None) -> Layout:
    """For a model without names. The table starts at the first line that is not a title."""
    width = len(model.columns)
    n_fitting = {s: sum(len(cells) == width for _, cells in records) for s, records in starts.items()}
    separator = max(starts, key=lambda s: (n_fitting[s], len(starts[s][-1][1])))

    def is_title(record: Record) -> bool:
        return len(record[1]) < width and not is_value(record[1][0])

    rest = list(itertools.dropwhile(is_title, starts[separator]))
    if not rest or len(rest[0][1]) > width:
        raise InputError(
            f"the model has {width} features, "
            f"but the rows have {len((rest or starts[separator])[0][1])} cells; "
            "name other columns with --label or --ignore"
        )
    line, cells = rest[0]
    if has_header is None:
        pairs = zip(cells, model.columns, strict=False)
        values = [is_value(cell) for cell, column in pairs if column.categories is None]
        if cells == [str(i) for i in range(width)] or any(values) == (not all(values)):
            raise InputError(
                f"line {line} could be the header or the first row; pass --header or --no-header"
            )
        has_header = not any(values)
    titles = list(itertools.takewhile(is_title, starts[separator]))
    if titles and not has_header and (model.columns[0].categories is not None or model.columns[0].ignored):
        # A first row that ends in gaps is short too, and starts with a text if its first column does.
        line = titles[0][0]
        if any(len(title) == 1 for _, title in titles):
            raise InputError(f"line {line} could be a title or the first row; remove it, or add a header")
    header = cells if has_header else [column.name or str(i) for i, column in enumerate(model.columns)]
    return Layout(separator, header, line + has_header)


def column_meanings(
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
