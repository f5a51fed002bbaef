"""What the jobs need of each kind of model: its searches over a box."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import Answer, Backend, BatchAnswer, BatchExtremes, Deadline, Status
from boxwood.data.tables import Table
from boxwood.model.score import Score
from boxwood.model.scoring import Contest
from boxwood.query.box import Box, Margin
from boxwood.region.region import Metric
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.goals import Goal
from boxwood.search.links.links import Links
from boxwood.search.space import Space

LAST_BIT = (
    "it hangs on the last bit of a log or exp, which a file leaves to the platform; pass the model object"
)


class Budget(NamedTuple):
    cost: Floats
    """Of each cell."""
    amount: float
    best: float = np.inf
    """A point that is a little over the amount will do, if it costs less than this."""
    ruler: Any = None
    """Where points are inputs and not cells, what measures their cost."""


class Searcher(ABC):
    """Searches the boxes of one block of rows, on one thread."""

    space: Space
    boxes: Box
    """The block's boxes as points, one line a row."""
    contest: Contest | None
    near_tie: str
    """Why the model itself may settle a near-tie either way. Empty if it always does as its mirror does."""

    score: Score | None = None
    """What an outcome is, if that is not the model's label or prediction."""
    measures_from_the_row = True
    """False if a score is compared with fixed numbers, so that equal sums do not make its doubt cancel."""
    wants_nearest = False
    """Whether an example is to be the input nearest to its row, and not a plain one."""
    why_unsure: str = LAST_BIT
    """Why a point may be neither an example nor ruled out."""

    links: Links | None = None
    """The derived columns and constraints to which its points have to be held, if any."""

    @property
    def is_linked(self) -> bool:
        return self.links is not None

    def theory(
        self,
        row: int,
        *,
        held: Bools | None = None,
        ball: Metric | None = None,
        radius: float = np.inf,
        within: Box | None = None,
    ) -> Any:
        """Return what an attempt on this row needs for that. `held` marks columns that must not move.

        `within` has narrower bounds than the row's, as values.
        """
        return None

    def box_for(self, bounds: Box) -> Box:
        """Return the box of points for these bounds on the values of the space."""
        return bounds

    def alike(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the ends of a box around these values in which the model cannot tell inputs apart."""
        return values, values

    @cached_property
    def still(self) -> Box:
        """The points that each row's own values may be read as."""
        return Box(self.boxes.anchor, self.boxes.anchor, self.boxes.anchor)

    def inputs(self, points: Array, rows: Ints, *, nearest: bool) -> Floats:
        """An encoded input for each point: a plain one in its row's box, or the one nearest to its row."""
        return self.space.rows(self.values(points, rows, nearest=nearest))

    @abstractmethod
    def values(self, points: Array, rows: Ints, *, nearest: bool) -> Floats:
        """The same in the columns of the space."""

    @abstractmethod
    def measured_values(self, points: Array, rows: Ints) -> Floats:
        """Those to which each point's distance is measured. Its input may have to lie a rounding further."""

    def overshoot(self, points: Array, rows: Ints, metric: Metric) -> Floats:
        """At most how much further each point's nearest input is from its row than the point's distance."""
        if not (self.space.edge_causes and metric.norm):
            return np.zeros(len(points))
        anchors, units = self.space.bounds.anchor[rows], self.space.units(rows, metric)
        used, measured = self.values(points, rows, nearest=True), self.measured_values(points, rows)
        with np.errstate(all="ignore"):
            further = np.abs(used - anchors) - np.abs(measured - anchors)
            further = np.where((units > 0) & (further > 0), (further + np.spacing(np.abs(used))) / units, 0.0)
        return np.asarray(np.linalg.norm(further, metric.norm, axis=1))

    @abstractmethod
    def sums(self, points: Array) -> Floats: ...

    @abstractmethod
    def outcomes(self, points: Array, sums: Floats | None = None) -> Array: ...

    def possible_outcomes(self, points: Array) -> Array:
        """Ways x points: the extremes over all platforms. It has no lines if the platform is known."""
        return np.zeros((0, len(points)))

    def are_unsure(self, points: Array, rows: Any, are_met: Callable[[Array], Bools]) -> Bools:
        """The points, each in its row's box, at which a platform's last bit decides if a goal is met."""
        return np.zeros(len(points), dtype=bool)

    def are_on_an_edge(self, points: Array, rows: Any, are_met: Callable[[Array], Bools]) -> Bools:
        """The points at which it hangs on one of the space's `edge_causes` whether a goal is met."""
        return np.zeros(len(points), dtype=bool)

    def with_doubt(self, goal: Goal, row: int) -> Goal:
        return replace(goal, are_unsure_at=lambda points: self.are_unsure(points, [row], goal.is_met_by))

    @abstractmethod
    def influence(self, box: Box) -> Floats:
        """A rough measure of how much each column matters at the box's anchor."""

    @abstractmethod
    def query(self, box: Box, margin: Margin) -> Any: ...

    @abstractmethod
    def decide(
        self, box: Box, goal: Goal, cases: Sequence[int], attempt: Attempt, budget: Budget | None = None
    ) -> Iterator[tuple[int, Answer]]:
        """An answer for each of these cases, in any order. A point is one that meets the goal."""

    def flips_beside(
        self, point: Array, box: Box, columns: Ints, are_met: Callable[[Array], Bools]
    ) -> tuple[Ints, Array]:
        """Some columns that meet the goal by moving alone to an end of the box, and those points."""
        return columns[:0], point[None][:0]

    def repaired(
        self, box: Box, goal: Goal, margin: Margin, budget: Budget, start: Ints, deadline: Deadline
    ) -> Ints | None:
        """A point of low cost near the start that meets the goal, if greedy repair finds one."""
        return None

    def ball(self, row: int, metric: Metric, radius: float) -> tuple[Box, Budget | None]:
        """The points of the row's box that are within this distance, in the L0, L1 or L2 norm."""
        raise NotImplementedError

    def find(self, box: Box, goal: Goal, attempt: Attempt, budget: Budget | None = None) -> Answer:
        """A point in the box that meets the goal, or else each case's proof that there is none."""
        answers = {}
        for case, answer in self.decide(box, goal, range(len(goal.cases)), attempt, budget):
            if answer.status is Status.FOUND:
                return answer
            answers[case] = answer
        undecided = (answer for answer in answers.values() if answer.status is Status.UNKNOWN)
        return next(undecided, Answer(Status.NONE, proof={case: a.proof for case, a in answers.items()}))

    def find_in_batches(
        self,
        boxes: Box,
        cases: Margin,
        rows: Ints,
        backend: Backend,
        seconds: float,
        metric: Metric | None = None,
    ) -> Iterator[BatchAnswer]:
        """Answers for the easy rows, if the backend solves batches. Their points are only candidates.

        With a metric, they are the nearest ones.
        """
        return iter(())

    @abstractmethod
    def nearest(self, row: int, goal: Goal, attempt: Attempt, metric: Metric) -> Bracket:
        """The least distance from the row at which the goal is met."""

    @abstractmethod
    def lowest(self, box: Box, output: int, sign: int, attempt: Attempt) -> Bracket:
        """The least value of `sign * sum[output]`."""

    def lowest_in_batches(
        self, ends: Sequence[tuple[int, int]], backend: Backend, seconds: float
    ) -> Iterator[BatchExtremes]:
        """For the easy rows, the highest value of `-sign * sum[output]` for each `(output, sign)`."""
        return iter(())

    @abstractmethod
    def legend(self, query: Any, table: Table) -> Iterator[str]:
        """What the variables of the query's files stand for."""


def quoted(name: object) -> str:
    """One short line of ASCII, so that a name cannot leave its comment."""
    return ascii(name)[:100]
