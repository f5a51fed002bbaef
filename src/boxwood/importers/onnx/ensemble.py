"""The trees of a graph's ensemble node, and ONNX Runtime's rule for its label."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.errors import ModelError
from boxwood.importers.onnx.runtime import attributes_of
from boxwood.model.floats import cut_after_float32_cast
from boxwood.model.scoring import Argmax, Cut, Link, Scoring
from boxwood.model.trees import LEAF, Route, SourceTree, groups_of, split_columns

_MODES = ("LEAF", "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_SQUASHES: dict[str, Any] = {"NONE": "none", "LOGISTIC": "sigmoid", "SOFTMAX": "softmax"}


class Ensemble(NamedTuple):
    members: list[SourceTree]
    scoring: Scoring
    classes: Array | None
    notes: tuple[str, ...] = ()


def read_ensemble(node: Any) -> Ensemble:
    attributes = attributes_of(node)
    for name in attributes:
        if name.endswith("_as_tensor") and name != "nodes_hitrates_as_tensor":
            raise ModelError(f"ONNX trees with the attribute {name} are not supported; export them as FLOAT")
    classes = _classes(attributes) if node.op_type == "TreeEnsembleClassifier" else None
    prefix = "target" if classes is None else "class"
    trees, nodes, ids = (np.array(attributes[f"{prefix}_{key}"]) for key in ("treeids", "nodeids", "ids"))
    weights = np.array(attributes[f"{prefix}_weights"], np.float32)
    base = np.array(attributes.get("base_values", ()), dtype=np.float32)
    transform, how = attributes.get("post_transform", "NONE"), attributes.get("aggregate_function", "SUM")
    if transform not in (["NONE"] if classes is None else _SQUASHES) or how != "SUM":
        raise ModelError(
            f"ONNX trees with post_transform={transform} and aggregate_function={how} are not supported"
        )
    width = len(classes) if classes is not None and (len(classes) > 2 or ids.any()) else 1
    if attributes.get("n_targets", 1) != 1 or ids.min() < 0 or ids.max() >= width:
        raise ModelError("ONNX trees are supported with one score, or with one for each class")
    if len(np.unique(np.column_stack([trees, nodes, ids]), axis=0)) < len(ids):
        raise ModelError("ONNX trees in which a leaf has two weights for one score are not supported")
    members = _read_trees(attributes, trees, nodes, ids, weights, width)
    is_full = _count_at_leaves(attributes, trees, nodes) == width * attributes["nodes_modes"].count(b"LEAF")
    if classes is not None and width == 2:
        return _of_two_scores(members, base, transform, classes, is_full)
    if width == 1 and transform == "SOFTMAX":  # ONNX Runtime then leaves it out
        raise ModelError("ONNX trees with post_transform=SOFTMAX are supported with a score for each class")
    if width > 2 and not (is_full or len(base) or _winner_has_a_score(members, bool((weights < 0).any()))):
        raise ModelError("ONNX trees that may leave a class without a score are not supported")
    # ONNX Runtime works a small probability out as 1 less a large one.
    has_probabilities = transform != "NONE" or _are_shares(members, base)
    link = Link(squash=_SQUASHES[transform], has_probabilities=has_probabilities, may_be_float32=True)
    rule = None if classes is None else Argmax() if width > 2 else Cut(0.5 * bool((weights >= 0).all()))
    if base.any():  # ONNX Runtime adds it last
        members.append(SourceTree.constant(base[:width]))
    if isinstance(rule, Cut) and rule.threshold and transform == "NONE":  # a forest's share of the votes
        members = [replace(tree, value=np.hstack([-tree.value, tree.value])) for tree in members]
        link, rule, width = replace(link, bias=np.float32([1, 0])), replace(rule, output=1), 2  # type: ignore[arg-type]
    return Ensemble(members, Scoring(np.zeros(width, np.float32), link, rule), classes)


def _are_shares(members: list[SourceTree], base: Floats) -> bool:
    """Whether the scores are a forest's shares of the votes, and not a booster's margins."""
    totals = [tree.value[tree.column == LEAF].sum(axis=1) for tree in members]
    is_positive = all((tree.value >= 0).all() for tree in members) and not base.any()
    least, most = sum(total.min() for total in totals), sum(total.max() for total in totals)
    return bool(is_positive and most < 1.001 and (least > 0.999 or members[0].value.shape[1] == 1))


def _of_two_scores(
    members: list[SourceTree], base: Floats, transform: str, classes: Array, is_full: bool
) -> Ensemble:
    """CatBoost gives two classes opposite scores. The label is the second where its score is above 0."""
    are_opposite = all(np.array_equal(tree.value[:, 0], -tree.value[:, 1]) for tree in members)
    if not (is_full and are_opposite and len(base) in (0, 2)):
        raise ModelError(
            "ONNX trees with two classes are supported with one score, or with two opposite ones"
        )
    notes, output = [], 0 if len(base) else 1
    members = [replace(tree, value=tree.value[:, [output]]) for tree in members]
    if len(base):
        members.append(SourceTree.constant(base[1:]))
        notes.append(
            "These trees have base values, so ONNX Runtime gives the second class the first one's leaves; "
            "its labels may be the reverse of the source's."
        )
    if classes.dtype.kind == "i" and classes.tolist() != [0, 1]:
        notes.append(f"ONNX Runtime gives the labels 0 and 1 for the classes {classes[0]} and {classes[1]}.")
        classes = np.arange(2)
    # The softmax of two opposite scores is the sigmoid of twice the second.
    link = (
        Link(has_probabilities=False)
        if transform == "NONE"
        else Link(squash="sigmoid", steepness=2 if transform == "SOFTMAX" else 1, may_be_float32=True)
    )
    return Ensemble(members, Scoring(np.zeros(1, np.float32), link, Cut()), classes, tuple(notes))


def _count_at_leaves(attributes: dict[str, Any], trees: Array, nodes: Array) -> int:
    """How many of the weights belong to leaves."""
    keys = np.array(attributes["nodes_treeids"]) << 32 | np.array(attributes["nodes_nodeids"])
    return int(np.isin(trees << 32 | nodes, keys[np.array(attributes["nodes_modes"]) == b"LEAF"]).sum())


def _classes(attributes: dict[str, Any]) -> Array:
    texts = [label.decode() for label in attributes.get("classlabels_strings", ())]
    return np.array(texts or attributes["classlabels_int64s"])


def _winner_has_a_score(members: list[SourceTree], may_be_negative: bool) -> bool:
    """ONNX Runtime passes over a class that no leaf has scored, even where 0 would win."""
    leaves = [tree.value[tree.column == LEAF] for tree in members]
    if may_be_negative:
        return bool(np.any([values.all(axis=0) for values in leaves], axis=0).all())
    return any(values.any(axis=1).all() for values in leaves)


def _read_trees(
    attributes: dict[str, Any], trees: Array, nodes: Array, ids: Array, weights: Floats, width: int
) -> list[SourceTree]:
    tree_of, node_ids, features, true, false = (
        np.array(attributes[f"nodes_{key}"])
        for key in ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids")
    )
    modes = np.char.decode(attributes["nodes_modes"])
    thresholds = np.array(attributes["nodes_values"], dtype=np.float32)
    if unknown := sorted(set(modes.tolist()).difference(_MODES)):
        raise ModelError(f"ONNX trees with the mode {unknown[0]} are not supported")
    if np.isnan(thresholds[modes != "LEAF"]).any():
        raise ModelError("ONNX trees with a threshold that is NaN are not supported")
    if np.count_nonzero(np.diff(tree_of)) >= len(np.unique(tree_of)):
        raise ModelError("ONNX trees are supported only with each tree's nodes listed together")
    gap_is_true = np.array(attributes.get("nodes_missing_value_tracks_true") or [0] * len(modes)) == 1
    at_most, below = (cut_after_float32_cast(thresholds, strict=strict) for strict in (False, True))
    is_swapped = np.isin(modes, ("BRANCH_GT", "BRANCH_GTE"))
    cuts = np.where(np.isin(modes, ("BRANCH_LT", "BRANCH_GTE")), below, at_most)

    keys = tree_of << 32 | node_ids
    order = np.argsort(keys)

    def place(tree: Array, node: Array) -> Any:
        return order[np.searchsorted(keys, tree << 32 | node, sorter=order).clip(max=len(keys) - 1)]

    values = np.zeros((len(keys), width), dtype=np.float32)
    np.add.at(values, (place(trees, nodes), ids), weights)
    left, right = (place(tree_of, np.where(is_swapped, *sides)) for sides in ((false, true), (true, false)))
    members = []
    for tree in sorted(groups_of(np.arange(len(keys)), tree_of), key=min):
        first, routes = tree[0], []
        for node in tree[np.isin(modes[tree], ("BRANCH_EQ", "BRANCH_NEQ"))]:
            differs = modes[node] == "BRANCH_NEQ"
            around, sides = np.array([below[node], at_most[node]]), np.array([differs, not differs, differs])
            routes.append((node - first, Route(features[node], around, sides, differs or gap_is_true[node])))
        column = split_columns(modes[tree] == "LEAF", features[tree])
        children, gap_left = (left[tree] - first, right[tree] - first), (gap_is_true != is_swapped)[tree]
        members.append(SourceTree(column, cuts[tree], *children, gap_left, values[tree], routes=routes))
    return members
