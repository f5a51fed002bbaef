"""Hill-climbing on the margin, one column at a time. Most violations end here."""

import numpy as np

from boxwood.arrays import Record
from boxwood.backends.box.conjunction import add_leaf, join_moves, joint_margin, note_move, start_margins
from boxwood.backends.box.state import FOUND, GAVE_UP, NO_MARGIN, OPEN, ROOT, Node, Search
from boxwood.compiled import inlined, kernel, kernel_if, unsigned, whole
from boxwood.query.trees.query import END, total_gain

_KICKS = 3
_GOOD_SHARE = 0.4


@kernel
def margin_of_point(search: Search, node: Node, depth: int) -> int:
    """In the node at this depth. With several margins it is the joint one, and `margins` gets each."""
    if search.has_several_margins:
        return _joint_margin_of_point(search, node, depth)
    return node.frame.constant + total_gain(node.splits, node.roots, search.point)


@kernel_if("has_several_margins")
def _joint_margin_of_point(search: Search, node: Node, depth: int) -> int:
    start_margins(search, depth)
    for index in node.roots:
        while index != END:
            split = node.splits[index]
            side = np.uint32(search.point[split.column] > split.cut)
            index = split.child[side]
            if index == END:
                add_leaf(search, split.leaf[side])
    return joint_margin(search, search.margins)


@kernel
def climb(search: Search, node: Node) -> int:
    """Move the point until its margin is beyond doubt or no move gains. OPEN if the work ran out first.

    Scoring the moves costs most, and different columns' gains nearly add up. So other good moves are made
    along with the best one, and undone if they turn out to lose.
    """
    state, point, offers = search.state[0], search.point, search.offers
    margin = margin_of_point(search, node, ROOT)
    while margin < state.doubt:
        score_moves(search, node)
        n_offers, best = _best_move_of_each_column(search, node)
        if n_offers == 0:
            break
        point[offers[best].column] = offers[best].cell
        margin = hoped = margin + offers[best].gain
        n_made, good = 0, _GOOD_SHARE * offers[best].gain
        for index in range(n_offers):
            offer = offers[index]
            if index != best and offer.gain >= good and hoped < state.doubt:
                column, undo = offer.column, offers[n_made]
                hoped, n_made = hoped + offer.gain, n_made + 1
                undo.column, undo.cell, point[column] = column, point[column], offer.cell
        if n_made:
            reached = margin_of_point(search, node, ROOT)
            for index in range(n_made if reached < margin else 0):
                point[offers[index].column] = offers[index].cell
            margin = max(margin, reached)
        if search.has_several_margins:
            margin = margin_of_point(search, node, ROOT)
        if state.work >= state.work_limit:
            return OPEN
    return FOUND if margin >= 0 else GAVE_UP


@kernel
def _best_move_of_each_column(search: Search, node: Node) -> tuple[int, int]:
    """List those that gain in `offers`, and clear `move_gain`. Returns their number, and which is best."""
    count = best = 0
    for column in range(len(node.ranges)):
        change = best_change = best_cell = 0
        for cell in range(whole(node.ranges[column].low), whole(node.ranges[column].high) + 1):
            change += search.move_gain[unsigned(cell)]
            search.move_gain[unsigned(cell)] = 0
            if change > best_change:
                best_change, best_cell = change, cell
        offer = search.offers[count]
        offer.column, offer.cell, offer.gain = column, best_cell, best_change
        best = count if best_change > search.offers[best].gain else best
        count += best_change > 0
    return count, best


@inlined
def iterated_climb(search: Search, node: Node) -> int:
    """Iterated local search (Lourenço, Martin and Stützle, 2003): kick the best point, and climb again."""
    state, point, best_point = search.state[0], search.point, search.best_point
    best, n_columns = NO_MARGIN, len(node.ranges)
    while True:
        outcome = climb(search, node)
        if outcome != GAVE_UP or state.work >= state.climbs_until or n_columns == 0:
            return outcome
        margin = margin_of_point(search, node, ROOT)
        for column in range(n_columns):
            if margin >= best:
                best_point[column] = point[column]
            point[column] = best_point[column]
        best = max(best, margin)
        for _ in range(_KICKS):
            kicked = random_number(state) % n_columns
            low, high = whole(node.ranges[kicked].low), whole(node.ranges[kicked].high)
            point[kicked] = low + random_number(state) % (high - low + 1)


@kernel
def random_number(state: Record) -> int:
    """Lehmer's generator, so that a search is the same on every run."""
    state.seed = state.seed * 48271 % 2147483647
    return state.seed


@inlined
def score_moves(search: Search, node: Node) -> None:
    """Fill `move_gain`, a difference array over each column's cells, with what each single move gains.

    Call `margin_of_point` first.
    """
    for column in range(len(node.ranges)):
        search.narrowed[column] = node.ranges[column]
    for root in node.roots:
        _score_tree(search, node, root)
    if search.has_several_margins:
        join_moves(search, node)
    search.state[0].work += search.state[0].n_cells


@kernel
def _score_tree(search: Search, node: Node, root: int) -> None:
    """Along the point's path, follow each side not taken, for every cell of that split's column."""
    splits, point, stack, move_gain = node.splits, search.point, search.stack, search.move_gain
    index, own_gain, own_leaf = root, 0, 0
    while index != END:
        split = splits[index]
        side = np.uint32(point[split.column] > split.cut)
        own_gain, own_leaf, index = split.gain[side], split.leaf[side], split.child[side]

    work, index = 0, root
    while index != END:
        split = splits[index]
        column, span = split.column, search.narrowed[split.column]
        side = np.uint32(point[column] > split.cut)
        # The cells that leave the point's path here, and not before.
        low, high = whole(span.low), whole(span.high)
        if side == 0:
            low, span.high = max(low, split.cut + 1), min(span.high, split.cut)
        else:
            high, span.low = min(high, whole(split.cut)), max(span.low, split.cut + 1)
        at, way, waiting = index, np.uint32(1 - side), 0
        while low <= high:
            work += 1
            child = splits[at].child[way]
            if child == END:
                ends_column = high == node.ranges[column].high
                if search.has_several_margins:
                    note_move(search, low, high, ends_column, splits[at].leaf[way], own_leaf)
                else:
                    change = splits[at].gain[way] - own_gain
                    move_gain[unsigned(low)] += change
                    move_gain[unsigned(high + 1)] -= change * (not ends_column)
                if waiting == 0:
                    break
                waiting -= 1
                at, way = stack[waiting, 0], np.uint32(1)
                low, high = whole(stack[waiting, 1]), whole(stack[waiting, 2])
                continue
            at, cut = child, whole(splits[child].cut)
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
