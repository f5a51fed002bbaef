"""The words of the flags that say what may change, as the values that the Python calls take."""

import contextlib
import csv
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from boxwood.errors import InputError
from boxwood.model.columns import Column, loose_name


def amounts(settings: list[str] | None, flag: str) -> Any:
    """Return one amount for all columns, or one for each of some."""

    def amount(text: str) -> float | str:
        number = float(text.removesuffix("%"))
        return text if text.endswith("%") else number

    if not settings:
        return None
    try:
        (only,) = settings
        return amount(only)
    except ValueError:
        return _one_a_column(settings, flag, amount)


def formulas(settings: list[str] | None, *, is_independent: bool | None) -> dict[str, str] | None:
    if settings and is_independent:
        raise InputError(
            "give --derived or --independent, not both; `--derived COLUMN=` says it of one column"
        )
    found = {name.strip(): text for name, _, text in (setting.partition("=") for setting in settings or ())}
    if len(found) < len(settings or ()) or not all("=" in setting for setting in settings or ()):
        raise InputError("give --derived as COLUMN=FORMULA, once a column")
    return found if settings or is_independent else None


def groups(settings: list[str]) -> list[list[str]]:
    return list(csv.reader(settings))


def limits(for_all: tuple[float, float] | None, settings: list[str] | None) -> Any:
    if for_all and settings:
        raise InputError("give --clip or --clip-column, not both")
    return for_all or _one_a_column(settings or [], "--clip-column", _range)


def directions(up: list[str] | None, down: list[str] | None) -> dict[str, str]:
    if both := set(up or ()) & set(down or ()):
        raise InputError(f"{both.pop()!r} is both --only-up and --only-down; use --fixed to hold it")
    return dict.fromkeys(up or (), "up") | dict.fromkeys(down or (), "down")


def listed(settings: list[str] | None, flag: str, columns: Sequence[Column]) -> dict[str, list[str] | None]:
    """A column alone stands for all its values. A category may hold `=`, and so may a column's name."""
    names, found = _by_name(columns), dict[str, list[str] | None]()
    for setting in settings or ():
        ends = [end for end, mark in enumerate(f"{setting}=") if mark == "="]
        end = max((end for end in ends if loose_name(setting[:end]) in names), default=ends[0])
        name, is_alone = setting[:end], end == len(setting)
        if name in found and (found[name] is None) != is_alone:
            raise InputError(f"{flag} gives {name!r} both all its values and a list; choose one")
        found[name] = None if is_alone else [*(found.get(name) or ()), setting[end + 1 :]]
    return found


def value_sets(settings: list[str], flag: str, columns: Sequence[Column]) -> dict[str, Any]:
    """Each setting adds a range, a value or, if it is blank, a gap to its column."""
    by_name = _by_name(columns)
    return {
        name: None if words is None else _value_set(words, by_name.get(loose_name(name), Column()))
        for name, words in listed(settings, flag, columns).items()
    }


def domain(settings: list[str], columns: Sequence[Column]) -> Any:
    if len(settings) == 1 and "=" not in settings[0]:
        return _one_a_column([f"all={settings[0]}"], "--domain-column", _range)["all"]
    return value_sets(settings, "--domain-column", columns)


def _value_set(words: list[str], column: Column) -> dict[str, Any]:
    ranges = {}
    for word in words:
        if word not in column.category_set and not (column.recognises and column.recognises(word)):
            with contextlib.suppress(ValueError):
                ranges[word] = _range(word)
    # A file has one spelling of a gap, so a blank names neither NaN nor None.
    parts = {
        "range": list(ranges.values()),
        "values": [word or pd.NA for word in words if word not in ranges],
    }
    return {key: part for key, part in parts.items() if part}


def _by_name(columns: Sequence[Column]) -> dict[str, Column]:
    return {loose_name(column.name or index): column for index, column in enumerate(columns)}


def _one_a_column(settings: list[str], flag: str, parse: Callable[[str], Any]) -> dict[str, Any]:
    values = {}
    for setting in settings:
        name, _, text = setting.rpartition("=")
        try:
            if not name or name in values:
                raise ValueError
            values[name] = parse(text)
        except ValueError:
            raise InputError(
                f"cannot read {flag} {setting!r}; --help shows the form, once a column"
            ) from None
    return values


def _range(text: str) -> tuple[float, float]:
    low, high = text.split(":")
    return float(low or -np.inf), float(high or np.inf)
