"""Queries in which cells cost something and the point has a budget. Costs never fall away from the anchor."""

import numpy as np

from boxwood.arrays import Array
from boxwood.backends.box.state import NO_MARGIN, NO_RUNG, Node, Search
from boxwood.compiled import kernel, kernel_if, whole
from boxwood.query.trees.query import END

_RATES_TRIED = 12
_HIGHEST_RATE = 2.0**38
_ROUNDING = 2


@kernel_if("has_costs")
def spending(search: Search) -> float:
    total = 0.0
    for column in range(search.state[0].n_columns):
        total += search.cost[search.point[column]]
    return total


@kernel
def cheapest_cell(search: Search, ranges: Array, column: int) -> int:
    return min(max(whole(search.anchor[column]), whole(ranges[column].low)), whole(ranges[column].high))


@kernel_if("has_costs")
def fit_to_budget(search: Search, node: Node, ranges: Array) -> bool:
    """Drop the cells that are too costly even with every other column at its cheapest. Is any point left?

    Also fills `spare`, by which a child drops the leaves whose paths cost too much.
    """
    cost, spare = search.cost, search.state[0].budget
    for column in range(len(ranges)):
        spare -= cost[cheapest_cell(search, ranges, column)]
    if spare < 0:
        return False
    for column in range(len(ranges)):
        span, most = ranges[column], cost[cheapest_cell(search, ranges, column)] + spare
        while cost[span.low] > most:
            span.low += 1
        while cost[span.high] > most:
            span.high -= 1
    for index in range(len(node.splits)):
        search.spare[index].above = spare
    for index in range(len(node.splits) - 1, END, -1):
        split, left_over = node.splits[index], search.spare[index]
        home = cheapest_cell(search, ranges, split.column)
        for side in range(2):
            extra = _cost_to_pass(search, node, home, split.rung[side], side)
            left_over.below[side] = (
                left_over.above - extra + _cost_to_pass(search, node, home, split.reached[side], side)
            )
            if search.state[0].has_ladders:  # or the path's earlier cuts on this column are not known
                search.spare[split.child[side]].above = left_over.below[side]
    return True


@kernel
def _cost_to_pass(search: Search, node: Node, home: int, rung: int, side: int) -> float:
    """What it adds to move from the home cell to this side of the rung's cut."""
    cut = whole(node.rungs[rung].cut)
    is_free = rung == NO_RUNG or (home > cut) == side
    return 0.0 if is_free else search.cost[cut + side] - search.cost[home]


@kernel_if("has_costs")
def cut_that_spends(search: Search, ranges: Array, column: int, cut: int) -> int:
    """Branching between cells of equal cost spends nothing, so cut next to the anchor instead."""
    anchor, cost = search.anchor[column], search.cost
    if ranges[column].low <= anchor < cut and cost[anchor + 1] == cost[cut + 1]:
        return anchor
    if cut < anchor <= ranges[column].high and cost[anchor - 1] == cost[cut]:
        return anchor - 1
    return cut


@kernel_if("has_costs")
def best_cells_on_a_budget(search: Search, node: Node) -> int:
    """A bound on what the columns can collect within the budget, given their incomes in `income_step`.

    This is a multiple-choice knapsack, bounded by relaxing its budget with one more multiplier, the
    rate. The best rate is where a pick that overspends and one
    that does not are worth the same, so each new pick replaces one of those two.
    """
    income, spare, n_offers = _list_offers(search, node)
    rate, under_rate, over_rate = 0.0, np.inf, 0.0
    under_gain = under_share = over_gain = over_share = 0.0
    bound = 0
    for _ in range(_RATES_TRIED):
        net, gain, share = _take_offers(search, n_offers, rate, np.bool_(False))
        bound = int(rate * spare) + _ROUNDING + net
        if share > spare:
            over_rate, over_gain, over_share = rate, gain, share
        else:
            under_rate, under_gain, under_share = rate, gain, share
        if under_rate == 0:
            break
        crossing = min((over_gain - under_gain) / (over_share - under_share), _HIGHEST_RATE)
        if not over_rate * 1.001 < crossing < under_rate * 0.999:
            break
        rate = crossing
    # The dual's direction is a mix of the two picks, so take turns in proportion.
    state = search.state[0]
    node.frame.rate, node.frame.per_budget = rate, _per_budget(search)
    if under_rate == 0:
        _take_offers(search, n_offers, 0.0, np.bool_(True))
    else:
        rate = over_rate if state.overspent <= 0 else under_rate
        _, _, share = _take_offers(search, n_offers, rate, np.bool_(True))
        state.overspent += share - spare
    return income + bound


@kernel
def _per_budget(search: Search) -> float:
    return 1 / max(search.state[0].budget, 1e-305)


