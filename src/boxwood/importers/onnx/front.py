"""Follows a graph's columns through the operators before its trees, to the features that those read.

Arithmetic on a number is mirrored. An encoder or a comparison is not: it is enough to know where its
result may change, because all that follows from it is then found by running the graph.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.errors import ModelError
from boxwood.importers.onnx.inputs import Input
from boxwood.importers.onnx.runtime import MAX_INPUTS, attributes_of, blaming, named, onnx
from boxwood.importers.onnx.trace import trace
from boxwood.model.steps import Step, cast_to, filling, singling_out

_PICKING = (
    *("ArrayFeatureExtractor", "Concat", "Flatten", "Gather", "Identity"),
    *("Reshape", "Slice", "Split", "Squeeze", "Unsqueeze"),
)
_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_LOGICAL = (*_COMPARISONS, "And", "Not", "Or", "IsNaN")
_ENCODERS = ("OneHotEncoder", "LabelEncoder")
_OTHERS = ("ArgMax", "Binarizer", "Cast", "Clip", "Imputer", "Scaler", "Where")
_EXACT_IN_FLOAT32 = 2**24

Chain = tuple[Step, ...]


@dataclass(frozen=True, eq=False)
class Entry:
    """One of the values that a tensor has for a row. It depends on one column."""

    column: int
    dtype: np.dtype[Any] | None
    """None once it is tabulated."""
    steps: Chain = ()
    """What has been made of a number."""
    chains: frozenset[Chain] = frozenset()
    """A tabulated entry is constant between the edges of these, and for all texts that no encoder knows."""
    is_truncated: bool = False
    """A float was cast to an integer, which is mirrored only as far as an encoder can tell."""

    @property
    def is_tabulated(self) -> bool:
        return self.dtype is None

    @property
    def is_text(self) -> bool:
        return self.dtype is not None and self.dtype.hasobject

    def then(self, step: Step, dtype: Any = None) -> "Entry":
        return replace(self, steps=(*self.steps, step), dtype=np.dtype(dtype or self.dtype))

    def tabulated(self, *steps: Step) -> "Entry":
        return Entry(self.column, None, chains=frozenset([(*self.steps, *steps)]))


class Front:
    """Its values are arrays of `Entry`, in the shapes that the graph's tensors have for one row."""

    def __init__(self, proto: Any, inputs: Sequence[Input], constants: dict[str, Array]) -> None:
        self._proto, self._constants = proto, dict(constants)
        self.values = {source.name: _entries_of(source) for source in inputs}
        self.keys: dict[int, list[Any]] = {}
        """By column, the values that its encoders know."""
        self.sentinels: dict[int, list[Any]] = {}
        """By column, the values that its imputers replace."""
        self.measured: set[int] = set()
        """The columns in which two numbers that no encoder knows may act differently."""
        self.rounded: set[int] = set()
        """The columns that are cast to float32."""

    def follow(self, node: Any) -> None:
        varies = any(name in self.values for name in node.input)
        operators = (*_PICKING, *_ARITHMETIC, *_LOGICAL, *_ENCODERS, *_OTHERS)
        if node.op_type not in (*operators, "Constant"):
            raise ModelError(
                f"the ONNX operator {node.op_type} is not supported before trees; verify the source pipeline"
            )
        if not varies:
            self._constants |= self._run(node, {})
            return
        results = self._pick(node) if node.op_type in _PICKING else None
        with blaming(f"{named(node)} before the trees"):
            for name, entries in zip(node.output, results or [self._compute(node)], strict=True):
                if entries.shape[:1] != (1,):
                    raise ModelError("it is supported only if it keeps the rows apart")
                if entries.size > MAX_INPUTS:
                    raise ModelError(f"it gives a row over {MAX_INPUTS:,} values, which is the limit")
                self.values[name] = entries

    def categories_of(self, column: int) -> tuple[int, ...] | None:
        """For a column of integers: those that the graph knows, if it treats all others alike."""
        if column not in self.keys or column in self.measured:
            return None
        known = [int(key) for key in (*self.keys[column], *self.sentinels.get(column, ())) if key % 1 == 0]
        may_round_to_one = column in self.rounded and any(abs(key) >= _EXACT_IN_FLOAT32 for key in known)
        return None if may_round_to_one else tuple(dict.fromkeys(known))

    def _run(self, node: Any, given: dict[str, Array]) -> dict[str, Array]:
        graph = onnx.helper.make_graph([node], "node", [], [])
        alone = onnx.helper.make_model(
            graph, opset_imports=self._proto.opset_import, ir_version=self._proto.ir_version
        )
        return trace(alone, {n: self._constants[n] for n in node.input if n in self._constants} | given)

    def _pick(self, node: Any) -> list[Array]:
        """ONNX Runtime lays out the entries' numbers, as it would their values."""
        data = list(node.input if node.op_type == "Concat" else node.input[:1])
        if [name for name in node.input if name in self.values] != data:
            raise ModelError(f"{named(node)} is supported before trees only if it picks or joins columns")
        entries, numbered = list[Entry](), {}
        for name in data:
            value = self.values[name]
            numbered[name] = len(entries) + np.arange(value.size, dtype=np.int64).reshape(value.shape)
            entries += value.flat
        results = self._run(node, numbered)
        return [np.array(entries)[results[name]] for name in node.output]

    def _compute(self, node: Any) -> Array:
        operator, attributes = node.op_type, attributes_of(node)
        operands = [self.values.get(name, self._constants.get(name)) for name in node.input]
        first = operands[0]
        assert first is not None
        if operator == "ArgMax":
            axis, keeps_axis = attributes.get("axis", 0), bool(attributes.get("keepdims", 1))
            joined = np.apply_along_axis(lambda line: np.array([_joined(line)]), axis, first)
            return joined if keeps_axis else joined.squeeze(axis)
        if operator in _ENCODERS:
            keys = _keys_of(attributes)
            encoded = _each(partial(self._encoded, keys), first)
            return encoded if operator == "LabelEncoder" else encoded[..., None].repeat(len(keys), axis=-1)
        if operator in ("Scaler", "Imputer"):
            operands += _parameters_of(operator, attributes, first.shape)
        elif operator == "Binarizer":
            operator, operands = "Greater", [first, np.array(attributes.get("threshold", 0.0))]
        elif operator == "Clip":
            ends = (
                [*operands[1:], None, None] if operands[1:] else [attributes.get(k) for k in ("min", "max")]
            )
            operands = [first, *ends[:2]]
        return _each(partial(self._entry, operator, attributes), *operands)

    def _encoded(self, keys: list[Any], entry: Entry) -> Entry:
        if entry.is_tabulated:
            return entry
        self.keys.setdefault(entry.column, []).extend(keys)
        if entry.is_text:
            return entry.tabulated()
        numbers = [key for key in keys if key == key]
        if max(map(abs, numbers), default=0) >= 2**53:
            raise ModelError("categories beyond 2**53 are not supported")
        truncation = [Step(np.trunc)] if all(isinstance(key, int) for key in keys) else []
        return entry.tabulated(*truncation, singling_out(numbers))

    def _entry(self, operator: str, attributes: dict[str, Any], *operands: Any) -> Entry:
        """The result of an operator that works entry by entry."""
        entries = [operand for operand in operands if isinstance(operand, Entry)]
        if all(entry.is_tabulated for entry in entries):
            return _joined(entries)
        if operator == "Where" and all(entry.is_text or entry.is_tabulated for entry in entries):
            # This imputes a text. One that no encoder knows stays as it is, or is always replaced alike.
            return replace(_joined(entry.tabulated() for entry in entries), dtype=np.dtype(object))
        entry, *others = entries
        if others:
            raise ModelError("it is supported only on one column and constants; verify the source pipeline")
        if entry.is_text or entry.is_truncated:
            if operator == "Cast" and _target_of(attributes) == entry.dtype:
                return entry
            raise ModelError(f"it is not supported on {_kind_of(entry)}; verify the source pipeline")
        if operator == "Cast":
            if _target_of(attributes) == np.float32:
                self.rounded.add(entry.column)
            return _cast(entry, _target_of(attributes))
        constants = [operand for operand in operands if operand is not entry]
        if operator == "Imputer":
            gap, fill = constants
            self.sentinels.setdefault(entry.column, []).append(gap)
            return entry.then(filling(gap, fill))
        self.measured.add(entry.column)
        if operator in (*_COMPARISONS, "IsNaN"):
            return entry.tabulated(singling_out(number for number in constants if number == number))
        return _calculated(operator, entry, operands)


