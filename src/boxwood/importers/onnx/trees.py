"""An ONNX tree ensemble, as ONNX Runtime computes it, which is not always as its source model did."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.errors import ModelError
from boxwood.importers.check import check_against_library
from boxwood.importers.hints import Hints
from boxwood.importers.onnx.ensemble import read_ensemble
from boxwood.importers.onnx.inputs import TableRuntime, column_names, read_inputs
from boxwood.importers.onnx.pipeline import Pipeline
from boxwood.importers.onnx.runtime import (
    PRECISIONS,
    Session,
    attributes_of,
    constants_of,
    keeps_values,
    makers_in,
    named,
    with_outputs,
)
from boxwood.model.columns import numeric_columns
from boxwood.model.model import Library
from boxwood.model.scoring import exp
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import FlatEnsemble

_PASSING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


def import_trees(proto: Any, hints: Hints) -> TreeModel:
    graph, constants = proto.graph, constants_of(proto.graph)
    node, *others = (node for node in graph.node if node.op_type.startswith("TreeEnsemble"))
    if others or node.op_type == "TreeEnsemble":
        raise ModelError(
            "ONNX trees are supported as one TreeEnsembleClassifier or TreeEnsembleRegressor; "
            "verify the model that this was exported from"
        )
    inputs = read_inputs([value for value in graph.input if value.name not in constants])
    pipeline = Pipeline(proto, inputs, node.input[0])
    members, scoring, classes, notes = read_ensemble(node)
    if (factor := _read_outputs(graph, node, constants, classes)) is not None:
        inverse = exp if factor == 1 else partial(_scaled_exp, factor)
        scoring = replace(scoring, link=replace(scoring.link, inverse=inverse))
    (session := Session(proto)).start()

    features = numeric_columns(len(pipeline.entries))
    trees = FlatEnsemble.join(members, len(features))
    model = TreeModel("ONNX tree ensemble", features, classes, trees, scoring, notes=notes)
    model = pipeline.before(model, column_names(inputs, hints))
    summing = TableRuntime(Session(_giving_sums(proto, node)), inputs, model.columns)
    scores = partial(_last_columns, summing, len(scoring.base))
    model = replace(model, library=Library(TableRuntime(session, inputs, model.columns), scores))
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
            raise ModelError("ONNX trees are supported with a plain chain from them to the first output")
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


def _last_columns(runtime: TableRuntime, count: int, table: Any) -> Array:
    return runtime(table)[:, -count:]
