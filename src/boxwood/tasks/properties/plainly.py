"""Monotonicity that needs no search, because every formula, tree and term moves the right way by itself."""

from collections.abc import Mapping, Sequence

import numpy as np

from boxwood.formulas.terms import column
from boxwood.model.columns import Column
from boxwood.model.score import Score
from boxwood.model.tree_model import TreeModel
from boxwood.search.links.directions import RangeOf, direction_of, never_lowers
from boxwood.search.terms.directions import terms_never_lower


def ways_along(
    columns: Sequence[Column], changing: Sequence[int], order: int, range_of: RangeOf
) -> dict[int, int | None]:
    """Return which way each changing column goes as the first goes along its order, where that is plain."""
    named, *derived = changing
    ways: dict[int, int | None] = {named: order}
    for index in derived:
        way = direction_of(columns[index].formula.term, named, range_of)  # type: ignore[union-attr]
        ways[index] = way and order * way
    return ways


def is_plainly_monotone(
    model: TreeModel, score: Score, ways: Mapping[int, int | None], range_of: RangeOf
) -> bool:
    """It is if no tree's leaf, and no term, goes the wrong way in any column that moves."""
    for index, way in ways.items():
        has_splits, has_terms = index in model.trees.column, any(term.column == index for term in model.terms)
        if way == 0 or not (has_splits or has_terms):
            continue
        if way is None:
            return False
        for plus, minus in score.axes:
            trees = model.trees
            if has_splits and not (
                never_lowers(trees, index, way, plus) and never_lowers(trees, index, -way, minus)
            ):
                return False
            if has_terms:
                formula = model.columns[index].formula
                low, high = np.clip(
                    range_of(formula.term if formula else column(index)), *model.columns[index].limits
                )
                if not terms_never_lower(model, index, way, (plus, minus), low, high):
                    return False
    return True
