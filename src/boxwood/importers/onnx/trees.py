"""An ONNX tree ensemble, as ONNX Runtime computes it, which is not always as its source model did."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.errors import ModelError
from boxwood.importers.chains import Rewriting
from boxwood.importers.check import check_against_library
from boxwood.importers.onnx.runtime import Runtime, attributes_of, constants_of, onnx, with_outputs
from boxwood.model.columns import numeric_columns
from boxwood.model.floats import FLOAT32_RANGE, cut_after_float32_cast
from boxwood.model.model import Library
from boxwood.model.scoring import Argmax, Cut, Link, Scoring, exp
from boxwood.model.steps import Step, cast_to, filling
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble, Route, SourceTree, groups_of, split_columns

_PASSING = ("Identity", "Cast", "Reshape")
_SQUASHES: dict[str, Any] = {"NONE": "none", "LOGISTIC": "sigmoid", "SOFTMAX": "softmax"}


def import_trees(proto: Any) -> TreeModel:
    graph, constants = proto.graph, constants_of(proto.graph)
    node, *others = (node for node in graph.node if node.op_type.startswith("TreeEnsemble"))
    inputs = [value for value in graph.input if value.name not in constants]
    if others or len(inputs) != 1 or node.op_type == "TreeEnsemble":
        raise ModelError(
            "ONNX trees are supported as one TreeEnsembleClassifier or TreeEnsembleRegressor with one input; "
            "verify the model that this was exported from"
        )
    runtime, attributes = Runtime(proto, inputs[0], in_batches=True), attributes_of(node)
    if runtime.precision != np.float32 or len(runtime.shape) != 2:
        raise ModelError("ONNX trees are supported on a table of FLOAT values")
    runtime.trial()
    classifies = node.op_type == "TreeEnsembleClassifier"
    after = [
        n.op_type for n in _path(graph, node.output[0], graph.output[0].name) if n.op_type not in _PASSING
    ]
    if after not in ([[]] if classifies else [[], ["Exp"]]):
        raise ModelError(f"the ONNX operator {after[0]} is not supported after trees")

    columns = numeric_columns(runtime.shape[1], limits=FLOAT32_RANGE)
    classes = _classes(attributes) if classifies else None
    members, scoring = _read_ensemble(attributes, classes)
    if after:
        scoring = replace(scoring, link=replace(scoring.link, inverse=exp))
    before = [(n.op_type, attributes_of(n)) for n in _path(graph, inputs[0].name, node.input[0])]
    rewriting = Rewriting(FlatEnsemble.join(members, len(columns)))
    for column in rewriting.nodes:
        steps = [_step(*operator, column) for operator in before]
        rewriting.follow(column, column, [cast_to(np.float32), *steps] if steps else [], FLOAT32_RANGE)
    scores = partial(
        _last_columns, Runtime(_giving_sums(proto, node), inputs[0], in_batches=True), len(scoring.base)
    )
    library = Library(runtime.outputs, scores)
    model = TreeModel("ONNX tree ensemble", columns, classes, rewriting.finish(), scoring, library=library)
    check_against_library(model)
    # On several threads, ONNX Runtime adds the trees in another order.
    return replace(model, scoring=replace(scoring, fixed_order=len(members) <= 2))


def _path(graph: Any, start: str, end: str) -> list[Any]:
    """The nodes from one value to another, each of which takes the one before as its first input."""
    makers, path = {name: node for node in graph.node for name in node.output}, list[Any]()
    while end != start:
        if end not in makers or not makers[end].input:
            raise ModelError("ONNX trees are supported in a plain chain from the input to the first output")
        path.insert(0, makers[end])
        end = makers[end].input[0]
    return path


def _giving_sums(proto: Any, node: Any) -> Any:
    """The same graph, whose only output is the trees' scores before any transform."""
    changed = with_outputs(proto, node.output[-1:])
    for attribute in next(own for own in changed.graph.node if own == node).attribute:
        if attribute.name == "post_transform":
            attribute.s = b"NONE"
    return changed


def _last_columns(runtime: Runtime, count: int, rows: Floats) -> Array:
    return runtime.outputs(rows)[:, -count:]


def _classes(attributes: dict[str, Any]) -> Array:
    texts = [label.decode() for label in attributes.get("classlabels_strings", ())]
    return np.array(texts or attributes["classlabels_int64s"])


