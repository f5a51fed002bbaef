"""What LightGBM stores of a model, whether as text or as a JSON dump."""

from typing import Any, NamedTuple

from boxwood.arrays import Floats, Ints

CATEGORICAL, DEFAULT_LEFT = 1, 2
"""The low bits of a split's `decision_type`. The next two hold its missing type."""
NAN_IS_ZERO, ZERO_IS_MISSING, NAN_IS_MISSING = 0, 1, 2
LINEAR_TREE = "LightGBM's linear_tree is not supported"


class StoredTree(NamedTuple):
    """All but `leaves` have one entry a split. A negative child is the complement of a leaf's index."""

    feature: Ints
    decision_type: Ints
    threshold: Floats
    left: Ints
    right: Ints
    leaves: Floats
    codes_sent_left: dict[int, Ints]
    """By categorical split."""


class StoredModel(NamedTuple):
    kind: str
    objective: str
    """Its name and then its settings, as in `binary sigmoid:1`."""
    n_classes: int
    trees_per_round: int
    averages: bool
    n_columns: int
    names: list[str]
    infos: list[str]
    """What training saw in each column: `[low:high]`, codes between colons, or `none` if it was unused."""
    pandas_categories: list[list[Any]]
    declared_categorical: list[int] | None
    """None if a column may have been categorical without leaving a trace."""
    trees: list[StoredTree]
    marks_gaps: bool | None = None
    """Whether training was set to mark the columns in which it met NaN. None if that is not stored."""
