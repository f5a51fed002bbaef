"""The options that say what may change, each declared once for Python, the commands and audit files.

This module imports no library, because the commands' help is made from it.
"""

import difflib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, cast

from boxwood.errors import InputError

Columns = Iterable[Hashable] | None
Place = Literal["rows", "bounds", "domain"]
"""A region is built around rows, between bounds or from a domain."""
Form = Literal["columns", "amounts", "units", "values", "groups", "limits", "directions", "table", "texts"]
"""How the commands read an option's words."""

_ROWS: tuple[Place, ...] = ("rows",)
_BOXES: tuple[Place, ...] = ("rows", "bounds")
_ALL: tuple[Place, ...] = ("rows", "bounds", "domain")


class Flag(NamedTuple):
    """An option of the commands."""

    name: str
    metavar: str
    help: str
    holds: Any = list[str]


class Declared(NamedTuple):
    places: tuple[Place, ...]
    form: Form
    flags: tuple[Flag, ...]


def _option(
    places: tuple[Place, ...], form: Form, metavar: str, text: str, holds: Any = list[str]
) -> Declared:
    """Declare an option with one flag, which has the option's name."""
    return Declared(places, form, (Flag("", metavar, text, holds),))


_CLIP = (
    Flag("clip", "LOW HIGH", "Limits for all columns.", tuple[float, float]),
    Flag("clip_column", "COLUMN=LOW:HIGH", "Limits for one column."),
)
_CONSTRAINT = (Flag("constraint", "FORMULA", "Every input meets it, as in 'Amount <= Price'."),)
_DIRECTION = (
    Flag("only_up", "COLUMN", "It may only rise."),
    Flag("only_down", "COLUMN", "It may only fall."),
)


class Moves(TypedDict, total=False):
    """The keywords of every call that takes rows. `verify` describes them."""

    clip: Annotated[Any, Declared(_ROWS, "limits", _CLIP)]
    scale: Annotated[Any, _option(_ROWS, "units", "iqr|std|range|[COLUMN=]UNIT[%]", "The unit of distance.")]
    reference: Annotated[Any, _option(_ROWS, "table", "FILE", "Where to measure --scale, if not DATA.", Path)]
    direction: Annotated[Mapping[Hashable, str] | None, Declared(_ROWS, "directions", _DIRECTION)]
    fixed: Annotated[Columns, _option(_ROWS, "columns", "COLUMN", "It does not move.")]
    free: Annotated[Any, _option(_BOXES, "values", "COLUMN[=CATEGORY]", "It may take any category, or this.")]
    integer: Annotated[Columns, _option(_ALL, "columns", "COLUMN", "It takes whole values only.")]
    step: Annotated[Any, _option(_BOXES, "amounts", "[COLUMN=]STEP", "A changed value is a multiple of it.")]
    may_blank: Annotated[Columns, _option(_BOXES, "columns", "COLUMN", "It may become a gap.")]
    may_fill: Annotated[Any, _option(_BOXES, "values", "COLUMN[=LOW:HIGH|VALUE]", "A gap may become this.")]
    one_hot: Annotated[Any, _option(_ALL, "groups", "COLUMN,COLUMN,...", "Dummies, of which one is 1.")]
    constraints: Annotated[Any, Declared(_ALL, "texts", _CONSTRAINT)]
    cost: Annotated[Any, _option(_ROWS, "amounts", "COLUMN=COST", "What a change of category or gap costs.")]


DECLARED: dict[str, Declared] = {name: hint.__metadata__[0] for name, hint in Moves.__annotations__.items()}


@cache
def options_for(place: Place) -> tuple[str, ...]:
    return tuple(name for name, declared in DECLARED.items() if place in declared.places)


def checked(moves: Mapping[str, Any], place: Place = "rows") -> Moves:
    """The options that were given, with iterators read out so that they can be used twice."""
    for name in moves.keys() - DECLARED.keys():
        hints = "".join(
            f"; did you mean {close!r}?" for close in difflib.get_close_matches(name, DECLARED, 1)
        )
        raise TypeError(f"unexpected keyword argument {name!r}{hints}")
    given = {name: value for name, value in moves.items() if value is not None}
    for name in given.keys() - options_for(place):
        raise InputError(
            f"the bounds are the whole box, so `{name}` does not apply; give it to boxes_around"
            if place == "bounds"
            else f"`{name}` is for a box around each row; a domain takes only {', '.join(options_for(place))}"
        )
    return cast(Moves, {name: list(v) if isinstance(v, Iterator) else v for name, v in given.items()})
