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
    """The keywords of every call that takes rows. `verify` describes them.

    **Sets of values.** `domain`, `may_fill` and `free` read a column's values in one way:

    - `(0, 10)` or `[0, 10]`, or as flags `x=0:10`: That range. So is an array of two numbers. On an
      encoded column, its categories in that range, and any unseen number in it that the model takes, a
      whole one if the categories are integers. `None` is an open end in a tuple, and NaN an error.
    - `["a", "b"]`, `[0, 5, 10]`, or as flags `x=a`, `x=b`: Those values. `None` and NaN among them are
      gaps.
    - `{"values": [0, 10]}`, or as flags `x=0`, `x=10`: Those two values.
    - `{"range": (0, 10), "values": [99], "gap": True}`, or as flags `x=0:10`, `x=99`, `x=`: All of these,
      with a gap as NaN or None; for a flag, as the model knows it. `range` may list several.

    A network, or a column with a `step`, takes one range or only values.
    """

    clip: Annotated[Any, Declared(_ROWS, "limits", _CLIP)]
    """`(low, high)`, or a mapping from names to such pairs. `None` is no limit, and so is a name left out.
    A row outside its limits is an error.
    """
    scale: Annotated[Any, _option(_ROWS, "units", "iqr|std|range|[COLUMN=]UNIT[%]", "The unit of distance.")]
    """The unit of `epsilon`: `"iqr"`, `"std"` or `"range"` of each column, or numbers or shares given like
    `epsilon`. The summary prints a named scale's units. An `epsilon` that is a share takes no scale.
    """
    reference: Annotated[Any, _option(_ROWS, "table", "FILE", "Where to measure --scale, if not DATA.", Path)]
    """The table in which a named scale is measured; `X` by default."""
    direction: Annotated[Mapping[Hashable, str] | None, Declared(_ROWS, "directions", _DIRECTION)]
    """Maps columns to `"up"` or `"down"`, for values that can move one way only."""
    fixed: Annotated[Columns, _option(_ROWS, "columns", "COLUMN", "No amount moves it.")]
    """Numeric columns that do not move."""
    free: Annotated[Any, _option(_BOXES, "values", "COLUMN[=CATEGORY]", "It may take any category, or this.")]
    """Categorical or boolean columns that may take any category, or a mapping from such columns to their
    values (`None` for all). The row's own value is always included. Other such columns stay fixed.

    Without a list, it covers:

    - Boolean: False and True, also from a gap; and a gap if a missing indicator knows it.
    - Encoded or native categories: All that the model knows, and a gap if it met gaps there in training.
      XGBoost does not store that, so a gap is covered if your table or `load_model`'s `like=` has one. Nor
      does category_encoders with `return_nan`; there a row that only a gap flips is `unproven` without
      such a table.
    - LightGBM or XGBoost codes; an encoder that was given its `categories`: Every known value, and any
      other.
    - CatBoost categories: Those in your table and in `like=`, and any other, which an example writes as
      `(any other)`.

    It lists categories, so `[1, 5]` is refused if another category lies between the two.
    """
    integer: Annotated[Columns, _option(_ALL, "columns", "COLUMN", "It takes whole values only.")]
    """Numeric columns that take whole values only."""
    step: Annotated[Any, _option(_BOXES, "amounts", "[COLUMN=]STEP", "A changed value is a multiple of it.")]
    """Given like `epsilon`. A value that changes becomes a multiple of this; the row's own need not be
    one.
    """
    may_blank: Annotated[Columns, _option(_BOXES, "columns", "COLUMN", "It may become a gap.")]
    """Columns whose value may become a gap: NaN, and None in a column of objects."""
    may_fill: Annotated[Any, _option(_BOXES, "values", "COLUMN[=LOW:HIGH|VALUE]", "A gap may become this.")]
    """Maps columns to the values that a gap in them may become. A plain list of columns allows anything,
    an unseen category too. A filled value is bound by `step` and `integer`, but not by `epsilon` or
    `clip`.
    """
    one_hot: Annotated[Any, _option(_ALL, "groups", "COLUMN,COLUMN,...", "Dummies, of which one is 1.")]
    """Groups of dummies made outside the model, such as `[["town_a", "town_b"]]`. Exactly one of each is
    1, and the 1 may move to any other that is not `fixed`. A group counts as one column.
    """
    constraints: Annotated[Any, Declared(_ALL, "texts", _CONSTRAINT)]
    """Conditions across columns that every input meets, such as `["Amount <= Price"]`.

    A row that breaks a constraint is an error, and so is a set of them that no input meets. A table that
    is only the domain may hold such rows. Constraints whose bounds leave one value to a column of an
    invariance or monotonicity check are an error too, since the check could not fail. A constraint may
    name a derived column, or a column of the table that the model does not read. A column that any formula
    names counts as one of the model's, also in what an audit shows. Networks, and linear models where they
    are searched as networks, take comparisons of weighted sums, joined by `and`.

    **Arithmetic.** A formula is parsed and never executed. It computes what pandas does in float64, one
    operation after another. To a constraint on a column of float32, as to pandas, float32's 0.7 equals
    0.7. The rows, the domain's table or `like` must show that dtype; a CSV cannot. A constraint that
    computes with such a column is refused, and so is one that compares it with a float64 column or beside
    a decimal `step`. A network or a linear model takes it if all constraints are linear, nothing is
    derived, and those columns move freely, with no `step`, `integer` or list. Integers count as float64
    too, so a product never wraps around, and 0 times a negative number is -0.

    A formula may have 2,000 characters and be nested 50 deep. With the formulas that it names written out,
    it may have 10,000 terms. There may be 200 of each kind.

    **Method.** The backend first decides a relaxed question, in which a derived column may take any value
    in its range. If it finds a combination of cells, interval arithmetic on floats looks for raw values
    that give it. If there are none, the combination is widened as far as it stays empty, and cut out.
    Where intervals cannot tell, Z3 decides in exact arithmetic with room for each rounding. A row that
    hangs on the last bits of two conditions that touch is `unproven`.

    So every backend and `cross_check` work. An exported LP or SMT-LIB file holds the relaxed question, and
    a comment names each formula that it leaves out: no solution is a proof, but a solution may be no real
    input. Certificates are refused.
    """
    cost: Annotated[Any, _option(_ROWS, "amounts", "COLUMN=COST", "What a change of category or gap costs.")]
    """Maps a column in `free`, `one_hot`, `may_blank` or `may_fill` to the distance that such a change
    counts as. By default that is 1 in L0 and 0 in the other norms. A change that costs more than
    `epsilon`, or than 1 if each column has its own, lies outside the box, and the summary names it.
    """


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
