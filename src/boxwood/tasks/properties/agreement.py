"""Do two models predict the same, over a domain or in each row's box?"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats, Ints
from boxwood.backends.base import Backend
from boxwood.data.names import listing
from boxwood.errors import InputError
from boxwood.importers import model_for_table
from boxwood.importers.pairs import load_pair
from boxwood.model.columns import Unseen
from boxwood.model.model import Model
from boxwood.model.pair import Pair
from boxwood.region.constraints import with_constrained_columns
from boxwood.region.domain import ROWS_CHECKED, columns_of, table_of, whole_domain
from boxwood.region.options import Moves
from boxwood.region.reading import read_rows, region_around, require_classifier
from boxwood.region.region import Region
from boxwood.search.goals import Within
from boxwood.search.pairs.properties import (
    LabelsDiffer,
    PairProperty,
    ScoresDiffer,
)
from boxwood.search.properties import parse_within
from boxwood.tasks.options import Options
from boxwood.tasks.properties.outputs import outputs_of
from boxwood.tasks.properties.parts import Part, Setting, Work
from boxwood.tasks.properties.reading import require_probabilities, target_classes
from boxwood.tasks.properties.result import PropertyResult
from boxwood.tasks.question import Question
from boxwood.tasks.verify import Summary, VerdictJob, Verification

_STORE_NO_LABELS = ("XGB", "LightGBM")
"""The kinds of model that number their classes, whatever the labels were. LightGBM's wrappers keep them."""
MATCHED_IN_ORDER = "One model only numbers its classes, so they were matched in order"
_WAYS: dict[Any, tuple[int, ...]] = {None: (1, -1), "up": (-1,), "down": (1,)}
"""By direction, the signs of `new - old` that count."""
_NAMES = {
    "up": "the new model is at most {} below the old one",
    "down": "the new model is at most {} above the old one",
}


