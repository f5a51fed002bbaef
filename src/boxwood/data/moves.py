"""The options that say what may change. Every call that takes rows takes these."""

import difflib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, TypedDict, cast

Columns = Iterable[Hashable] | None


class Moves(TypedDict, total=False):
    """`verify` describes them."""

    clip: Any
    scale: Any
    reference: Any
    direction: Mapping[Hashable, str] | None
    fixed: Columns
    free: Any
    integer: Columns
    step: Any
    may_blank: Columns
    may_fill: Any
    one_hot: Iterable[Iterable[Hashable]] | None
    cost: Mapping[Hashable, float] | None


SHAPING_A_BOX = ("clip", "scale", "reference", "direction")
"""These go into a box's bounds, so they cannot be added to bounds that are given."""


def checked(moves: Mapping[str, Any]) -> Moves:
    """With iterators read out, so that the options can be used twice."""
    for name in moves.keys() - Moves.__annotations__.keys():
        hints = difflib.get_close_matches(name, Moves.__annotations__, 1)
        raise TypeError(
            f"unexpected keyword argument {name!r}" + "".join(f"; did you mean {h!r}?" for h in hints)
        )
    return cast(Moves, {name: list(v) if isinstance(v, Iterator) else v for name, v in moves.items()})
