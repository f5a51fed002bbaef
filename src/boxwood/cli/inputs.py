"""From command-line options to a model, its rows and the arguments of the Python calls."""

import contextlib
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boxwood.cli.groups import Extent, Moves, Running, Source
from boxwood.data.names import listing
from boxwood.data.perturbation import ONE_UNIT
from boxwood.data.question import Question, question_around, question_between, require_classifier
from boxwood.errors import DtypesNeededError, InputError
from boxwood.files.csv_reader import CsvDialect
from boxwood.files.read import Reading, read_data
from boxwood.importers import load_model
from boxwood.model.columns import loose_name
from boxwood.model.model import Model
from boxwood.tasks.minimal import TOLERANCE, Attack, attack_in
from boxwood.tasks.options import Options


class Inputs:
    """The model and the rows of `path`, or of DATA."""

    def __init__(self, source: Source, path: Path | None = None) -> None:
        path = path or source.data
        if path is None:
            raise InputError("give a DATA file after the model")
        dialect = CsvDialect(source.decimal, source.header)
        self._reading = Reading(
            source.label, source.ignore or (), dialect, source.absent, source.first_index, source.sheet
        )
        self.model = _read_model(source, source.like or path)
        if self.model.habits.takes_more_columns:
            self._match_dump(source.like or path)
        if source.like is not None:
            self.model = load_model(self.model, like=self.read_another(source.like)[0])
        self.rows, self.labels = read_data(path, self.model, self._reading)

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

    def read_another(self, path: Path) -> tuple[Any, Any]:
        """A second table with the same columns, whose labels may be left out."""
        try:
            return read_data(path, self.model, self._reading)
        except InputError:
            if self._reading.label is None:
                raise
            return read_data(path, self.model, replace(self._reading, label=None))

    def class_named(self, name: str | None) -> Any:
        classes = require_classifier(self.model).tolist()
        if name is not None and name not in map(str, classes):
            raise InputError(f"{name!r} is not one of the model's classes, {listing(classes)}")
        return next((label for label in classes if str(label) == name), None)

    def free_columns(self, moves: Moves) -> dict[str, list[str] | None]:
        """A category may hold `=`, and so may a column's name."""
        names = {loose_name(column.name) for column in self.model.columns}
        free: dict[str, Any] = {}
        for setting in moves.free or ():
            ends = [end for end, mark in enumerate(f"{setting}=") if mark == "="]
            end = max((end for end in ends if loose_name(setting[:end]) in names), default=ends[0])
            name, category = setting[:end], None if end == len(setting) else setting[end + 1 :] or np.nan
            if name in free and None in (category, free[name]) and category != free[name]:
                raise InputError(f"--free gives {name!r} both all its categories and a list; choose one")
            free[name] = category and [*free.get(name, ()), category]
        return free

    def move_arguments(self, moves: Moves) -> dict[str, Any]:
        if both := set(moves.only_up or ()) & set(moves.only_down or ()):
            raise InputError(f"{both.pop()!r} is both --only-up and --only-down; use --fixed to hold it")
        if moves.clip and moves.clip_column:
            raise InputError("give --clip or --clip-column, not both")
        scale, clip = moves.scale or [], _by_column(moves.clip_column or [], "--clip-column", _limits)
        is_named = len(scale) == 1 and "=" not in scale[0]
        up, down = dict.fromkeys(moves.only_up or (), "up"), dict.fromkeys(moves.only_down or (), "down")
        return {
            "clip": clip or moves.clip,
            "scale": scale[0] if is_named else _by_column(scale, "--scale", float) or None,
            "reference": moves.reference and self.read_another(moves.reference)[0],
            "direction": up | down,
            "fixed": moves.fixed,
            "free": self.free_columns(moves),
            "integer": moves.integer,
        }


def _read_model(source: Source, table: Path) -> Model:
    load = partial(
        load_model,
        source.model,
        trust_pickle=source.trust_pickle,
        base_score=source.base_score,
        n_classes=source.classes,
        plain_trees=bool(source.plain_trees),
        missing=source.missing,
        threshold=source.threshold,
    )
    try:
        return load()
    except DtypesNeededError:
        if table.suffix.lower() not in (".parquet", ".pq"):  # no other file stores dtypes
            raise
    try:
        frame = pd.read_parquet(table)
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"cannot read {table}: {error}") from error
    others = set(map(loose_name, filter(None, [source.label, *(source.ignore or ())])))
    return load(like=frame[[name for name in frame.columns if loose_name(name) not in others]])


def read_question(source: Source, extent: Extent, moves: Moves) -> Question:
    if extent.lower is None and extent.upper is None:
        if extent.unperturbed:
            raise InputError("--unperturbed goes with --lower and --upper")
        epsilon = read_epsilon(extent, moves)
        inputs = Inputs(source)
        return question_around(
            inputs.model, inputs.rows, inputs.labels, epsilon, inputs.move_arguments(moves)
        )
    if extent.lower is None or extent.upper is None:
        raise InputError("--lower and --upper go together")
    if source.data or extent.epsilon or replace(moves, free=None, integer=None) != Moves():
        raise InputError("--lower and --upper are the whole box; only --free and --integer add to them")
    inputs = Inputs(source, extent.lower)
    upper, _ = inputs.read_another(extent.upper)
    rows = inputs.read_another(extent.unperturbed)[0] if extent.unperturbed else None
    free = inputs.free_columns(moves)
    return question_between(inputs.model, inputs.rows, upper, inputs.labels, free, moves.integer, rows)


def read_attack(
    source: Source, moves: Moves, norm: str, target: str | None = None, tolerance: float | None = None
) -> Attack:
    inputs = Inputs(source)
    unit = question_around(inputs.model, inputs.rows, inputs.labels, ONE_UNIT, inputs.move_arguments(moves))
    return attack_in(unit, norm, inputs.class_named(target), TOLERANCE if tolerance is None else tolerance)


def read_options(running: Running, **choices: Any) -> Options:
    return Options(read_backend(running.backend), running.timeout, running.jobs, running.progress, **choices)


def read_backend(name: str) -> Any:
    """A built-in name, or the user's own backend, or its class, as MODULE:OBJECT."""
    if ":" not in name:
        return name
    try:
        found = pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise InputError(
            f"cannot import the backend {name} ({error}); is its folder on PYTHONPATH?"
        ) from error
    return found() if isinstance(found, type) else found


def read_epsilon(extent: Extent, moves: Moves) -> Any:
    if not extent.epsilon:
        if moves.free:
            return 0.0
        raise InputError("say how far the rows may move with --epsilon, or give --lower and --upper")
    try:
        (radius,) = extent.epsilon
        return float(radius)
    except ValueError:
        return _by_column(extent.epsilon, "--epsilon", float)


def _by_column(settings: list[str], option: str, parse: Callable[[str], Any]) -> dict[str, Any]:
    values = {}
    for setting in settings:
        name, _, text = setting.rpartition("=")
        try:
            if not name or name in values:
                raise ValueError
            values[name] = parse(text)
        except ValueError:
            raise InputError(
                f"cannot read {option} {setting!r}; --help shows the form, once a column"
            ) from None
    return values


def _limits(text: str) -> tuple[float, float]:
    low, high = text.split(":")
    return float(low or -np.inf), float(high or np.inf)
