"""The job behind the questions about a domain: it solves their parts, which may end with a witness."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.backends.base import Answer, Deadline, Status
from boxwood.compiled import clock
from boxwood.data.names import Names
from boxwood.formulas.terms import Formula
from boxwood.model.derivation import following
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.pair import Pair, twins_of
from boxwood.model.score import Score
from boxwood.model.tree_model import TreeModel
from boxwood.query.box import Box
from boxwood.quiet import quietly
from boxwood.region.region import Block, Region
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED, Finished, Parts
from boxwood.search import pair_searcher, searcher_for
from boxwood.search.attempt import Attempt, Effort
from boxwood.search.bracket import Bracket
from boxwood.search.cross_check import agreed_answer, reconcile
from boxwood.search.pairs.properties import PairProperty
from boxwood.search.pairs.rises import largest_rise
from boxwood.search.pairs.searcher import PairSearcher
from boxwood.search.properties import Property
from boxwood.search.searcher import Searcher, quoted
from boxwood.search.terms.pairs import TermPairSearcher
from boxwood.tasks.example_job import OUTSIDE
from boxwood.tasks.export import MEANING, query_files, relaxed_in
from boxwood.tasks.options import Solving
from boxwood.tasks.properties.breaches import are_broken_on_every_platform

_LEAVES_TRIED = 1_000_000
"""Rows x trees, in the look for a row of the table that is a witness itself."""
_TOO_SHORT = "time limit too short to start a search of this model"
_SECONDS_TO_SPARE = 0.1
_SECONDS_A_NODE = 2e-6
"""About what it takes to build a model's pair and one difference of it, neither of which can be cut short."""


@dataclass
class Part:
    """The answer about one column, or about the whole question."""

    verdict: str = UNPROVEN
    reason: str = ""
    witness: Floats | None = None
    """Encoded, in the pair's columns."""
    near_row: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


class Setting(NamedTuple):
    """One part's pair, and the means to search it."""

    searcher: PairSearcher | TermPairSearcher
    changing: list[int]
    """The columns of which the pair has copies."""
    block: Block
    rows: Floats | None
    """Those of a table that is the domain, encoded."""
    attempts: Sequence[Attempt]
    """One for each backend."""
    name: str
    exported: list[Any] | None = None
    """If set, gets the first query of each case."""

    def inputs(self, point: Ints) -> Floats:
        return self.searcher.inputs(point[None], np.zeros(1, np.intp), nearest=False)[0]  # type: ignore[no-any-return]

    def decide(self, ask: Callable[[Attempt], Answer]) -> Answer:
        return agreed_answer([ask(attempt) for attempt in self.attempts], self.attempts, self.name)

    def prove(self, property_: PairProperty) -> Part:
        answer = self.decide(partial(self.searcher.breaking, self.searcher.boxes.row(0), property_))
        if answer.point is None:
            return Part(VERIFIED if answer.status is Status.NONE else UNPROVEN, answer.reason)
        if not self.block.admits((witness := self.inputs(answer.point))[None])[0]:
            return Part(UNPROVEN, OUTSIDE)
        if self.rows is None:
            return Part(VIOLATED, witness=witness)
        return self.with_witness(Part(VIOLATED), answer.point, property_)

    def largest_rise(self, boxes: Sequence[Box], score: Score, restrict: Any = None) -> Bracket:
        """The larger find, and the bound that every backend proved."""
        if isinstance(searcher := self.searcher, TermPairSearcher):
            (box,) = boxes
            found = [searcher.largest_rise(box, score, attempt) for attempt in self.attempts]
        else:
            found = [largest_rise(searcher, boxes, score, attempt, restrict) for attempt in self.attempts]
        lowest = [Bracket(-rise.upper, -rise.lower, rise.point, rise.reason) for rise in found]
        agreed = reconcile(lowest, self.attempts, self.name)
        return Bracket(-agreed.upper, -agreed.lower, agreed.point, agreed.reason)

    def with_witness(self, part: Part, point: Ints, property_: PairProperty) -> Part:
        """The point, moved as near to one of the table's rows as it can go and still break the property."""
        pair, unseen = self.searcher.pair, self.block.unseen
        witness, row = self.inputs(point), None
        if self.rows is not None:

            def are_broken(rows: Floats) -> Bools:
                return are_broken_on_every_platform(pair, property_, rows) & self.block.admits(rows)

            owners, most = self.searcher.space.recoding.owners, 1 + _LEAVES_TRIED // len(pair.trees.roots)
            near, row = near_a_row(witness, self.rows, self.changing, owners, are_broken, most)
            witness, row = (near, row) if property_.judge(near[None], unseen)[0] else (witness, None)
        if row is None and not (self.block.admits(witness[None]) & property_.judge(witness[None], unseen))[0]:
            raise pair.contradiction(0)
        return replace(part, witness=witness, near_row=row)


def near_a_row(
    witness: Floats,
    rows: Floats,
    changing: Sequence[int],
    owners: Ints,
    are_broken: Callable[[Floats], Bools],
    most: int,
) -> tuple[Floats, int]:
    """Return a witness that differs less from one of the rows, and that row's position.

    The `most` nearest rows are tried whole, and then the columns of the nearest, each with its `owners`.
    """
    width, owners = rows.shape[1], owners[: len(witness)]
    shared = np.setdiff1d(np.arange(width), changing)
    with np.errstate(all="ignore"), quietly():
        spread = np.nan_to_num(np.nanstd(rows[:, shared], axis=0)) + 1e-300
        distances = np.fmin(np.abs(rows[:, shared] - witness[shared]) / spread, 1.0).sum(axis=1)
    nearest = np.argsort(distances, kind="stable")[:most]
    candidates, row = np.tile(witness, (len(nearest), 1)), int(nearest[0])
    candidates[:, shared] = rows[nearest][:, shared]
    if (works := are_broken(candidates)).any():
        is_own = (rows[nearest] == candidates[:, :width]).all(axis=1)
        best = (2 * (works & is_own) + works).argmax()
        return candidates[best], int(nearest[best])
    of_the_row = np.append(rows[row], witness[width:])
    for owner in np.unique(owners[shared]):
        nearer = np.where(owners == owner, of_the_row, witness)
        witness = nearer if are_broken(nearer[None])[0] else witness
    return witness, row


