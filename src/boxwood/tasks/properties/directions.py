"""The options of monotonicity: whose score is meant, and the order of each column's values."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats
from boxwood.data.names import is_mapping
from boxwood.errors import InputError
from boxwood.importers.forms import require_trees
from boxwood.model.columns import has_its_own_order, is_number
from boxwood.model.model import Model
from boxwood.model.score import Score, gives_probabilities, score_of
from boxwood.model.tree_model import TreeModel
from boxwood.region.categories import Coder
from boxwood.region.region import NOTHING_TO_CHECK, Region
from boxwood.region.values import read_value_set
from boxwood.search.links.room import require_room
from boxwood.tasks.properties.reading import target_classes

Order = int | Floats
"""1 or -1 for a number; otherwise the encoded values, from the lowest score up."""
AS_A_LIST = "give the categories as a list, from the lowest score up"
OPPOSED_TERMS = (
    "linear terms pull the score both ways, and no fall was found among the values that were tried"
)
_VALUES_BETWEEN = 64


def named_columns(directions: Any) -> list[Any]:
    if not (is_mapping(directions) and len(directions)):
        raise InputError("directions must map columns to 'up' or 'down', or to their categories in order")
    return list(directions.keys())


def read_directions(
    model: TreeModel, region: Region, directions: Any, target: Any, score: Any
) -> tuple[Score, dict[int, Order]]:
    table = region.table
    is_named = table.names.mask(named_columns(directions), "directions")
    table.names.refuse(is_named & table.marked(region.choices.dummies), "a dummy cannot change alone")
    if len(targets := target_classes(model, target)) > 1:
        raise InputError("with more than two classes, say whose score is meant with `target`")
    orders = {
        i: _read_order(region, i, way) for i, way in table.names.items(directions, "directions").items()
    }
    # A gap has no place in an order, so it gives a column no room here.
    block = region.block(np.zeros(1, np.intp))
    has_one_number = ~(block.lower < block.upper)[0] & region.is_domain & ~table.ignored
    for index, fill in region.choices.fill.items():
        has_one_number[index] &= fill[0] == fill[-1]
    is_short = [
        not isinstance(order := orders.get(i, 1), int) and len(order) < 2 for i in range(len(is_named))
    ]
    table.names.refuse(is_named & (has_one_number | is_short), NOTHING_TO_CHECK)
    region.require_movement(is_named)
    require_room(model, region, is_named)
    return read_score(model, targets[0], score), orders


def read_score(model: TreeModel, target: int, score: Any) -> Score:
    if score is None:
        if (
            model.n_outputs > 2
            and model.library
            and model.library.probabilities
            and not gives_probabilities(model)
        ):
            raise InputError(
                f"this {model.kind}'s probabilities are not mirrored, and one can fall while its raw score "
                "rises; to ask about the raw score, pass score='raw'"
            )
        return score_of(model, target, as_probability=model.n_outputs > 1)
    if not (isinstance(score, str) and score in ("probability", "raw")):
        raise InputError(f"score must be 'probability' or 'raw', not {score!r}")
    found = score_of(model, target, as_probability=score == "probability")
    if not found.name.startswith(score) or (score == "probability" and not gives_probabilities(model)):
        raise InputError(
            f"this {model.kind} has no raw score; leave `score` out"
            if score == "raw"
            else f"this {model.kind} has no probability that is mirrored; pass score='raw'"
        )
    return found


def read_tolerance(model: TreeModel, tolerance: Any, score: Any) -> tuple[float, Any]:
    """Return the tolerance, and the `score` option. A classifier's is in probability unless that says raw."""
    if tolerance is None:
        return 0.0, score
    if isinstance(tolerance, bool) or not (
        isinstance(tolerance, numbers.Real) and 0 <= float(tolerance) < np.inf
    ):
        raise InputError(f"tolerance must be a number of zero or more, not {tolerance!r}")
    if score is None and model.classes is not None:
        if not gives_probabilities(model):
            raise InputError(f"this {model.kind} gives no probabilities; for a `tolerance`, pass score='raw'")
        score = "probability"
    return float(tolerance), score


