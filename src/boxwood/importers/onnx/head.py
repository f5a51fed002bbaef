"""What follows a network's scores: a softmax or a sigmoid, and the operators that make a label of it."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from boxwood.arrays import Array
from boxwood.errors import ModelError
from boxwood.importers.onnx.operators import OPERATORS, RESHAPING, Operation
from boxwood.importers.onnx.runtime import PRECISIONS, keeps_values
from boxwood.importers.onnx.tensors import Tensor

SQUASHES = ("Softmax", "LogSoftmax", "Sigmoid")
HEAD_OPERATORS = (*SQUASHES, "ArgMax", "ArrayFeatureExtractor", "ZipMap")


@dataclass(frozen=True, eq=False)
class Head:
    scores: Tensor
    """In the shape that this value has, unless it is a label."""
    squash: str
    """The operator, or nothing."""
    name: str
    """Of the graph's value that holds the scores after the squash."""
    form: Literal["values", "complement", "both classes", "label", "map"] = "values"
    classes: Array | None = None
    """Of a label."""


def head_after(operator: str, node: Operation, names: tuple[str, str], opset: int) -> Head:
    """`names` are those of the node's first input and its output."""
    head, *others = (operand for operand in node.operands if isinstance(operand, Tensor | Head))
    if isinstance(head, Tensor):
        if operator in SQUASHES:
            if operator != "Sigmoid":
                axis = node.attributes.get("axis", -1 if opset >= 13 else 1)
                _require_one_axis(head.shape, axis, opset < 13)
            return Head(head, operator, names[1])
        head = Head(head, "", names[0])
    is_one_probability = head.squash == "Sigmoid" and head.scores.places.size == 1
    match operator, head.form, node.operands:
        case "ZipMap", "values" | "both classes", _:
            return replace(head, form="map")
        case "ArgMax", "values" | "both classes", _ if not node.attributes.get("select_last_index"):
            shape = head.scores.shape if head.form == "values" else (1, 2)
            _require_one_axis(shape, node.attributes.get("axis", 0), False)
            return replace(head, form="label", classes=np.arange(math.prod(shape)))
        case "ArrayFeatureExtractor" | "Gather", "label", [np.ndarray() as classes, _] if classes.ndim == 1:
            return replace(head, classes=classes[head.classes])
        case "Cast", "label", _ if keeps_values(head.classes, node.attributes["to"]):
            return head
        case "Cast", "values" | "both classes", _ if node.attributes["to"] in PRECISIONS:
            return head
        case "Sub", "values", [np.ndarray() as one, _] if is_one_probability and one.ravel().tolist() == [1]:
            return replace(head, form="complement")
        case "Concat", "complement", [_, Head(form="values") as second] if second.name == head.name:
            if head.scores.shape == (1, 1) and node.attributes["axis"] in (1, -1):
                return replace(head, form="both classes")
        case _, "label" | "both classes", _ if operator == "Identity" or (
            operator in RESHAPING and operator != "Dropout" and head.form == "label"
        ):
            return head
        case _, "values", [Head(), *constants] if not others and (
            operator in RESHAPING or (operator in ("Gather", "Slice") and is_one_probability)
        ):
            scores = OPERATORS[operator](node._replace(operands=[head.scores, *constants]))
            if isinstance(scores, Tensor) and scores.places.size == head.scores.places.size:
                return replace(head, scores=scores)
    if head.form == "values" and not head.squash:
        raise ModelError("it is supported only in the forms that turn the scores into a label")
    raise ModelError(f"a {head.squash or 'label'} is supported only at the end, and this follows one")


def _require_one_axis(shape: tuple[int, ...], axis: int, joins_the_rest: bool) -> None:
    together = math.prod(shape[axis:]) if joins_the_rest else shape[axis]
    if together != math.prod(shape) or together == 1:
        raise ModelError("it is supported only over all of the scores at once")
