"""A model and its rows, each from a file or as the user has them."""

import contextlib
import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from boxwood.data.sparse_rows import SparseRows
from boxwood.errors import DtypesNeededError, InputError
from boxwood.files.csv_reader import CsvDialect
from boxwood.files.read import Reading, read_data, read_with_categories
from boxwood.importers import load_model
from boxwood.importers.derived_columns import with_further_columns
from boxwood.importers.hints import Hints
from boxwood.importers.pairs import load_pair
from boxwood.model.columns import loose_name
from boxwood.model.model import Model
from boxwood.model.pair import Pair
from boxwood.region.constraints import parsed
from boxwood.region.reading import LabelledRegion, region_between

MODEL_OPTIONS = (
    "base_score",
    "n_classes",
    "plain_trees",
    "missing",
    "threshold",
    "rounds",
    "output_index",
    "derived",
)


@dataclass(frozen=True, eq=False)
class Sources:
    """A table is a `Path`, or the table itself. The options are `load_model`'s and `Reading`'s."""

    model: Any
    data: Any = None
    label: Any = None
    like: Any = None
    trust_pickle: bool = False
    base_score: Any = None
    n_classes: int | None = None
    plain_trees: bool | None = None
    missing: float | None = None
    threshold: float | Sequence[float] | None = None
    rounds: int | None = None
    output_index: int | None = None
    """It is `load_model`'s `target`, a word that commands and checks use for a class."""
    derived: Mapping[str, str | None] | None = None
    constraints: Sequence[str] = ()
    """Those of any question about the rows. A file's columns that they name are read as the model's are."""
    ignore: list[str] | None = None
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None
    absent: str | None = None
    first_index: int | None = None


