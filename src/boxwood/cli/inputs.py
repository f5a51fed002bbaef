"""From command-line options to a model, its rows and the arguments of the Python calls."""

import csv
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boxwood.cli.groups import Domain, Extent, Moves, Running, Source
from boxwood.data.names import listing
from boxwood.data.perturbation import ONE_UNIT
from boxwood.data.question import Question, question_around, require_classifier
from boxwood.errors import InputError
from boxwood.files import inputs as files
from boxwood.model.columns import Column, loose_name
from boxwood.tasks.minimal import TOLERANCE, Attack, attack_in
from boxwood.tasks.options import Options


def read_sources(source: Source) -> files.Sources:
    given = vars(source).copy()
    return files.Sources(n_classes=given.pop("classes"), **given)


class Inputs(files.Inputs):
    """Also reads the options whose meaning depends on the model's columns and classes."""

    def __init__(
        self, source: Source, path: Path | None = None, *, old: Path | None = None, needs_rows: bool = True
    ) -> None:
        """What is stated about the model holds for `old` too."""
        if not (path or source.data) and needs_rows:
            raise InputError("give a DATA file after the model")
        sources = read_sources(source)
        earlier = None if old is None else replace(sources, model=old)
        super().__init__(sources, path, old=earlier, needs_rows=needs_rows)

    def class_named(self, name: str | None) -> Any:
        classes = [] if name is None else require_classifier(self.model).tolist()
        if name is not None and name not in map(str, classes):
            raise InputError(f"{name!r} is not one of the model's classes, {listing(classes)}")
        return next((label for label in classes if str(label) == name), None)

    def values_by_column(
        self, settings: list[str] | None, option: str, *, takes_ranges: bool = False
    ) -> dict[str, Any]:
        """A column alone stands for all its values. A category may hold `=`, and so may a column's name."""
        columns = {
            loose_name(column.name or index): column for index, column in enumerate(self.model.columns)
        }
        found: dict[str, Any] = {}
        for setting in settings or ():
            ends = [end for end, mark in enumerate(f"{setting}=") if mark == "="]
            end = max((end for end in ends if loose_name(setting[:end]) in columns), default=ends[0])
            name, value = setting[:end], None if end == len(setting) else setting[end + 1 :] or np.nan
            if name in found and None in (value, found[name]) and value != found[name]:
                raise InputError(f"{option} gives {name!r} both all its categories and a list; choose one")
            is_number = columns.get(loose_name(name), Column()).categories is None
            if takes_ranges and is_number and ":" in str(value):
                found |= _by_column([setting], option, _limits)
            else:
                found[name] = value and [*found.get(name, ()), value]
        return found

    def domain_arguments(self, domain: Domain) -> dict[str, Any]:
        given: Any = None
        if domain.domain and domain.domain_column:
            raise InputError("give --domain or --domain-column, not both")
        if domain.domain:
            given = self.read_features(domain.domain)
        elif (settings := domain.domain_column) and len(settings) == 1 and "=" not in settings[0]:
            given = _by_column([f"all={settings[0]}"], "--domain-column", _limits)["all"]
        elif settings:
            given = self.values_by_column(settings, "--domain-column", takes_ranges=True)
        return {"domain": given, "integer": domain.integer, "one_hot": _groups(domain.one_hot)}

    def move_arguments(self, moves: Moves) -> dict[str, Any]:
        if both := set(moves.only_up or ()) & set(moves.only_down or ()):
            raise InputError(f"{both.pop()!r} is both --only-up and --only-down; use --fixed to hold it")
        if moves.clip and moves.clip_column:
            raise InputError("give --clip or --clip-column, not both")
        clip = _by_column(moves.clip_column or [], "--clip-column", _limits)
        is_named = moves.scale is not None and len(moves.scale) == 1 and moves.scale[0].isalpha()
        up, down = dict.fromkeys(moves.only_up or (), "up"), dict.fromkeys(moves.only_down or (), "down")
        return {
            "clip": clip or moves.clip,
            "scale": moves.scale[0] if moves.scale and is_named else _amounts(moves.scale, "--scale"),
            "reference": moves.reference and self.read_another(moves.reference)[0],
            "direction": up | down or None,
            "fixed": moves.fixed,
            "free": self.values_by_column(moves.free, "--free"),
            "integer": moves.integer,
            "step": _amounts(moves.step, "--step"),
            "may_blank": moves.may_blank,
            "may_fill": self.values_by_column(moves.may_fill, "--may-fill", takes_ranges=True),
            "one_hot": _groups(moves.one_hot),
            "cost": _amounts(moves.cost, "--cost"),
        }


def read_question(source: Source, extent: Extent, moves: Moves, norm: str | None = None) -> Question:
    if not has_bounds(source, extent, moves, norm):
        epsilon, inputs = read_epsilon(extent, moves), Inputs(source)
        return question_around(
            inputs.model, *inputs.labelled, epsilon, inputs.move_arguments(moves), norm or "inf"
        )
    inputs = Inputs(source, extent.lower)
    return inputs.question_between(extent.upper, extent.unperturbed, inputs.move_arguments(moves))


def has_bounds(source: Source, extent: Extent, moves: Moves, norm: str | None) -> bool:
    if extent.lower is None and extent.upper is None:
        if extent.unperturbed:
            raise InputError("--unperturbed goes with --lower and --upper")
        return False
    if extent.lower is None or extent.upper is None:
        raise InputError("--lower and --upper go together")
    others = replace(moves, free=None, integer=None, step=None, may_blank=None, may_fill=None, one_hot=None)
    if source.data or extent.epsilon or norm or others != Moves():
        raise InputError(
            "--lower and --upper are the whole box; only --free, --integer and the like add to them"
        )
    return True


def read_attack(
    source: Source,
    moves: Moves,
    norm: str,
    within: str | None,
    target: str | None = None,
    tolerance: float | None = None,
) -> Attack:
    inputs = Inputs(source)
    unit = question_around(inputs.model, *inputs.labelled, ONE_UNIT, inputs.move_arguments(moves))
    return attack_in(
        unit.with_within(read_within(within)),
        norm,
        inputs.class_named(target),
        TOLERANCE if tolerance is None else tolerance,
    )


def read_within(within: str | None) -> Any:
    return None if within is None else _amounts([within], "--within")


def read_options(running: Running, **choices: Any) -> Options:
    return Options(read_backend(running.backend), running.timeout, running.jobs, running.progress, **choices)


def read_running(running: Running) -> dict[str, Any]:
    """As the keywords of a public call."""
    backend = read_backend(running.backend)
    return {
        "backend": backend,
        "timeout": running.timeout,
        "n_jobs": running.jobs,
        "progress": running.progress,
    }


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
    if not (extent.epsilon or moves.free or moves.may_blank or moves.may_fill or moves.one_hot):
        raise InputError("say how far the rows may move with --epsilon, or give --lower and --upper")
    return _amounts(extent.epsilon, "--epsilon")


def _amounts(settings: list[str] | None, option: str) -> Any:
    """One for all columns, or one for each of some."""

    def amount(text: str) -> float | str:
        number = float(text.removesuffix("%"))
        return text if text.endswith("%") else number

    if not settings:
        return None
    try:
        (only,) = settings
        return amount(only)
    except ValueError:
        return _by_column(settings, option, amount)


def _groups(settings: list[str] | None) -> list[list[str]]:
    return list(csv.reader(settings or ()))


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
