"""From the arguments that these calls share to a model, a region and the columns that change."""

from typing import Any

import numpy as np

from boxwood.errors import InputError, ModelError
from boxwood.importers import model_for_table
from boxwood.importers.forms import is_a_deep_network, require_trees
from boxwood.model.model import Model
from boxwood.model.score import gives_probabilities, scored_classes
from boxwood.model.tree_model import TreeModel
from boxwood.region.choices import read_groups
from boxwood.region.constraints import with_constrained_columns
from boxwood.region.domain import rows_in_domain, table_of, whole_domain
from boxwood.region.reading import read_rows
from boxwood.region.region import Region
from boxwood.search.links.room import require_room
from boxwood.search.properties import class_of_a_probability
from boxwood.texts import column_name


def trees_on_domain(source: Any, domain: Any, moves: Any) -> tuple[TreeModel, Region]:
    model, region = whole_domain(require_trees(model_for_table(source, table_of(domain))), domain, moves)
    return require_trees(model), region


def rows_along(source: Any, X: Any, columns: Any, domain: Any, moves: Any) -> tuple[Any, Region]:
    """The rows, with these columns free in the domain, and the others as they are."""
    source = with_constrained_columns(source, X, moves.get("constraints"))
    source = model_for_table(source, X)
    source = source if is_a_deep_network(source) else require_trees(source)
    names = read_rows(source, X, None, most=0)[1].names
    is_changing = _with_their_groups(names.mask(columns, "columns"), read_groups(names, moves.get("one_hot")))
    fixed = [names[index] for index in np.flatnonzero(~is_changing).tolist() if index not in names.derived]
    model, region = rows_in_domain(source, X, domain, fixed, moves, widens=False)
    changing_columns(model, region, columns)
    return model, region


def changing_columns(model: Model, region: Region, columns: Any) -> list[int]:
    """One dummy stands for its whole group. It is an error if one of the named ones cannot move."""
    is_named = region.table.names.mask(columns, "columns")
    if not is_named.any():
        raise InputError("name at least one column")
    region.require_movement(is_named)
    require_room(model, region, is_named)
    return np.flatnonzero(_with_their_groups(is_named, region.choices.groups)).tolist()


def name_of(region: Region, changing: list[int]) -> str:
    return ", ".join(column_name(region.table.names[index]) for index in changing)


def require_probabilities(model: TreeModel, option: str) -> None:
    if model.classes is not None and not gives_probabilities(model):
        raise ModelError(f"this {model.kind} gives no probabilities, so {option} does not apply")


def refuse_export(export_to: Any) -> None:
    if export_to is not None:
        raise InputError("`export_to` is for a question about a whole domain; leave out `rows`, or it")


def _with_their_groups(is_named: Any, groups: Any) -> Any:
    for group in map(list, groups):
        is_named[group] = is_named[group].any()
    return is_named


def target_classes(model: TreeModel, target: Any) -> list[int]:
    """Without a target: a regressor's one output, the second of two classes, or else all classes."""
    if target is None and model.classes is None:
        return [0]
    if target is None and scored_classes(model) > 2:
        return list(range(scored_classes(model)))
    return [class_of_a_probability(model, target)]
