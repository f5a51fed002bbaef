"""ONNX Runtime, on which an ONNX model is replayed, and what both importers read of a graph."""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.errors import BoxwoodError, ModelError

try:
    import onnx
    import onnxruntime
except ImportError:
    raise ModelError("ONNX models need onnx and onnxruntime; install Boxwood with its `onnx` extra") from None

__all__ = ["onnx"]

PRECISIONS = {onnx.TensorProto.FLOAT: np.float32, onnx.TensorProto.DOUBLE: np.float64}
MAX_INPUTS = 1_000_000

_CONSTANT_TYPES = {"value_float": np.float32, "value_int": np.int64, "value_string": object}


@contextmanager
def blaming(part: str, *, only_if_unexpected: bool = False) -> Iterator[None]:
    """Names the part of the model in any error. Odd shapes and attributes make NumPy fail in every way."""
    try:
        yield
    except BoxwoodError as error:
        if only_if_unexpected:
            raise
        raise ModelError(f"{part}: {error}") from None
    except Exception as error:
        raise ModelError(
            f"{part} is damaged, or has a form that is not supported ({type(error).__name__}: {error})"
        ) from error


def named(node: Any) -> str:
    return f"the ONNX {node.op_type} node {node.name or ', '.join(node.output)!r}"


def makers_in(graph: Any) -> dict[str, Any]:
    """The node that gives each value."""
    return {name: node for node in graph.node for name in node.output if name}


def attributes_of(node: Any) -> dict[str, Any]:
    return {a.name: _plain(onnx.helper.get_attribute_value(a)) for a in node.attribute}


def constants_of(graph: Any) -> dict[str, Array]:
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = (node for node in graph.node if node.op_type == "Constant")
    for node in nodes:
        ((kind, value),) = attributes_of(node).items()
        if kind == "value_strings":
            value = [text.decode() for text in value]
        constants[node.output[0]] = np.asarray(value, _CONSTANT_TYPES.get(kind.removesuffix("s")))
    return constants


def keeps_values(classes: Any, to: int) -> bool:
    """Whether a Cast to this type leaves these labels as they are."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(to)
    if dtype.hasobject != (classes.dtype.kind in "OU"):
        return False
    with np.errstate(all="ignore"):
        return bool(classes.astype(dtype).tolist() == classes.tolist())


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
    if math.prod(shape) > MAX_INPUTS:
        raise ModelError(f"the model has {math.prod(shape):,} inputs; the limit is {MAX_INPUTS:,}")
    return tuple(shape), PRECISIONS[tensor.elem_type]


def run_once(proto: Any, feed: dict[str, Array]) -> list[Any]:
    with _running():
        return list(_session_for(proto.SerializeToString(), optimised=False).run(None, feed))


def _session_for(content: bytes, *, optimised: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=False)


@contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its errors have no common class
        raise ModelError(f"ONNX Runtime cannot run the model: {' '.join(str(error).split())}") from error


class Session:
    """One thread, so that sums have one order. Unlike ONNX Runtime's own session, it can be pickled."""

    def __init__(self, proto: Any) -> None:
        self._content = proto.SerializeToString()

    def __getstate__(self) -> dict[str, Any]:
        return {"_content": self._content}

    @cached_property
    def _session(self) -> Any:
        return _session_for(self._content)

    def start(self) -> None:
        """Refuse a model that ONNX Runtime does not load."""
        with _running():
            self._session.get_outputs()

    def output(self, feed: dict[str, Array], name: str | None = None) -> Any:
        """The first output, unless another is named."""
        with _running():
            return self._session.run([name or self._session.get_outputs()[0].name], feed)[0]


class Runtime:
    """Runs a network one row at a time, which is what every batch size allows."""

    def __init__(self, proto: Any, source: Any) -> None:
        self.shape, self.precision = input_type(source)
        self._session, self._input = Session(proto), source.name

    def trial(self) -> None:
        """Refuse a model that does not run."""
        self._session.output({self._input: np.zeros(self.shape, self.precision)})

    def outputs(self, rows: Floats, name: str | None = None) -> Array:
        """The first output, unless another is named."""
        with np.errstate(over="ignore"):
            rows = np.asarray(rows).astype(self.precision)
        results = [self._session.output({self._input: row.reshape(self.shape)}, name) for row in rows]
        return np.array(results).reshape(len(rows), -1)
