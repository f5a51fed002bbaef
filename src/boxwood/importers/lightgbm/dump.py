"""LightGBM's JSON dumps, from `dump_model()`. They lack its settings, and clip its thresholds."""

from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.lightgbm.model import import_stored
from boxwood.importers.lightgbm.stored import (
    CATEGORICAL,
    DEFAULT_LEFT,
    LINEAR_TREE,
    NAN_IS_MISSING,
    NAN_IS_ZERO,
    ZERO_IS_MISSING,
    StoredModel,
    StoredTree,
)
from boxwood.model.tree_model import TreeModel

_FORMATS = ("v3", "v4")
_DECISIONS = {"<=": 0, "==": CATEGORICAL}
_MISSING_TYPES = {"None": NAN_IS_ZERO, "Zero": ZERO_IS_MISSING, "NaN": NAN_IS_MISSING}
_CLIPPED = 1e300
_NOTE = "A dump writes 1e300 for a threshold that parts gaps from all numbers; it is read as infinite."


def import_dump(dump: Any, hints: Hints) -> TreeModel:
    if dump.get("version") not in _FORMATS or "feature_infos" not in dump:
        raise ModelError("a dump from this LightGBM release is not supported; use save_model()")
    if [tree["tree_index"] for tree in dump["tree_info"]] != list(range(len(dump["tree_info"]))):
        raise ModelError("this LightGBM dump lacks some trees, or has them out of order; dump them all")
    seen = [dump["feature_infos"].get(name) for name in dump["feature_names"]]
    stored = StoredModel(
        kind="LightGBM dump",
        objective=dump.get("objective", "custom"),
        n_classes=dump["num_class"],
        trees_per_round=dump["num_tree_per_iteration"],
        averages=dump["average_output"],
        n_columns=dump["max_feature_idx"] + 1,
        names=dump["feature_names"],
        infos=list(map(_info_of, seen)),
        pandas_categories=dump.get("pandas_categorical") or [],
        declared_categorical=None if None in seen else [],
        trees=[_read_tree(tree, seen) for tree in dump["tree_info"]],
    )
    model = import_stored(stored, hints)
    is_restored = any(np.isinf(tree.threshold).any() for tree in stored.trees)
    return replace(model, notes=(*model.notes, _NOTE)) if is_restored else model


def _info_of(seen: Any) -> str:
    if seen is None:
        return "none"
    return ":".join(map(str, seen["values"])) or f"[{seen['min_value']:.17g}:{seen['max_value']:.17g}]"


def _read_tree(tree: Any, seen: list[Any]) -> StoredTree:
    splits: list[Any] = []
    leaves: list[float] = []

    def place(node: Any) -> int:
        if "split_feature" in node:
            splits.append(node)
            return len(splits) - 1
        if "leaf_const" in node:
            raise ModelError(LINEAR_TREE)
        leaves.append(node["leaf_value"])
        return ~(len(leaves) - 1)

    place(tree["tree_structure"])
    children = [(place(split["left_child"]), place(split["right_child"])) for split in splits]  # it grows
    if len(leaves) != tree["num_leaves"]:
        raise ModelError(f"the LightGBM dump is damaged: tree {tree['tree_index']} has lost or gained leaves")
    left, right = np.array(children, dtype=np.int64).reshape(-1, 2).T
    return StoredTree(
        feature=np.array([split["split_feature"] for split in splits], dtype=np.int64),
        decision_type=np.array(list(map(_decision_type, splits)), dtype=np.int64),
        threshold=np.array([_threshold(split, seen) for split in splits], dtype=np.float64),
        left=left,
        right=right,
        leaves=np.array(leaves, dtype=np.float64),
        codes_sent_left={
            node: np.array(split["threshold"].replace("||", " ").split(), dtype=np.uint32).astype(np.int64)
            for node, split in enumerate(splits)
            if split["decision_type"] == "=="
        },
    )


def _decision_type(split: Any) -> int:
    default = DEFAULT_LEFT if split["default_left"] else 0
    return _DECISIONS[split["decision_type"]] | default | _MISSING_TYPES[split["missing_type"]] << 2


def _threshold(split: Any, seen: list[Any]) -> float:
    if split["decision_type"] == "==":
        return 0.0
    if abs(threshold := float(split["threshold"])) < _CLIPPED:
        return threshold
    # A finite threshold lies between two training values, so one above them all was infinite.
    column = seen[split["split_feature"]]
    if threshold == _CLIPPED and split["missing_type"] == "NaN" and column and column["max_value"] < _CLIPPED:
        return np.inf
    raise ModelError(
        f"the dump lost a threshold of column {split['split_feature']}, which it clipped to {threshold}; "
        "use save_model()"
    )
