"""What a VNN-LIB file calls the network's inputs and outputs, and what its numbers stand for."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from boxwood.data.vnnlib.syntax import shown
from boxwood.errors import InputError

Variable = tuple[str, int]
"""`"X"` for an input or `"Y"` for an output, and its place in row-major order."""

_SCALAR = re.compile(r"([XY])_(0|[1-9]\d{0,9})", re.ASCII)
_INDEXED = re.compile(r"([A-Za-z]\w*)\s*(?:\[\s*(\d{1,10}(?:\s*,\s*\d{1,10})*)?\s*\])?", re.ASCII)
_ROLES = {"X": "inputs", "Y": "outputs"}


class Signature(NamedTuple):
    """What a file has to agree with in the network."""

    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    input_type: Any


class Declarations:
    """Version 1 declares each `X_i` and `Y_j`. Version 2 declares a network, with a tensor on each side."""

    def __init__(self, network: Signature) -> None:
        self._shapes = {"X": network.input_shape, "Y": network.output_shape}
        self.sizes = {kind: math.prod(shape) for kind, shape in self._shapes.items()}
        self._input_type, self._element_type = np.dtype(network.input_type).name, "real"
        self._scalars: dict[str, Variable] = {}
        self._tensors: dict[str, tuple[str, tuple[int, ...]]] = {}

    def add_scalar(self, name: str) -> None:
        if not (match := _SCALAR.fullmatch(name)):
            raise InputError(
                f"the variable {shown(name)} is not supported; inputs are X_0, X_1, ... and outputs Y_0, ..."
            )
        if int(match[2]) >= self.sizes[match[1]]:
            raise InputError(
                f"it declares {name}, but the network has only {self.sizes[match[1]]:,} of those"
            )
        self._scalars[name] = match[1], int(match[2])

    def add_network(self, parts: Sequence[Any]) -> None:
        if self._tensors:
            raise InputError("it declares several networks, which is not supported; ask about one")
        match parts:
            case [["declare-input", str(x), str(x_type)], ["declare-output", str(y), str(y_type)]] if x != y:
                types = {self._add_tensor("X", x, x_type), self._add_tensor("Y", y, y_type)}
            case _:
                raise InputError(_fault_of(parts))
        if types not in ({"real"}, {self._input_type}):
            raise InputError(
                f"it declares {' and '.join(sorted(types))} values, but the network takes "
                f"{self._input_type}; declare both tensors as that, or as real"
            )
        (self._element_type,) = types

    def _add_tensor(self, kind: str, name: str, declared: str) -> str:
        """Returns its element type."""
        if not (match := _INDEXED.fullmatch(declared)) or "[" not in declared:
            raise InputError(f"{shown(name)} needs a type and a shape, such as float32 [1, 5]")
        shape, actual = _numbers_in(match[2]), self._shapes[kind]
        # Axes of length 1 do not change the order, and a flat tensor can be read in only one way.
        ours, theirs = ([length for length in lengths if length != 1] for lengths in (shape, actual))
        if math.prod(shape) != self.sizes[kind] or (ours != theirs and min(len(ours), len(theirs)) > 1):
            raise InputError(
                f"it declares {shown(name)} with the shape {list(shape)}, "
                f"but the network's {_ROLES[kind]} have {list(actual)}"
            )
        self._tensors[name] = kind, shape
        return match[1].lower()

    def require_all(self) -> None:
        for kind, size in () if self._tensors else self.sizes.items():
            if (count := sum(letter == kind for letter, _ in self._scalars.values())) != size:
                raise InputError(f"it declares {count:,} {_ROLES[kind]}, but the network has {size:,}")

    def variable(self, term: str) -> Variable | None:
        if not (self._tensors and (match := _INDEXED.fullmatch(term)) and match[1] in self._tensors):
            return self._scalars.get(term)
        (kind, shape), indices, place = self._tensors[match[1]], _numbers_in(match[2]), 0
        if len(indices) != len(shape) or any(i >= length for i, length in zip(indices, shape, strict=True)):
            raise InputError(f"{shown(term)} is not one element of a tensor of the shape {list(shape)}")
        for index, length in zip(indices, shape, strict=True):
            place = place * length + index
        return kind, place

    def input_name(self, place: int) -> str:
        for name, (kind, shape) in self._tensors.items():
            if kind == "X":
                return f"{name}{list(map(int, np.unravel_index(place, shape))) if shape else ''}"
        return f"X_{place}"

    def number(self, text: str) -> Fraction:
        """Beside floats, the standard takes a number for the nearest float of their type."""
        exact = Fraction(text)
        if self._element_type == "real":
            return exact
        wide = float(exact)
        if self._element_type == "float64":
            return Fraction(wide)
        with np.errstate(over="ignore"):
            # Rounding twice goes wrong only where the first lands halfway between two float32s.
            beside = wide if wide == exact else math.nextafter(wide, math.inf if exact > wide else -math.inf)
            nearest = [Fraction(float(np.float32(value))) for value in (wide, beside)]
        return min(nearest, key=lambda value: abs(value - exact))


def _numbers_in(listed: str | None) -> tuple[int, ...]:
    return tuple(map(int, listed.split(","))) if listed else ()


def _fault_of(parts: Sequence[Any]) -> str:
    heads = [part[0] for part in parts if isinstance(part, list) and part]
    if "declare-hidden" in heads:
        return "hidden nodes (declare-hidden) are not supported; export a network that ends at that node"
    if "equal-to" in heads or "isomorphic-to" in heads:
        return "several networks (equal-to, isomorphic-to) are not supported; ask about one"
    if max(heads.count("declare-input"), heads.count("declare-output")) > 1:
        return "a network with several inputs or outputs is not supported"
    return "a network needs (declare-input X float32 [...]) and then (declare-output Y float32 [...])"
