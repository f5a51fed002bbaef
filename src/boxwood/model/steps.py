"""Functions of one column, such as a scaler's, and where a chain of them crosses a level."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.model.floats import FLOAT64_MAX, floats_around, last_true

ANY = (-np.inf, np.inf)
FINITE = (-FLOAT64_MAX, FLOAT64_MAX)
SHARED = -1
"""The owner of an edge that belongs to the chain, and not to any one level."""
WOBBLE_ULPS = 8
"""How far a function such as `log` may stray from a monotone one."""

_WINDOWS = (32, 512, 8192)
_VALUES_AT_A_TIME = 1 << 20


class Rescaling(NamedTuple):
    """`(x + before) * scale + after`."""

    before: float = 0.0
    scale: float = 1.0
    after: float = 0.0


@dataclass(frozen=True)
class Step:
    function: Callable[[Floats], Floats] | None = None
    """In the library's own arithmetic. None changes nothing, and only checks the input."""
    breaks: tuple[float, ...] = ()
    """Up to each of these, and after the last, the function only rises, only falls, or is NaN."""
    limits: tuple[float, float] = ANY
    """The library refuses an input outside these."""
    accepts_missing: bool = True
    wobbles_in: Any = None
    """The precision in which it is computed, if it need not be monotone to the last bit."""
    line: Rescaling | None = None
    """What it does to a number but for rounding, if it is affine."""
    undefined: tuple[tuple[float, float], ...] = ()
    """The library also refuses an input in these closed intervals."""
    extremes: tuple[Callable[[Floats], Floats], ...] = ()
    """The lowest and the highest that the function may come out, if that depends on the platform."""

    def __call__(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return values if self.function is None else np.asarray(self.function(values), dtype=np.float64)


def apply(steps: Sequence[Step], values: Floats) -> Floats:
    for step in steps:
        values = step(values)
    return values


def fails(steps: Sequence[Step], values: Floats) -> Bools:
    """The inputs that the library refuses."""
    refused = np.zeros(len(values), dtype=bool)
    for step in steps:
        refused |= (values < step.limits[0]) | (values > step.limits[1])
        refused |= np.isnan(values) & (not step.accepts_missing)
        for low, high in step.undefined:
            refused |= (low <= values) & (values <= high)
        values = step(values)
    return refused


def edges(steps: Sequence[Step]) -> Floats:
    """Inputs up to each of which the chain is monotone or NaN, and is refused everywhere or nowhere."""
    return np.unique(pull_back(steps, np.zeros(0))[1])


def pull_back(steps: Sequence[Step], levels: Floats) -> tuple[Ints, Floats]:
    """Inputs just after which the chain may pass a level, each with that level's index or `SHARED`."""
    owners = np.arange(len(levels))
    for step in reversed(steps):
        if step.function is not None and len(levels):
            distinct, inverse = np.unique(levels, return_inverse=True)
            which, crossings = _crossings(step, distinct)
            counts = np.bincount(which, minlength=len(distinct))
            each = counts[inverse]
            shifts = (counts.cumsum() - counts)[inverse] - each.cumsum() + each
            place = np.arange(each.sum()) + np.repeat(shifts, each)
            owners, levels = np.repeat(owners, each), crossings[np.argsort(which, kind="stable")][place]
        with np.errstate(over="ignore"):
            lows, highs = np.transpose([step.limits, *step.undefined])
            its_edges = [*step.breaks, *np.nextafter(lows, -np.inf), *highs, -np.inf, FLOAT64_MAX]
        shared = np.setdiff1d([*its_edges, *levels[owners == SHARED]], [np.inf])
        levels = np.concatenate([levels[owners != SHARED], shared])
        owners = np.concatenate([owners[owners != SHARED], np.full(len(shared), SHARED)])
    return owners, levels


def doubtful_inputs(steps: Sequence[Step], levels: Floats, doubtful_outputs: Floats | None) -> Floats | None:
    """The closed intervals on which the side of some level depends on a step's last bits."""
    chains = [steps] + [
        (*steps[:place], replace(step, function=extreme, wobbles_in=None), *steps[place + 1 :])
        for place, step in enumerate(steps)
        for extreme in step.extremes
    ]
    if len(chains) == 1 and doubtful_outputs is None:
        return None
    lows, highs = np.zeros((2, 0)) if doubtful_outputs is None else doubtful_outputs.T
    with np.errstate(over="ignore"):
        levels = np.unique(np.concatenate([levels, np.nextafter(lows, -np.inf), highs]))
        tops = np.unique(np.concatenate([[np.inf], *(pull_back(chain, levels)[1] for chain in chains)]))
        bottoms = np.append(-np.inf, np.nextafter(tops[:-1], np.inf))
    outputs = np.array([apply(chain, tops) for chain in chains])
    is_doubtful = np.ptp(np.searchsorted(levels, outputs), axis=0) > 0
    is_doubtful |= np.searchsorted(lows, outputs[0], side="right") > np.searchsorted(highs, outputs[0])
    return np.column_stack([bottoms[is_doubtful], tops[is_doubtful]])


def _crossings(step: Step, levels: Floats) -> tuple[Ints, Floats]:
    found = [(np.zeros(0, np.intp), np.zeros(0))]
    starts = [-FLOAT64_MAX, *np.nextafter(step.breaks, np.inf)]
    for low, high in zip(starts, [*step.breaks, FLOAT64_MAX], strict=True):
        first, last = step(np.array([low, high]))
        # A wobble can also reach a level that the piece only touches.
        which = np.flatnonzero((min(first, last) <= levels) & (levels <= max(first, last)) & (first != last))
        if low < high and len(which):
            cuts = _bisect(step, levels[which], low, high, rises=first < last)
            found.append((which, cuts))
            if step.wobbles_in is not None:
                found += _wobbles(step, levels[which], which, cuts)
    owners, crossings = map(np.concatenate, zip(*found, strict=True))
    return owners, crossings


def _bisect(step: Step, levels: Floats, low: float, high: float, *, rises: bool) -> Floats:
    cuts = last_true(lambda x: (step(x.clip(low, high)) <= levels) == rises, len(levels))
    return cuts.clip(low, high)


def _wobbles(step: Step, levels: Floats, owners: Ints, cuts: Floats) -> list[tuple[Ints, Floats]]:
    """Every further crossing among the floats around each cut, out to where the level is left behind."""
    found, doubt = [], WOBBLE_ULPS * np.finfo(step.wobbles_in).eps * np.abs(levels)
    is_near = np.ones(len(cuts), dtype=bool)
    for reach in _WINDOWS:
        near = np.flatnonzero(is_near)
        for part in np.array_split(near, 1 + 2 * reach * len(near) // _VALUES_AT_A_TIME):
            inputs = floats_around(cuts[part], reach, step.wobbles_in)
            values = step(inputs.ravel()).reshape(inputs.shape)
            is_below = values <= levels[part, None]
            row, place = np.nonzero(is_below[:, 1:] != is_below[:, :-1])
            found.append((owners[part[row]], inputs[row, place]))
            with np.errstate(invalid="ignore"):
                is_near[part] = (np.abs(values[:, [0, -1]].T - levels[part]) <= doubt[part]).any(axis=0)
    return found


def in_precision(function: Callable[..., Floats], precision: Any, values: Floats) -> Floats:
    return function(values.astype(precision))


def cast_to(precision: Any) -> Step:
    return Step(partial(in_precision, np.asarray, precision), line=Rescaling())


def singling_out(numbers: Iterable[Any]) -> Step:
    """A step that changes nothing, and gives each of these numbers an interval of its own."""
    points = np.array(list(numbers), dtype=np.float64)
    return Step(breaks=tuple(np.unique([np.nextafter(points, -np.inf), points]).tolist()))


def looking_up(cuts: Floats, values: Floats) -> Step:
    """There is one value up to each cut, one above them all, and a last one for a gap."""
    return Step(partial(_look_up, cuts, values), tuple(cuts.tolist()))


def _look_up(cuts: Floats, values: Floats, inputs: Floats) -> Floats:
    return np.where(np.isnan(inputs), values[-1], values[cuts.searchsorted(inputs)])


def filling(gap: float, fill: Any) -> Step:
    return _at_gap(partial(_fill, gap, fill), gap, Rescaling())


def indicating(gap: float) -> Step:
    return _at_gap(partial(_is_gap, gap), gap, Rescaling(scale=0.0))


def _at_gap(function: Any, gap: Any, line: Rescaling) -> Step:
    if gap != gap or not isinstance(gap, int | float | np.number):
        return Step(function, line=line)
    return Step(function, (float(np.nextafter(gap, -np.inf)), float(gap)))


def _fill(gap: float, fill: Any, values: Floats) -> Floats:
    return np.where(_is_gap(gap, values), float(fill), values)


def _is_gap(gap: float, values: Floats) -> Floats:
    return np.asarray(np.isnan(values) if gap != gap else values == gap, dtype=np.float64)