def _read_ensemble(attributes: dict[str, Any], classes: Array | None) -> tuple[list[SourceTree], Scoring]:
    prefix = "target" if classes is None else "class"
    ids, weights = (
        np.array(attributes[f"{prefix}_ids"]),
        np.array(attributes[f"{prefix}_weights"], np.float32),
    )
    base = np.array(attributes.get("base_values", ()), dtype=np.float32)
    transform, how = attributes.get("post_transform", "NONE"), attributes.get("aggregate_function", "SUM")
    if transform not in (["NONE"] if classes is None else _SQUASHES) or how != "SUM":
        raise ModelError(
            f"ONNX trees with post_transform={transform} and aggregate_function={how} are not supported"
        )
    is_multiclass = classes is not None and len(classes) > 2
    if not is_multiclass and (ids.any() or attributes.get("n_targets", 1) != 1):
        raise ModelError("ONNX trees are supported with one score, unless they have three classes or more")
    link, width = (
        Link(squash=_SQUASHES[transform]),
        len(classes) if classes is not None and is_multiclass else 1,
    )
    rule = None if classes is None else Argmax() if is_multiclass else Cut(0.5 * bool((weights >= 0).all()))

    trees, nodes = (np.array(attributes[f"{prefix}_{key}"]) for key in ("treeids", "nodeids"))
    members = _read_trees(attributes, trees, nodes, ids, weights, width)
    if is_multiclass and not len(base) and (weights < 0).any() and not _scores_every_class(members, width):
        raise ModelError("ONNX trees that may leave a class without a score are not supported")
    if base.any():  # ONNX Runtime adds it last
        leaf = np.array([LEAF])
        members.append(SourceTree(leaf, np.zeros(1), leaf, leaf, np.zeros(1, bool), base[None, :width]))
    if isinstance(rule, Cut) and rule.threshold and transform == "NONE":  # a forest's share of the votes
        members = [replace(tree, value=np.hstack([-tree.value, tree.value])) for tree in members]
        link, rule, width = Link(bias=np.float32([1, 0])), replace(rule, output=1), 2  # type: ignore[arg-type]
    return members, Scoring(np.zeros(width, np.float32), link, rule)


def _scores_every_class(members: list[SourceTree], width: int) -> bool:
    return bool(np.any([tree.value[tree.column == LEAF].all(axis=0) for tree in members], axis=0).all())


def _read_trees(
    attributes: dict[str, Any], trees: Array, nodes: Array, ids: Array, weights: Floats, width: int
) -> list[SourceTree]:
    tree_of, node_ids, features, true, false = (
        np.array(attributes[f"nodes_{key}"])
        for key in ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids")
    )
    modes = np.char.decode(attributes["nodes_modes"])
    thresholds = np.array(attributes["nodes_values"], dtype=np.float32)
    gap_is_true = np.array(attributes.get("nodes_missing_value_tracks_true") or [0] * len(modes)) > 0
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
    for own in sorted(groups_of(np.arange(len(keys)), tree_of), key=min):
        routes = []
        for node in own[np.isin(modes[own], ("BRANCH_EQ", "BRANCH_NEQ"))]:
            differs = modes[node] == "BRANCH_NEQ"
            around, sides = np.array([below[node], at_most[node]]), np.array([differs, not differs, differs])
            routes.append((node - own[0], Route(features[node], around, sides, differs or gap_is_true[node])))
        column = split_columns(modes[own] == "LEAF", features[own])
        first, gap_left = own[0], (gap_is_true != is_swapped)[own]
        members.append(
            SourceTree(
                column, cuts[own], left[own] - first, right[own] - first, gap_left, values[own], 0, routes
            )
        )
    return members


def _step(operator: str, attributes: dict[str, Any], column: int) -> Step:
    def own(name: str) -> np.float32:
        return np.float32(attributes[name][column % len(attributes[name])])

    if operator == "Identity" or (operator == "Cast" and attributes["to"] == onnx.TensorProto.FLOAT):
        return Step()
    if operator == "Scaler":
        return Step(partial(_scale, own("offset"), own("scale")))
    if operator == "Imputer":
        gap = float(attributes.get("replaced_value_float", 0.0))
        return filling(gap, own("imputed_value_floats"))
    raise ModelError(
        f"the ONNX operator {operator} is not supported before trees; verify the source pipeline"
    )


def _scale(offset: np.float32, scale: np.float32, values: Floats) -> Floats:
    return (values.astype(np.float32) - offset) * scale
