"""The bounds of the boxes around some rows."""

from typing import Any, Unpack

import numpy as np
from scipy import sparse

from boxwood.data.containers import unpack
from boxwood.data.names import is_per_column, split_shares
from boxwood.data.reading import read_table
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.model.columns import Column
from boxwood.model.model import InputHabits
from boxwood.region.boxes import around_rows
from boxwood.region.choices import basic_choices
from boxwood.region.options import Moves, checked, options_for
from boxwood.region.perturbation import Perturbation
from boxwood.region.reading import read_rows


def boxes_around(X: Any, *, epsilon: Any, model: Any = None, **moves: Unpack[Moves]) -> tuple[Any, Any]:
    """The lower and upper bounds of the box around each row, computed in float64 and shaped like `X`.

    The options are `verify`'s. Columns that are not numeric are copied. With no `model` to say which
    numeric columns are features, name a label, an id or a column of codes in `fixed`. Sparse rows need
    the `model`, which decides whether the entries that they leave out are zeros or gaps.
    """
    for name in checked(moves).keys() & {*options_for("bounds"), "cost"}:
        raise TypeError(f"pass `{name}` to the call that takes the bounds")
    if model is None:
        habits, table = InputHabits(), _read_without_a_model(X, moves.get("reference"))
        if is_per_column(epsilon):
            table.names.refuse(
                (table.names.spread(split_shares(epsilon)[0], "epsilon", 0) > 0) & ~table.movable,
                "it is not numeric",
            )
    else:
        loaded, table, _ = read_rows(model, X, None)
        habits = loaded.habits
    choices = basic_choices(table, {})
    perturbation = Perturbation.resolve(table, habits, choices, epsilon, checked(moves))
    everywhere, container = np.ones(len(table), dtype=bool), table.container
    block = around_rows(table, perturbation, choices).block(np.arange(len(table)))
    if container.is_numeric_array:
        return table.restore(block.lower, everywhere), table.restore(block.upper, everywhere)
    moving = np.flatnonzero(perturbation.down + perturbation.up > 0).tolist()
    lower, upper = ({table.places[i] or 0: ends[:, i] for i in moving} for ends in (block.lower, block.upper))
    return container.rebuild(lower, everywhere), container.rebuild(upper, everywhere)


def _read_without_a_model(X: Any, reference: Any) -> Table:
    if sparse.issparse(X) or sparse.issparse(reference):
        raise InputError(
            "XGBoost reads the entries that sparse rows leave out as gaps, and other libraries as zeros; "
            "pass model=, or X.toarray() for zeros"
        )
    container = unpack(X, InputHabits())
    names = [None] * len(container.kinds) if container.frame is None else map(str, container.frame.columns)
    columns = [
        Column(name, ignored=kind not in "iuf") for name, kind in zip(names, container.kinds, strict=True)
    ]
    if not columns:
        raise InputError("the table has no columns")
    return read_table(X, columns, InputHabits())