def verify_agreement(
    old: Any,
    new: Any,
    X: Any = None,
    *,
    domain: Any = None,
    epsilon: Any = None,
    within: float | str | None = None,
    target: Any = None,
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
    both models accept are covered.

    Args:
        within: Ask instead how far `new`'s prediction or probability may be from `old`'s: a number, or a
            share of `old`'s such as `"3%"`.
        target: The class whose probability is meant: by default the second of two, or else every class.
        direction: `"up"` lets `new` be any amount above `old`, and at most `within` below it. `"down"` is
            the reverse. A mapping says which way columns may move, as in `verify`.

    Notes:
        The models may come from different libraries. Columns are matched by name, and only inputs that
        both accept are covered. An XGBoost or LightGBM model that only numbers its classes is taken to
        have the other's in sorted order, and the summary says so. Any other two must have the same
        classes. Two models that add the same leaves in the same way are proved equal without a search. An
        ONNX export adds in another order, so it may really differ from its source at a near-tie.

        Regressors need `within`. With `within=0` and `direction="up"`, `new` is never below `old`, so two
        quantile models do not cross. The proof allows for the worst rounding in any order of adding, which
        grows with the model. Where that alone exceeds `within`, as it can for hundreds of deep trees in
        float32, the verdict is `unproven` and the reason gives its size.
    """
    options = Options(backend, timeout, n_jobs, progress, cross_check=cross_check)
    direction: Any = moves.pop("direction") if isinstance(moves.get("direction"), str) else None
    if X is not None:
        if domain is not None or export_to is not None:
            raise InputError("`domain` and `export_to` are for a question without rows; leave out X, or them")
        return agreement_on_rows(old, new, X, epsilon, within, moves, options, target, direction)
    if epsilon is not None:
        raise InputError("a box around each row needs the rows, as X; a domain takes no `epsilon`")
    pair, region = pair_on_domain(old, new, domain, moves)
    compared = MatchedPair.of(pair, target)
    asked = compared.agreement(within, direction)
    name = _NAMES[direction].format(parse_within(within)) if direction else "the two models agree"
    work = Work(name, [], partial(_solve, asked), property_of=partial(_the_same, asked))
    return PropertyResult(asked.model, region, [work], compared.shown).solve(options, export_to)


def agreement_on_rows(
    old: Any,
    new: Any,
    X: Any,
    epsilon: Any,
    within: Any,
    moves: Any,
    options: Options,
    target: Any = None,
    direction: str | None = None,
) -> "Agreement":
    pair, region, _ = region_around(_pair_for(old, new, X, moves), X, None, epsilon, moves)
    compared = MatchedPair.of(pair, target)
    asked = compared.agreement(within, direction)
    return Agreement(Question(region, asked), compared.shown).fill(
        partial(_AgreementJob, asked, options.for_model(pair)), options
    )


def pair_on_domain(old: Any, new: Any, domain: Any, moves: Any) -> tuple[Model, Region]:
    return whole_domain(_pair_for(old, new, domain, moves, ROWS_CHECKED), domain, moves)


def _pair_for(old: Any, new: Any, given: Any, moves: Any, most: int | None = None) -> Pair:
    """`given` is the rows or the domain."""
    table = table_of(given)
    if moves.get("constraints"):
        new = model_for_table(new, table)
        old = with_constrained_columns(old, columns_of(given), moves["constraints"], new.columns)
    pair = load_pair(old, new, table)
    for side in pair.sides if table is not None else ():  # each model must read the table as Boxwood does
        read_rows(side.model, table, None, most)
    return pair


class _AgreementJob(VerdictJob):
    def decide_easy_rows(self, rows: Ints) -> Generator[Ints, None, Ints]:
        """A box that crosses no threshold has its row's sums throughout, and the row itself is replayed."""
        rows = yield from super().decide_easy_rows(rows)
        assert isinstance(self.asked, PairProperty)
        if not (self.solving.presolve and all(side.model.scoring.fixed_order for side in self.asked.sides)):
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
        return [(name, count, causes if note else "") for name, count, note in super().lines()]


class Agreement(Verification):
    """One verdict a row. Its `counterexamples` are inputs on which the models differ."""

    def __init__(self, question: Question, targets: Sequence[int] = ()) -> None:
        super().__init__(question)
        self._targets = targets

    def _counts(self) -> AgreementSummary:
        return AgreementSummary(*vars(super()._counts()).values())

    def to_records(self) -> list[dict[str, Any]]:
        return list(self.full_frame().to_dict("records"))

    def to_frame(self) -> pd.DataFrame:
        """`old` and `new` are the predictions at the counterexample, or else at the row.

        Classifiers also have their probabilities there.
        """
        parts = [
            outputs_of(
                self.model,
                self._examples_or_anchors(np.arange(part.start, part.stop)),
                self._table.unseen,
                self._targets,
            )
            for part in self._table.parts()
        ]
        predictions = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return self._frame(verdict=self.verdicts, **predictions)


@dataclass(frozen=True)
class NewClass:
    """A target that is this class of the new model, whatever the old one means by the same label."""

    label: Any


class MatchedPair(NamedTuple):
    """Two models, with their classes matched."""

    pair: Pair
    same_class: Ints | None
    """The old model's class for each of the new one's; None for regressors."""
    targets: list[int]
    """The old model's classes whose probabilities are compared."""
    has_target: bool

    @classmethod
    def of(cls, pair: Model, target: Any) -> "MatchedPair":
        assert isinstance(pair, Pair)
        old, new = (side.model for side in pair.sides)
        if (old.classes is None) != (new.classes is None):
            raise InputError("one model is a classifier and the other a regressor")
        same_class, note = (None, []) if old.classes is None else _same_classes(old, new)
        pair = replace(pair, stated=(*old.stated, *new.stated), notes=(*old.notes, *new.notes, *note))
        if same_class is not None and isinstance(target, NewClass):
            place = require_classifier(new).tolist().index(target.label)
            target = require_classifier(old).tolist()[same_class[place]]
        elif same_class is not None and target is not None and not np.ndim(target):
            # If only the new model has the labels, the target is one of those.
            first, second = require_classifier(old).tolist(), require_classifier(new).tolist()
            if target in second and (target not in first or (note and _is_numbered(old))):
                target = first[same_class[second.index(target)]]
        return cls(pair, same_class, target_classes(old, target), target is not None)

    @property
    def shown(self) -> Sequence[int]:
        """For each model, the class whose probability is shown; empty if there is no one class."""
        if self.same_class is None or len(self.targets) > 1:
            return ()
        return self.targets[0], self.same_class.tolist().index(self.targets[0])

    def agreement(self, within: Any, direction: Any) -> PairProperty:
        if not (direction is None or (isinstance(direction, str) and direction in _WAYS)):
            raise InputError(f"direction must be 'up' or 'down', not {direction!r}")
        if within is None:
            if direction or self.has_target:
                raise InputError("`direction` and `target` are about a number, so give `within`; it may be 0")
            require_classifier(self.pair.sides[0].model)
            assert self.same_class is not None
            return LabelsDiffer(self.pair, self.same_class)
        if direction and len(self.targets) > 1:
            raise InputError("with more than two classes, say whose probability is meant with `target`")
        return self.scores_within(parse_within(within), _WAYS[direction])

    def scores_within(self, within: Within, ways: Sequence[int] = (1, -1)) -> ScoresDiffer:
        old, new = (side.model for side in self.pair.sides)
        for model in (old, new):
            require_probabilities(model, "a difference in probability")
        if old.has_grades != new.has_grades:
            raise InputError(
                "only one model's labels are grades; to compare probabilities, leave out `threshold`"
            )
        return ScoresDiffer(self.pair, within, self.targets, self.same_class, ways)


def _the_same(asked: PairProperty, pair: Pair) -> PairProperty:
    """The part's pair is the one of which the property was made."""
    return asked


def _is_numbered(model: Model, labels: Sequence[Any] = ()) -> bool:
    labels = list(labels) or require_classifier(model).tolist()
    return labels == list(range(len(labels))) and any(name in model.kind for name in _STORE_NO_LABELS)


def _same_classes(old: Model, new: Model) -> tuple[Ints, list[str]]:
    """The old model's class for each of the new one's, and a note if they were matched by their order."""
    first, second = require_classifier(old).tolist(), require_classifier(new).tolist()
    graded = {model.graded_classes for model in (old, new) if not _is_numbered(model, model.graded_classes)}
    if len(graded - {()}) > 1:
        raise InputError(
            f"the old model's grades are cut from the classes {listing(old.graded_classes)}, "
            f"but the new one's from {listing(new.graded_classes)}"
        )
    if set(first) == set(second):
        return np.array([first.index(label) for label in second]), []
    is_numbered = [_is_numbered(old), _is_numbered(new)]
    if len(first) != len(second) or not any(is_numbered):
        raise InputError(f"the old model has the classes {listing(first)}, but the new one {listing(second)}")
    same_class = np.argsort(first) if is_numbered[1] else np.argsort(np.argsort(second))
    matched = ", ".join(
        f"{first[index]!r} with {label!r}" for index, label in zip(same_class, second, strict=True)
    )
    return same_class, [f"{MATCHED_IN_ORDER}: {matched}."]


def _solve(asked: PairProperty, setting: Setting) -> Part:
    pair, part = asked.model, setting.prove(asked)
    if part.witness is not None:
        found = _predictions_of(pair, part.witness[None], setting.block.unseen)
        part.details = {name: values.tolist()[0] for name, values in found.items()}
    return part


def _predictions_of(pair: Pair, rows: Floats, unseen: Unseen) -> dict[str, Array]:
    found = {}
    for name, side, outcomes in zip(("old", "new"), pair.sides, pair.replay_sides(rows, unseen), strict=True):
        found[name] = outcomes if side.model.classes is None else side.model.classes[outcomes]
    return found
