"""A CSV file that takes rows in any order, and ends with them in order."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from boxwood.arrays import Bools, Ints
from boxwood.files.csv_writer import LINE_END, csv_header, csv_lines
from boxwood.writing import append_bytes, write_bytes, write_pieces

_BYTES_AT_A_TIME = 1 << 24


class GrowingCsv:
    def __init__(self, path: Path, like: pd.DataFrame, n_rows: int) -> None:
        self._path, self._header = path, csv_header(like) + LINE_END
        self._spans = np.zeros((n_rows, 2), dtype=np.int64)
        """Where each row's line starts and ends in the file."""
        write_bytes(path, self._header)

    @property
    def is_written(self) -> Bools:
        return self._spans[:, 1] > 0

    def append(self, rows: Ints, frame: pd.DataFrame) -> None:
        lines = csv_lines(frame)
        sizes = np.fromiter(map(len, lines), np.int64, len(lines)) + len(LINE_END)
        ends = append_bytes(self._path, LINE_END.join([*lines, b""])) + np.cumsum(sizes)
        self._spans[rows] = np.column_stack([ends - sizes, ends])

    def put_in_order(self) -> None:
        """The last step. It moves lines as they are, and drops any that Ctrl-C left unrecorded."""
        starts, ends = np.vstack([[0, len(self._header)], self._spans[self.is_written]]).T
        follows = starts[1:] == ends[:-1]
        if not follows.all() or ends[-1] != self._path.stat().st_size:
            write_pieces(self._path, self._read(starts[np.r_[True, ~follows]], ends[np.r_[~follows, True]]))

    def _read(self, starts: Ints, ends: Ints) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
                file.seek(start)
                for place in range(start, end, _BYTES_AT_A_TIME):
                    yield file.read(min(end - place, _BYTES_AT_A_TIME))
