"""From the arguments that these calls share to a question."""

from typing import Any

import numpy as np

from boxwood.data.choices import read_groups
from boxwood.data.domain import is_table, whole_domain
from boxwood.data.moves import Columns
from boxwood.data.names import listing
from boxwood.data.question import Question, require_classifier
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.importers import model_for_table
from boxwood.importers.pairs import require_trees
from boxwood.model.tree_model import TreeModel


def domain_of(model: Any, domain: Any, integer: Columns, one_hot: Any) -> tuple[Question, TreeModel]:
    loaded = require_trees(model_for_table(model, domain if is_table(domain) else None))
    question = whole_domain(loaded, domain, integer, one_hot)
    return question, require_trees(question.model)


def changing_columns(table: Table, names: Any, one_hot: Any) -> list[int]:
    """One dummy stands for its whole group."""
    is_named = table.names.mask(names, "columns")
    if not is_named.any():
        raise InputError("name at least one column")
    for group in map(list, read_groups(table, one_hot)):
        is_named[group] = is_named[group].any()
    return np.flatnonzero(is_named).tolist()


def target_classes(model: TreeModel, target: Any) -> list[int]:
    """Without a target: a regressor's one output, the second of two classes, or else all classes."""
    if target is None:
        return [0] if model.classes is None else list(range(len(model.classes) == 2, len(model.classes)))
    classes = require_classifier(model).tolist()
    if target not in classes:
        raise InputError(f"target={target!r} is not one of the model's classes, {listing(classes)}")
    return [classes.index(target)]
