"""Each ONNX operator as affine steps and activations on a flat vector."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from boxwood.arrays import Array, Floats, Ints
from boxwood.errors import ModelError
from boxwood.model.network import ABSENT, MAX_WEIGHTS, ZERO, Activations, Affine

Attributes = dict[str, Any]


class Operands(NamedTuple):
    constants: list[Array | None]
    position: int
    """Of the one that is not a constant."""

    def get(self, index: int, default: Any = None) -> Any:
        if self.position != 0:
            raise ModelError("an ONNX operator whose weights or shape depend on the input is not supported")
        found = self.constants[index] if index < len(self.constants) else None
        return default if found is None else found


class Chain:
    """The steps so far. `places` is the current tensor, with each element's place in the last step's result.

    So an operator that only moves elements is applied to `places`, and costs no step.
    """

    def __init__(self, shape: tuple[int, ...], opset: int) -> None:
        self.opset, self.is_squashed = opset, False
        self._steps: list[Affine | Activations] = []
        self._start(shape)

    def weighted_sums(self, places: Ints, weights: Any, bias: Any = 0.0) -> None:
        """The next tensor is the sum, over the last axis, of the values at `places` times `weights`."""
        shape = np.broadcast_shapes(places.shape, np.shape(weights))
        _check_size(shape)
        places, weights = (np.broadcast_to(part, shape).reshape(-1, shape[-1]) for part in (places, weights))
        row, term = np.nonzero(places >= 0)
        entries = (weights[row, term].astype(np.float64), (row, places[row, term]))
        matrix = sparse.csr_array(entries, shape=(len(places), self._size))
        step = Affine.of(
            matrix.toarray() if 2 * matrix.nnz > math.prod(matrix.shape) else matrix,
            np.broadcast_to(bias, shape[:-1]).ravel(),
        )
        if matrix.nnz < len(row):  # padding has repeated a value, whose weights may cancel here but not there
            sizes = sparse.csr_array((np.abs(entries[0]), entries[1]), shape=matrix.shape)
            growth = step.growth + float(sizes.sum(axis=1).max())
            step = replace(step, weight_sizes=sizes, roundings=step.roundings + shape[-1], growth=growth)
        self._steps.append(step)
        self._start(shape[:-1])

    def scale_and_shift(self, scale: Any, shift: Any) -> None:
        places, scale, shift = np.broadcast_arrays(self.places, scale, shift)
        self.weighted_sums(places[..., None], scale[..., None], shift)

    def maxima(self, places: Ints) -> None:
        """The next tensor is the maximum over the last axis."""
        self._steps.append(Activations.of(places.reshape(-1, places.shape[-1])))
        self._start(places.shape[:-1])

    def finish(self) -> list[Affine | Activations]:
        if not np.array_equal(self.places.ravel(), np.arange(self._size)):
            self.scale_and_shift(1.0, 0.0)
        return self._steps

    def _start(self, shape: tuple[int, ...]) -> None:
        self._size = math.prod(shape)
        self.places: Ints = np.arange(self._size).reshape(shape)


def _check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_WEIGHTS:
        raise ModelError(f"a layer has {math.prod(shape):,} connections; the limit is {MAX_WEIGHTS:,}")


def _gemm(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    places = chain.places.T if attributes.get("transA") else chain.places
    weights = operands.get(1) if attributes.get("transB") else operands.get(1).T
    bias = attributes.get("beta", 1.0) * _wide(operands.get(2, 0.0))
    chain.weighted_sums(places[:, None, :], attributes.get("alpha", 1.0) * _wide(weights), bias)


def _mat_mul(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    weights, places = operands.constants[1 - operands.position], chain.places
    assert weights is not None
    if weights.ndim != 2:
        raise ModelError("MatMul is supported only with a matrix of weights")
    if operands.position == 0 or places.ndim == 1:
        chain.weighted_sums(places[..., None, :], weights if operands.position else weights.T)
    else:
        chain.weighted_sums(places.swapaxes(-1, -2)[..., None, :, :], weights[:, None, :])


def _arithmetic(name: str, chain: Chain, operands: Operands, attributes: Attributes) -> None:
    constant, is_first = _wide(operands.constants[1 - operands.position]), operands.position == 0
    if name == "Div" and not (is_first and constant.all()):
        raise ModelError("Div is supported only by a constant that is not zero")
    if name in ("Mul", "Div"):
        chain.scale_and_shift(constant if name == "Mul" else 1 / constant, 0.0)
    elif name == "Add" or is_first:
        chain.scale_and_shift(1.0, constant if name == "Add" else -constant)
    else:
        chain.scale_and_shift(-1.0, constant)


def _batch_normalization(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    if attributes.get("training_mode") or not attributes.get("spatial", 1):
        raise ModelError("BatchNormalization is supported only for inference, with one scale a channel")
    by_channel = (-1, *[1] * (chain.places.ndim - 2))
    scale, shift, mean, variance = (_wide(operands.get(index)).reshape(by_channel) for index in range(1, 5))
    # In two steps, because the mean and the shift may cancel here but not in the library's rounding.
    chain.scale_and_shift(1.0, -mean)
    chain.scale_and_shift(
        scale / np.sqrt(variance + attributes.get("epsilon", float(np.float32(1e-5)))), shift
    )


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
    padded = np.pad(places, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=padding)
    view = sliding_window_view(padded, extents.tolist(), axis=tuple(range(2, 2 + rank)))
    view = view[:, :, *(slice(None, None, step) for step in (*strides, *dilations))]
    _check_size(view.shape)
    return np.asarray(view.reshape(*view.shape[: 2 + rank], -1))


def _conv(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    weights, groups = operands.get(1), attributes.get("group", 1)
    windows = _windows(chain.places, weights.shape[2:], attributes, ZERO)
    batch, channels, *positions, _ = windows.shape
    by_group = windows.reshape(batch, groups, 1, channels // groups, math.prod(positions), -1)
    places = by_group.swapaxes(3, 4).reshape(batch, groups, 1, math.prod(positions), -1)
    filters = (groups, len(weights) // groups, 1, -1)
    chain.weighted_sums(
        places, weights.reshape(filters), operands.get(2, np.zeros(len(weights))).reshape(filters[:3])
    )
    chain.places = chain.places.reshape(batch, len(weights), *positions)


def _max_pool(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    chain.maxima(_windows(chain.places, attributes["kernel_shape"], attributes, ABSENT))


def _average_pool(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    padding = ZERO if attributes.get("count_include_pad") else ABSENT
    windows = _windows(chain.places, attributes["kernel_shape"], attributes, padding)
    chain.weighted_sums(windows, 1 / (windows != ABSENT).sum(axis=-1, keepdims=True))


def _relu(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    chain.maxima(np.stack([chain.places, np.full_like(chain.places, ZERO)], axis=-1))


def _pad(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    mode, rank = attributes.get("mode", "constant"), chain.places.ndim
    widths = np.zeros((rank, 2), dtype=int)
    widths[operands.get(3, np.arange(rank))] = np.reshape(operands.get(1, attributes.get("pads")), (2, -1)).T
    value = float(np.ravel(operands.get(2, attributes.get("value", 0.0)))[0]) if mode == "constant" else 0.0
    kept = (
        slice(max(-low, 0), size - max(-high, 0))
        for size, (low, high) in zip(chain.places.shape, widths, strict=True)
    )
    places, widths = chain.places[*kept], np.maximum(widths, 0)
    _check_size(tuple(places.shape + widths.sum(axis=1)))
    chain.places = (
        np.pad(places, widths, constant_values=ZERO) if mode == "constant" else np.pad(places, widths, mode)
    )
    if value:
        chain.scale_and_shift(1.0, np.pad(np.zeros(places.shape), widths, constant_values=value))


def _flatten(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    chain.places = chain.places.reshape(math.prod(chain.places.shape[: attributes.get("axis", 1)]), -1)


def _reshape(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    shape = [size or chain.places.shape[axis] for axis, size in enumerate(operands.get(1).tolist())]
    chain.places = chain.places.reshape(shape)


def _transpose(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    chain.places = chain.places.transpose(attributes.get("perm"))


def _with_axes(change: Callable[..., Ints], chain: Chain, operands: Operands, attributes: Attributes) -> None:
    axes = operands.get(1, attributes.get("axes"))
    chain.places = change(chain.places, None if axes is None else tuple(np.ravel(axes)))


def _softmax(chain: Chain, operands: Operands, attributes: Attributes) -> None:
    shape = chain.places.shape
    together = (
        shape[attributes.get("axis", -1)]
        if chain.opset >= 13
        else math.prod(shape[attributes.get("axis", 1) :])
    )
    if together != math.prod(shape) or together == 1:
        raise ModelError("Softmax is supported only over all of the scores at once")
    chain.is_squashed = True


def _wide(constant: Any) -> Floats:
    return np.asarray(constant, dtype=np.float64)


OPERATORS: dict[str, Callable[[Chain, Operands, Attributes], None]] = {
    **{name: partial(_arithmetic, name) for name in ("Add", "Sub", "Mul", "Div")},
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_normalization,
    "Conv": _conv,
    "Flatten": _flatten,
    "Gemm": _gemm,
    "MatMul": _mat_mul,
    "MaxPool": _max_pool,
    "Pad": _pad,
    "Relu": _relu,
    "Reshape": _reshape,
    "Softmax": _softmax,
    "Squeeze": partial(_with_axes, np.squeeze),
    "Transpose": _transpose,
    "Unsqueeze": partial(_with_axes, np.expand_dims),
}
