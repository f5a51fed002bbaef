"""An ONNX graph of affine operators and ReLUs, with perhaps a softmax or a sigmoid and a label at its end."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from boxwood.arrays import Array, Floats
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.onnx.head import HEAD_OPERATORS, Head, head_after
from boxwood.importers.onnx.operators import MAXIMA, OPERATORS, RESHAPING, Operation
from boxwood.importers.onnx.runtime import (
    PRECISIONS,
    Runtime,
    attributes_of,
    blaming,
    constants_of,
    makers_in,
    named,
    onnx,
    with_outputs,
)
from boxwood.importers.onnx.tensors import Tensor
from boxwood.importers.onnx.trace import trace
from boxwood.importers.outputs import pick_output
from boxwood.model.columns import numeric_columns
from boxwood.model.floats import FLOAT32_RANGE
from boxwood.model.model import Library
from boxwood.model.network_model import NetworkModel
from boxwood.model.scoring import Link

_OLDEST_OPSET = 7
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_PADDED = "padding with minus infinity is supported only before a max-pool"
_LINKS: dict[str, Any] = {"": "none", "Softmax": "softmax", "LogSoftmax": "softmax", "Sigmoid": "sigmoid"}


def import_network(proto: Any, hints: Hints) -> NetworkModel:
    graph, constants = proto.graph, constants_of(proto.graph)
    inputs = [value for value in graph.input if value.name not in constants]
    if len(inputs) != 1:
        names = [value.name for value in inputs]
        raise ModelError(f"an ONNX model must have one input, but this one has {names}")
    varying = _varying_nodes(graph, inputs[0].name)
    versions = [entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx")]
    opset = versions[-1] if versions else 0  # of several, ONNX Runtime takes the last
    if opset < _OLDEST_OPSET:
        raise ModelError(f"the model has opset {opset}; export it with opset {_OLDEST_OPSET} or later")
    runtime = Runtime(proto, inputs[0])
    # ONNX Runtime works out the shape arithmetic, and whatever else does not depend on the input's values.
    traced = trace(proto, {**constants, inputs[0].name: np.zeros(runtime.shape, runtime.precision)})
    runtime.trial()

    varies = {name for node in varying for name in node.output}
    values: dict[str, Any] = {name: value for name, value in traced.items() if name not in varies}
    values |= {"": None, inputs[0].name: Tensor.input(runtime.shape)}
    last_reader = {name: node for node in varying for name in node.input}
    last_reader |= dict.fromkeys(output.name for output in graph.output)
    for node in varying:
        with blaming(named(node)):
            for name, value in zip(node.output, _apply(node, values, opset), strict=False):
                if name and isinstance(value, Tensor) and value.shape != traced[name].shape:
                    raise ModelError("ONNX Runtime gives its result another shape than the standard does")
                values[name] = value if name else None
        for name in node.input:
            if last_reader[name] is node and isinstance(values[name], Tensor):
                values[name] = Tensor((), None, values[name].places)  # frees its weights
    name, head = _decisive_output(graph, values)
    casts = [PRECISIONS.get(attributes_of(node)["to"]) for node in varying if node.op_type == "Cast"]
    is_narrowed = np.float32 in casts or any(node.op_type == "Scaler" for node in varying)  # it gives FLOAT
    network = head.scores.network(np.float32 if is_narrowed else runtime.precision)

    is_given = head.name in [output.name for output in graph.output]
    scores = runtime if is_given else Runtime(with_outputs(proto, [head.name]), inputs[0])
    n_outputs = len(network.layers[-1].bias)
    if scores.outputs(np.zeros((1, math.prod(runtime.shape))), head.name).size != n_outputs:
        raise ModelError(
            "Boxwood cannot mirror this ONNX network: ONNX Runtime gives its output another size"
        )
    # Plain outputs are the scores of classes, unless `target` says that each is a number of its own.
    are_numbers = hints.target is not None and not head.squash and head.form != "label"
    if hints.target is not None and n_outputs > 1 and not are_numbers:
        raise ModelError(
            "target= picks a plain output; export the network without its label, softmax or sigmoid"
        )
    output = pick_output(n_outputs if are_numbers else 1, "ONNX network", hints)
    network, n_outputs = output.network(network), 1 if are_numbers else n_outputs
    # One output with no sigmoid is a regressor's, unless a threshold says that it is a logit.
    is_logit = n_outputs == 1 and not head.squash and hints.threshold is not None and not are_numbers
    is_regressor = n_outputs == 1 and not head.squash and not is_logit
    squash = {"LogSoftmax": np.exp, "": expit if is_logit else np.asarray}.get(head.squash, np.asarray)
    classes = np.arange(max(n_outputs, 2)) if head.classes is None else np.array(head.classes.tolist())
    needs_no_rule = is_regressor or head.form == "label"
    predict = partial(runtime.outputs, name=name) if needs_no_rule else partial(_labels, runtime, name)
    library = output.library(Library(predict, partial(_scores, scores, head.name, squash)))
    return NetworkModel(
        "ONNX network" if output.index is None else "ONNX network's output",
        numeric_columns(math.prod(runtime.shape), accepts_missing=False, limits=FLOAT32_RANGE),
        None if is_regressor else classes,
        network,
        Link(squash="sigmoid" if is_logit else _LINKS[head.squash]),
        library=library,
        stated=("the output is a logit",) if is_logit else output.stated,
        input_type=runtime.precision,
        input_shape=runtime.shape,
        output_shape=head.scores.shape,
        gives_scores_first=not are_numbers and isinstance(values[graph.output[0].name], Tensor),
    )


def _varying_nodes(graph: Any, source: str) -> list[Any]:
    """The nodes whose results are not the same for every input."""
    varies, varying = {source}, []
    for node in graph.node:
        if node.op_type in ("Shape", "Size") or not varies.intersection(node.input):
            is_known = not node.op_type.startswith(_RANDOM)
        else:
            is_known = node.op_type in (*OPERATORS, *HEAD_OPERATORS, "Cast")
            varies.update(filter(None, node.output))
            varying.append(node)
        if not is_known:
            raise ModelError(
                f"the ONNX operator {node.op_type} is not supported; docs/networks.md lists those that are"
            )
    return varying


def _apply(proto: Any, values: dict[str, Any], opset: int) -> list[Any]:
    if unknown := [name for name in proto.input if name not in values]:
        raise ModelError(f"it reads {unknown[0]!r}, a further output of another node, which is not supported")
    n_outputs = sum(map(bool, proto.output))
    node = Operation([values[name] for name in proto.input], attributes_of(proto), n_outputs)
    is_padded = any(isinstance(operand, Tensor) and operand.has_absent_places for operand in node.operands)
    if is_padded and proto.op_type not in (*MAXIMA, *RESHAPING, "Pad", "Transpose"):
        raise ModelError(_PADDED)
    if proto.op_type in HEAD_OPERATORS or any(isinstance(operand, Head) for operand in node.operands):
        return [head_after(proto.op_type, node, (proto.input[0], proto.output[0]), opset)]
    if proto.op_type != "Cast":
        result = OPERATORS[proto.op_type](node)
        return result if isinstance(result, list) else [result]
    if node.attributes["to"] not in PRECISIONS:
        raise ModelError("values that depend on the input may be cast only to FLOAT or DOUBLE")
    return [node.x.scaled(1.0) if node.attributes["to"] == onnx.TensorProto.FLOAT else node.x]  # it may round


def _decisive_output(graph: Any, values: dict[str, Any]) -> tuple[str, Head]:
    """The label if the model has one, and otherwise its only output."""
    found = {output.name: values.get(output.name) for output in graph.output}
    heads = {
        name: Head(value, "", name) if isinstance(value, Tensor) else value for name, value in found.items()
    }
    labels = {name: head for name, head in heads.items() if isinstance(head, Head) and head.form == "label"}
    if len(labels or heads) != 1:
        raise ModelError(
            f"an ONNX model must have one output, or one label beside its scores, "
            f"but this one has {list(found)}"
        )
    ((name, head),) = (labels or heads).items()
    if not isinstance(head, Head) or head.form in ("complement", "map"):
        raise ModelError(
            f"the ONNX model's output {name!r} is not its scores, its probabilities or its label"
        )
    if head.classes is not None and len(set(head.classes.tolist())) < len(head.classes):
        raise ModelError("two of the ONNX model's scores give the same label, which is not supported")
    if head.scores.has_absent_places:
        raise ModelError(_PADDED)
    if not head.scores.places.size:
        raise ModelError(f"the ONNX model's output {name!r} is empty")
    origin_of = partial(_origin, makers=makers_in(graph), values=values)
    for other, value in found.items():
        if not isinstance(value, np.ndarray) and origin_of(other) != origin_of(name):
            raise ModelError(
                f"the ONNX model's output {other!r} is not the scores behind its label {name!r}; "
                "export the model without one of them"
            )
    return name, head


def _origin(name: str, makers: dict[str, Any], values: dict[str, Any]) -> str:
    """The scores from which a value follows by changes of shape or type, a squash or a label."""
    while isinstance(values.get(name), Head) or (
        name in makers and name in values and makers[name].op_type in (*RESHAPING, "Cast")
    ):
        name = next(source for source in makers[name].input if isinstance(values[source], Tensor | Head))
    return name


def _scores(runtime: Runtime, name: str, squash: Any, rows: Floats) -> Array:
    return np.asarray(squash(runtime.outputs(rows, name).astype(np.float64)))


def _labels(runtime: Runtime, name: str, rows: Floats) -> Array:
    outputs = runtime.outputs(rows, name)
    return outputs.argmax(axis=1) if outputs.shape[1] > 1 else (outputs[:, 0] > 0.5).astype(np.intp)
