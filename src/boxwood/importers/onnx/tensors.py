"""A graph's tensors as affine functions of earlier activations, and the layers that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from boxwood.arrays import Ints
from boxwood.errors import ModelError
from boxwood.model.network import (
    ABSENT,
    MAX_WEIGHTS,
    ZERO,
    Activations,
    Affine,
    Matrix,
    Network,
    compact,
    sparse_rows,
)

MAX_DEPTH = 500
"""Layers of activations."""

_SAMPLE = 32


@dataclass(frozen=True, eq=False)
class Stage:
    """The network's input, or what one operator's activations give."""

    size: int
    depth: int = 0
    sources: tuple["Stage", ...] = ()
    affine: Any = None
    """Takes the sources, end to end."""
    activations: Any = None


@dataclass(frozen=True, eq=False)
class Tensor:
    """Its elements are at `places` in what `affine` makes of the blocks, so moving them costs no step."""

    blocks: tuple[Stage, ...]
    affine: Affine | None
    """None for one block as it is."""
    places: Ints

    @classmethod
    def input(cls, shape: tuple[int, ...]) -> Self:
        size = math.prod(shape)  # the identity stands for the cast of the input
        return cls((Stage(size),), Affine.identity(size), np.arange(size).reshape(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.places.shape

    @property
    def has_absent_places(self) -> bool:
        """They stand for minus infinity, which only a maximum may read."""
        return bool((self.places == ABSENT).any())

    def at(self, places: Ints) -> Self:
        return replace(self, places=np.asarray(places))

    def weighted_sums(self, places: Ints, weights: Any, bias: Any = 0.0) -> "Tensor":
        """The sum, over the last axis, of the values at `places` times `weights`."""
        shape = np.broadcast_shapes(places.shape, np.shape(weights))
        check_size(shape)
        if not shape[-1]:
            raise ModelError("a sum of no values is not supported")
        # Only the terms that add something are copied, since stored matrices may be nearly all zeros.
        places, weights = np.broadcast_to(places, shape), np.broadcast_to(weights, shape)
        is_term = np.not_equal(weights, 0, order="C")
        is_term &= places >= 0
        read, counts = places[is_term], is_term.sum(axis=-1).ravel()
        matrix = sparse_rows(weights[is_term].astype(np.float64), read, counts, self._size)
        matrix.sum_duplicates()
        step = Affine.of(compact(matrix), np.broadcast_to(bias, shape[:-1]).ravel())
        if matrix.nnz < len(read):  # a value is repeated, and its weights may cancel here but not there
            sizes = sparse_rows(np.abs(weights[is_term].astype(np.float64)), read, counts, self._size)
            sizes.sum_duplicates()
            growth = step.growth + float(sizes.sum(axis=1).max())
            step = replace(step, weight_sizes=sizes, roundings=step.roundings + shape[-1], growth=growth)
        if self.affine is not None:
            _check_product(step.weight_sizes, self.affine.weight_sizes)
        affine = step if self.affine is None else self.affine.then(step)
        return Tensor(self.blocks, affine, np.arange(len(counts)).reshape(shape[:-1]))

    def scaled(self, scale: Any, shift: Any = 0.0) -> "Tensor":
        places, scale, shift = np.broadcast_arrays(self.places, scale, shift)
        return self.weighted_sums(places[..., None], scale[..., None], shift)

    def rounded(self, count: int, constant_sizes: Any = 0.0) -> "Tensor":
        """The last step's results, with more roundings, and with constant terms of these total sizes."""
        assert self.affine is not None
        sizes = np.broadcast_to(constant_sizes, self.shape).ravel()
        affine = replace(
            self.affine,
            roundings=self.affine.roundings + count,
            bias_sizes=self.affine.bias_sizes + sizes,
            growth=self.affine.growth + float(sizes.max()),
        )
        return replace(self, affine=affine)

    def maxima(self, places: Ints) -> "Tensor":
        """Over the last axis."""
        if (places == ABSENT).all(axis=-1).any():
            raise ModelError("a window that holds only padding is not supported")
        activations = Activations.of(places.reshape(-1, places.shape[-1]))
        size, first = len(activations.windows), self.blocks[0]
        if self.affine is None:  # maxima of maxima are one layer
            check_size((*activations.windows.shape, first.activations.windows.shape[1]))
            block = replace(first, size=size, activations=first.activations.then(activations))
        else:
            depth = 1 + max(source.depth for source in self.blocks)
            block = Stage(size, depth, self.blocks, self.affine, activations)
        if block.depth > MAX_DEPTH:
            raise ModelError(
                f"the network has more than {MAX_DEPTH} layers of activations, which is the limit"
            )
        return Tensor((block,), None, np.arange(size).reshape(places.shape[:-1]))

    def relu(self) -> "Tensor":
        return self.maxima(np.stack([self.places, np.full_like(self.places, ZERO)], axis=-1))

    def passed_on(self) -> "Tensor":
        """The same values, as activations of the layer in which their ReLUs are."""
        return self.maxima(self.places[..., None])

    def network(self, precision: Any) -> Network:
        """With this tensor as its scores. A block that skips layers is passed through each of them."""
        is_in_order = self.affine is not None and np.array_equal(self.places.ravel(), np.arange(self._size))
        scores = self if is_in_order else self.scaled(1.0)
        live, layers, activations = list(scores.blocks), list[Affine](), list[Activations]()
        layers.append(_reading(scores.affine, scores.blocks, live))
        _check_passing(scores.blocks)
        for depth in range(max(block.depth for block in live), 0, -1):
            sources = [block.sources if block.depth == depth else (block,) for block in live]
            earlier = list(dict.fromkeys(block for group in sources for block in group))
            widest = max(block.activations.windows.shape[1] for block in live if block.depth == depth)
            check_size((sum(block.size for block in live), widest))
            affines, parts = [], []
            for block, group in zip(live, sources, strict=True):
                skips = block.depth != depth
                affine = Affine.identity(block.size) if skips else block.affine
                affines.append(_reading(affine, group, earlier))
                parts.append(Activations.passing(block.size) if skips else block.activations)
            layers.append(Affine.stacked(affines))
            activations.append(Activations.stacked(parts, [len(affine.bias) for affine in affines]))
            live = earlier
        return Network(tuple(layers[::-1]), tuple(activations[::-1]), np.dtype(precision))

    def trimmed(self) -> "Tensor":
        """Without the results that no place holds, which repeated joins would multiply."""
        if self.affine is None or self.places.size >= self._size:
            return self
        used = np.unique(self.places.clip(min=0))
        places = np.where(self.places >= 0, np.searchsorted(used, self.places), self.places)
        return Tensor(self.blocks, self.affine.giving(used), places)

    @property
    def _size(self) -> int:
        return self.blocks[0].size if self.affine is None else len(self.affine.bias)


