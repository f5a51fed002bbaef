"""Does the model keep its label everywhere in each box?"""

from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import Backend
from boxwood.importers import model_for_target
from boxwood.importers.changes import check_result_is_current
from boxwood.query.box import Box
from boxwood.region.options import Moves
from boxwood.region.reading import region_around, region_between, without_labels
from boxwood.region.region import Metric
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED, Examples
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.cross_check import bracket_of
from boxwood.search.goals import Goal
from boxwood.search.properties import AvoidsClass, NeverChangesTo
from boxwood.search.searcher import Budget
from boxwood.tasks.certify import CertificatePath, certify, check_before_the_run
from boxwood.tasks.example_job import ExampleJob
from boxwood.tasks.label_results import LabelResults
from boxwood.tasks.options import Options
from boxwood.tasks.question import Question
from boxwood.tasks.results import Counts
from boxwood.tasks.sampling import Sample, count_failures, read_count
from boxwood.texts import counted


def verify(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    epsilon: Any = None,
    norm: str | float = "inf",
    within: float | str | None = None,
    target: Any = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    exact: bool = True,
    presolve: bool = True,
    cross_check: bool | str | Backend = False,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    certificate: CertificatePath = None,
    **moves: Unpack[Moves],
) -> "Verification":
    """Prove that the model keeps each row's label within `epsilon` of it, or find an input that breaks it.

    Args:
        model: A fitted estimator, a model file, or what `load_model` returned.
        X: An array whose rows flatten to the features, or a table, which is matched by column name.
        y: The labels, or the name of their column. None asks whether the prediction is stable.
        epsilon: A number, one number a column, or a mapping by name; columns left out stay fixed. In
            place of a number, `"5%"` is a share of the row's own value.
        norm: 0, 1 or 2 for a ball in that norm. In L0, `epsilon` is how many columns may change.
        within: How far a regressor's prediction or a classifier's probability may move from its own at the
            row: a number, or a share such as `"3%"`. The labels then play no part.
        target: Only a change to this class counts. With `within`, it is the class whose probability is meant.
        clip: `(low, high)`, each given like `epsilon`, or a mapping from names to such pairs.
        scale: The unit of `epsilon` in each column: `"iqr"`, `"std"`, `"range"`, or numbers.
        reference: The table in which a named `scale` is measured; `X` by default.
        direction: Maps the columns that may move one way only to `"up"` or `"down"`.
        fixed: Numeric columns that `epsilon` does not move. `may_blank` and `may_fill` still apply to them.
        free: Categorical or boolean columns that may take any category, or a mapping from such columns
            to the categories that they may take besides the row's own.
        integer: Numeric columns that take whole values only.
        step: Given like `epsilon`. A value that changes becomes a multiple of this.
        may_blank: Columns that may become a gap.
        may_fill: Maps columns to what a gap in them may become: `(low, high)`, or a list of values.
        one_hot: Groups of dummies, in each of which the 1 may move to any other column.
        constraints: Conditions that every input meets, such as `"Amount <= Price"`. So must every row.
        cost: Maps columns to the distance that a change of category, or to or from a gap, counts as.
        backend: `"auto"`, `"box"`, `"highs"`, `"cbc"`, `"z3"`, or a backend object.
        timeout: Seconds a row, after which it is unproven.
        exact: False stops after the cheap bounds and the climb. That is sound, but may leave rows unproven.
        presolve: False sends the backend even the rows that each tree's best leaf would decide.
        cross_check: Decide each row by both a solver and `box`, or also by the backend named here.
        n_jobs: Threads; -1 for one a core.
        progress: Show a bar. By default one appears on a terminal or in a notebook once a run is slow.
        certificate: A file for the proofs of the verified rows, which `check_certificate` confirms.

    Raises:
        InputError: The rows, labels or options are wrong, or let nothing move.
            The message names the row or column.
        ModelError: The model cannot be mirrored exactly.
        DisagreementError: With `cross_check`, the two backends disagree.
        Interrupted: Ctrl-C was pressed. Its `result` keeps the finished rows.

    Notes:
        **Labels.** `y` is a vector of the model's own labels, the name of their column, or `None` to ask
        whether the prediction is stable. A row that is misclassified to begin with is `violated`, and is
        its own counterexample. With `target`, only a change to that class counts, such as from a decline
        to an approval. A row that should have that class is `verified` with nothing checked, and the
        summary counts those.

        **Rows.** `X` is an array whose rows flatten to the features (images keep their shape), a pandas or
        polars frame, or SciPy sparse rows. Frames are matched by column name, in any order, and failing an
        exact match without regard to letter case and spaces. A missing number stays missing, unless it is
        in `may_fill`.

        **Sparse rows.** Sparse rows stay sparse: a block at a time is made dense, and each example is kept
        as the values in which it differs from its row. `counterexamples`, `examples`, `lowest_inputs()`
        and `highest_inputs()` are dense arrays, built when you ask for them, up to 500,000,000 values.
        Make them sparse again for a Pipeline, whose steps may treat dense zeros otherwise. `changes()` and
        `example(row)` work at any size. `boxes_around`, trust scores, TREPAN and a property's `domain`
        need the whole table dense, and have the same limit.

        **The box.** `epsilon` may be infinite. Leave it out if only categories or gaps change. The box is
        never smaller than you asked for: 70% below 90 includes 27. It lies around the row's exact value:
        float32's 0.9 and 1.2 are 0.30000007 apart, so `epsilon=0.3` stops short of what `X + 0.3` rounds
        to there, unless you give a `step`. A share of 0 is 0, so such a value stays, also in an L0
        distance. It is an error if a column that the model uses is asked to move and cannot: its scale is
        0 or left out, or it has its own epsilon and is blank in every row. Name it in `fixed` if it should
        stay. A question in which nothing can move in any row is an error too. To ask about the rows
        themselves, give `epsilon=0`, or equal bounds.

        **Balls.** `norm` is 0, 1 or 2 for a ball in place of a box, on trees and additive models. In L0,
        `epsilon` is how many columns may change, each as far as `clip` allows. In L1 and L2, an `epsilon`
        for each column, or a share, is the ball's reach in that column.

        **Predictions and probabilities.** `within` is how far a regressor's prediction, or a classifier's
        probability, may move from its own at the row: a number, or a share. With it, `verify`,
        `minimal_adversarial`, `sufficient_reasons` and audits take no labels. The probability is that of
        the second of two classes, or in `verify` that of `target`. A network has one only if it has two
        classes.

        **Certificates.** A certificate holds no value of another row. Free text that a Pipeline step
        reads, and CatBoost's categories, come from your table. Such a value is written only if it is a
        covered row's and the model reads it, or if a covered row may change to it and the model knows it
        from training. The others are printed as `(not shown)`. An existing file is replaced only if it is
        a certificate. The box search writes the proofs after the run, with `timeout` again for each row,
        so it does not matter which backend or worker decided a row, or whether the run was resumed.

        - A certificate is refused, before the run, for networks, linear terms, committees of classifiers,
          derived columns, constraints, balls and targets.
        - A verified row that gets no proof is named in a warning and in the file. That happens at the time
          limit, and at a near-tie that hangs on the library's `exp` or on the order of its threads.
        - A file is stored or deflated, and may unpack to 2 GiB, and to 4 MiB more than 100 times its size.
          A row takes 24 bytes a column, and its proof.
    """
    options = Options(backend, timeout, n_jobs, progress, exact, presolve, cross_check)
    model, target = model_for_target(model, without_labels(X, y), target)
    rows = region_around(model, X, y, epsilon, moves, norm)
    return verify_question(Question.of_stability(rows, within, target), options, certificate)


