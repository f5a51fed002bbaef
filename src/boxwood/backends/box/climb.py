"""Hill-climbing on the margin, one column at a time. Most violations end here."""

import numpy as np

from boxwood.arrays import Record
from boxwood.backends.box.state import Node, Search
from boxwood.compiled import kernel
from boxwood.query.trees.query import END, total_gain

_KICKS = 3


@kernel
def climb(search: Search, node: Node) -> bool:
    """Move the point until its margin is beyond doubt or no move gains. Is the margin then reached?"""
    margin = node.frame.constant + total_gain(node.splits, node.roots, search.point)
    while margin < search.state[0].doubt:
        score_moves(search, node)
        best_change = best_column = best_cell = 0
        for column in range(len(node.ranges)):
            change = 0
            for cell in range(np.int64(node.ranges[column].low), np.int64(node.ranges[column].high) + 1):
                change += search.move_gain[cell]
                search.move_gain[cell] = 0
                if change > best_change:
                    best_change, best_column, best_cell = change, column, cell
        if best_change == 0:
            break
        search.point[best_column] = best_cell
        margin += best_change
    return margin >= 0  # type: ignore[no-any-return]


@kernel
def iterated_climb(search: Search, node: Node, work_limit: int) -> bool:
    """Iterated local search (Lourenço, Martin and Stützle, 2003): kick the best point, and climb again."""
    state, point, best_point = search.state[0], search.point, search.anchor
    best, n_columns = np.iinfo(np.int64).min, len(node.ranges)
    while not climb(search, node):
        margin = total_gain(node.splits, node.roots, point)
        if state.work >= work_limit or n_columns == 0:
            return False
        for column in range(n_columns):
            if margin >= best:
                best_point[column] = point[column]
            point[column] = best_point[column]
        best = max(best, margin)
        for _ in range(_KICKS):
            kicked = _random(state) % n_columns
            low, high = np.int64(node.ranges[kicked].low), np.int64(node.ranges[kicked].high)
            point[kicked] = low + _random(state) % (high - low + 1)
    return True


@kernel
def _random(state: Record) -> int:
    """Lehmer's generator, so that a search is the same on every run."""
    state.seed = state.seed * 48271 % 2147483647
    return state.seed  # type: ignore[no-any-return]


@kernel
def score_moves(search: Search, node: Node) -> None:
    """Fill `move_gain`, a difference array over each column's cells, with what each single move gains."""
    for column in range(len(node.ranges)):
        search.narrowed[column] = node.ranges[column]
    for root in node.roots:
        _score_tree(search, node, root)
    search.state[0].work += search.state[0].n_cells


@kernel
def _score_tree(search: Search, node: Node, root: int) -> None:
    """Along the point's path, follow each side not taken, for every cell of that split's column."""
    splits, point, stack, move_gain = node.splits, search.point, search.stack, search.move_gain
    index, current = root, 0
    while index != END:
        side = np.uint32(point[splits[index].column] > splits[index].cut)
        current, index = splits[index].gain[side], splits[index].child[side]

    work, index = 0, root
    while index != END:
        split = splits[index]
        column, span = split.column, search.narrowed[split.column]
        side = np.uint32(point[column] > split.cut)
        # The cells that leave the point's path here, and not before.
        low, high = np.int64(span.low), np.int64(span.high)
        if side == 0:
            low, span.high = max(low, split.cut + 1), min(span.high, split.cut)
        else:
            high, span.low = min(high, np.int64(split.cut)), max(span.low, np.uint32(split.cut + 1))
        at, way, waiting = index, np.uint32(1 - side), 0
        while low <= high:
            work += 1
            child = splits[at].child[way]
            if child == END:
                move_gain[np.uint32(low)] += splits[at].gain[way] - current
                move_gain[np.uint32(high + 1)] -= (splits[at].gain[way] - current) * (
                    high < node.ranges[column].high
                )
                if waiting == 0:
                    break
                waiting -= 1
                at, way = stack[waiting, 0], np.uint32(1)
                low, high = np.int64(stack[waiting, 1]), np.int64(stack[waiting, 2])
                continue
            at, cut = child, np.int64(splits[child].cut)
            if splits[at].column != column:
                way = np.uint32(point[splits[at].column] > cut)
            elif low <= cut < high:
                stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = at, cut + 1, high
                way, high, waiting = np.uint32(0), cut, waiting + 1
            else:
                way = np.uint32(low > cut)
        index = split.child[side]

    index = root
    while index != END:
        split = splits[index]
        search.narrowed[split.column] = node.ranges[split.column]
        index = split.child[np.uint32(point[split.column] > split.cut)]
    search.state[0].work += 3 * work
