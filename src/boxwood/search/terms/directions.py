"""Which way the terms of a column move a sum."""

import numpy as np

from boxwood.arrays import Floats
from boxwood.model.score import Axis
from boxwood.model.tree_model import TreeModel
from boxwood.search.terms.conditions import direction_of


def steps_between(model: TreeModel, column: int, axis: Axis, values: Floats) -> Floats:
    """Return, for each part of the column's terms, how it moves the axis from each value to the next.

    The affine terms are one part. Each part is monotone between two values that no edge separates.
    """
    direction, slope, parts = direction_of(axis, model.n_outputs), 0.0, []
    for term in model.terms:
        if term.column == column and (weight := float(term.weights @ direction)):
            if term.chain.is_affine:
                slope += weight * term.chain.line[0]
            else:
                with np.errstate(invalid="ignore"):
                    parts.append(weight * np.diff(term.chain(values)))
    return np.array([np.sign(slope) * np.sign(np.diff(values)), *parts])


def pull_one_way(model: TreeModel, column: int, axes: list[Axis], values: Floats) -> bool:
    """Say whether, from each value to the next, all of the terms move all of the axes the same way."""
    steps = np.vstack([steps_between(model, column, axis, values) for axis in axes])
    return not ((steps > 0).any(axis=0) & (steps < 0).any(axis=0)).any()


def terms_never_lower(model: TreeModel, column: int, way: int, axis: Axis, low: float, high: float) -> bool:
    """Say whether no term lowers the axis as the column goes this way between these ends."""
    edges = np.concatenate([[], *(term.chain.edges for term in model.terms if term.column == column)])
    values = np.unique(np.clip([low, high, *edges, *np.nextafter(edges, np.inf)], low, high))
    return bool((way * steps_between(model, column, axis, values) >= 0).all())
