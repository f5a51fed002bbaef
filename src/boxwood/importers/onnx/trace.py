"""Runs a graph a node at a time, so that one which is too large is refused before it takes any memory."""

import math
from typing import Any

import numpy as np

from boxwood.arrays import Array
from boxwood.errors import ModelError
from boxwood.importers.onnx.runtime import attributes_of, blaming, named, onnx, run_once
from boxwood.importers.onnx.tensors import check_size

MAX_VALUES = 20_000_000
"""That all the nodes give for one input, beyond a few copies of the stored constants."""
MAX_REPEATED_WEIGHTS = 100_000_000
"""The connections beyond one for each stored constant. A convolution repeats its weights at each position."""

_COPIES = 4
_LARGEST_SHAPE = 1024  # an operand with more elements is taken to say nothing of a result's shape
_BETWEEN_LAYERS = ("BatchNormalization", "Dropout", "Flatten", "Identity", "Pad", "Reshape", "Transpose")
_VARIADIC = ("Sum", "Mean", "Max", "Min")
_PAIRWISE = (
    *("ConvInteger", "ConvTranspose", "DeformConv", "Einsum", "GRU", "LSTM", "MatMulInteger"),
    *("NonMaxSuppression", "QLinearConv", "QLinearMatMul", "RNN"),
)


def trace(proto: Any, given: dict[str, Array]) -> dict[str, Array]:
    """Every value of the graph as ONNX Runtime computes it, from the constants and one input."""
    values, n_stored, pooled = dict(given), sum(value.size for value in given.values()), dict[str, int]()
    room, n_repeated = MAX_VALUES + _COPIES * n_stored, -n_stored
    for node in proto.graph.node:
        if node.op_type in ("Constant", "ZipMap"):  # one is given, and the other gives no array
            continue
        with blaming(named(node)):
            if unknown := [name for name in node.input if name and name not in values]:
                raise ModelError(f"it reads {unknown[0]!r}, which is not a tensor of the graph")
            operands = {name: values[name] for name in node.input if name}
            alone, feed = _alone(proto, node, operands)
            size = _predicted_size(alone, operands)
            if (room := room - size * _longest_text(operands)) < 0:
                raise ModelError(f"it takes the graph over {MAX_VALUES:,} values, which is the limit")
            terms = _terms(node, [operands[name] for name in node.input if name], size)
            # An average pool becomes part of the next layer, which then reads each of the pooled values.
            n_pooled = pooled.get(node.input[0], 1) if node.input else 1
            pooled[node.output[0]] = _pooled(node, n_pooled)
            check_size((terms, n_pooled))
            if (n_repeated := n_repeated + terms * n_pooled) > MAX_REPEATED_WEIGHTS:
                raise ModelError(
                    f"it takes the network over {MAX_REPEATED_WEIGHTS:,} connections more than it stores "
                    "weights, which is the limit; a convolution's count at every position"
                )
            results = run_once(alone, feed)
            if not all(isinstance(result, np.ndarray) for result in results):
                raise ModelError("sequences and maps are not supported")
            room -= max(sum(result.size for result in results) - size, 0)
            values.update(zip(filter(None, node.output), results, strict=True))
    return values


def _alone(proto: Any, node: Any, operands: dict[str, Array]) -> tuple[Any, dict[str, Array]]:
    """A model of this one node, which holds its small operands, and the others to feed it."""
    helper = onnx.helper
    feed = {n: v for n, v in operands.items() if v.size > _LARGEST_SHAPE and v.dtype.isbuiltin == 1}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feed.items()
    ]
    held = [onnx.numpy_helper.from_array(v, name) for name, v in operands.items() if name not in feed]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "node", inputs, outputs, held)
    ir_version = max(proto.ir_version, 4)
    return helper.make_model(graph, opset_imports=proto.opset_import, ir_version=ir_version), feed


def _predicted_size(alone: Any, operands: dict[str, Array]) -> int:
    """Where ONNX infers no shape, as for Scaler or NonZero, the result is about an operand's size."""
    total = 0
    for output in onnx.shape_inference.infer_shapes(alone).graph.output:
        tensor = output.type.tensor_type
        if tensor.HasField("shape") and all(axis.HasField("dim_value") for axis in tensor.shape.dim):
            total += math.prod(abs(axis.dim_value) for axis in tensor.shape.dim)
        else:
            total += max((operand.size for operand in operands.values()), default=1)
    return total


def _longest_text(operands: dict[str, Array]) -> int:
    texts = (text for value in operands.values() if value.dtype.hasobject for text in value.flat)
    return max([1, *map(len, texts)])


def _pooled(node: Any, n_before: int) -> int:
    """Return how many values each result averages, without those that it shares with its neighbours."""
    if node.op_type == "AveragePool":
        attributes = attributes_of(node)
        return n_before * int(math.prod(map(min, attributes["kernel_shape"], attributes.get("strides", []))))
    return n_before if node.op_type in _BETWEEN_LAYERS else 1


def _terms(node: Any, operands: list[Array], size: int) -> int:
    """How many products or comparisons the node makes, where that is more than a few for each value."""
    if node.op_type in ("MatMul", "Gemm"):
        return size * int(operands[0].shape[0 if attributes_of(node).get("transA") else -1])
    if node.op_type == "Conv":
        return size * math.prod(operands[1].shape[1:])
    if node.op_type in _PAIRWISE:
        return math.prod(operand.size for operand in operands)
    if node.op_type in _VARIADIC:
        return size * len(operands)
    return size * math.prod(attributes_of(node).get("kernel_shape", [0]))
