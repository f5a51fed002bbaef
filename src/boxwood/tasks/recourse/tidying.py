"""Nearest examples as people want to read them: with no change to spare, and in round numbers of steps."""

from collections.abc import Callable

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.model.derivation import derived_indices, with_derived_values
from boxwood.region.region import Block, Metric
from boxwood.run.records import Examples

_MOST_VALUES_TRIED = 10_000
"""Changes x columns. An image's example is not advice, and each of its changes costs a whole prediction."""
_DECIMALS = 6
_LAST_BITS = 1e-9


def may_have_needless_changes(block: Block, metric: Metric, rows: Ints, records: Examples) -> Bools:
    """A proved least sum of costs has none, unless a change is free. In L-infinity, most changes are."""
    is_exact = (records.reason == "") & (records.lower == records.upper)
    if metric.norm < np.inf and not block.choices.discrete and is_exact.all():
        return np.zeros(len(rows), dtype=bool)
    counts = block.changed(rows, records.example).sum(axis=1)
    return np.asarray(
        records.has_example & (counts > 1) & (counts * len(block.columns) <= _MOST_VALUES_TRIED)
    )


def without_needless_changes(
    block: Block, rows: Ints, examples: Floats, are_examples: Callable[[Ints, Floats], Bools]
) -> Floats:
    """Return the examples with changes taken back, one at a time, until each that is left is needed."""
    examples, fields, waiting = examples.copy(), block.fields, np.arange(len(rows))
    while len(waiting):
        line, column = np.nonzero(block.changed(rows[waiting], examples[waiting]))
        owners, positions = waiting[line], rows[waiting[line]]
        tried = np.where(fields == fields[column, None], block.anchor[positions], examples[owners])
        tried = with_derived_values(block.columns, tried) if derived_indices(block.columns) else tried
        works = block.admits(tried)
        works[works] = are_examples(positions[works], tried[works]) if works.any() else False
        waiting, first = np.unique(owners[works], return_index=True)
        examples[waiting] = tried[works][first]
    return examples


def tidy_distances(block: Block, metric: Metric, rows: Ints, records: Examples) -> None:
    """A search measures the least epsilon whose box reaches 9 from 8, and in floats that is less than 1."""
    is_on_steps = block.choices.whole | block.choices.grid.has_step
    if not is_on_steps.any() or not len(found := np.flatnonzero(records.has_example)):
        return
    examples, measured = records.example[found], records.upper[found]
    exact = block.distances(metric, rows[found], examples)
    of_steps = block.distances(
        metric, rows[found], np.where(is_on_steps, examples, block.anchor[rows[found]])
    )
    with np.errstate(over="ignore"):
        short = np.round(exact, _DECIMALS)
    tidy = np.where(np.isclose(short, exact, _LAST_BITS, 0), short, np.maximum(exact, measured))
    applies = (of_steps == exact) & np.isclose(tidy, measured, _LAST_BITS, 0)
    found, tidy = found[applies], tidy[applies]
    is_solved = records.lower[found] == records.upper[found]
    records.lower[found] = np.where(is_solved, tidy, np.minimum(records.lower[found], tidy))
    records.upper[found] = tidy
