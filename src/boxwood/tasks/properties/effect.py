"""How far can a change to some columns alone move the score?"""

import itertools
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from boxwood.backends.base import Backend
from boxwood.importers import model_for_target
from boxwood.model.score import Score, score_of
from boxwood.query.box import Box
from boxwood.region.domain import table_of
from boxwood.region.options import Moves
from boxwood.search.pairs.line import Line
from boxwood.search.pairs.properties import ScoreRises
from boxwood.search.pairs.searcher import PairSearcher
from boxwood.search.terms.pairs import TermPairSearcher
from boxwood.tasks.options import Options
from boxwood.tasks.properties.directions import read_score
from boxwood.tasks.properties.first_look import can_be_swept, effect_at_first_look, with_first_effect
from boxwood.tasks.properties.nearness import Reach, nearness, read_reaches
from boxwood.tasks.properties.parts import Part, Setting, Work
from boxwood.tasks.properties.reading import changing_columns, name_of, target_classes, trees_on_domain
from boxwood.tasks.properties.result import PropertyResult

EXACT, BOUNDED = "exact", "bounded"
_MOST_BOXES = 64


def largest_effect(
    model: Any,
    columns: Any,
    *,
    domain: Any = None,
    target: Any = None,
    epsilon: Any = None,
    score: str | None = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    cross_check: bool | str | Backend = False,
    export_to: str | Path | None = None,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> "Effect":
    """How far a change to these columns alone can move the score, with the two inputs that do it.

    Args:
        target: The class whose score is meant. With several classes, it is by default the largest on any.
        epsilon: How far apart the two inputs may be in each of the columns, given as in `verify`. A share
            is of either input's value. A gap stays a gap.
        score: `"probability"` or `"raw"`. By default it is that of `score_ranges`, and the probability for
            calibrated models and committees.

    The other arguments are `verify_invariance`'s.

    Notes:
        A booster's effect is in raw units unless you pass `score="probability"`. With `epsilon`, every
        named column needs one, and must be a number.
    """
    options = Options(backend, timeout, n_jobs, progress, cross_check=cross_check)
    model, target = model_for_target(model, table_of(domain), target)
    loaded, region = trees_on_domain(model, domain, moves)
    changing, targets = changing_columns(loaded, region, columns), target_classes(loaded, target)
    reaches = [] if epsilon is None else read_reaches(region, changing, epsilon)
    name, classes = name_of(region, changing), [] if loaded.classes is None else loaded.classes.tolist()
    scores = [score_of(loaded, c) if score is None else read_score(loaded, c, score) for c in targets]
    if loaded.has_grades:  # the same model without them may give raw scores
        loaded = replace(loaded, notes=(*loaded.notes, "The effect is on that probability."))
    work = [
        Work(
            name + (f", on class {classes[c]}" if len(classes) > 2 and not loaded.has_grades else ""),
            changing,
            partial(_solve, its_score, reaches),
            Part(BOUNDED, details={"lower": 0.0, "upper": np.inf}),
            nearness(region, changing, reaches) if reaches else None,
        )
        for c, its_score in zip(targets, scores, strict=True)
    ]
    if len(changing) == 1 and not reaches and can_be_swept(loaded, region, changing[0]):
        looks = (partial(effect_at_first_look, loaded, region, each, changing[0], BOUNDED) for each in scores)
        work = [
            each._replace(first_look=look, with_first_look=with_first_effect)
            for each, look in zip(work, looks, strict=True)
        ]
    return Effect(loaded, region, work, targets if len(targets) == 1 else ()).solve(options, export_to)


class Effect(PropertyResult):
    """The score is higher on the witness's second input.

    `lower` is the effect of the `witness`, and no pair exceeds `upper`. Where `exact` is true, they differ
    only by the bound on the library's rounding.
    """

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


def _solve(score: Score, reaches: list[Reach], setting: Setting) -> Part:
    if reaches and isinstance(setting.searcher, TermPairSearcher):
        copies = enumerate(reaches, len(setting.block.columns) - len(setting.changing))
        setting.searcher.keep_near({copy: reach.around for copy, reach in copies})
    found = setting.largest_rise(_boxes_of(setting, reaches), score)
    part = Part(
        BOUNDED if found.reason else EXACT, found.reason, details={"lower": found.lower, "upper": found.upper}
    )
    if found.point is None or found.lower <= 0:
        return replace(part, witness=setting.inputs(setting.searcher.boxes.anchor[0]))
    return setting.with_witness(part, found.point, ScoreRises(setting.searcher.pair, score, found.lower))


def _boxes_of(setting: Setting, reaches: list[Reach]) -> list[Box]:
    """One for each two values of the changing columns, if they have few, for smaller difference trees."""
    box, searcher = setting.searcher.boxes.row(0), setting.searcher
    if not isinstance(searcher, PairSearcher):
        return [box]
    if reaches and len(setting.changing) == 1:
        return Line(searcher, setting.changing[0], 1).neighbours(reaches[0].around)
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
