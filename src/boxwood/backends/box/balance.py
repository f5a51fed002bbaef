"""A climb on several margins at once, for a point that has to satisfy them all.

Raising only the least margin stalls where two pull against each other. So the climb first raises their mean,
less a little of its lead over the least, and only then the least.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.box.climb import score_moves
from boxwood.backends.box.renumber import load_query
from boxwood.backends.box.state import Search, root_node
from boxwood.compiled import entry_point
from boxwood.query.trees.query import TreeQuery, total_gain

_WEIGHTS_OF_THE_LEAST = (0.1, 1.0)
_KICKS = 3
_KICKS_A_START = 8


def balanced_points(parts: Sequence[TreeQuery], start: Ints) -> Iterator[Ints | None]:
    """One climb at a time, without end: its point if that satisfies every margin. They share a box."""
    lower, upper, random = parts[0].lower, parts[0].upper, np.random.default_rng(0)
    moving, n_cells = np.flatnonzero(lower < upper), int(upper.max(initial=0)) + 1
    cells = np.concatenate([np.arange(lower[column], upper[column] + 1) for column in moving] or [moving])
    column_of = np.repeat(moving, (upper - lower + 1)[moving])
    searches = [Search.allocate(len(part.splits), len(part.roots), len(lower), n_cells, 1) for part in parts]
    for search, part in zip(searches, parts, strict=True):
        load_query(search, part.splits, part.roots, part.constant, 0, lower, upper, start)
    gains = np.zeros((len(parts), n_cells))

    def climb(point: Ints, weight: float) -> Floats:
        while True:
            margins = np.array(
                [_score_moves(search, point, lower, own) for search, own in zip(searches, gains, strict=True)]
            )
            after = margins[:, None] + gains[:, cells]
            values = (1 - weight) * after.mean(axis=0) + weight * after.min(axis=0)
            if (
                _is_clear(margins, parts)
                or not len(cells)
                or values.max() <= (1 - weight) * margins.mean() + weight * margins.min() + 1
            ):
                return margins
            best = values.argmax()
            point[column_of[best]] = cells[best]

    point, best_point, best, stale = start.copy(), start, -np.inf, 0
    while True:
        for weight in _WEIGHTS_OF_THE_LEAST:
            least = climb(point, weight).min()
        yield point.copy() if least >= 0 else None
        best_point, best, stale = (point, least, 0) if least > best else (best_point, best, stale + 1)
        kicked = moving if stale > _KICKS_A_START or not len(moving) else random.choice(moving, _KICKS)
        point, best = best_point.copy(), -np.inf if stale > _KICKS_A_START else best
        point[kicked] = random.integers(lower[kicked], upper[kicked] + 1)


def _is_clear(margins: Floats, parts: Sequence[TreeQuery]) -> bool:
    return all(margin >= part.doubt for margin, part in zip(margins.tolist(), parts, strict=True))


@entry_point
def _score_moves(search: Search, point: Ints, lower: Ints, gains: Floats) -> int:
    """The point's margin. `gains` gets what each single move adds, by the query's cells."""
    node = root_node(search)
    for column in range(len(node.ranges)):
        cell = np.int64(node.ranges[column].low)
        while search.query_cell[cell] < point[search.query_column[column]]:
            cell += 1
        search.point[column] = cell
    score_moves(search, node)
    for column in range(len(node.ranges)):
        gain, target = 0, lower[search.query_column[column]]
        for run in range(np.int64(node.ranges[column].low), np.int64(node.ranges[column].high) + 1):
            gain += search.move_gain[run]
            search.move_gain[run] = 0
            while target <= search.query_cell[run]:
                gains[target] = gain
                target += 1
    return node.frame.constant + total_gain(node.splits, node.roots, search.point)  # type: ignore[no-any-return]
