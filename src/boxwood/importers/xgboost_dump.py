"""XGBoost's JSON dumps, which hold the trees and nothing else."""

import json
import re
from typing import Any

import numpy as np

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.xgboost import read_scoring, read_tree
from boxwood.model.columns import numeric_columns
from boxwood.model.model import InputHabits
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import Tree, Trees


def import_dump(dump: list[Any], hints: Hints) -> TreeModel:
    """Two classes are read as binary:logistic; more as multi:softprob, with one tree a class a round."""
    if hints.base_score is None or hints.n_classes is None:
        raise ModelError(
            "an XGBoost dump does not store its base score or its number of classes; state both with "
            "--base-score and --classes (base_score= and n_classes= in Python)"
        )
    n_outputs = 1 if hints.n_classes == 2 else hints.n_classes
    base_score = np.atleast_1d(hints.base_score).astype(float)
    if hints.n_classes < 2 or len(dump) % n_outputs:
        raise ModelError(f"the dump's {len(dump)} trees cannot belong to {hints.n_classes} classes")
    if len(base_score) not in (1, n_outputs) or (n_outputs == 1 and not 0 < base_score[0] < 1):
        raise ModelError(
            "the base score is a probability for two classes; for more, one number or one a class"
        )
    flat = [_flatten(json.loads(tree) if isinstance(tree, str) else tree) for tree in dump]
    used = list(dict.fromkeys(str(node["split"]) for nodes in flat for node in nodes if "split" in node))
    numbered = all(re.fullmatch(r"f?\d{1,7}", name) for name in used)
    index_of = {name: int(name.lstrip("f")) if numbered else index for index, name in enumerate(used)}
    columns = numeric_columns(max(index_of.values(), default=0) + 1, None if numbered else used)
    trees = Trees.join([_read(nodes, index_of, i % n_outputs) for i, nodes in enumerate(flat)], len(columns))
    scoring = read_scoring("binary:logistic" if n_outputs == 1 else "multi:softprob", base_score, n_outputs)
    habits = InputHabits(absent_is_missing=True, reads_category_codes=True, takes_more_columns=True)
    return TreeModel("XGBoost dump", columns, np.arange(hints.n_classes), trees, scoring, habits=habits)


def _flatten(root: Any) -> list[Any]:
    nodes = [root]
    for node in nodes:
        nodes.extend(node.get("children", ()))
    return nodes


def _read(nodes: list[Any], index_of: dict[str, int], output: int) -> Tree:
    position = {node["nodeid"]: index for index, node in enumerate(nodes)}
    conditions = [node.get("leaf", node.get("split_condition")) for node in nodes]
    if not all(isinstance(condition, int | float) for condition in conditions):
        raise ModelError(
            "a dump with categorical or indicator splits or vector leaves is not supported; use save_model()"
        )
    stored = {
        "left_children": [position[node["yes"]] if "split" in node else -1 for node in nodes],
        "right_children": [position[node["no"]] if "split" in node else -1 for node in nodes],
        "split_conditions": conditions,
        "split_indices": [index_of[str(node["split"])] if "split" in node else 0 for node in nodes],
        "default_left": ["split" in node and node["missing"] == node["yes"] for node in nodes],
    }
    return read_tree(stored, output)