def joined(tensors: Sequence[Tensor]) -> tuple[Tensor, list[Ints]]:
    """One tensor that holds the values of all, and the places of each in it."""
    tensors = [tensor.trimmed() for tensor in tensors]
    check_size((sum(tensor.affine.weights.size if tensor.affine else tensor._size for tensor in tensors),))
    blocks = list(dict.fromkeys(block for tensor in tensors for block in tensor.blocks))
    affines = [_reading(t.affine or Affine.identity(t._size), t.blocks, blocks) for t in tensors]
    starts = np.cumsum([0, *(len(affine.bias) for affine in affines)])
    places = [np.where(t.places >= 0, t.places + at, ZERO) for t, at in zip(tensors, starts, strict=False)]
    return Tensor(tuple(blocks), Affine.stacked(affines), np.arange(starts[-1])), places


def weighted_total(tensors: Sequence[Tensor], weights: Sequence[Any], bias: Any = 0.0) -> Tensor:
    both, places = joined(tensors)
    terms, factors = np.broadcast_arrays(*places, bias)[:-1], np.broadcast_arrays(*weights)
    return both.weighted_sums(np.stack(terms, axis=-1), np.stack(factors, axis=-1), bias)


def check_size(shape: tuple[int, ...], part: str = "a layer", limit: int = MAX_WEIGHTS) -> None:
    if (count := math.prod(map(int, shape))) > limit:
        raise ModelError(f"{part} has {count:,} connections; the limit is {limit:,}")


def _check_product(left: Matrix, right: Matrix) -> None:
    """Two small steps can make a huge layer. A sample of its lines says how sparse it is."""
    n_lines = left.shape[0]
    if n_lines * right.shape[1] > MAX_WEIGHTS:
        lines = np.random.default_rng(0).integers(n_lines, size=min(n_lines, _SAMPLE))
        check_size((sum((left[[line]] @ right).size for line in lines) * n_lines // len(lines),))


def _check_passing(last: Sequence[Stage]) -> None:
    """A block that skips layers has a connection in each, for each of its values."""
    needed_until = dict.fromkeys(last, max(block.depth for block in last) + 1)
    for depth in range(needed_until[last[0]] - 1, 0, -1):
        for block in [block for block in needed_until if block.depth == depth]:
            needed_until = dict.fromkeys(block.sources, depth) | needed_until
    passed = sum(block.size * (depth - block.depth - 1) for block, depth in needed_until.items())
    check_size((passed,), "the part of the network that skips layers")


def _reading(affine: Any, read: Sequence[Stage], blocks: Sequence[Stage]) -> Affine:
    """An affine map of some blocks, as one of more."""
    starts = dict(zip(blocks, np.cumsum([0, *(block.size for block in blocks)]).tolist(), strict=False))
    places = np.concatenate([starts[block] + np.arange(block.size) for block in read])
    return affine.reading(places, sum(block.size for block in blocks))  # type: ignore[no-any-return]
