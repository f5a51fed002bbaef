"""One row's inputs along a column that formulas read: one for each combination of cells that it passes."""

import numpy as np

from boxwood.arrays import Floats
from boxwood.formulas.intervals import HIGH, LOW
from boxwood.formulas.narrowing import FOUND, NO_INPUT, find_all
from boxwood.model.ensemble import RankedEnsemble
from boxwood.search.links.links import Links

_MOST_STRETCHES = 200_000


def values_along(links: Links, ensemble: RankedEnsemble, row: int, column: int) -> tuple[Floats, bool]:
    """Return the values, and whether they stand for all. The other columns keep the row's own."""
    slot, count, anchor = links.variables.index(column), len(links.variables), links.anchors[row]
    tops = [ensemble.cell_top[slice(*ensemble.first_cell[index : index + 2])] for index in links.columns]
    boxes = np.array([links.limits[row]] * 2)
    boxes[:, :, :count] = anchor
    boxes[[0, 1], [LOW, HIGH], slot] = links.limits[row, :, slot]
    values, is_complete, n_stretches = [], True, 0
    while len(boxes) and (n_stretches := n_stretches + len(boxes)) < _MOST_STRETCHES:
        boxes = boxes[links.narrow(boxes, np.tile(anchor, (len(boxes), 1)))]
        cells = np.array(
            [top.searchsorted(boxes[:, :, at]) for top, at in zip(tops, links.slots, strict=True)]
        )
        is_one_cell = (cells[..., LOW] == cells[..., HIGH]).all(axis=0)
        is_over = is_one_cell | (boxes[:, LOW, slot] == boxes[:, HIGH, slot])
        found, statuses = boxes[is_over], np.zeros(int(is_over.sum()), np.int32)
        find_all(links.program, found, np.tile(anchor, (len(found), 1)), 64, 0, statuses)
        values.append(found[statuses == FOUND, LOW, slot])
        is_complete &= bool(np.isin(statuses, (FOUND, NO_INPUT)).all() and is_one_cell[is_over].all())
        boxes = np.repeat(boxes[~is_over], 2, axis=0)
        low, high = np.clip(boxes[::2, :, slot].T, -1e308, 1e308)
        middle = np.where(
            high - low > 1e6 * (1 + np.minimum(abs(low), abs(high))),
            np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2),
            low / 2 + high / 2,
        )
        middle = np.where(middle < high, middle, low)
        boxes[::2, HIGH, slot], boxes[1::2, LOW, slot] = middle, np.nextafter(middle, np.inf)
    return np.unique(np.concatenate(values)), is_complete and not len(boxes)
