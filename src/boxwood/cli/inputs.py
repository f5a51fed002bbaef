"""From command-line options to a model, its rows and the arguments of the Python calls."""

import pkgutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boxwood.analysis.minimal import TOLERANCE, Attack, attack_on
from boxwood.analysis.question import Question, question_around, question_between, require_classifier
from boxwood.cli.groups import Extent, Moves, Source
from boxwood.errors import InputError
from boxwood.files.csv_reader import CsvDialect
from boxwood.files.read import Reading, read_data
from boxwood.importers import load_model
from boxwood.query.names import listing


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
        self.model = load_model(
            source.model,
            trust_pickle=source.trust_pickle,
            base_score=source.base_score,
            n_classes=source.classes,
        )
        if source.like is not None:
            self.model = load_model(self.model, like=self.read_another(source.like)[0])
        self.rows, self.labels = read_data(path, self.model, self._reading)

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

    def move_arguments(self, moves: Moves) -> dict[str, Any]:
        if both := set(moves.only_up or ()) & set(moves.only_down or ()):
            raise InputError(f"{both.pop()!r} is both --only-up and --only-down; use --fixed to hold it")
        if moves.clip and moves.clip_column:
            raise InputError("give --clip or --clip-column, not both")
        scale: Any = moves.scale
        if scale:
            scale = (
                scale[0] if len(scale) == 1 and "=" not in scale[0] else _by_column(scale, "--scale", float)
            )
        return {
            "clip": _by_column(moves.clip_column, "--clip-column", _limits)
            if moves.clip_column
            else moves.clip,
            "scale": scale or None,
            "reference": moves.reference and self.read_another(moves.reference)[0],
            "direction": dict.fromkeys(moves.only_up or (), "up")
            | dict.fromkeys(moves.only_down or (), "down"),
            "fixed": moves.fixed,
            "free": moves.free,
            "integer": moves.integer,
        }


def read_question(source: Source, extent: Extent, moves: Moves) -> Question:
    if extent.lower is None and extent.upper is None:
        epsilon = read_epsilon(extent, moves)
        inputs = Inputs(source)
        return question_around(
            inputs.model, inputs.rows, inputs.labels, epsilon, **inputs.move_arguments(moves)
        )
    if extent.lower is None or extent.upper is None:
        raise InputError("--lower and --upper go together")
    if source.data or extent.epsilon or replace(moves, free=None, integer=None) != Moves():
        raise InputError("--lower and --upper are the whole box; only --free and --integer add to them")
    inputs = Inputs(source, extent.lower)
    upper, _ = inputs.read_another(extent.upper)
    return question_between(inputs.model, inputs.rows, upper, inputs.labels, moves.free, moves.integer)


def read_attack(
    source: Source, moves: Moves, norm: str, target: str | None = None, tolerance: float | None = None
) -> Attack:
    inputs = Inputs(source)
    arguments = {"norm": norm, "target": inputs.class_named(target), **inputs.move_arguments(moves)}
    return attack_on(
        inputs.model,
        inputs.rows,
        inputs.labels,
        tolerance=TOLERANCE if tolerance is None else tolerance,
        **arguments,
    )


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
