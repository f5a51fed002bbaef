"""What the calls share: their parts run as jobs, and each may end with a witness."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.backends.base import Answer, Deadline, Status
from boxwood.compiled import clock
from boxwood.data.boxes import Block
from boxwood.data.guard import guard
from boxwood.data.names import Names
from boxwood.data.question import Question
from boxwood.errors import DisagreementError
from boxwood.model.pair import Pair, twins_of
from boxwood.model.score import Score
from boxwood.model.tree_model import TreeModel
from boxwood.query.box import Box
from boxwood.quiet import quietly
from boxwood.run.progress import ProgressBar
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED, Finished
from boxwood.run.runner import run
from boxwood.search.attempt import PRESOLVE, Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.pairs.properties import PairProperty
from boxwood.search.pairs.rises import largest_rise
from boxwood.search.pairs.searcher import PairSearcher
from boxwood.search.searcher import quoted
from boxwood.tasks.export import MEANING, query_files
from boxwood.tasks.options import Options, Solving
from boxwood.writing import write_files

_LEAVES_TRIED = 1_000_000
"""Rows x trees, in the look for a row of the table that is a witness itself."""


@dataclass
class Part:
    """The answer about one column, or about the whole question."""

    verdict: str = UNPROVEN
    reason: str = ""
    witness: Floats | None = None
    """Encoded, in the pair's columns."""
    near_row: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    backend: str = PRESOLVE
    seconds: float = 0.0
    files: dict[str, str] = field(default_factory=dict)


class Setting(NamedTuple):
    """One part's pair, and the means to search it."""

    searcher: PairSearcher
    changing: list[int]
    """The columns of which the pair has copies."""
    block: Block
    rows: Floats | None
    """Those of a table that is the domain, encoded."""
    attempts: Sequence[Attempt]
    """One for each backend."""

    def inputs(self, point: Ints) -> Floats:
        return self.searcher.inputs(point[None], np.zeros(1, np.intp), nearest=False)[0]  # type: ignore[no-any-return]

    def decide(self, ask: Callable[[Attempt], Answer]) -> Answer:
        """A proof needs every backend."""
        answers = [ask(attempt) for attempt in self.attempts]
        if {Status.FOUND, Status.NONE} <= {answer.status for answer in answers}:
            raise DisagreementError(
                "one backend proved the property, and the other found inputs that break it"
            )
        return min(
            answers, key=lambda answer: (Status.FOUND, Status.UNKNOWN, Status.NONE).index(answer.status)
        )

    def prove(self, property_: PairProperty) -> Part:
        answer = self.decide(partial(self.searcher.breaking, self.searcher.boxes.row(0), property_))
        if answer.point is None:
            return Part(VERIFIED if answer.status is Status.NONE else UNPROVEN, answer.reason)
        if self.rows is None:
            return Part(VIOLATED, witness=self.inputs(answer.point))
        return self.with_witness(Part(VIOLATED), answer.point, property_)

    def largest_rise(self, boxes: Sequence[Box], score: Score, restrict: Any = None) -> Bracket:
        """The larger find, and the bound that every backend proved."""
        found = [largest_rise(self.searcher, boxes, score, attempt, restrict) for attempt in self.attempts]
        best = max(found, key=lambda bracket: bracket.lower)
        if best.lower > min(bracket.upper for bracket in found):
            raise DisagreementError("one backend found a larger change of the score than the other allows")
        return replace(best, upper=max(own.upper for own in found), reason=max(own.reason for own in found))

    def with_witness(self, part: Part, point: Ints, property_: PairProperty) -> Part:
        """The point, moved as near to one of the table's rows as it can go and still break the property."""
        pair, unseen = self.searcher.pair, self.block.unseen
        witness, row = self.inputs(point), None
        if self.rows is not None:
            near, row = self._near_a_row(witness, partial(_is_broken, pair, property_))
            witness, row = (near, row) if property_.judge(pair, near[None], unseen)[0] else (witness, None)
        if row is None and not property_.judge(pair, witness[None], unseen)[0]:
            raise pair.contradiction(0)
        return replace(part, witness=witness, near_row=row)

    def _near_a_row(self, witness: Floats, is_broken: Callable[[Floats], Bools]) -> tuple[Floats, int]:
        assert self.rows is not None
        width, owners = self.rows.shape[1], self.searcher.space.recoding.owners[: len(witness)]
        shared = np.setdiff1d(np.arange(width), self.changing)
        with np.errstate(all="ignore"), quietly():
            spread = np.nan_to_num(np.nanstd(self.rows[:, shared], axis=0)) + 1e-300
            distances = np.fmin(np.abs(self.rows[:, shared] - witness[shared]) / spread, 1.0).sum(axis=1)
        nearest = np.argsort(distances, kind="stable")[
            : 1 + _LEAVES_TRIED // len(self.searcher.pair.trees.roots)
        ]
        candidates, row = np.tile(witness, (len(nearest), 1)), int(nearest[0])
        candidates[:, shared] = self.rows[nearest][:, shared]
        if (works := is_broken(candidates)).any():
            is_own = (self.rows[nearest] == candidates[:, :width]).all(axis=1)
            best = (2 * (works & is_own) + works).argmax()
            return candidates[best], int(nearest[best])
        own = np.append(self.rows[row], witness[width:])
        for owner in np.unique(owners[shared]):
            nearer = np.where(owners == owner, own, witness)
            witness = nearer if is_broken(nearer[None])[0] else witness
        return witness, row