def verify_boxes(
    model: Any,
    lower: Any,
    upper: Any,
    labels: Any = None,
    *,
    unperturbed: Any = None,
    within: float | str | None = None,
    target: Any = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    exact: bool = True,
    presolve: bool = True,
    cross_check: bool | str | Backend = False,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    certificate: CertificatePath = None,
    **moves: Unpack[Moves],
) -> "Verification":
    """Like `verify`, for the closed boxes between two tables of bounds, which may be infinite.

    `unperturbed` is the rows that the boxes were drawn around. Without them, no box counts as
    misclassified, and changes have no `from`. `labels` may name a column of `lower`. None asks about
    the prediction at each unperturbed row, or else at each box's centre.

    A gap must be in both bounds or in neither. Bounds that differ on a categorical column are an error
    unless it is `free`. `free`, `integer`, `step`, `may_blank`, `may_fill` and `one_hot` go to this call,
    and not to `boxes_around`.
    """
    options = Options(backend, timeout, n_jobs, progress, exact, presolve, cross_check)
    model, target = model_for_target(model, without_labels(lower, labels), target)
    boxes = region_between(model, lower, upper, labels, moves, unperturbed)
    return verify_question(Question.of_stability(boxes, within, target), options, certificate)


def verify_question(
    question: Question, options: Options, certificate: CertificatePath = None
) -> "Verification":
    check_before_the_run(
        certificate,
        question,
        is_a_box=question.region.ball is None and not isinstance(question.asked, AvoidsClass),
    )
    kind = (
        VerdictJob
        if question.region.ball is None
        else partial(BallJob, question.region.ball, question.region.radius)
    )
    job = partial(kind, question.asked, options.for_model(question.model))
    result = Verification(question).fill(job, options)
    if certificate is not None:
        certify(
            certificate, result, [(question.region, np.flatnonzero(result.verdicts == VERIFIED))], options
        )
    return result


