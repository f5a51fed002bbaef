"""Each ONNX operator as affine steps and activations."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from boxwood.arrays import Array, Floats, Ints
from boxwood.errors import ModelError
from boxwood.importers.onnx.tensors import Tensor, check_size, joined, weighted_total
from boxwood.model.network import ABSENT, ZERO

Attributes = dict[str, Any]

_OPEN_ENDS = (2**31 - 1, 2**63 - 1)  # ONNX Runtime reads these as "to the end", backwards too


class Operation(NamedTuple):
    operands: list[Any]
    """Each a `Tensor`, a constant array, or None where it is left out."""
    attributes: Attributes
    n_outputs: int

    @property
    def x(self) -> Tensor:
        """The first operand, of an operator whose others must be constants."""
        if any(isinstance(operand, Tensor) for operand in self.operands[1:]):
            raise ModelError("its weights or its shape depend on the input, which is not supported")
        return self.operands[0]  # type: ignore[no-any-return]

    def get(self, index: int, attribute: str = "", default: Any = None) -> Any:
        """A constant, which older opsets may hold in an attribute."""
        found = self.operands[index] if index < len(self.operands) else None
        return self.attributes.get(attribute, default) if found is None else found


def _gemm(node: Operation) -> Tensor:
    (a, b), c, attributes = node.operands[:2], node.get(2, default=0.0), node.attributes
    a, b = (_transposed(m) if attributes.get(name) else m for m, name in ((a, "transA"), (b, "transB")))
    alpha, beta = attributes.get("alpha", 1.0), attributes.get("beta", 1.0)
    if not isinstance(c, Tensor):
        return _product(a, b, alpha, beta * _wide(c))
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        # The library may add C first, so that it is rounded once with each term.
        total = weighted_total([_product(a, b, alpha), c], [1.0, beta])
        return total.rounded(a.shape[-1])
    total = c.scaled(beta, alpha * (_wide(a) @ _wide(b)))
    return total.rounded(a.shape[-1], abs(alpha) * (np.abs(_wide(a)) @ np.abs(_wide(b))))


def _transposed(matrix: Any) -> Any:
    return matrix.at(matrix.places.T) if isinstance(matrix, Tensor) else matrix.T


def _product(a: Any, b: Any, scale: float = 1.0, bias: Any = 0.0) -> Tensor:
    """`scale * (a @ b) + bias`, by NumPy's rules for vectors and for stacks of matrices."""
    x, weights, is_first = _with_a_constant([a, b])
    weights = weights if scale == 1 else scale * _wide(weights)
    left, right = (x.places, weights) if is_first else (weights, x.places)
    if right.ndim > 1:  # the last axis is the one that is summed
        left, right = left[..., None, :], right.swapaxes(-1, -2)
        right = right[..., None, :, :] if len(a.shape) > 1 else right
    return x.weighted_sums(left, right, bias) if is_first else x.weighted_sums(right, left, bias)


def _sum(sign: int, node: Operation) -> Tensor:
    """`sign` is that of the operands after the first."""
    signed = [(term, sign if place else 1) for place, term in enumerate(node.operands)]
    tensors, signs = zip(*((term, s) for term, s in signed if isinstance(term, Tensor)), strict=True)
    constants = [s * _wide(term) for term, s in signed if not isinstance(term, Tensor)]
    first = constants.pop() if constants else 0.0
    total = weighted_total(tensors, signs, first) if len(tensors) > 1 else tensors[0].scaled(signs[0], first)
    for constant in constants:  # one at a time, since they may cancel here but not in the library's rounding
        total = total.scaled(1.0, constant)
    return total


def _mul(node: Operation) -> Tensor:
    x, constant, _ = _with_a_constant(node.operands)
    return x.scaled(constant)


def _div(node: Operation) -> Tensor:
    x, constant, is_first = _with_a_constant(node.operands)
    if not (is_first and constant.all()):
        raise ModelError("it is supported only by a constant that is not zero")
    return x.scaled(1 / _wide(constant))


def _with_a_constant(operands: list[Any]) -> tuple[Tensor, Array, bool]:
    """The operand that varies, the other, and whether that is their order."""
    first, second = operands
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        raise ModelError("both its operands depend on the input, which is not linear")
    return (first, second, True) if isinstance(first, Tensor) else (second, first, False)