def _entries_of(source: Input) -> Array:
    """The first step of each is the conversion to the input's type."""
    step = cast_to(source.dtype) if source.dtype.kind == "f" else Step(np.trunc)
    steps = () if source.dtype.hasobject else (step,)
    return np.array([[Entry(column, source.dtype, steps) for column in source.places]])


def _each(function: Any, *operands: Any) -> Array:
    with np.errstate(invalid="ignore"):  # an imputer's constant may be NaN
        return np.asarray(np.frompyfunc(function, len(operands), 1)(*operands))


def _joined(entries: Iterable[Entry]) -> Entry:
    """Any function of tabulated entries of one column is tabulated too."""
    entries = list(entries)
    if len({entry.column for entry in entries}) > 1 or not all(entry.is_tabulated for entry in entries):
        raise ModelError("it is supported only on one column's codes or bins; verify the source pipeline")
    return Entry(entries[0].column, None, chains=frozenset().union(*(entry.chains for entry in entries)))


def _keys_of(attributes: dict[str, Any]) -> list[Any]:
    listed = [keys for name, keys in attributes.items() if name.startswith(("cats_", "keys_")) and len(keys)]
    if len(listed) != 1:
        raise ModelError(
            "it is supported only with one list of categories; export with ai.onnx.ml 2 or later"
        )
    keys = listed[0].ravel().tolist() if isinstance(listed[0], np.ndarray) else listed[0]
    return [key.decode() if isinstance(key, bytes) else key for key in keys]


