"""A run's CSV file, written as rows finish, and the journal beside it from which the run can resume.

docs/command-line.md describes both formats.
"""

import contextlib
import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Ints
from boxwood.destinations import reserve
from boxwood.errors import BoxwoodError, InputError
from boxwood.files.growing_csv import GrowingCsv
from boxwood.files.lock import sole_writer
from boxwood.importers.mlflow import model_file_in
from boxwood.region.region import Region
from boxwood.run.records import NOT_REACHED, Finished
from boxwood.run.runner import Collect
from boxwood.tasks.results import RowResults
from boxwood.writing import append_bytes, as_written, json_text, remove_outdated, together, write_text

FORMAT = 1
REVISION = 3
"""Of the journal. In the earlier ones some questions covered fewer values, or had other codes for them."""


@contextlib.contextmanager
def open_results(
    path: Path, identity: dict[str, Any], *, resume: bool, overwrite: bool, certificate: Path | None = None
) -> Iterator["ResultsFile"]:
    """The files are looked at only under the lock, so that of two runs that start together one is refused."""
    with sole_writer(path):
        yield ResultsFile(path, identity, resume=resume, overwrite=overwrite, certificate=certificate)


class ResultsFile:
    """`identity` is all that the results depend on, as plain data under names that a user would know."""

    def __init__(
        self, path: Path, identity: dict[str, Any], *, resume: bool, overwrite: bool, certificate: Path | None
    ) -> None:
        self.path, self.journal = path, path.with_name(f"{path.name}.journal")
        self._header = {"format": FORMAT, "revision": REVISION, **json.loads(json_text(identity))}
        self._lines: list[str] = []
        self._revision = REVISION
        self._outdated = certificate if overwrite else None
        reserve(self.journal, overwrite=True)
        if resume and overwrite:
            raise InputError("give --resume or --overwrite, not both")
        if resume and (self.journal.exists() or path.exists()):
            self._lines = self._read_journal()
        elif self.journal.exists() and not overwrite:
            raise InputError(f"{path} belongs to an earlier run; pass --resume, --overwrite or another name")
        reserve(path, overwrite=overwrite or resume)

    @contextlib.contextmanager
    def store(self, result: RowResults[Any, Any]) -> Iterator[Collect]:
        """Restores the rows that are done, and gives the function that appends more."""
        region = result.region
        is_stored = np.zeros(len(result), dtype=bool)
        has_free_columns = self._header.get("--free")
        if (self._revision < 2 and has_free_columns) or (self._revision < 3 and _now_covers_more(region)):
            print(
                f"{self.journal} is from a release that covered less, so every row is done again.",
                file=sys.stderr,
            )
            self._lines = []
        with self._reporting_damage():
            for line in self._lines:
                finished = result.finished_in(json.loads(line))
                if is_stored[finished.rows].any() or len(set(finished.rows)) < len(finished.rows):
                    raise ValueError("a row occurs twice, as when two runs wrote to it")
                is_stored[finished.rows] = True
                result.store(finished)
        with together():
            write_text(self.journal, "".join(f"{line}\n" for line in (json_text(self._header), *self._lines)))
            table = GrowingCsv(self.path, _stamped(result, np.arange(0)), len(result))
            if self._outdated is not None:
                remove_outdated(self._outdated)

        def write(rows: Ints) -> None:
            for part in region.table.parts(len(rows)) if len(rows) else ():
                table.append(rows[part], _stamped(result, rows[part]))

        def append(finished: Finished[Any]) -> None:
            # Ctrl-C can make a job hand its last batch over again.
            if not is_stored[finished.rows].all():
                is_stored[finished.rows] = True
                append_bytes(self.journal, result.journal_line(finished))
                write(np.sort(finished.rows))

        with self._reporting_damage():
            write(np.flatnonzero(is_stored))
        try:
            yield append
        finally:
            write(np.flatnonzero((result.reasons != NOT_REACHED) & ~table.is_written))
            table.put_in_order()

    @contextlib.contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except BoxwoodError:
            raise
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"{self.journal} is damaged ({error}); start again with --overwrite") from error

    def _read_journal(self) -> list[str]:
        try:
            # A kill may have cut the last line short. Its rows are done again.
            first, *lines = self.journal.read_text(encoding="utf-8").split("\n")[:-1]
            header = dict(json.loads(first))
        except (OSError, RecursionError, TypeError, ValueError):
            raise InputError(
                f"cannot resume: {self.journal} is missing or damaged; start again with --overwrite"
            ) from None
        if header.get("format") != FORMAT:
            raise InputError(
                f"{self.journal} has format {header.get('format')}; upgrade Boxwood to resume it"
            )
        self._revision, header = header.get("revision", 1), header | {"revision": REVISION}
        if self._revision not in range(1, REVISION + 1):
            raise InputError(f"{self.journal} is from a later release; upgrade Boxwood to resume it")
        names = header | self._header
        if changed := [name for name in names if header.get(name) != self._header.get(name)]:
            raise InputError(f"cannot resume {self.path}: {', '.join(changed)} changed since it was started")
        return lines


def _now_covers_more(region: Region) -> bool:
    """Whether revision 2 left out some of these boxes' values, or gave them other codes."""
    table, choices = region.table, region.choices
    if any(column.is_also_a_number or column.none_is_added for column in table.columns):
        return True
    columns = {index: table.columns[index] for index in choices.discrete}
    return any(c.recognises or c.may_know_gaps or len(table.gap_codes(i)) > 1 for i, c in columns.items())


def file_digest(path: Path) -> str:
    try:
        with as_written(model_file_in(path)).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _stamped(result: RowResults[Any, Any], rows: Ints) -> pd.DataFrame:
    frame = result.full_frame(rows)
    frame.insert(frame.shape[1], "boxwood_format", FORMAT, allow_duplicates=True)
    return frame
