"""XGBoost's JSON dumps, which hold the trees and nothing else."""

import json
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.errors import InputError, ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.limits import within_limit
from boxwood.importers.rounds import Rounds
from boxwood.importers.xgboost.document import BASE_SCORE_CLAMP, read_scoring, read_tree, with_missing
from boxwood.model.columns import loose_name, numeric_columns
from boxwood.model.model import InputHabits
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble, SourceTree

_OVERFLOWED = (-(2**31), -(2**31) + 1, 2**31 - 1)
"""What is left of an integer column's threshold that does not fit the int32 in which it is dumped."""


def import_dump(dump: list[Any], hints: Hints) -> TreeModel:
    """Two classes are read as binary:logistic; more as multi:softprob, with one tree a class a round."""
    if hints.base_score is None or hints.n_classes is None or not hints.plain_trees:
        raise ModelError(
            "an XGBoost dump leaves out part of the model, so use save_model() if you can. Otherwise state "
            "--base-score and --classes, and with --plain-trees that it has no dart weights, no parallel "
            "trees, and no integer columns with gaps or split by tree_method='exact', whose thresholds a "
            "dump rounds (base_score=, n_classes= and plain_trees=True in Python)"
        )
    n_outputs = 1 if hints.n_classes == 2 else within_limit(hints.n_classes, "classes")
    base_score = np.atleast_1d(hints.base_score).astype(float)
    if hints.n_classes < 2 or len(dump) % n_outputs:
        raise ModelError(f"the dump's {len(dump)} trees cannot belong to {hints.n_classes} classes")
    if len(base_score) not in (1, n_outputs) or (n_outputs == 1 and not 0 < base_score[0] < 1):
        raise ModelError(
            "the base score is a probability for two classes; for more, one number or one a class"
        )
    if n_outputs == 1 and not BASE_SCORE_CLAMP[0] <= np.float32(base_score[0]) <= BASE_SCORE_CLAMP[1]:
        raise ModelError("XGBoost's releases differ on a base score so near 0 or 1; use save_model()")
    flat = [_flatten(json.loads(tree) if isinstance(tree, str) else tree) for tree in dump]
    used = list(dict.fromkeys(node["split"] for nodes in flat for node in nodes if "split" in node))
    if n_outputs > 1 and flat and len(flat[0]) > 1 and flat[0] == flat[1]:
        raise ModelError("this dump has parallel trees, as its first two are the same; use save_model()")
    flat = flat[: n_outputs * Rounds(len(flat) // n_outputs).used(hints.rounds)]
    if used and (positions := _positions(used)) is not None:
        used = [name for _, name in sorted(zip(positions, used, strict=True))]
    index_of = {str(name): index for index, name in enumerate(used)}
    columns = numeric_columns(len(used), used) if used else numeric_columns(1)
    members = [_read(nodes, index_of, index % n_outputs) for index, nodes in enumerate(flat)]
    trees, classes = FlatEnsemble.join(members, len(columns)), np.arange(hints.n_classes)
    objective = "binary:logistic" if n_outputs == 1 else "multi:softprob"
    scoring = read_scoring(objective, base_score, n_outputs, clamp=False)
    habits = InputHabits(absent_is_missing=True, reads_category_codes=True, takes_more_columns=True)
    stated = hints.stated("base_score", "n_classes", "plain_trees", "missing", "rounds")
    model = TreeModel("XGBoost dump", columns, classes, trees, scoring, habits=habits, stated=stated)
    model = with_missing(model, hints.missing)
    if not used:
        return model
    positions = _positions(used)
    if all(isinstance(name, int) for name in used):  # names are always in quotes
        assert positions is not None
        return _by_position(model, positions)
    model = replace(model, habits=replace(model.habits, depends_on_table=True))
    return _for_table(model, positions, hints.tables[-1] if hints.tables else None)


def _positions(used: list[Any]) -> list[int] | None:
    """The positions that the splits' names may stand for.

    Columns without names are dumped as f0, f1, ..., and by a few releases as 0, 1, .... Numbers that do
    not start at 0 are more likely a frame's own names, which say nothing about positions.
    """
    names = [str(name) for name in used]
    prefix = "f" if names[0].startswith("f") else ""
    if not all(re.fullmatch(prefix + "(0|[1-9][0-9]{0,6})", name) for name in names):
        return None
    if not prefix and "0" not in names and isinstance(used[0], str):
        return None
    return [int(name.removeprefix(prefix)) for name in names]


def _for_table(named: TreeModel, positions: list[int] | None, table: Any) -> TreeModel:
    """By name if the table has the splits' names, and from then on. Otherwise by position."""
    names = [str(column.name) for column in named.columns]
    header = [loose_name(name) for name in getattr(table, "columns", ())]
    has_names = set(names) <= set(header)
    # Where both readings agree, a later table may still have no names.
    if positions is not None and has_names and list(map(header.index, names)) == positions:
        habits = replace(named.habits, has_no_order=positions != list(range(len(positions))))
        return replace(named, habits=habits, with_table=partial(_for_table, named, positions))
    if positions is None or has_names:
        if table is not None and not header:
            raise InputError(
                f"this XGBoost dump names its columns, such as {names[0]!r}, but does not store their "
                "order; give the rows as a table with those names"
            )
        habits = replace(named.habits, has_no_order=True)
        return replace(named, habits=habits, with_table=partial(_for_table, named, None))
    for name, position in zip(names, positions, strict=True):
        if name in header and header.index(name) != position:
            raise InputError(
                f"the table has only some of the dump's columns, so {name!r} could be its column of that "
                f"name or the one at position {position}; give it all the names or none, or use save_model()"
            )
    return replace(_by_position(named, positions), with_table=partial(_for_table, named, positions))


def _by_position(named: TreeModel, positions: list[int]) -> TreeModel:
    columns, column = numeric_columns(within_limit(max(positions) + 1, "columns")), named.trees.column
    moved = np.where(column == LEAF, LEAF, np.array(positions)[column])
    return replace(named, columns=columns, trees=replace(named.trees, column=moved))


def _flatten(root: Any) -> list[Any]:
    nodes = [root]
    for node in nodes:
        nodes.extend(node.get("children", ()))
    return nodes


def _read(nodes: list[Any], index_of: dict[str, int], output: int) -> SourceTree:
    position = {node["nodeid"]: index for index, node in enumerate(nodes)}
    conditions = [node.get("leaf", node.get("split_condition")) for node in nodes]
    if not all(isinstance(condition, int | float) for condition in conditions):
        raise ModelError(
            "a dump with categorical or indicator splits or vector leaves is not supported; use save_model()"
        )
    for node, condition in zip(nodes, conditions, strict=True):
        if isinstance(condition, int) and condition in _OVERFLOWED:
            raise ModelError(
                f"the dump lost a threshold of the integer column {node.get('split')!r}, which overflowed "
                "32 bits; use save_model()"
            )
    stored = {
        "left_children": [position[node["yes"]] if "split" in node else -1 for node in nodes],
        "right_children": [position[node["no"]] if "split" in node else -1 for node in nodes],
        "split_conditions": conditions,
        "split_indices": [index_of[str(node["split"])] if "split" in node else 0 for node in nodes],
        "default_left": ["split" in node and node["missing"] == node["yes"] for node in nodes],
    }
    return read_tree(stored, output)
