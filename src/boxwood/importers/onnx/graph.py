"""Puts an ONNX graph in order, and tells a tree ensemble from a network."""

import copy
import graphlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from boxwood.destinations import also_read
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.onnx.network import import_network
from boxwood.importers.onnx.runtime import blaming, makers_in, named, onnx
from boxwood.importers.onnx.trees import import_trees
from boxwood.model.model import Model

MAX_NODES = 10_000

_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_UNSUPPORTED_ATTRIBUTES = ("GRAPH", "GRAPHS", "SPARSE_TENSOR", "SPARSE_TENSORS")


def read_onnx(path: Path, hints: Hints) -> Model:
    return import_onnx(_with_external_data(path), hints)  # unnamed, so that it is freed once it is copied


def _with_external_data(path: Path) -> Any:
    proto = onnx.load(path, format="protobuf", load_external_data=False)
    entries = (entry for tensor in proto.graph.initializer for entry in tensor.external_data)
    also_read({path.parent / entry.value for entry in entries if entry.key == "location"})
    onnx.load_external_data_for_model(proto, str(path.absolute().parent))
    return proto


def import_onnx(proto: Any, hints: Hints) -> Model:
    with blaming("the ONNX model", only_if_unexpected=True):
        proto = _in_order(proto)
        has_trees = any(node.op_type.startswith("TreeEnsemble") for node in proto.graph.node)
        return import_trees(proto, hints) if has_trees else import_network(proto, hints)


def _in_order(proto: Any) -> Any:
    """A copy that needs no file, with only the nodes that lead to an output, each after those it reads."""
    graph = proto.graph
    if len(graph.node) > MAX_NODES:
        raise ModelError(f"the ONNX model has {len(graph.node):,} nodes; the limit is {MAX_NODES:,}")
    if graph.sparse_initializer:
        raise ModelError("sparse initializers are not supported; export the ONNX model with dense weights")
    stored = [tensor.name for tensor in graph.initializer]
    inputs = {value.name for value in graph.input}.difference(stored)
    _require_distinct([*stored, *inputs, *(name for node in graph.node for name in node.output if name)])

    makers, sources = makers_in(graph), dict[str, list[str]]()
    waiting = [output.name for output in graph.output]
    while waiting:
        if (name := waiting.pop()) in makers and name not in sources:
            sources[name] = list(makers[name].input)
            waiting += sources[name]
    try:
        names = list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError as error:
        raise ModelError(f"the ONNX value {error.args[1][0]!r} depends on itself") from None
    nodes = {tuple(makers[name].output): makers[name] for name in names if name in makers}.values()
    functions = {(function.domain, function.name) for function in proto.functions}
    for node in nodes:
        _require_standard(node, functions)

    ordered = copy.deepcopy(proto)
    del ordered.graph.node[:], ordered.functions[:]
    ordered.graph.node.extend(nodes)
    try:  # ONNX Runtime would look in the working directory, each time that it starts
        onnx.load_external_data_for_model(ordered, ".")
    except (OSError, ValueError, onnx.checker.ValidationError):
        raise ModelError("the ONNX model's external data is not loaded; pass its file instead") from None
    return ordered


def _require_standard(node: Any, functions: set[tuple[str, str]]) -> None:
    if node.domain not in _STANDARD_DOMAINS or (node.domain, node.op_type) in functions:
        raise ModelError(
            f"the ONNX operator {node.op_type} of the domain {node.domain!r} is not a standard one; "
            "export the model without custom operators or functions"
        )
    _require_distinct(attribute.name for attribute in node.attribute)
    for attribute in node.attribute:
        if onnx.AttributeProto.AttributeType.Name(attribute.type) in _UNSUPPORTED_ATTRIBUTES:
            raise ModelError(
                f"{named(node)} is not supported: its {attribute.name} is a subgraph or a sparse tensor"
            )


def _require_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ModelError(f"the ONNX model defines {name!r} twice; export it again")
