"""What the jobs need of each kind of model: its searches over a box, and what they find."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from boxwood.analysis.asking import Effort
from boxwood.arrays import Array, Floats, Ints
from boxwood.backends.base import Backend, Deadline, Status
from boxwood.query.tables import Table


@dataclass(frozen=True, eq=False)
class Finding:
    status: Status
    point: Array | None = None
    query: Any = None
    """The one that gave the point."""
    reason: str = ""


@dataclass(eq=False)
class Attempt:
    """One backend's work on one row."""

    backend: Backend
    deadline: Deadline
    label_at: Callable[[Array], int]
    """The model's class index at a point."""
    presolve: bool = True
    target: int | None = None
    """The class to reach; any other than the label, if None."""
    effort: Effort = field(default_factory=Effort)

    def is_goal(self, point: Array, label: int) -> bool:
        return self.accepts(self.label_at(point), label)

    def accepts(self, winner: int, label: int) -> bool:
        return winner != label if self.target is None else winner == self.target


@dataclass
class Bracket:
    """No flip is nearer than `lower`, and `point` is one at `upper`."""

    lower: float = 0.0
    upper: float = np.inf
    point: Array | None = None
    reason: str = ""

    @property
    def is_closed(self) -> bool:
        return self.lower >= self.upper


@dataclass
class Extreme:
    """In terms of `sign * sum`, which `point` takes to `reached` and nothing takes above `bound`."""

    point: Array
    reached: float
    bound: float
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Metric:
    norm: float
    units: Floats
    """What a distance of 1 is in each column; 0 where a change costs nothing."""
    tolerance: float
    """For a network: the share of a distance to which it is pinned down."""


class Searcher(ABC):
    """Searches the boxes of one block, on one thread. Rows are positions in the block.

    A *point* is whatever this kind of model's backends return: cells for trees, inputs for networks.
    """

    anchors: Array
    """Each row's own point."""
    sums: Floats
    """Rows x outputs, at the anchors."""
    near_tie: str
    """Why the model itself may settle a near-tie either way. Empty if it always does as its mirror does."""

    def prepare(self) -> None:  # noqa: B027
        """Compile what the searches need, so that no row's clock pays for it."""

    def prepare_distances(self) -> None:  # noqa: B027
        """The same for what only `find_nearest` needs."""

    @abstractmethod
    def sums_at(self, points: Array) -> Floats: ...

    @abstractmethod
    def labels(self, points: Array) -> Ints: ...

    @abstractmethod
    def predictions(self) -> Ints:
        """The labels at the anchors."""

    @abstractmethod
    def inputs(self, points: Array, rows: Ints, *, nearest: bool = False) -> Floats:
        """An encoded input for each point: a plain one in its row's box, or the one nearest to its row."""

    @abstractmethod
    def find_flip(self, row: int, label: int, rivals: Ints, attempt: Attempt) -> Finding:
        """A point in the box with another label than `label`, or the proof that there is none."""

    @abstractmethod
    def find_nearest(
        self, row: int, label: int, rivals: Ints, attempt: Attempt, metric: Metric
    ) -> Bracket: ...

    @abstractmethod
    def find_extreme(
        self, row: int, output: int, sign: int, backend: Backend, effort: Effort, deadline: Deadline
    ) -> Extreme: ...

    @abstractmethod
    def query(self, row: int, label: int, rival: int) -> Any:
        """Can the rival beat the label in this row's box?"""

    @abstractmethod
    def legend(self, query: Any, table: Table) -> Iterator[str]:
        """What the variables of the query's files stand for."""


def quoted(name: object) -> str:
    """One short line of ASCII, so that a name cannot leave its comment."""
    return ascii(name)[:100]