@kernel
def _share(cost: float, per_budget: float) -> float:
    """Of the budget. It is capped, so that no rate times it overflows."""
    return min(2.0, cost * per_budget)


@kernel
def _list_offers(search: Search, node: Node) -> tuple[int, float, int]:
    """Put each column at its cheapest cell, and list the cells that pay more than any cheaper one.

    Returns the income there, the share of the budget that is left, and the number of offers.
    """
    income_step, per_budget = search.income_step, _per_budget(search)
    income, spare, count = 0, 1.0, 0
    for column in range(len(node.ranges)):
        low, high = whole(node.ranges[column].low), whole(node.ranges[column].high)
        home = cheapest_cell(search, node.ranges, column)
        search.point[column] = home
        spare -= search.cost[home] * per_budget
        for way in (-1, 1):
            gain, best, first = 0, 0, count
            for cell in range(home + way, low - 1 if way < 0 else high + 1, way):
                cut = np.uint32(cell if way < 0 else cell - 1)
                gain += way * income_step[cut]
                income_step[cut] = 0
                if gain > best:
                    share = _share(search.cost[cell] - search.cost[home], per_budget)
                    while count > first and _is_under_the_line(search, first, count - 1, gain, share):
                        count -= 1
                    offer, best, count = search.offers[count], gain, count + 1
                    offer.column, offer.cell, offer.gain, offer.share = column, cell, gain, share
            income -= gain if way < 0 else 0
    return income, max(spare, 0.0), count


@kernel
def _is_under_the_line(search: Search, first: int, last: int, gain: int, share: float) -> bool:
    """From the offer before it to a new one. At no rate is such an offer the best."""
    offer, before = search.offers[last], search.offers[max(first, last - 1)]
    base_gain, base_share = (before.gain, before.share) if last > first else (0, 0.0)
    return (offer.gain - base_gain) * (share - base_share) <= (gain - base_gain) * (
        offer.share - base_share
    ) * (1 - 1e-9)


@kernel
def _take_offers(search: Search, n_offers: int, rate: float, move: np.bool_) -> tuple[int, float, float]:
    """Each column's best offer at this rate. Returns their net worth, their gain and their share."""
    net, gain, share, index = 0, 0.0, 0.0, 0
    while index < n_offers and rate < np.inf:
        column, best, chosen = search.offers[index].column, 0, -1
        while index < n_offers and search.offers[index].column == column:
            worth = search.offers[index].gain - whole(rate * search.offers[index].share)
            if worth > best:
                best, chosen = worth, index
            index += 1
        if chosen >= 0:
            offer = search.offers[chosen]
            net, gain, share = net + best, gain + offer.gain, share + offer.share
            if move:
                search.point[column] = offer.cell
    return net, gain, share


@kernel_if("has_costs")
def gap_within(search: Search, node: Node, ranges: Array) -> int:
    """The node's bound, at its multipliers, in a part of its box. Fills `cell_loss`."""
    income_step, loss = search.income_step, search.cell_loss
    rate, per_budget = node.frame.rate, node.frame.per_budget
    gap, spare = node.frame.constant, search.state[0].budget
    for root in node.roots:
        gap += node.splits[root].best
    for rung in node.rungs:
        if rung.multiplier[0] | rung.multiplier[1]:
            gap += rung.multiplier[0]
            income_step[rung.cut] += rung.multiplier[1] - rung.multiplier[0]
    for column in range(len(ranges)):
        low, high = whole(ranges[column].low), whole(ranges[column].high)
        at_home = search.cost[cheapest_cell(search, ranges, column)]
        income, best, spare = 0, NO_MARGIN, spare - at_home
        for cell in range(whole(node.ranges[column].low), whole(node.ranges[column].high) + 1):
            worth = NO_MARGIN
            if low <= cell <= high:
                worth = income - whole(rate * _share(search.cost[cell] - at_home, per_budget))
            best = max(best, worth)
            loss[cell, 0], loss[cell, 1] = best, worth
            income += income_step[cell]
            income_step[cell] = 0
        beyond = NO_MARGIN
        for cell in range(whole(node.ranges[column].high), whole(node.ranges[column].low) - 1, -1):
            worth = loss[cell, 1]
            loss[cell, 0], loss[cell, 1] = best - loss[cell, 0], best - beyond
            beyond = max(beyond, worth)
        gap += best
    return -1 if spare < 0 else gap + whole(rate * _share(spare, per_budget)) + _ROUNDING * (rate > 0)


@kernel_if("has_costs")
def fit_to_gap(search: Search, ranges: Array, gap: int) -> None:
    """Drop the cells by which their column would lose more than the gap."""
    for column in range(len(ranges)):
        span = ranges[column]
        while search.cell_loss[span.low, 0] > gap:
            span.low += 1
        while span.high > span.low and search.cell_loss[span.high - 1, 1] > gap:
            span.high -= 1
