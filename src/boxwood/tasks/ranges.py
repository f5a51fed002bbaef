"""How low and how high does each class's score go in each box?"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy.special import expit

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import TIME_LIMIT, Backend, Deadline
from boxwood.compiled import clock
from boxwood.errors import InputError
from boxwood.importers import model_for_target
from boxwood.model.decision import Decision
from boxwood.model.model import Model
from boxwood.model.score import Score, probability_of, scored_classes
from boxwood.model.tree_model import TreeModel
from boxwood.query.box import Box
from boxwood.region.options import Moves
from boxwood.region.reading import LabelledRegion
from boxwood.region.region import Block
from boxwood.run.changes import Changes
from boxwood.run.records import Finished, Ranges
from boxwood.search import searcher_for
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.probabilities import lowest_probability
from boxwood.search.properties import AvoidsScores
from boxwood.tasks.options import Options, Solving
from boxwood.tasks.question import rows_or_bounds
from boxwood.tasks.results import Counts, RowResults

_LOWEST, _HIGHEST = 0, 1
_SIGMOID_ULPS = 4
_SHARE_WORTH_ANOTHER_TRY = 0.2


def score_ranges(
    model: Any,
    lower: Any,
    upper: Any = None,
    *,
    epsilon: Any = None,
    unperturbed: Any = None,
    target: int | None = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    exact: bool = True,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> "ScoreRanges":
    """Each class's lowest and highest score over each box, with the inputs that reach them.

    Scores are probabilities for trees, forests, calibrated models and committees, raw margins for boosted
    models, and predictions for regressors.

    At a time limit, or with `exact=False`, the ranges are sound but may be too wide.
    `unperturbed` is the rows that the boxes were drawn around, if those are not their centres.
    Without `upper`, `lower` is the rows, and the boxes are those of `verify`. The other arguments are its.
    """
    options = Options(backend, timeout, n_jobs, progress, exact)
    model, unused = model_for_target(model, lower, target)
    if unused is not None:
        raise InputError("here `target` picks one output of a model that has several; leave it out")
    return ranges_in(rows_or_bounds(model, lower, upper, None, epsilon, moves, unperturbed), options)


def ranges_in(boxes: LabelledRegion, options: Options) -> "ScoreRanges":
    model, region, _ = boxes
    width = len(_probabilities_of(model)) or model.n_outputs
    result = ScoreRanges(model, region, Ranges.blank(len(region), width, reached=False))
    return result.fill(partial(RangeJob, model, options.for_model(model)), options, 2 * width)


def _probabilities_of(model: Model) -> list[Score]:
    """Return none for a model whose scores are its sums. Of two classes, the second's says all."""
    if not (isinstance(model, TreeModel) and isinstance(model.scoring.rule, Decision)):
        return []
    count = scored_classes(model)
    return [probability_of(model, target) for target in (range(count) if count > 2 else [1])]


