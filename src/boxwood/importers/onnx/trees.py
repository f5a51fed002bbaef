"""An ONNX tree ensemble, as ONNX Runtime computes it, which is not always as its source model did."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.errors import ModelError
from boxwood.importers.chains import Rewriting
from boxwood.importers.check import check_against_library
from boxwood.importers.onnx.runtime import (
    PRECISIONS,
    Runtime,
    attributes_of,
    constants_of,
    keeps_values,
    makers_in,
    named,
    onnx,
    with_outputs,
)
from boxwood.model.columns import numeric_columns
from boxwood.model.floats import FLOAT32_RANGE, cut_after_float32_cast
from boxwood.model.model import Library
from boxwood.model.scoring import Argmax, Cut, Link, Scoring, exp
from boxwood.model.steps import Step, cast_to, filling
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble, Route, SourceTree, groups_of, split_columns

_PASSING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_MODES = ("LEAF", "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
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
    for name in attributes:
        if name.endswith("_as_tensor") and name != "nodes_hitrates_as_tensor":
            raise ModelError(f"ONNX trees with the attribute {name} are not supported; export them as FLOAT")
    classes = _classes(attributes) if node.op_type == "TreeEnsembleClassifier" else None
    factor = _read_outputs(graph, node, constants, classes)
    before = [(n.op_type, attributes_of(n)) for n in _path(graph, constants, inputs[0].name, node.input[0])]
    for operator in before:  # this refuses the others before anything runs
        _step(*operator, 0, runtime.shape[1])
    if attributes.get("n_targets", 1) != 1:
        raise ModelError("ONNX trees are supported with one score, unless they have three classes or more")
    runtime.trial()

    columns = numeric_columns(runtime.shape[1], limits=FLOAT32_RANGE)
    members, scoring = _read_ensemble(attributes, classes)
    if factor is not None:
        inverse = exp if factor == 1 else partial(_scaled_exp, factor)
        scoring = replace(scoring, link=replace(scoring.link, inverse=inverse))
    rewriting = Rewriting(FlatEnsemble.join(members, len(columns)))
    for column in rewriting.nodes:
        steps = [_step(*operator, column, len(columns)) for operator in before]
        rewriting.follow(column, column, [cast_to(np.float32), *steps] if steps else [], FLOAT32_RANGE)
    summing = Runtime(_giving_sums(proto, node), inputs[0], in_batches=True)
    library = Library(runtime.outputs, partial(_last_columns, summing, len(scoring.base)))
    model = TreeModel("ONNX tree ensemble", columns, classes, rewriting.finish(), scoring, library=library)
    check_against_library(model)
    # On several threads, ONNX Runtime adds the trees in another order.
    return replace(model, scoring=replace(scoring, fixed_order=len(members) <= 2))


def _read_outputs(graph: Any, trees: Any, constants: dict[str, Array], classes: Array | None) -> float | None:
    """Refuse whatever changes the trees' results, but for a regressor's `factor * exp(sum)`."""
    first, *others = (output.name for output in graph.output)
    path = _path(graph, constants, trees.output[0], first)
    changes = [node for node in path if not _passes_on(node, constants, classes)]
    factor = None
    if classes is None and changes and changes[0].op_type == "Exp":
        factor, changes = 1.0, changes[1:]
        if changes and (multiplier := _multiplier(changes[0], constants)) > 0:
            factor, changes = multiplier, changes[1:]
    makers = makers_in(graph)
    for name in others:
        origin = name
        while origin in makers and origin not in (*trees.output, *constants):
            maker = makers[origin]
            only_lays_out = maker.op_type in ("ZipMap", "Slice") and constants.keys() >= {*maker.input[1:]}
            is_harmless = only_lays_out or _passes_on(maker, constants, None)
            if not (is_harmless or _converts_a_constant(maker, constants)):
                changes.append(maker)
            origin = _source(maker, constants)
        if origin not in (*trees.output[1:], *constants):
            raise ModelError(
                f"the ONNX model's output {name!r} is not its trees' probabilities; "
                "export the model without it"
            )
    if changes:
        raise ModelError(
            f"{named(changes[0])} is not supported after trees, since it changes their results; "
            "export the model without it"
        )
    return factor


def _passes_on(node: Any, constants: dict[str, Array], classes: Array | None) -> bool:
    if node.op_type == "Cast":
        to = attributes_of(node)["to"]
        return to in PRECISIONS if classes is None else keeps_values(classes, to)
    if node.op_type in _PASSING:
        return constants.keys() >= {*filter(None, node.input[1:])}
    return _multiplier(node, constants) == 1


def _converts_a_constant(node: Any, constants: dict[str, Array]) -> bool:
    """skl2onnx lists the classes in this way."""
    return node.op_type in ("Cast", "LabelEncoder") and node.input[0] in constants


def _multiplier(node: Any, constants: dict[str, Array]) -> float:
    """The one finite number by which a node multiplies, and otherwise 0."""
    factors = [constants[name] for name in node.input if name in constants]
    is_scaling = node.op_type == "Mul" and len(factors) == 1 and factors[0].size == 1
    return float(factors[0].item()) if is_scaling and np.isfinite(factors[0]).all() else 0.0


def _scaled_exp(factor: float, scores: Floats) -> Floats:
    return exp(scores) * factor


def _source(node: Any, constants: dict[str, Array]) -> str:
    """The first operand that is not a constant, if there is one."""
    return str(min(node.input, key=lambda name: not name or name in constants, default=""))


def _path(graph: Any, constants: dict[str, Array], start: str, end: str) -> list[Any]:
    """The nodes from one value to another, each of which reads the one before."""
    makers, path = makers_in(graph), list[Any]()
    while end != start:
        if end not in makers or not makers[end].input:
            raise ModelError("ONNX trees are supported in a plain chain from the input to the first output")
        path.insert(0, makers[end])
        end = _source(makers[end], constants)
    return path


def _giving_sums(proto: Any, node: Any) -> Any:
    """The same graph, whose only output is the trees' scores before any transform."""
    changed = with_outputs(proto, node.output[-1:])
    for attribute in next(copy for copy in changed.graph.node if copy == node).attribute:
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
    ids = np.array(attributes[f"{prefix}_ids"])
    weights = np.array(attributes[f"{prefix}_weights"], np.float32)
    base = np.array(attributes.get("base_values", ()), dtype=np.float32)
    transform, how = attributes.get("post_transform", "NONE"), attributes.get("aggregate_function", "SUM")
    if transform not in (["NONE"] if classes is None else _SQUASHES) or how != "SUM":
        raise ModelError(
            f"ONNX trees with post_transform={transform} and aggregate_function={how} are not supported"
        )
    is_multiclass = classes is not None and len(classes) > 2
    if not is_multiclass and ids.any():
        raise ModelError("ONNX trees are supported with one score, unless they have three classes or more")
    if not is_multiclass and transform == "SOFTMAX":  # ONNX Runtime then leaves it out
        raise ModelError("ONNX trees with post_transform=SOFTMAX are supported with three classes or more")
    link = Link(squash=_SQUASHES[transform])
    width = len(classes) if classes is not None and is_multiclass else 1
    rule = None if classes is None else Argmax() if is_multiclass else Cut(0.5 * bool((weights >= 0).all()))

    trees, nodes = (np.array(attributes[f"{prefix}_{key}"]) for key in ("treeids", "nodeids"))
    if len(np.unique(np.column_stack([trees, nodes, ids]), axis=0)) < len(ids):
        raise ModelError("ONNX trees in which a leaf has two weights for one score are not supported")
    members = _read_trees(attributes, trees, nodes, ids, weights, width)
    if is_multiclass and not len(base) and not _winner_has_a_score(members, bool((weights < 0).any())):
        raise ModelError("ONNX trees that may leave a class without a score are not supported")
    if base.any():  # ONNX Runtime adds it last
        members.append(SourceTree.constant(base[:width]))
    if isinstance(rule, Cut) and rule.threshold and transform == "NONE":  # a forest's share of the votes
        members = [replace(tree, value=np.hstack([-tree.value, tree.value])) for tree in members]
        link, rule, width = Link(bias=np.float32([1, 0])), replace(rule, output=1), 2  # type: ignore[arg-type]
    return members, Scoring(np.zeros(width, np.float32), link, rule)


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


def _step(operator: str, attributes: dict[str, Any], column: int, width: int) -> Step:
    def entry(name: str) -> np.float32:
        """ONNX Runtime gives every column the first, unless there is one for each."""
        return np.float32(attributes[name][column if len(attributes[name]) == width else 0])

    if operator == "Identity" or (operator == "Cast" and attributes["to"] == onnx.TensorProto.FLOAT):
        return Step()
    if operator == "Scaler":
        return Step(partial(_scale, entry("offset"), entry("scale")))
    if operator == "Imputer":
        gap = float(attributes.get("replaced_value_float", 0.0))
        return filling(gap, entry("imputed_value_floats"))
    raise ModelError(
        f"the ONNX operator {operator} is not supported before trees; verify the source pipeline"
    )


def _scale(offset: np.float32, scale: np.float32, values: Floats) -> Floats:
    return (values.astype(np.float32) - offset) * scale
