"""Synthetic rows for a node of a surrogate: each column from its own density, within the node's path."""

from collections.abc import Sequence

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.model.rules import Test

Path = Sequence[tuple[Test, bool]]
"""The tests from the root, and whether the node's rows pass each."""

_SWEEPS = 4
_MOST_VALUES_OF_A_DISCRETE_COLUMN = 10


class Densities:
    """Category frequencies, and Gaussian kernel estimates that stay within the range of the data."""

    def __init__(self, rows: Floats, categorical: Bools, random: np.random.RandomState) -> None:
        known = [values[~np.isnan(values)] for values in rows.T]
        n_values = np.array([len(np.unique(values)) for values in known])
        self._is_smooth = ~categorical & (n_values > _MOST_VALUES_OF_A_DISCRETE_COLUMN)
        self._is_whole = [not (values % 1).any() for values in known]
        self._limits = [(values.min(initial=np.inf), values.max(initial=-np.inf)) for values in known]
        self._random = random

    def draw(self, count: int, real: Floats, path: Path, inside: Floats) -> Floats:
        """Rows that follow the path, from the densities of the `real` rows.

        Rejecting whole rows would hardly ever succeed deep in the tree. So start from rows that are
        `inside`, and redraw one tested column at a time, keeping the old value where the new one would
        leave the path. That is a Gibbs sampler for the densities, given the path.
        """
        rows = inside[self._random.randint(len(inside), size=count)]
        for column in range(rows.shape[1]):
            if not _tests_of(path, column):
                rows[:, column] = self._values(column, count, real)
        tested = sorted({condition.column for test, _ in path for condition in test.conditions})
        for column in tested * _SWEEPS:
            old = rows[:, column].copy()
            rows[:, column] = self._values(column, count, real)
            leaves = np.any([test.holds(rows) != passes for test, passes in _tests_of(path, column)], axis=0)
            rows[leaves, column] = old[leaves]
        return rows

    def _values(self, column: int, count: int, real: Floats) -> Floats:
        values: Floats = real[self._random.randint(len(real), size=count), column]
        known = real[~np.isnan(real[:, column]), column]
        if not self._is_smooth[column] or len(known) < 2:
            return values
        # Craven and Shavlik's kernel width, in units of a spread that outliers do not inflate.
        spread = min(known.std(), np.ptp(np.percentile(known, [25, 75])) / 1.35)
        noise = self._random.normal(0, spread / np.sqrt(len(known)), count)
        values = np.clip(values + noise, *self._limits[column])
        return np.round(values) if self._is_whole[column] else values


def _tests_of(path: Path, column: int) -> Path:
    return [step for step in path if any(condition.column == column for condition in step[0].conditions)]