def refuse_other_orders(rows: Any, domain: Any, directions: Any) -> None:
    """An order is read from the rows, so one that only the domain's table has would be lost."""
    if not isinstance(domain, pd.DataFrame):
        return
    for name, direction in directions.items():
        if not (isinstance(direction, str) and name in domain and has_its_own_order(domain[name].dtype)):
            continue
        if not (isinstance(rows, pd.DataFrame) and name in rows and rows[name].dtype == domain[name].dtype):
            raise InputError(f"column {name!r}: `domain` orders its categories otherwise; {AS_A_LIST}")


def thresholds_on(model: Model, column: int) -> Floats:
    ensemble = require_trees(model).ensemble()
    return ensemble.cell_top[slice(*ensemble.first_cell[column : column + 2])][:-1]


def cell_ends(model: Model, column: int) -> Floats:
    """The numbers on both sides of each threshold on a column."""
    tops, around_doubt = thresholds_on(model, column), model.columns[column].around_doubt
    with np.errstate(over="ignore"):  # a threshold can be the largest float
        bottoms = np.nextafter(tops, np.inf)
    return np.concatenate([around_doubt(tops)[0], around_doubt(bottoms)[1]])


def with_values_between(values: Floats) -> Floats:
    """Return these values, and others between them that are evenly spaced, also in their exponents."""
    low, high = values.min(), values.max()
    shares = np.linspace(0, 1, _VALUES_BETWEEN)
    by_exponent = np.sinh(np.arcsinh(low) * (1 - shares) + np.arcsinh(high) * shares)
    return np.unique(np.clip([*values, *(low * (1 - shares) + high * shares), *by_exponent], low, high))


def _read_order(region: Region, index: int, direction: Any) -> Order:
    table, where = region.table, f"column {region.table.names[index]!r}"
    is_list = (
        pd.api.types.is_list_like(direction, allow_sets=False)
        and not isinstance(direction, Mapping)
        and len(direction) > 1
    )
    if not (is_list or (isinstance(direction, str) and direction in ("up", "down"))):
        raise InputError(
            f"{where}: its direction must be 'up', 'down' or a list of categories, not {direction!r}"
        )
    if not table.categorical[index]:
        if is_list:
            raise InputError(f"{where}: the model takes it as a number, so its direction is 'up' or 'down'")
        return 1 if direction == "up" else -1
    held = np.unique(table.values[:, index]).astype(np.intp)
    # A row's own category needs a place in the order, also where the domain lacks it.
    allowed = np.union1d(region.choices.allowed.get(index, held), held)
    if is_list:
        codes = [
            Coder(table).listed(index, read_value_set([value], where), "directions")[0] for value in direction
        ]
        if outside := [value for value, code in zip(direction, codes, strict=True) if code not in allowed]:
            raise InputError(f"{where}: {outside[0]!r} is not in the domain")
        if len(set(codes)) < len(codes):
            raise InputError(f"{where}: its order lists a category twice; give each one place")
        others = table.values_of(np.full(len(allowed), index), allowed.astype(float)).tolist()
        is_a_pair = len(direction) == 2 and all(map(is_number, direction))
        if is_a_pair and any(is_number(v) and min(direction) < v < max(direction) for v in others):
            raise InputError(f"{where}: two numbers could be a range; give 'up' or 'down', or list each one")
        return np.array(codes, dtype=np.float64)
    if index in region.choices.anything and (
        table.columns[index].passed_as == "codes" or table.columns[index].recognises
    ):
        raise InputError(f"{where}: the model does not store its rare codes; give their range in `domain`")
    # A domain's own categories are in the order, seen or not. "Any other category" has no place in it.
    last = len(table.columns[index].categories or ()) if index in region.choices.anything else np.inf
    known = allowed[~np.isin(allowed, table.gap_codes(index)) & (allowed <= last)]
    values = table.values_of(np.full(len(known), index), known.astype(float))
    dtype = table.container.column(table.places[index] or 0).dtype
    if has_its_own_order(dtype):
        ranks = dtype.categories.get_indexer(values)
        if (ranks < 0).any():
            raise InputError(f"{where}: its dtype's order lacks {values[ranks.argmin()]!r}; {AS_A_LIST}")
    elif all(isinstance(value, int | float) for value in values):
        ranks = values
    else:
        raise InputError(f"{where}: its categories have no order; {AS_A_LIST}")
    return np.asarray(known[np.argsort(ranks)][:: 1 if direction == "up" else -1], np.float64)
