"""From lines of cells, of a CSV file or of a sheet, to a table."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import pandas as pd

from boxwood.errors import InputError
from boxwood.files.csv_cells import Cells, column_reader
from boxwood.files.layout import Layout, Record
from boxwood.files.numbers import Notation, find_notation
from boxwood.model.columns import Column

_CELLS_AT_A_TIME = 1_000_000


def read_table(
    records: Callable[[], Iterable[Record]],
    layout: Layout,
    meanings: Sequence[Column | None],
    decimal: str | None,
) -> pd.DataFrame:
    """`records` gives the lines from the top, each time that it is called."""
    if decimal is None:
        numeric = [i for i, column in enumerate(meanings) if column and column.categories is None]
        cells = ((line, row[i]) for line, row in _body(records(), layout) for i in numeric)
        notation = find_notation(cells, layout.separator)
    else:
        notation = Notation(decimal, is_stated=True)
    readers = [column_reader(column, notation) for column in meanings]
    body, size = _body(records(), layout), 1 + _CELLS_AT_A_TIME // len(layout.header)
    parts = []
    while batch := list(itertools.islice(body, size)):
        lines, rows = zip(*batch, strict=True)
        columns = zip(readers, layout.header, zip(*rows, strict=False), strict=False)
        parsed = [read(Cells(name, lines, texts)) for read, name, texts in columns]
        parts.append(pd.DataFrame(dict(enumerate(parsed))))
    if not parts:
        raise InputError(f"it has no rows below the header on line {layout.first_line - 1}")
    return pd.concat(parts, ignore_index=True).set_axis(layout.header, axis=1)


def _body(records: Iterable[Record], layout: Layout) -> Iterator[Record]:
    width = len(layout.header)
    for line, cells in records:
        if line >= layout.first_line:
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise InputError(f"line {line} has {len(cells)} cells, but the header has {width}")
            yield line, cells