class Inputs:
    """The model, and the rows of `table` or of the sources' `data`."""

    def __init__(
        self, sources: Sources, table: Any = None, *, old: Sources | None = None, needs_rows: bool = True
    ) -> None:
        """With `old`, the model is a pair."""
        table = sources.data if table is None else table
        shown = table if sources.like is None else sources.like
        label = sources.label if isinstance(sources.label, str) else None
        dialect = CsvDialect(sources.decimal, sources.header)
        self.sources = sources
        ignore = sources.ignore or ()
        self._reading = Reading(label, ignore, dialect, sources.absent, sources.first_index, sources.sheet)
        self.model = _read_model(sources, shown)
        if self.model.habits.takes_more_columns and isinstance(shown, Path):
            self._match_dump(shown)
        if old is not None:
            self.model = load_pair(_read_model(old, shown), self.model, None)
        if sources.like is not None:
            for_the_model = copy.copy(self)  # `like` need not have the columns that only a condition names
            for_the_model.sources = replace(sources, constraints=())
            like = for_the_model.read_features(sources.like)
            like = like[:] if isinstance(like, SparseRows) else like
            if isinstance(self.model, Pair):  # the calls take its sides, so each has to learn from it
                first, second = (load_model(side.model, like=like) for side in self.model.sides)
                self.model = load_pair(first, second, None)
            self.model = load_model(self.model, like=like)
        self.rows: Any
        self.labels: Any
        self.rows, self.labels = self._read(table) if needs_rows and table is not None else (None, None)

    def with_lower_bounds(self, lower: Any, unperturbed: Any) -> Self:
        """As the rows. The unperturbed rows add the labels and the extra columns that the bounds lack."""
        other = copy.copy(self)
        if unperturbed is None:
            other.rows, other.labels = self._read(lower)
            return other
        (other.rows, other.labels), (rows, labels) = self.read_another(lower), self.read_another(unperturbed)
        if other.labels is None:
            other.labels = self._read(unperturbed)[1] if labels is None else labels
        are_frames = isinstance(rows, pd.DataFrame) and isinstance(other.rows, pd.DataFrame)
        if are_frames and len(rows) == len(other.rows):
            extras = _without(rows, *map(str, other.rows.columns)).set_axis(other.rows.index)
            other.rows = pd.concat([other.rows, extras], axis=1)
        return other

    def read_another(self, table: Any) -> tuple[Any, Any]:
        """A second table with the same columns, whose labels may be left out."""
        try:
            return self._read(table)
        except InputError:
            if self._reading.label is None:
                raise
            return read_data(table, self._reader, replace(self._reading, label=None))

    def refuse_merged_cells(self, names: Iterable[Any]) -> None:
        """A condition reads a file's 1.1 and 1.10 as one number, and NA as a gap, which would join groups."""
        conditions = parsed(list(self.sources.constraints))
        named = {loose_name(name) for each in conditions for name in each.term.columns()}
        named &= set(map(loose_name, names))
        if not (named and isinstance(self.sources.data, Path) and isinstance(self.rows, pd.DataFrame)):
            return
        as_written = read_data(self.sources.data, self.model, self._reading)[0]
        for name, cells in as_written.items():
            if loose_name(name) in named and cells.nunique(dropna=False) > self.rows[name].nunique(
                dropna=False
            ):
                raise InputError(
                    f"column {name!r} has different cells that a condition reads as one value, such as 01 "
                    "and 1; spell them alike, or group by a copy of the column"
                )

    def read_features(self, table: Any) -> Any:
        return _without(*self.read_another(table))

    def region_between(self, upper: Any, unperturbed: Any, moves: Mapping[str, Any]) -> LabelledRegion:
        """With the rows as the lower bounds."""
        rows = None if unperturbed is None else self.read_another(unperturbed)[0]
        return region_between(self.model, self.rows, self.read_another(upper)[0], self.labels, moves, rows)

    @property
    def labelled(self) -> tuple[Any, Any]:
        """For a regressor, a label only says which column is not a feature."""
        return (self.features, None) if self.model.classes is None else (self.rows, self.labels)

    @property
    def features(self) -> Any:
        """The rows, for a call that takes no labels."""
        return _without(self.rows, self.labels) if self.model.columns[0].name is None else self.rows

    @property
    def _reader(self) -> Model:
        """The model with every column whose cells have a meaning."""
        terms = [formula.term for formula in parsed(list(self.sources.constraints))]
        if not terms or self.model.columns[0].name is None:
            return self.model
        return with_further_columns(
            self.model, terms, {loose_name(name) for term in terms for name in term.columns()}
        )

    def _read(self, table: Any) -> tuple[Any, Any]:
        if not isinstance(table, Path):
            return table, self.sources.label
        rows, labels = read_data(table, self._reader, self._reading)
        return rows, labels if self._reading.label or self.sources.label is None else self.sources.label

    def _match_dump(self, path: Path) -> None:
        """A dump's f1 is a position, unless the file's header has such names."""
        positional = self.model
        if positional.columns[0].name is not None:
            if self._reading.dialect.header is False:
                raise InputError("this XGBoost dump does not store its columns' order, so it needs a header")
        elif self._reading.dialect.header is not False:
            header = pd.DataFrame(columns=[f"f{index}" for index in range(len(positional.columns))])
            self.model, rows = load_model(positional, like=header), None
            if self.model.columns[0].name is not None:
                with contextlib.suppress(InputError):  # the file is read again, by position
                    rows = self.read_another(path)[0]
            self.model = load_model(positional, like=rows)


def _read_model(sources: Sources, table: Any) -> Model:
    options = {name: value for name in MODEL_OPTIONS if (value := getattr(sources, name)) is not None}
    options["target"] = options.pop("output_index", None)
    load = partial(load_model, sources.model, trust_pickle=sources.trust_pickle, **options)
    is_file = isinstance(table, Path)
    if table is None or (is_file and table.suffix.lower() not in (".parquet", ".pq")):
        return load()  # no other file stores dtypes
    try:
        model = load()
    except DtypesNeededError:
        model = None
    if model is not None and not any(column.passed_as == "pandas category" for column in model.columns):
        return model
    frame = _without(
        read_with_categories(table) if is_file else table, sources.label, *(sources.ignore or ())
    )
    return load(like=frame) if model is None or _has_other_categories(frame, model) else model


def _has_other_categories(table: Any, model: Model) -> bool:
    """Whether the table has the category dtype in a column that the model took for a number."""
    shown = Hints(tables=(table,))
    numbers = (shown.columns(c.name, i) for i, c in enumerate(model.columns) if c.categories is None)
    return any(isinstance(series.dtype, pd.CategoricalDtype) for found in numbers for series in found)


def _without(rows: Any, *names: Any) -> Any:
    dropped = {loose_name(name) for name in names if isinstance(name, str)}
    if not (dropped and hasattr(rows, "columns")):
        return rows
    return rows[[name for name in rows.columns if loose_name(name) not in dropped]]