def _batch_normalization(node: Operation) -> Tensor:
    x, attributes = node.x, node.attributes
    if attributes.get("training_mode") or not attributes.get("spatial", 1) or node.n_outputs > 1:
        raise ModelError("it is supported only for inference, with one scale a channel")
    by_channel = (-1, *[1] * (x.places.ndim - 2))
    scale, shift, mean, variance = (_wide(node.get(index)).reshape(by_channel) for index in range(1, 5))
    epsilon = attributes.get("epsilon", float(np.float32(1e-5)))
    # In two steps, because the mean and the shift may cancel here but not in the library's rounding.
    return x.scaled(1.0, -mean).scaled(scale / np.sqrt(variance + epsilon), shift)


def _scaler(node: Operation) -> Tensor:
    return node.x.scaled(1.0, -_wide(node.attributes["offset"])).scaled(_wide(node.attributes["scale"]))


def _windows(places: Ints, kernel: list[int], attributes: Attributes, padding: int) -> Ints:
    """Batch x channels x positions x the places in each window."""
    rank, sizes = len(kernel), np.array(places.shape[2:])
    strides, dilations = (np.array(attributes.get(name, [1] * rank)) for name in ("strides", "dilations"))
    extents = (np.array(kernel) - 1) * dilations + 1
    before, after = np.reshape(attributes.get("pads", [0] * 2 * rank), (2, rank))
    mode = attributes.get("auto_pad", "NOTSET")
    if mode != "NOTSET" and (before.any() or after.any() or (mode != "VALID" and (dilations > 1).any())):
        raise ModelError(f"auto_pad={mode} together with pads or dilations is not supported; use pads alone")
    if mode.startswith("SAME"):
        total = (-(-sizes // strides) - 1) * strides + extents - sizes
        if (total < -1).any():  # ONNX Runtime then crops the start, which the standard does not say
            raise ModelError(
                f"auto_pad={mode} with a stride so far beyond the kernel is not supported; use pads"
            )
        total = np.maximum(total, 0)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        after = total - before
    if (extents > sizes + before + after).any():
        raise ModelError("a kernel that is larger than its padded input is not supported")
    if attributes.get("ceil_mode") and ((sizes + before + after - extents) % strides).any():
        raise ModelError("pooling with ceil_mode=1 over a partial window is not supported")
    check_size((*places.shape[:2], *(sizes + before + after)))
    padded = np.pad(places, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=padding)
    view = sliding_window_view(padded, extents.tolist(), axis=tuple(range(2, 2 + rank)))
    view = view[:, :, *(slice(None, None, step) for step in (*strides, *dilations))]
    check_size(view.shape)
    return np.asarray(view.reshape(*view.shape[: 2 + rank], -1))


def _conv(node: Operation) -> Tensor:
    x, weights, groups = node.x, node.get(1), node.attributes.get("group", 1)
    windows = _windows(x.places, weights.shape[2:], node.attributes, ZERO)
    batch, channels, *positions, _ = windows.shape
    by_group = windows.reshape(batch, groups, 1, channels // groups, math.prod(positions), -1)
    places = by_group.swapaxes(3, 4).reshape(batch, groups, 1, math.prod(positions), -1)
    filters, bias = (groups, len(weights) // groups, 1, -1), node.get(2, default=np.zeros(len(weights)))
    result = x.weighted_sums(places, weights.reshape(filters), bias.reshape(filters[:3]))
    return result.at(result.places.reshape(batch, len(weights), *positions))


def _max_pool(node: Operation) -> Tensor:
    return node.x.maxima(_windows(node.x.places, node.attributes["kernel_shape"], node.attributes, ABSENT))


def _average_pool(node: Operation) -> Tensor:
    padding = ZERO if node.attributes.get("count_include_pad") else ABSENT
    windows = _windows(node.x.places, node.attributes["kernel_shape"], node.attributes, padding)
    return node.x.weighted_sums(windows, 1 / (windows != ABSENT).sum(axis=-1, keepdims=True))


def _reduce(how: str, node: Operation) -> Tensor:
    x, axes = node.x, np.ravel(node.get(1, "axes", [])).astype(int).tolist()
    if not axes and node.attributes.get("noop_with_empty_axes"):
        return x
    axes = sorted({axis % x.places.ndim for axis in axes or range(x.places.ndim)})
    places = np.moveaxis(x.places, axes, range(-len(axes), 0))
    places = places.reshape(*places.shape[: -len(axes)], -1)
    if how == "max":
        result = x.maxima(places)
    else:
        result = x.weighted_sums(places, 1 / places.shape[-1] if how == "mean" else 1.0)
    return result.at(np.expand_dims(result.places, axes)) if node.attributes.get("keepdims", 1) else result


def _global_pool(how: str, node: Operation) -> Tensor:
    return _reduce(how, node._replace(attributes={"axes": range(2, node.x.places.ndim)}))


def _leaky_relu(node: Operation) -> Tensor:
    x, slope = node.x, _wide(node.get(1, "alpha", np.float32(0.01)))
    return weighted_total([x.passed_on(), x.relu()], [slope, 1 - slope])


def _clip(node: Operation) -> Tensor:
    low, high = _end(node.get(1, "min", -np.inf)), _end(node.get(2, "max", np.inf))
    return _clipped(node.x, np.minimum(low, high), high)


def _clipped(x: Tensor, low: Any, high: Any) -> Tensor:
    """`x + relu(low - x) - relu(x - high)`, whose added terms are exactly 0 between the ends."""
    has_low, has_high = bool(np.any(low > -np.inf)), bool(np.any(high < np.inf))
    if has_low and not np.any(low):
        terms = [(x.relu(), 1)]
    else:
        terms = [(x.passed_on(), 1), *([(x.scaled(-1.0, low).relu(), 1)] if has_low else [])]
    terms += [(x.scaled(1.0, -high).relu(), -1)] if has_high else []
    result = weighted_total(*zip(*terms, strict=True)) if len(terms) > 1 else terms[0][0]
    return result.at(np.broadcast_arrays(result.places, low, high)[0])


def _extreme(sign: int, node: Operation) -> Tensor:
    tensors = [operand for operand in node.operands if isinstance(operand, Tensor)]
    result = tensors[0]
    if len(tensors) > 1:
        both, places = joined([operand if sign > 0 else operand.scaled(-1.0) for operand in tensors])
        result = both.maxima(np.stack(np.broadcast_arrays(*places), axis=-1))
        result = result if sign > 0 else result.scaled(-1.0)
    for constant in (_end(operand) for operand in node.operands if not isinstance(operand, Tensor)):
        result = _clipped(result, constant, np.inf) if sign > 0 else _clipped(result, -np.inf, constant)
    return result


def _concat(node: Operation) -> Tensor:
    some = next(part for part in node.operands if isinstance(part, Tensor))
    tensors = [
        part if isinstance(part, Tensor) else some.at(np.full(part.shape, ZERO)).scaled(1.0, part)
        for part in node.operands
        if math.prod(part.shape)
    ]
    both, places = joined(tensors)
    return both.at(np.concatenate(places, axis=node.attributes["axis"]))


def _pad(node: Operation) -> Tensor:
    x, mode = node.x, node.attributes.get("mode", "constant")
    widths = np.zeros((x.places.ndim, 2), dtype=int)
    widths[node.get(3, default=np.arange(len(widths)))] = np.reshape(node.get(1, "pads"), (2, -1)).T
    value = node.get(2, "value", 0.0) if mode == "constant" else 0.0
    cropped = np.maximum(-widths, 0)
    kept = (slice(low, size - high) for size, (low, high) in zip(x.shape, cropped, strict=True))
    places, widths = x.places[*kept], np.maximum(widths, 0)
    check_size(tuple(places.shape + widths.sum(axis=1)))
    if (_end(value) == -np.inf).all():
        return x.at(np.pad(places, widths, constant_values=ABSENT))
    if (value := float(np.ravel(value)[0])) and x.has_absent_places:
        raise ModelError("padding with minus infinity and then with another value is not supported")
    filler: dict[str, Any] = {"constant_values": ZERO} if mode == "constant" else {}
    x = x.at(np.pad(places, widths, mode, **filler))
    return x.scaled(1.0, np.pad(np.zeros(places.shape), widths, constant_values=value)) if value else x


def _dropout(node: Operation) -> Tensor:
    if node.get(2, default=False):
        raise ModelError("it is in training mode, and so random; export the model for inference")
    return node.x


def _flatten(node: Operation) -> Tensor:
    return node.x.at(node.x.places.reshape(math.prod(node.x.shape[: node.attributes.get("axis", 1)]), -1))


def _reshape(node: Operation) -> Tensor:
    x = node.x
    return x.at(x.places.reshape([size or x.shape[axis] for axis, size in enumerate(node.get(1).tolist())]))


def _with_axes(change: Callable[..., Ints], node: Operation) -> Tensor:
    x, axes = node.x, node.get(1, "axes")
    return x.at(change(x.places, None if axes is None or not np.size(axes) else tuple(np.ravel(axes))))


def _expand(node: Operation) -> Tensor:
    return node.x.at(np.broadcast_to(node.x.places, np.broadcast_shapes(node.x.shape, tuple(node.get(1)))))


def _slice(node: Operation) -> Tensor:
    x, starts = node.x, node.get(1, "starts")
    parts = [slice(None)] * x.places.ndim
    axes, steps = node.get(3, "axes", range(len(starts))), node.get(4, default=[1] * len(starts))
    for axis, start, end, step in zip(axes, starts, node.get(2, "ends"), steps, strict=True):
        stop = None if end in _OPEN_ENDS else int(end)
        parts[axis] = slice(max(int(start), -x.shape[axis]), stop, int(step))
    return x.at(x.places[*parts])


def _split(node: Operation) -> list[Tensor]:
    x, axis = node.x, node.attributes.get("axis", 0)
    sizes = node.get(1, "split", [-(-x.shape[axis] // node.n_outputs)] * node.n_outputs)
    return list(map(x.at, np.split(x.places, np.cumsum(sizes)[:-1], axis)))


def _wide(constant: Any) -> Floats:
    return np.asarray(constant, dtype=np.float64)


def _end(constant: Any) -> Floats:
    """A bound, where the largest number of its own type stands for none. An attribute is a FLOAT."""
    values = np.asarray(constant, getattr(constant, "dtype", np.float32))
    if np.isnan(values).any():
        raise ModelError("a constant that is NaN is not supported")
    return np.where(np.abs(values) == np.finfo(values.dtype).max, np.copysign(np.inf, values), _wide(values))


MAXIMA = ("GlobalMaxPool", "MaxPool", "ReduceMax")

RESHAPING: dict[str, Callable[[Operation], Tensor]] = {
    "Dropout": _dropout,
    "Flatten": _flatten,
    "Identity": lambda node: node.x,
    "Reshape": _reshape,
    "Squeeze": partial(_with_axes, np.squeeze),
    "Unsqueeze": partial(_with_axes, np.expand_dims),
}
"""These keep every element, in order."""

OPERATORS: dict[str, Callable[[Operation], Tensor | list[Tensor]]] = {
    **RESHAPING,
    "Add": partial(_sum, 1),
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_normalization,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": _conv,
    "Div": _div,
    "Expand": _expand,
    "Gather": lambda node: node.x.at(node.x.places.take(node.get(1), node.attributes.get("axis", 0))),
    "Gemm": _gemm,
    "GlobalAveragePool": partial(_global_pool, "mean"),
    "GlobalMaxPool": partial(_global_pool, "max"),
    "LeakyRelu": _leaky_relu,
    "MatMul": lambda node: _product(*node.operands),
    "Max": partial(_extreme, 1),
    "MaxPool": _max_pool,
    "Min": partial(_extreme, -1),
    "Mul": _mul,
    "Neg": lambda node: node.x.scaled(-1.0),
    "Pad": _pad,
    "PRelu": _leaky_relu,
    "ReduceMax": partial(_reduce, "max"),
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceSum": partial(_reduce, "sum"),
    "Relu": lambda node: node.x.relu(),
    "Scaler": _scaler,
    "Slice": _slice,
    "Split": _split,
    "Sub": partial(_sum, -1),
    "Sum": partial(_sum, 1),
    "Tile": lambda node: node.x.at(np.tile(node.x.places, node.get(1))),
    "Transpose": lambda node: node.x.at(node.x.places.transpose(node.attributes.get("perm"))),
}