def _parameters_of(operator: str, attributes: dict[str, Any], shape: tuple[int, ...]) -> list[Any]:
    if len(shape) != 2:
        raise ModelError("it is supported only on a table")

    def by_column(name: str) -> Array:
        """ONNX Runtime gives every column the first, unless there is one for each."""
        return np.array(attributes[name] if len(attributes[name]) == shape[1] else attributes[name][:1])

    if operator == "Scaler":
        return [by_column("offset"), by_column("scale")]
    kind = "float" if attributes.get("imputed_value_floats") else "int64"
    return [attributes.get(f"replaced_value_{kind}", 0), by_column(f"imputed_value_{kind}s")]


def _target_of(attributes: dict[str, Any]) -> Any:
    return onnx.helper.tensor_dtype_to_np_dtype(attributes["to"])


def _kind_of(entry: Entry) -> str:
    return "text" if entry.is_text else "a float that was cast to an integer"


def _cast(entry: Entry, target: Any) -> Entry:
    assert entry.dtype is not None
    if target == entry.dtype:
        return entry
    if target in (np.float32, np.float64):
        return entry.then(cast_to(target), target)
    if target != np.int64:
        raise ModelError(f"a number may become FLOAT, DOUBLE or INT64, not {target}")
    if entry.dtype.kind == "f":
        return replace(entry.then(Step(np.trunc), target), is_truncated=True)
    return replace(entry, dtype=target)


def _calculated(operator: str, entry: Entry, operands: Sequence[Any]) -> Entry:
    """Only functions that never rise and fall again are taken."""
    assert entry.dtype is not None
    constants = [operand for operand in operands if operand is not entry]
    if operator not in (*_ARITHMETIC, "Scaler", "Clip") or (operator != "Scaler" and entry.dtype.kind != "f"):
        raise ModelError(f"it is not supported on {entry.dtype} values; verify the source pipeline")
    if not all(number is None or np.isfinite(number) for number in constants):
        raise ModelError("it is supported only with finite constants")
    precision = np.float64 if entry.dtype == np.float64 else np.float32
    numbers: list[Any] = [None if number is None else precision(number) for number in constants]
    is_first = operands[0] is entry
    if operator in _ARITHMETIC and (operator != "Div" or (is_first and constants[0])):
        entry = entry.then(Step(partial(_arithmetic, _ARITHMETIC[operator], numbers[0], is_first)))
        return entry.tabulated() if operator == "Mul" and not constants[0] else entry
    if operator == "Scaler":
        return entry.then(Step(partial(_scale, *numbers)), np.float32)
    if operator == "Clip" and is_first:
        return entry.then(Step(partial(_clip, float(np.finfo(precision).max), *numbers)))
    raise ModelError("it is supported only with the column first, and no division by 0")


def _arithmetic(function: Any, constant: Any, is_first: bool, values: Floats) -> Any:
    values = values.astype(constant.dtype)
    return function(values, constant) if is_first else function(constant, values)


def _scale(offset: Any, scale: Any, values: Floats) -> Any:
    return ((values.astype(offset.dtype) - offset) * scale).astype(np.float32)


def _clip(largest: float, low: Any, high: Any, values: Floats) -> Floats:
    return values.clip(-largest if low is None else low, largest if high is None else high)