class Work(NamedTuple):
    """One part: its name, the columns in which its two inputs may differ, and how to solve it."""

    name: str
    changing: list[int]
    solve: Callable[[Setting], Part]
    unreached: Part = Part()
    """What is known before it is solved."""
    condition: Formula | None = None
    """On both inputs, in the pair's columns."""
    property_of: Callable[[Any], Property] | None = None
    """For a part that is one property: makes it of the model that is searched."""
    first_look: Callable[[Deadline], Part | None] | None = None
    """What can be said without the pair, which is slow to build. With no `reason`, it is final."""
    with_first_look: Callable[[Part, Part], Part] = lambda searched, _: searched


class PartJob:
    def __init__(
        self,
        model: Model,
        region: Region,
        work: Sequence[Work],
        solving: Solving,
        exports: bool,
        block: Block,
        cancelled: threading.Event,
    ) -> None:
        self._model, self._region, self._work, self._solving = model, region, work, solving
        self._exports, self._block, self._cancelled = exports, block, cancelled
        self._records = Parts.blank([None] * len(block.rows), reached=True)

    def decide(self) -> Iterator[Ints]:
        self._solving.prepare()
        self._solving = self._solving.after_preparation(len(self._block.rows))
        for position, index in enumerate(self._block.rows.tolist()):
            started, (part, effort) = clock.now(), self._look_and_solve(index)
            if self._cancelled.is_set():
                return
            self._records.answer[position], self._records.reason[position] = part, part.reason
            self._records.charge(position, effort, clock.now() - started)
            yield np.array([position])

    def replay(self, rows: Ints) -> Finished[Parts]:
        """Each witness was replayed when it was found."""
        return Finished(self._block.rows[rows], self._records.take(rows))

    def _look_and_solve(self, index: int) -> tuple[Part, Effort]:
        work, solving = self._work[index], self._solving
        turns = range(1, len(solving.backends) + 1)
        deadlines = [Deadline(solving.timeout * turn, self._cancelled) for turn in turns]
        first = None if self._exports or work.first_look is None else work.first_look(deadlines[0])
        if first is not None and not first.reason:
            return first, Effort()
        if work.changing and isinstance(self._model, TreeModel) and not self._exports:
            # With nothing to show yet, the pair alone is worth building: a climb on it may find a witness.
            needed = _SECONDS_A_NODE * len(self._model.trees.column) / (2 if first is None else 1)
            if deadlines[0].remaining() < needed and needed > _SECONDS_TO_SPARE:
                return replace(first or work.unreached, reason=_TOO_SHORT), Effort()
        searched, effort = self._solve(index, deadlines)
        return searched if first is None else work.with_first_look(searched, first), effort

    def _solve(self, index: int, deadlines: list[Deadline]) -> tuple[Part, Effort]:
        work, solving, table = self._work[index], self._solving, self._region.table
        searcher, block, changing = opened(self._model, self._region, work)
        exported: list[Any] | None = [] if self._exports else None
        if isinstance(searcher, PairSearcher | TermPairSearcher):
            searcher.exported = exported
            searcher.trees.differences.keep_to(deadlines[0].remaining())
        attempts = [
            Attempt(backend, deadline, solving.presolve, theory=searcher.theory(0))
            for backend, deadline in zip(solving.backends, deadlines, strict=True)
        ]
        rows = table.rows(slice(None)) if self._region.has_rows else None
        part = work.solve(
            Setting(cast(PairSearcher, searcher), changing, block, rows, attempts, work.name, exported)
        )
        names = [*table.names, *(f"{table.names[column]}, in the second input" for column in changing)]
        shown = replace(table, columns=block.columns, names=Names(names))
        formats = ("lp",) if isinstance(self._model, NetworkModel) else ("lp", "smt2")
        for number, query in enumerate(exported or ()):
            comments = [
                f"Can {quoted(work.name)} be broken? Query {number}.",
                MEANING,
                *relaxed_in(block),
                *searcher.legend(query, shown),
            ]
            part.files.update(query_files(f"part{index}-query{number}", query, formats, comments))
        return part, attempts[0].effort


def opened(model: Model, region: Region, work: Work) -> tuple[Searcher, Block, list[int]]:
    """Return a part's searcher, its block, and the columns of which that has copies."""
    changing = [*work.changing, *following(model.columns, work.changing)]
    block = region.block(np.zeros(1, np.intp)).with_copies(changing)
    if work.condition is not None:
        constraints = (*block.choices.constraints, work.condition)
        block = block._replace(choices=replace(block.choices, constraints=constraints))
    if isinstance(model, Pair) or changing:
        assert isinstance(model, TreeModel)
        return (
            pair_searcher(model if isinstance(model, Pair) else twins_of(model, changing), block),
            block,
            changing,
        )
    assert work.property_of is not None
    return searcher_for(model, block, work.property_of(model)), block, changing