class VerdictJob(ExampleJob):
    def decide_easy_rows(self, rows: Ints) -> Generator[Ints, None, Ints]:
        is_moot = self.goals.are_moot(rows)
        self.records.lower[rows[is_moot]] = np.inf
        yield rows[is_moot]
        rows = rows[~is_moot]
        if self.solving.presolve:
            rows = yield from super().decide_easy_rows(rows)
        return (yield from self.decide_in_batches(rows))

    def search(self, row: int, goal: Goal, attempt: Attempt) -> Bracket:
        box, budget = self.box_of(row)
        return bracket_of(self.searcher.find(box, goal, attempt, budget))

    def box_of(self, row: int) -> tuple[Box, Budget | None]:
        return self.boxes.row(row), None


class BallJob(VerdictJob):
    wants_nearest = True

    def __init__(self, metric: Metric, radius: float, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._metric, self._radius = metric, radius

    def is_example(self, rows: Ints, points: Array) -> Bools:
        return np.zeros(len(rows), dtype=bool)  # it is in the box, but perhaps not in the ball

    def theory_of(self, row: int) -> Any:
        return self.searcher.theory(row, ball=self._metric, radius=self._radius)

    def box_of(self, row: int) -> tuple[Box, Budget | None]:
        return self.searcher.ball(row, self._metric, self._radius)


@dataclass(frozen=True, repr=False)
class Summary(Counts):
    """`violated` is `misclassified` to begin with plus `flipped` by a change."""

    verified: int
    violated: int
    unproven: int
    misclassified: int
    flipped: int
    _has_rows: bool

    def lines(self) -> list[tuple[str, int, str]]:
        causes = f"{self.flipped:,} flipped by a change, {self.misclassified:,} misclassified to begin with"
        return [
            (VERIFIED, self.verified, ""),
            (VIOLATED, self.violated, causes if self.violated and self._has_rows else ""),
            (UNPROVEN, self.unproven, ""),
        ]


class Verification(LabelResults[Summary]):
    """One verdict a row.

    - `verdicts`, `reasons`, `backends`, `seconds`: One entry a row. The backend is `presolve` if no search
      was needed.
    - `counterexamples`: Shaped like `X`, in its columns and categories; missing values in the rows that
      have none.
    - `labels`, `predictions`, `counterexample_labels`, `misclassified`: One entry a row.
    - `adversarial_accuracy`: `(lower, upper)`; equal when no row is unproven.
    - `summary()`: The counts, as attributes or by name. `held_by_gaps` counts the rows in which a gap kept
      a column from moving, `unmoved` those that hold only because nothing in them could move,
      `unseen_categories` the distinct values that are none of the model's categories, and `stated` repeats
      what you told `load_model`.
    - `summary(by="sex")`: A table of the counts for each value of any column of `X`, or of a list of them.
    - `covered(row)`, `held_by_gaps`, `unmoved`: A row's box, as each column's range or categories; and
      masks of the rows that the summary counts under those names.
    - `sample()`: For each row, the failing share of uniform draws. It is no proof.
    - `to_frame()`: One line a row, after any extra columns of `X`, such as an id.
    - `changes(rows)`, `column_counts()`: What the examples of some rows change, and how often each column
      is used. Rows are positions from 0, or a mask.

    Rows that the box search decides in one batch share its time in proportion to their work.
    """

    @property
    def verdicts(self) -> Array:
        """`"verified"`, `"violated"` or `"unproven"`."""
        return self.outcomes

    @property
    def counterexamples(self) -> Any:
        """Shaped like the rows and in their columns, with missing values where a row has none."""
        return self.examples

    @property
    def counterexample_labels(self) -> Array:
        """The model's label at each counterexample, or None."""
        return self.example_labels

    @property
    def adversarial_accuracy(self) -> tuple[float, float]:
        """Bounds on the share of rows that keep their label, equal when no row is unproven."""
        if not len(self):
            return (np.nan, np.nan)
        return float(np.mean(self.verdicts == VERIFIED)), float(np.mean(self.verdicts != VIOLATED))

    @property
    def _are_moot(self) -> Bools:
        asked = self.question.asked
        return (
            self.expected == asked.targets
            if isinstance(asked, NeverChangesTo)
            else np.zeros(len(self), dtype=bool)
        )

    def _words(self, records: Examples) -> Array:
        return records.verdicts()

    def _counts(self) -> Summary:
        verified, violated, unproven = (
            int(np.sum(self.verdicts == v)) for v in (VERIFIED, VIOLATED, UNPROVEN)
        )
        wrong = int(np.sum((self.verdicts == VIOLATED) & self.misclassified))
        has_rows = self.question.region.has_rows and self.question.asked.within is None
        summary = Summary(*self._extent(), verified, violated, unproven, wrong, violated - wrong, has_rows)
        if not (n_moot := int(self._are_moot.sum())):
            return summary
        note = f"In {counted(n_moot, 'row')} the class is the target already, so no change was checked."
        return replace(summary, notes=(*summary.notes, note))

    def sample(self, count: int = 10_000, *, seed: int = 0) -> Sample:
        """Draw inputs uniformly from each row's box, and count those that break the property.

        It is no proof, and changes no verdict. A verified row needs no draws, since none can fail.
        """
        check_result_is_current(self.model)
        failures, draw = np.zeros(len(self), dtype=np.intp), np.random.default_rng(seed)
        for row in np.flatnonzero(self.verdicts != VERIFIED).tolist():
            block, are_broken = self.region.block(np.array([row])), partial(self._break_row, row)
            failures[row] = count_failures(block, are_broken, count, draw)
        return Sample(read_count(count), failures)

    def _break_row(self, row: int, inputs: Floats) -> Bools:
        return self.are_examples(np.full(len(inputs), row), inputs)

    def are_examples(self, rows: Ints, inputs: Floats) -> Bools:
        if not isinstance(asked := self.question.asked, AvoidsClass):
            return super().are_examples(rows, inputs)
        return np.asarray(
            (asked.judge(inputs, self._table.unseen) == asked.targets[rows]) & ~self._are_moot[rows]
        )

    def to_frame(self) -> pd.DataFrame:
        return self._frame(verdict=self.verdicts, **self._outcome_columns("counterexample"))
