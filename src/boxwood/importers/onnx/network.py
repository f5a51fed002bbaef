"""An ONNX graph that is one chain of operators."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from boxwood.arrays import Array, Floats, Ints
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.onnx.operators import OPERATORS, Chain, Operands
from boxwood.model.columns import numeric_columns
from boxwood.model.floats import FLOAT32_RANGE
from boxwood.model.model import Library
from boxwood.model.network import MAX_WEIGHTS, Network
from boxwood.model.network_model import NetworkModel
from boxwood.model.scoring import Link

try:
    import onnx
    import onnxruntime
except ImportError:
    raise ModelError("ONNX models need onnx and onnxruntime; install Boxwood with its `onnx` extra") from None

_PRECISIONS = {onnx.TensorProto.FLOAT: np.float32, onnx.TensorProto.DOUBLE: np.float64}
_OLDEST_OPSET = 7


def read_onnx(path: Path, hints: Hints) -> NetworkModel:
    return import_onnx(onnx.load(path, format="protobuf"), hints)


def import_onnx(proto: Any, hints: Hints) -> NetworkModel:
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
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise ModelError("an ONNX model must have one input and one output")
    shape, precision = _input_type(inputs[0])
    runtime = _Runtime(proto.SerializeToString(), inputs[0].name, shape, precision)
    n_outputs = runtime.count_outputs()

    chain, current = Chain(shape, opset), inputs[0].name
    for node in graph.node:
        attributes = {a.name: _plain(onnx.helper.get_attribute_value(a)) for a in node.attribute}
        if node.op_type == "Constant":
            constants[node.output[0]] = np.asarray(*attributes.values())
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
        OPERATORS[node.op_type](chain, operands, attributes)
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
        library=Library(runtime.labels, runtime.outputs),
    )


def _is_custom(entry: Any) -> bool:
    return entry.domain not in ("", "ai.onnx")


def _plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value


def _input_type(value: Any) -> tuple[tuple[int, ...], Any]:
    tensor = value.type.tensor_type
    if tensor.elem_type not in _PRECISIONS:
        name = onnx.TensorProto.DataType.Name(tensor.elem_type)
        raise ModelError(f"the model's input has the type {name}; only FLOAT and DOUBLE are supported")
    shape = [dimension.dim_value for dimension in tensor.shape.dim]
    if len(shape) > 1 and shape[0] <= 0:  # any batch size
        shape[0] = 1
    if not shape or min(shape) <= 0 or (len(shape) > 1 and shape[0] != 1):
        raise ModelError(
            "the model's input must have a fixed shape, after a batch size that is 1 or left open"
        )
    if math.prod(shape) > MAX_WEIGHTS:
        raise ModelError(f"the model has {math.prod(shape):,} inputs; the limit is {MAX_WEIGHTS:,}")
    return tuple(shape), _PRECISIONS[tensor.elem_type]


class _Runtime:
    """Runs one row at a time, which every batch size allows. Unlike its session, it can be pickled."""

    def __init__(self, content: bytes, input_name: str, shape: tuple[int, ...], precision: Any) -> None:
        self._source = (content, input_name, shape, precision)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._source

    @cached_property
    def _session(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(self._source[0], options, ["CPUExecutionProvider"])

    def count_outputs(self) -> int:
        """By a trial run, so that the importer meets only graphs whose shapes and attributes are valid."""
        try:
            return self.outputs(np.zeros((1, math.prod(self._source[2])))).size
        except Exception as error:
            raise ModelError(f"ONNX Runtime cannot run the model: {' '.join(str(error).split())}") from error

    def outputs(self, rows: Floats) -> Array:
        _, name, shape, precision = self._source
        feeds = ({name: row.reshape(shape)} for row in rows.astype(precision))
        return np.array([self._session.run(None, feed)[0].ravel() for feed in feeds])

    def labels(self, rows: Floats) -> Ints:
        return np.asarray(self.outputs(rows).argmax(axis=1))