class RangeJob:
    def __init__(self, model: Model, solving: Solving, block: Block, cancelled: threading.Event) -> None:
        self._model, self._block, self._cancelled = model, block, cancelled
        self._scores = _probabilities_of(model)
        asked = AvoidsScores(model, 0, 1, self._scores[0]) if self._scores else None
        self._searcher = searcher_for(model, block, asked)
        self._boxes, self._width = self._searcher.boxes, len(self._scores) or model.n_outputs
        self._records = Ranges.blank(len(block.rows), self._width, reached=True)
        self._ends = [(output, sign) for sign in (1, -1) for output in range(self._width)]
        self._points: dict[int, Any] = {}
        self._solving = solving.after_preparation(len(block.rows))

    def decide(self) -> Iterator[Ints]:
        solving, records = self._solving, self._records
        solving.prepare()
        is_open = np.ones(len(self._block.rows), dtype=bool)
        for rows in self._decide_easy_rows():
            is_open[rows] = False
            yield rows
        for row in np.flatnonzero(is_open).tolist():
            started, box = clock.now(), self._boxes.row(row)
            deadline = Deadline(solving.timeout, self._cancelled)
            attempt = Attempt(solving.backends[0], deadline, theory=self._searcher.theory(row))
            brackets = self._lowest_of_each(box, attempt)
            records.bounds[row] = np.reshape([bracket.lower for bracket in brackets], (2, -1)) * [[1], [-1]]
            records.reason[row] = next((bracket.reason for bracket in brackets if bracket.reason), "")
            self._points[row] = [bracket.point for bracket in brackets]
            if self._cancelled.is_set():
                return
            records.charge(row, attempt.effort, clock.now() - started)
            yield np.array([row])

    def _decide_easy_rows(self) -> Iterator[Ints]:
        if self._scores:
            return
        records, backend = self._records, self._solving.backends[0]
        for answer in self._searcher.lowest_in_batches(self._ends, backend, self._solving.timeout):
            if self._cancelled.is_set():
                return
            rows = answer.rows[answer.solved]
            records.seconds[answer.rows] = records.solve_seconds[answer.rows] = answer.seconds
            records.backend[answer.rows[answer.was_searched]] = answer.stage
            records.bounds[rows] = answer.highest[answer.solved].reshape(-1, 2, self._width) * [[-1], [1]]
            self._points.update(zip(rows.tolist(), answer.points[answer.solved], strict=True))
            if len(rows):
                yield rows

    def _lowest_of_each(self, box: Box, attempt: Attempt) -> list[Bracket]:
        """Of the sums and then of their negatives. What time the easy ones leave goes to the others."""
        ends = self._ends
        brackets, waiting = [Bracket(-np.inf) for _ in ends], list(range(len(ends)))
        for _ in range(2):
            for done, end in enumerate(waiting):
                found = self._lowest(box, *ends[end], attempt.share(1 / (len(waiting) - done)))
                brackets[end] = found.joined(brackets[end])
            waiting = [end for end in waiting if brackets[end].reason == TIME_LIMIT]
            if attempt.deadline.remaining() < _SHARE_WORTH_ANOTHER_TRY * self._solving.timeout:
                break
        return brackets

    def _lowest(self, box: Box, output: int, sign: int, attempt: Attempt) -> Bracket:
        if not self._scores:
            return self._searcher.lowest(box, output, sign, attempt)
        self._searcher.score = self._scores[output]
        return lowest_probability(
            self._searcher, self._scores[output], self._model.n_outputs, box, sign, attempt
        )

    def replay(self, rows: Ints) -> Finished[Ranges]:
        model, searcher, block, done = self._model, self._searcher, self._block, self._records.take(rows)
        points = np.concatenate([self._points.pop(row) for row in rows.tolist()])
        owners, anchors = np.repeat(rows, len(points) // len(rows)), self._boxes.anchor
        inputs = searcher.inputs(points, owners, nearest=False)
        if model.library and (wrong := model.contradicts(inputs, block.unseen)).any():
            raise model.contradiction(block.rows[owners[wrong.argmax()]])
        # An input may lie a rounding short of its point.
        link, sums = model.link, model.sums(inputs) if searcher.space.edge_causes else searcher.sums(points)
        done.reached = np.diagonal(self._values(sums).reshape(*done.bounds.shape, -1), axis1=2, axis2=3)
        done.bounds = done.bounds if self._scores else link.scores(done.bounds)
        if link.inverse is not None:
            done.bounds = np.stack(link.enclose(done.bounds[:, 0], done.bounds[:, 1], sums.dtype), axis=1)
        done.inputs = Changes.between(block.anchor[rows, None, None], inputs.reshape(*done.bounds.shape, -1))
        done.at_anchor = self._values(searcher.sums(anchors[rows]))
        return Finished(block.rows[rows], done)

    def _values(self, sums: Floats) -> Floats:
        if not self._scores:
            return self._model.link.predictions(sums)
        return np.column_stack([score.values(sums) for score in self._scores])


@dataclass(frozen=True, repr=False)
class RangeSummary(Counts):
    exact: int
    bounded: int

    def lines(self) -> list[tuple[str, int, str]]:
        return [
            ("exact", self.exact, ""),
            ("bounded", self.bounded, "sound, but may be too wide" if self.bounded else ""),
        ]


class ScoreRanges(RowResults[Ranges, RangeSummary]):
    """Arrays are rows x classes; a regressor has one column.

    A boosted model with two classes has one margin. That is the second class's score, and its
    negative is the first's.

    `lower` and `upper` are rows x classes, and always sound. `lowest_inputs(label)` and
    `highest_inputs(label)` score `reached_lower` and `reached_upper`. Where `exact` is true these meet the
    bounds, up to the rounding of the model's own sums.

    A network's ranges are of the raw scores, before any softmax. They are `exact` when each bound is as
    near to a score that is reached as the rounding bound allows, or within a ten-thousandth of how far the
    score can move.
    """

    @property
    def classes(self) -> list[Any]:
        if self.model.classes is None:
            return ["prediction"]
        return list(self.model.classes[: scored_classes(self.model)].tolist())

    @property
    def score_name(self) -> str:
        if self.model.classes is None:
            return "prediction"
        return (
            "probability"
            if self.model.scores_are_probabilities or _probabilities_of(self.model)
            else "raw score"
        )

    @property
    def lower(self) -> Floats:
        """No input in the box scores less."""
        return self._by_class(self._records.bounds)[:, _LOWEST]

    @property
    def upper(self) -> Floats:
        return self._by_class(self._records.bounds)[:, _HIGHEST]

    @property
    def reached_lower(self) -> Floats:
        """The scores of `lowest_inputs`."""
        return self._by_class(self._records.reached)[:, _LOWEST]

    @property
    def reached_upper(self) -> Floats:
        return self._by_class(self._records.reached)[:, _HIGHEST]

    @property
    def unperturbed(self) -> Floats:
        """The scores at the unperturbed rows, or else at the boxes' centres."""
        scores = self._records.at_anchor
        return np.hstack([self._both - scores, scores]) if self._has_one_margin else scores

    @property
    def exact(self) -> Bools:
        """The rows in which every end is reached, up to the rounding of the model's own sums."""
        return np.asarray(self.reasons == "")

    @property
    def probabilities(self) -> tuple[Floats, Floats]:
        """The lower and upper ends as probabilities, for forests and for logistic models."""
        link = self.model.link
        if self._has_one_margin and link.squash == "sigmoid" and self.score_name != "probability":
            is_float64 = isinstance(self.model, TreeModel) and self.model.scoring.base.dtype == np.float64
            room = (
                _SIGMOID_ULPS
                * np.finfo(np.float64 if is_float64 and not link.may_be_float32 else np.float32).eps
            )
            lower, upper = expit(link.steepness * self.lower), expit(link.steepness * self.upper)
            return np.maximum(lower - room, 0), np.minimum(upper + room, 1)
        if self.score_name != "probability":
            raise InputError(f"the scores of this {self.model.kind} do not each stand for a probability")
        return self.lower, self.upper

    def lowest_inputs(self, label: Any = None) -> Any:
        """For each box, an input at which this class scores `reached_lower`. Shaped like the bounds."""
        return self._inputs(label, _LOWEST)

    def highest_inputs(self, label: Any = None) -> Any:
        return self._inputs(label, _HIGHEST)

    def _words(self, records: Ranges) -> Array:
        return np.where(records.reason == "", "exact", "bounded")

    def _counts(self) -> RangeSummary:
        return RangeSummary(*self._extent(), int(self.exact.sum()), int((~self.exact).sum()))

    def to_frame(self) -> pd.DataFrame:
        ends, classes = {"lower": self.lower, "upper": self.upper}, enumerate(self.classes)
        return self._frame(**{f"{end}_{name}": ends[end][:, i] for i, name in classes for end in ends})

    @property
    def _has_one_margin(self) -> bool:
        return len(self.classes) > int(self._records.at_anchor.shape[1])

    @property
    def _both(self) -> float:
        """What the scores of two classes add up to."""
        return 1.0 if self.score_name == "probability" else -0.0

    def _by_class(self, ends: Floats) -> Floats:
        return np.concatenate([self._both - ends[:, ::-1], ends], axis=2) if self._has_one_margin else ends

    def _inputs(self, label: Any, side: int) -> Any:
        if self.model.classes is not None and label not in self.classes:
            raise InputError(f"name one of the model's classes, {self.classes}; got {label!r}")
        output = 0 if self.model.classes is None else self.classes.index(label)
        if self._has_one_margin:
            side, output = side if output else 1 - side, 0
        reached = ~np.isnan(self._records.reached[:, side, output])
        inputs = self._records.inputs[:, side, output].write_into(self.region.anchors(self._numbers))
        inputs[~reached] = np.nan
        return self._table.restore(inputs, reached)
