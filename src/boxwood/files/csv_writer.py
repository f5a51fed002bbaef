"""Frames as CSV: floats in full, and a quote before text that a spreadsheet would run as a formula."""

import itertools
import re
from typing import Any

import numpy as np
import orjson
import pandas as pd

from boxwood.arrays import Array
from boxwood.files.csv_cells import escape

LINE_END = b"\r\n"
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_ONE_TYPE = ("string", "integer", "boolean", "empty")


def csv_text(frame: pd.DataFrame) -> str:
    return LINE_END.join([csv_header(frame), *csv_lines(frame), b""]).decode()


def csv_header(frame: pd.DataFrame) -> bytes:
    return b",".join(map(_cell, frame.columns))


def csv_lines(frame: pd.DataFrame) -> list[bytes]:
    """One a row, without its end."""
    if not len(frame):
        return []
    pieces, start = [], 0
    for dtype, run in itertools.groupby(frame.dtypes.tolist()):
        end = start + len(list(run))
        if dtype.kind == "f":  # a float32 is written as the value that it has, not as its shortest decimal
            pieces.append(_numbers(frame.iloc[:, start:end].to_numpy(np.float64, na_value=np.nan)))
        elif dtype == np.int64:
            pieces.append(_numbers(frame.iloc[:, start:end].to_numpy()))
        else:
            pieces.extend(_cells(frame.iloc[:, place]) for place in range(start, end))
        start = end
    return list(map(b",".join, zip(*pieces, strict=True)))


def _numbers(values: Array) -> list[bytes]:
    """Each row's cells, joined. orjson finds the shortest exact digits many times as fast as `repr`."""
    lines = [b"," * (values.shape[1] - 1)] * len(values)
    rows = np.flatnonzero(~np.isnan(values).all(axis=1))
    text = orjson.dumps(np.ascontiguousarray(values[rows]), option=orjson.OPT_SERIALIZE_NUMPY)
    for row, line in zip(rows.tolist(), text.translate(None, b"nul[")[:-2].split(b"],"), strict=False):
        lines[row] = line
    for row in np.flatnonzero(np.isinf(values).any(axis=1)).tolist():  # to JSON, infinity is null too
        cells = lines[row].split(b",")
        for place in np.flatnonzero(np.isinf(values[row])).tolist():
            cells[place] = b"inf" if values[row, place] > 0 else b"-inf"
        lines[row] = b",".join(cells)
    return lines


def _cells(column: pd.Series) -> list[bytes]:
    """Each distinct value is written once, unless 1, 1.0 and True could be taken for each other."""
    if column.dtype == object and pd.api.types.infer_dtype(column) not in _ONE_TYPE:
        return [b"" if is_gap else _cell(value) for value, is_gap in zip(column, column.isna(), strict=True)]
    codes, distinct = pd.factorize(column)
    if column.dtype.kind == "O":
        cells = list(map(_cell, distinct.tolist()))
    else:
        cells = [text.encode() for text in distinct.astype(str)]
    return list(np.array([*cells, b""], dtype=object)[codes])


def _cell(value: Any) -> bytes:
    text = str(escape(value))
    return ('"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text).encode()
