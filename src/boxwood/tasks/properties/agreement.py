"""Do two models predict the same, over a domain or in each row's box?"""

import time
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats, Ints
from boxwood.backends.base import Backend
from boxwood.data.domain import ROWS_CHECKED, is_table, whole_domain
from boxwood.data.moves import Moves
from boxwood.data.names import listing
from boxwood.data.question import Question, question_around, read_rows, read_within
from boxwood.errors import InputError
from boxwood.importers.pairs import load_pair
from boxwood.model.columns import Unseen
from boxwood.model.pair import Pair
from boxwood.search.goals import Broken
from boxwood.search.pairs.properties import (
    LabelsDiffer,
    PredictionsDiffer,
)
from boxwood.tasks.options import Options
from boxwood.tasks.properties.parts import Part, Running, Setting, Work
from boxwood.tasks.properties.result import PropertyResult
from boxwood.tasks.verify import Summary, VerdictJob, Verification


def verify_agreement(
    old: Any,
    new: Any,
    X: Any = None,
    *,
    domain: Any = None,
    epsilon: Any = None,
    within: float | str | None = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    cross_check: bool | str | Backend = False,
    export_to: str | Path | None = None,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> "PropertyResult | Agreement":
    """Prove that two models give the same label, or find an input on which they differ.

    Without rows there is one verdict, for the `domain`; see `verify_invariance`. With rows there is one for
    each row's box, which the options of `verify` describe. Columns are matched by name, and only inputs that
    both models accept are covered. For regressors, `within` is how far `new` may be from `old`.
    """
    started, options = (
        time.perf_counter(),
        Options(backend, timeout, n_jobs, progress, cross_check=cross_check),
    )
    table = X if X is not None else domain if is_table(domain) else None
    pair = load_pair(old, new, table)
    for side in pair.sides if table is not None else ():  # each model must read the table as Boxwood does
        read_rows(side.model, table, None, ROWS_CHECKED if X is None else None)
    if X is None:
        if epsilon is not None or any(
            value is not None for name, value in moves.items() if name not in ("integer", "one_hot")
        ):
            raise InputError(
                "a box around each row needs the rows, as X; a domain takes only `integer` and `one_hot`"
            )
        question = _asking(whole_domain(pair, domain, moves.get("integer"), moves.get("one_hot")), within)
        work = [Work("the two models agree", [], _solve)]
        parts = Running(options, is_table(domain), export_to).parts(question, work)
        return PropertyResult(question, work, parts, time.perf_counter() - started)
    if domain is not None or export_to is not None:
        raise InputError("`domain` and `export_to` are for a question without rows; leave out X, or them")
    question = _asking(question_around(pair, X, None, epsilon, moves), within)
    assert isinstance(question.model, Pair)
    goals = partial(Broken, len(question.model.asked.cases))
    return Agreement(question).fill(
        partial(_AgreementJob, question.model, options.for_model(pair), goals), options
    )


class _AgreementJob(VerdictJob):
    def decide_easy_rows(self, rows: Ints) -> Generator[Ints, None, Ints]:
        """A box that crosses no threshold has its row's sums throughout, and the row itself is replayed."""
        rows = yield from super().decide_easy_rows(rows)
        assert isinstance(self.model, Pair)
        if not (self.solving.presolve and all(side.model.scoring.fixed_order for side in self.model.sides)):
            return rows
        is_one_cell = (self.boxes.lower[rows] == self.boxes.upper[rows]).all(axis=1)
        self.records.lower[rows[is_one_cell]] = np.inf
        yield rows[is_one_cell]
        return np.asarray(rows[~is_one_cell])


@dataclass(frozen=True, repr=False)
class AgreementSummary(Summary):
    """`misclassified` counts the rows on which the models differ before any change."""

    def lines(self) -> list[tuple[str, int, str]]:
        causes = f"{self.flipped:,} after a change, {self.misclassified:,} on the row itself"
        return [(name, count, causes * bool(note)) for name, count, note in super().lines()]


class Agreement(Verification):
    """One verdict a row. Its `counterexamples` are inputs on which the models differ."""

    def _counts(self) -> AgreementSummary:
        return AgreementSummary(*vars(super()._counts()).values())

    def to_frame(self) -> pd.DataFrame:
        """`old` and `new` are the predictions at the counterexample, or else at the row."""
        assert isinstance(self.model, Pair)
        parts = [
            predictions_of(
                self.model, self._examples_or_anchors(np.arange(part.start, part.stop)), self._table.unseen
            )
            for part in self._table.parts()
        ]
        predictions = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return self._frame(verdict=self.verdicts, **predictions)


def _asking(question: Question, within: Any) -> Question:
    pair = question.model
    assert isinstance(pair, Pair)
    old, new = (side.model for side in pair.sides)
    if (old.classes is None) != (new.classes is None):
        raise InputError("one model is a classifier and the other a regressor")
    tolerance = read_within(old, within)
    asked = (
        PredictionsDiffer(pair, tolerance)
        if tolerance
        else LabelsDiffer(pair, _same_classes(old.classes, new.classes))
    )
    notes = (*(f"Old: {note}" for note in old.notes), *(f"New: {note}" for note in new.notes))
    return replace(question, model=replace(pair, asked=asked, stated=(*old.stated, *new.stated), notes=notes))


def _same_classes(old: Any, new: Any) -> Ints:
    """A model that only numbers its classes, as XGBoost does, is taken to have the other's in order."""
    first, second, numbers = old.tolist(), new.tolist(), list(range(len(old)))
    if set(first) == set(second):
        return np.array([first.index(label) for label in second])
    if len(first) == len(second) and numbers in (first, second):
        return np.asarray(np.argsort(old) if second == numbers else np.argsort(np.argsort(new)))
    raise InputError(f"the old model has the classes {listing(first)}, but the new one {listing(second)}")


def _solve(setting: Setting) -> Part:
    pair = setting.searcher.pair
    part = setting.prove(pair.asked)
    if part.witness is not None:
        found = predictions_of(pair, part.witness[None], setting.block.unseen)
        part.details = {name: values.tolist()[0] for name, values in found.items()}
    return part


def predictions_of(pair: Pair, rows: Floats, unseen: Unseen) -> dict[str, Array]:
    found = {}
    for name, side, outcomes in zip(("old", "new"), pair.sides, pair.replay_sides(rows, unseen), strict=True):
        found[name] = outcomes if side.model.classes is None else side.model.classes[outcomes]
    return found
