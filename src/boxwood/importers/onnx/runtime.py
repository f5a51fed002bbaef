"""ONNX Runtime, on which an ONNX model is replayed, and what both importers read of a graph."""

import copy
import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.errors import ModelError
from boxwood.model.network import MAX_WEIGHTS

try:
    import onnx
    import onnxruntime
except ImportError:
    raise ModelError("ONNX models need onnx and onnxruntime; install Boxwood with its `onnx` extra") from None

__all__ = ["PRECISIONS", "Runtime", "attributes_of", "constants_of", "onnx", "with_outputs"]

PRECISIONS = {onnx.TensorProto.FLOAT: np.float32, onnx.TensorProto.DOUBLE: np.float64}


def attributes_of(node: Any) -> dict[str, Any]:
    return {a.name: _plain(onnx.helper.get_attribute_value(a)) for a in node.attribute}


def constants_of(graph: Any) -> dict[str, Array]:
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = (node for node in graph.node if node.op_type == "Constant")
    return constants | {node.output[0]: np.asarray(*attributes_of(node).values()) for node in nodes}


def with_outputs(proto: Any, names: Iterable[str]) -> Any:
    """A copy of the model, which puts out these values of its graph."""
    changed = copy.deepcopy(proto)
    del changed.graph.output[:]
    changed.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return changed


def _plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value


def input_type(value: Any) -> tuple[tuple[int, ...], Any]:
    tensor = value.type.tensor_type
    if tensor.elem_type not in PRECISIONS:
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
    return tuple(shape), PRECISIONS[tensor.elem_type]


class Runtime:
    """One thread, so that sums have one order. Unlike its session, it can be pickled."""

    def __init__(self, proto: Any, source: Any, *, in_batches: bool = False) -> None:
        """One row at a time is what every batch size allows."""
        self.shape, self.precision = input_type(source)
        self._content, self._input = proto.SerializeToString(), source.name
        self._in_batches = (
            in_batches and len(self.shape) == 2 and not source.type.tensor_type.shape.dim[0].dim_value
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @cached_property
    def _session(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"])

    def trial(self) -> list[Any]:
        """All outputs at zero. After it, an importer meets only valid shapes and attributes."""
        try:
            return list(self._session.run(None, {self._input: np.zeros(self.shape, self.precision)}))
        except Exception as error:
            raise ModelError(f"ONNX Runtime cannot run the model: {' '.join(str(error).split())}") from error

    def outputs(self, rows: Floats, name: str | None = None) -> Array:
        """The first output, unless another is named."""
        with np.errstate(over="ignore"):
            rows = np.asarray(rows).astype(self.precision)
        batches = [rows] if self._in_batches else (row.reshape(self.shape) for row in rows)
        names = [name or self._session.get_outputs()[0].name]
        return np.array([self._session.run(names, {self._input: batch})[0] for batch in batches]).reshape(
            len(rows), -1
        )
