"""Branch and bound on the inputs, for boxes in which few of them move.

Each box gets fresh bounds on its open ReLUs. A linear bound that does not prove an objective still rules out
a part of the box, which is cut off before the box is halved.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.backends.relu.dual import Domains, Dual, Multipliers, Objectives
from boxwood.backends.relu.propagation import lines_at_a_time, narrow_by_crown, propagate, whole_box
from boxwood.query.networks.relu_chain import ReluChain

_STEPS = np.geomspace(0.5, 0.1, 4)
_BOXES_IN_A_RUN, _MOST_BYTES = 32, 1 << 28
_OWN_SLOPE = 0.05
"""The weight, in a branching score, of the bound's own slope. It decides where no ReLU is open."""


class _Boxes(NamedTuple):
    lower: Floats
    upper: Floats
    low: Floats
    high: Floats
    bounds: Floats
    """Of each objective. One that is below 0 is proved."""
    weights: Floats
    promise: Floats
    """The best margin at the points that were tried in its parent."""

    def take(self, which: Any) -> "_Boxes":
        return _Boxes(*(own[which] for own in self))


class InputSearch:
    """The boxes whose points come nearest to a solution go first or, once many wait, the latest ones."""

    def __init__(self, chain: ReluChain, objectives: Objectives, whole: Bools) -> None:
        self._chain, self._objectives, self._whole = chain, objectives, whole
        self._is_grouped = np.isin(np.arange(len(whole)), np.concatenate([[], *chain.groups]))
        shape = (1, *objectives.constants.shape)
        self._stack = [
            _Boxes(
                *whole_box(chain)[:4], np.full(shape[:2], np.inf), np.full(shape, 1 / shape[2]), np.zeros(1)
            )
        ]
        self._unsplit = -np.inf
        """The highest bound of a box that was too small to halve."""

    @property
    def is_open(self) -> bool:
        return bool(self._stack)

    def bound(self) -> float:
        return max([self._unsplit, *(float(boxes.bounds.max()) for boxes in self._stack)])

    def advance(self, is_late: Callable[[], bool]) -> Floats:
        """Bounds and halves a batch of boxes. Returns points that are worth trying."""
        chain, boxes = self._chain, self._pop(lines_at_a_time(self._chain) // 4)
        slopes = np.zeros((*boxes.low.shape, len(chain.moving)))
        domains = propagate(
            chain, Domains(*boxes[:4], []), partial(narrow_by_crown, chain, is_late=is_late, slopes=slopes)
        )
        box, objective = map(np.ascontiguousarray, np.nonzero(boxes.bounds >= 0))
        objectives = self._objectives.take(objective)
        multipliers = Multipliers.first(chain, domains, box, objectives)
        multipliers.weights[:] = boxes.weights[box, objective]
        dual = Dual(chain, domains, box, objectives, multipliers)
        bounds, lower, upper = self._bound_and_clip(dual, boxes.lower[box], boxes.upper[box])
        boxes.bounds[box, objective] = np.minimum(boxes.bounds[box, objective], bounds)
        boxes.weights[box, objective] = multipliers.weights

        left = np.flatnonzero(bounds >= 0)
        box, lower, upper = box[left], lower[left], upper[left]
        # Halving helps by narrowing the open ReLUs, each of whose chords costs the bound its intercept.
        low, high = boxes.low[box], boxes.high[box]
        with np.errstate(all="ignore"):
            costs = np.where((low < 0) & (high > 0), -low * high / (high - low) ** 2, 0.0)
        gains = np.einsum("lr,lri->li", costs * np.abs(dual.on_relus[left]), slopes[box])
        scores = np.zeros_like(boxes.lower)
        np.add.at(scores, box, gains + _OWN_SLOPE * np.abs(dual.on_inputs[left]))
        had_room = np.asarray(self._middles(boxes)[2].any(axis=1))
        boxes.lower[:], boxes.upper[:] = np.inf, -np.inf
        np.minimum.at(boxes.lower, box, lower)
        np.maximum.at(boxes.upper, box, upper)
        kept = np.unique(box)
        self._unsplit = float(boxes.bounds[kept[~had_room[kept]]].max(initial=self._unsplit))
        kept = kept[had_room[kept]]
        points = np.vstack([dual.corner[left], lower / 2 + upper / 2])
        margins = (
            objectives.take(np.tile(left, 2)).entries(chain.values(points, objectives.layer)).min(axis=1)
        )
        boxes.promise[:] = -np.inf
        np.maximum.at(boxes.promise, np.tile(box, 2), margins)
        kept = kept[np.argsort(boxes.promise[kept])]
        self._halve(boxes.take(kept), scores[kept])
        return points[np.argsort(-margins)[:_BOXES_IN_A_RUN]]

    def _bound_and_clip(self, dual: Dual, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
        """Each line's bound, and the part of its box in which that may reach 0."""
        bounds = np.full(len(lower), np.inf)
        for size in (None, *_STEPS):
            if size is not None:
                dual.step(size)
            bounds, slopes = (
                np.fmin(bounds, own := dual.bound()),
                np.where(self._is_grouped, 0.0, dual.on_inputs),
            )
            with np.errstate(all="ignore"):
                zero_at = dual.corner - own[:, None] / slopes * (1 + 1e-9)
            lower = np.where(slopes > 0, np.fmax(lower, np.nextafter(zero_at, -np.inf)), lower)
            upper = np.where(slopes < 0, np.fmin(upper, np.nextafter(zero_at, np.inf)), upper)
        lower, upper = (
            np.where(self._whole, np.ceil(lower), lower),
            np.where(self._whole, np.floor(upper), upper),
        )
        return np.where((lower <= upper).all(axis=1), bounds, -np.inf), lower, upper

    def _pop(self, count: int) -> _Boxes:
        if len(self._stack) * _BOXES_IN_A_RUN * 2 * self._stack[0].low[0].nbytes < _MOST_BYTES:
            self._stack.sort(key=lambda boxes: boxes.promise[-1])
        parts = []
        while self._stack and count > 0:
            parts.append(self._stack.pop())
            count -= len(parts[-1].lower)
        return _Boxes(*map(np.concatenate, zip(*parts, strict=True)))

    def _middles(self, boxes: _Boxes) -> tuple[Floats, Floats, Bools]:
        """Where each input's lower half ends and its upper half starts, and whether both are smaller."""
        middle = boxes.lower / 2 + boxes.upper / 2
        below, above = (np.where(self._whole, np.floor(middle) + side, middle) for side in (0, 1))
        return below, above, (below < boxes.upper) & (boxes.lower < above)

    def _halve(self, boxes: _Boxes, scores: Floats) -> None:
        """A box that has been cut down to a point goes back as it is, for a last bound."""
        below, above, has_room = self._middles(boxes)
        column = np.where(has_room, (scores + 1e-300) * (boxes.upper - boxes.lower), -1).argmax(axis=1)
        counts = 1 + np.asarray(has_room.any(axis=1))
        halves, split = boxes.take(np.arange(len(counts)).repeat(counts)), np.flatnonzero(counts == 2)
        first, column = np.cumsum(counts)[split] - 2, column[split]
        halves.upper[first, column], halves.lower[first + 1, column] = (
            below[split, column],
            above[split, column],
        )
        for group in self._chain.groups:
            lower, upper = halves.lower[:, group], halves.upper[:, group]
            halves.upper[:, group] = upper = np.where(lower.any(axis=1, keepdims=True), lower, upper)
            halves.lower[:, group] = np.where(upper.sum(axis=1, keepdims=True) == 1, upper, lower)
        starts = range(0, len(halves.lower), _BOXES_IN_A_RUN)
        self._stack += [
            halves.take(np.arange(len(halves.lower))[start : start + _BOXES_IN_A_RUN]) for start in starts
        ]
