"""Can a change to some columns alone change the label, and how far can it move the score?"""

import itertools
import math
import numbers
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from boxwood.backends.base import Backend
from boxwood.errors import InputError, ModelError
from boxwood.importers import model_for_target
from boxwood.model.decision import Decision
from boxwood.model.score import Score, score_of
from boxwood.query.box import Box
from boxwood.region.domain import table_of
from boxwood.region.options import Moves
from boxwood.region.reading import require_classifier
from boxwood.region.region import Region
from boxwood.search.pairs.properties import (
    ConfidentFlip,
    LabelsDiffer,
    ScoreRises,
)
from boxwood.search.pairs.searcher import PairSearcher
from boxwood.tasks.options import Options
from boxwood.tasks.properties.parts import Part, Setting, Work
from boxwood.tasks.properties.reading import changing_columns, target_classes, trees_on_domain
from boxwood.tasks.properties.result import PropertyResult
from boxwood.texts import column_name

EXACT, BOUNDED = "exact", "bounded"
_MOST_BOXES = 64


def verify_invariance(
    model: Any,
    columns: Any,
    *,
    domain: Any = None,
    confidence: float | None = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    cross_check: bool | str | Backend = False,
    export_to: str | Path | None = None,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> PropertyResult:
    """Prove that no change to these columns alone changes the label, or find two inputs on which one does.

    Args:
        domain: The inputs to cover. None is whatever the model accepts, gaps and unseen categories too. A
            table gives its ranges, categories and gaps. One `(low, high)` holds for all the numbers. A
            mapping gives some columns two numbers as a range, any other list of values, or
            `{"range": (low, high), "values": [...], "gap": True}`.
        confidence: Ask instead whether a class's probability can go from at most `1 - confidence` to at
            least `confidence`.
        timeout: Seconds for each part of the question.
        export_to: A folder for the MILP and SMT files of the queries.

    The other arguments are `verify`'s. Of those that say what may change, it takes `integer` and `one_hot`.
    """
    if confidence is not None and not (isinstance(confidence, numbers.Real) and 0.5 < confidence < 1):
        raise InputError(f"confidence must be a probability above 0.5 and below 1, not {confidence!r}")
    options = Options(backend, timeout, n_jobs, progress, cross_check=cross_check)
    loaded, region = trees_on_domain(model, domain, moves)
    if loaded.classes is None:
        raise ModelError(f"this {loaded.kind} is a regressor, with no label to keep; use largest_effect")
    if (
        confidence
        and loaded.link.squash == "none"
        and not loaded.scores_are_probabilities
        and not isinstance(loaded.scoring.rule, Decision)
    ):
        raise ModelError(f"this {loaded.kind} gives no probabilities, so `confidence` does not apply")
    changing = changing_columns(loaded, region, columns)
    work = [Work(_name_of(region, changing), changing, partial(_solve_invariance, confidence))]
    return PropertyResult(loaded, region, work).solve(options, export_to)


def largest_effect(
    model: Any,
    columns: Any,
    *,
    domain: Any = None,
    target: Any = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    cross_check: bool | str | Backend = False,
    export_to: str | Path | None = None,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> "Effect":
    """How far a change to these columns alone can move the score, with the two inputs that do it.

    Scores are those of `score_ranges`, and probabilities for calibrated models and committees. With
    several classes, it is the largest on any, unless `target` names one. The other arguments are
    `verify_invariance`'s.
    """
    options = Options(backend, timeout, n_jobs, progress, cross_check=cross_check)
    model, target = model_for_target(model, table_of(domain), target)
    loaded, region = trees_on_domain(model, domain, moves)
    changing = changing_columns(loaded, region, columns)
    targets = target_classes(loaded, target)
    name, classes = _name_of(region, changing), [] if loaded.classes is None else loaded.classes.tolist()
    work = [
        Work(
            name + (f", on class {classes[c]}" if len(classes) > 2 else ""),
            changing,
            partial(_solve_effect, score_of(loaded, c)),
            Part(BOUNDED, details={"lower": 0.0, "upper": np.inf}),
        )
        for c in targets
    ]
    return Effect(loaded, region, work).solve(options, export_to)


class Effect(PropertyResult):
    """The score is higher on the witness's second input."""

    @property
    def lower(self) -> float:
        """The witness's effect."""
        return float(self._parts[self._worst].details["lower"])

    @property
    def upper(self) -> float:
        """No effect is larger."""
        return float(max(part.details["upper"] for part in self._parts))

    @property
    def exact(self) -> bool:
        """Whether the two meet, up to the rounding of the model's own sums."""
        return all(part.verdict == EXACT or part.details["upper"] <= self.lower for part in self._parts)

    @property
    def verdict(self) -> str:
        return EXACT if self.exact else BOUNDED

    @property
    def _worst(self) -> int:
        return int(np.argmax([part.details["lower"] for part in self._parts]))


def _name_of(region: Region, changing: list[int]) -> str:
    return ", ".join(column_name(region.table.names[index]) for index in changing)


def _solve_invariance(confidence: float | None, setting: Setting) -> Part:
    pair = setting.searcher.pair
    classes = require_classifier(pair.sides[0].model)
    part = setting.prove(
        LabelsDiffer(pair, np.arange(len(classes))) if confidence is None else ConfidentFlip(pair, confidence)
    )
    if part.witness is not None:
        first, second = pair.replay_sides(part.witness[None], setting.block.unseen)
        part.details = {
            "first_label": classes.tolist()[first[0]],
            "second_label": classes.tolist()[second[0]],
        }
    return part


def _solve_effect(score: Score, setting: Setting) -> Part:
    found = setting.largest_rise(_boxes_of(setting), score)
    part = Part(
        BOUNDED if found.reason else EXACT, found.reason, details={"lower": found.lower, "upper": found.upper}
    )
    if found.point is None or found.lower <= 0:
        return replace(part, witness=setting.inputs(setting.searcher.boxes.anchor[0]))
    return setting.with_witness(part, found.point, ScoreRises(setting.searcher.pair, score, found.lower))


def _boxes_of(setting: Setting) -> list[Box]:
    """One for each two values of the changing columns, if they have few, for smaller difference trees."""
    box, searcher = setting.searcher.boxes.row(0), setting.searcher
    if not isinstance(searcher, PairSearcher):
        return [box]
    owners, width = searcher.space.recoding.owners, len(searcher.pair.columns)
    is_copy = (width - len(setting.changing) <= owners) & (owners < width)
    moving = np.flatnonzero((np.isin(owners, setting.changing) | is_copy) & (box.lower < box.upper))
    values = [searcher.cells_in(box, column) for column in moving.tolist()]
    if not 1 < math.prod(map(len, values)) <= _MOST_BOXES:
        return [box]
    boxes = [Box(*(side.copy() for side in box)) for _ in range(math.prod(map(len, values)))]
    for fixed, cells in zip(boxes, itertools.product(*values), strict=True):
        for side in fixed:
            side[moving] = cells
    return boxes
