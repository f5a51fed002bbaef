"""The thresholds worth trying in each column, and the bins in which each row's box begins and ends."""

from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.region.region import Region

LOWER, UPPER = 0, 1
MAX_BINS = 65_535


class Sample(NamedTuple):
    """The training rows that have any weight, in an order that does not depend on the one given."""

    cuts: Floats
    """Columns x bins, padded with infinity. A value's bin is the first whose cut it does not pass."""
    ends: Ints
    """Columns x rows x (`LOWER`, `UPPER`). A gap is in the bin after the last."""
    splittable: Ints
    """The columns that have a cut or a gap."""
    labels: Ints
    weights: Floats
    n_classes: int


def bin_boxes(boxes: Region, labels: Ints, weights: Floats, max_bins: int) -> Sample:
    rows, width = np.flatnonzero(weights), len(boxes.table.columns)
    lower, upper = np.empty((2, width, len(rows)))
    for part in boxes.table.parts(len(rows)):
        block = boxes.block(rows[part])
        lower[:, part], upper[:, part] = block.lower.T, block.upper.T
    by_column = [_cuts(low, high, max_bins) for low, high in zip(lower, upper, strict=True)]
    n_bins = 1 + max(map(len, by_column))
    cuts, ends = np.full((width, n_bins), np.inf), np.empty((width, len(rows), 2), np.uint16)
    splittable = []
    for column, found in enumerate(by_column):
        cuts[column, : len(found)] = found
        is_gap = np.isnan(lower[column])
        for end, values in ((LOWER, lower), (UPPER, upper)):
            ends[column, :, end] = np.where(is_gap, n_bins, found.searchsorted(values[column]))
        if len(found) or is_gap.any():
            splittable.append(column)
    order = np.lexsort((*ends[:, :, LOWER], *ends[:, :, UPPER], labels[rows]))
    rows, n_classes, ends = rows[order], int(labels.max()) + 1, ends.take(order, axis=1)
    return Sample(cuts, ends, np.array(splittable, np.int64), labels[rows], weights[rows], n_classes)


def _cuts(lower: Floats, upper: Floats, max_bins: int) -> Floats:
    """Halfway from each upper end to a lower end that comes next. Any other cut only crosses more boxes."""
    lower, upper = (np.sort(ends[~np.isnan(ends)]) for ends in (lower, upper))
    starts, n_begun = np.unique(lower, return_index=True)
    n_ended = upper.searchsorted(starts)
    follows_an_end = np.diff(n_ended, prepend=0) > 0
    above, below = starts[follows_an_end], upper[n_ended[follows_an_end] - 1]
    cuts = below / 2 + above / 2
    cuts = np.where((below <= cuts) & (cuts < above), cuts, below)  # no float may lie between them
    if len(cuts) < max_bins:
        return cuts
    # The nearest to each quantile of the ends, which keeps the cuts on both sides of a common value.
    passed = (n_begun + n_ended)[follows_an_end]
    quantiles = np.arange(1, max_bins) * (2 * len(lower) / max_bins)
    return np.asarray(cuts[np.unique(((passed[1:] + passed[:-1]) / 2).searchsorted(quantiles))])