def _is_broken(pair: Pair, property_: PairProperty, rows: Floats) -> Bools:
    sums = pair.possible_sums(rows)
    if any(side.model.library is None for side in pair.sides):
        return np.asarray(property_.possible_verdicts(sums).all(axis=0))
    return property_.is_broken(*(side.sums(sums[0]) for side in pair.sides))


class Work(NamedTuple):
    """One part: its name, the columns in which its two inputs may differ, and how to solve it."""

    name: str
    changing: list[int]
    solve: Callable[[Setting], Part]


@dataclass(frozen=True)
class Running:
    options: Options
    has_rows: bool
    """Whether the question's rows are the user's own."""
    export_to: str | Path | None = None

    def parts(self, question: Question, work: Sequence[Work]) -> list[Part]:
        parts = [Part()] * len(work)

        def collect(finished: Finished[Any]) -> None:
            for index, part in zip(finished.rows.tolist(), finished.records, strict=True):
                parts[index] = part
                bar.advance(np.array([part.verdict]))

        guard(question.model, question.boxes)
        if self.export_to is not None:
            write_files(Path(self.export_to), {}, overwrite=False)
        job = partial(_PartJob, self, question, work, self.options.for_model(question.model))
        with ProgressBar(len(work), self.options.progress) as bar:
            boxes = question.boxes.take(np.zeros(len(work), dtype=np.intp))
            run(job, boxes, np.arange(len(work)), self.options.n_jobs, collect)
        if self.export_to is not None:
            write_files(
                Path(self.export_to),
                {name: text for part in parts for name, text in part.files.items()},
                overwrite=False,
            )
        return parts


class _PartJob:
    def __init__(
        self,
        running: Running,
        question: Question,
        work: Sequence[Work],
        solving: Solving,
        block: Block,
        cancelled: threading.Event,
    ) -> None:
        self._running, self._question, self._work, self._solving = running, question, work, solving
        self._block, self._cancelled, self._done = block, cancelled, dict[int, Part]()

    def decide(self) -> Iterator[Ints]:
        self._solving.prepare()
        for position, index in enumerate(self._block.rows.tolist()):
            self._done[position] = self._solve(index)
            yield np.array([position])

    def replay(self, rows: Ints) -> Finished[Any]:
        return Finished(self._block.rows[rows], [self._done.pop(row) for row in rows.tolist()])

    def _solve(self, index: int) -> Part:
        started, (name, changing, solve), model = clock.now(), self._work[index], self._question.model
        assert isinstance(model, TreeModel)
        block, table = (
            self._question.boxes.block(np.zeros(1, np.intp)).with_copies(changing),
            self._question.boxes.table,
        )
        searcher = PairSearcher(model if isinstance(model, Pair) else twins_of(model, changing), block)
        searcher.exported = None if self._running.export_to is None else []
        solving = self._solving
        searcher.trees.differences.keep_to(solving.timeout)
        deadlines = [
            Deadline(solving.timeout * (1 + turn), self._cancelled) for turn in range(len(solving.backends))
        ]
        attempts = [Attempt(*own, solving.presolve) for own in zip(solving.backends, deadlines, strict=True)]
        rows = table.rows(slice(None)) if self._running.has_rows else None
        part = solve(Setting(searcher, changing, block, rows, attempts))
        names = [*table.names, *(f"{table.names[column]}, in the second input" for column in changing)]
        shown = replace(table, columns=searcher.pair.columns, names=Names(names))
        for number, query in enumerate(searcher.exported or ()):
            comments = [
                f"Can {quoted(name)} be broken? Query {number}.",
                MEANING,
                *searcher.legend(query, shown),
            ]
            part.files.update(query_files(f"part{index}-query{number}", query, ("lp", "smt2"), comments))
        backend = "+".join(dict.fromkeys(attempt.effort.backend for attempt in attempts))
        return replace(part, backend=backend, seconds=clock.now() - started)
