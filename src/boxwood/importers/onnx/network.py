"""An ONNX graph that is one chain of operators."""

import math
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.errors import ModelError
from boxwood.importers.onnx.operators import OPERATORS, Chain, Operands
from boxwood.importers.onnx.runtime import Runtime, attributes_of, constants_of
from boxwood.model.columns import numeric_columns
from boxwood.model.floats import FLOAT32_RANGE
from boxwood.model.model import Library
from boxwood.model.network import Network
from boxwood.model.network_model import NetworkModel
from boxwood.model.scoring import Link

_OLDEST_OPSET = 7


def import_network(proto: Any) -> NetworkModel:
    graph = proto.graph
    if foreign := [
        n.op_type for n in graph.node if n.op_type not in (*OPERATORS, "Constant") or _is_custom(n)
    ]:
        raise ModelError(
            f"the ONNX operator {foreign[0]} is not supported; docs/networks.md lists those that are"
        )
    opset = max((entry.version for entry in proto.opset_import if not _is_custom(entry)), default=0)
    if opset < _OLDEST_OPSET:
        raise ModelError(f"the model has opset {opset}; export it with opset {_OLDEST_OPSET} or later")
    constants = constants_of(graph)
    inputs = [value for value in graph.input if value.name not in constants]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise ModelError("an ONNX model must have one input and one output")
    runtime = Runtime(proto, inputs[0])
    shape, precision, n_outputs = runtime.shape, runtime.precision, runtime.count_outputs()

    chain, current = Chain(shape, opset), inputs[0].name
    for node in graph.node:
        if node.op_type == "Constant":
            continue
        if [name for name in node.input if name and name not in constants] != [current] or any(
            node.output[1:]
        ):
            raise ModelError(
                f"the {node.op_type} node {node.name!r} branches or joins; only a plain chain is supported"
            )
        if chain.is_squashed:
            raise ModelError("Softmax is supported only as the last operator")
        operands = Operands([constants.get(name) for name in node.input], list(node.input).index(current))
        OPERATORS[node.op_type](chain, operands, attributes_of(node))
        current = node.output[0]
    if current != graph.output[0].name:
        raise ModelError("the ONNX model's output must be that of its last operator")

    network = Network.chain(math.prod(shape), chain.finish(), precision)
    if len(network.layers[-1].bias) != n_outputs:
        raise ModelError(
            "Boxwood cannot mirror this ONNX network: ONNX Runtime gives its output another size"
        )
    return NetworkModel(
        "ONNX network",
        numeric_columns(math.prod(shape), accepts_missing=False, limits=FLOAT32_RANGE),
        np.arange(n_outputs) if n_outputs > 1 else None,
        network,
        Link(squash="softmax" if chain.is_squashed else "none"),
        library=Library(partial(_labels, runtime), runtime.outputs),
    )


def _is_custom(entry: Any) -> bool:
    return entry.domain not in ("", "ai.onnx")


def _labels(runtime: Runtime, rows: Floats) -> Array:
    outputs = runtime.outputs(rows)
    return outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs
