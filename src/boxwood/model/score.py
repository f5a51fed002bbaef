"""One number that a tree model gives: a class's score or probability, or a regressor's prediction."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats
from boxwood.model.decision import Decision, response_of
from boxwood.model.responses import Interval, Response
from boxwood.model.scoring import NO_OUTPUT, Scoring
from boxwood.model.tree_model import TreeModel

Axis = tuple[int, int]
"""`sum[plus] - sum[minus]`."""
_FAR = 1e6


class Score(NamedTuple):
    """Both functions take rows x the model's sums."""

    name: str
    values: Callable[[Floats], Floats]
    enclose: Callable[[Floats, Floats], Interval]
    axes: list[Axis]
    """The score rises only if one of these does."""
    slope: float | None
    """If the score is a line in its one axis."""


def score_of(model: TreeModel, target: int, *, as_probability: bool = False) -> Score:
    """In the units of `score_ranges`. A calibrated model or a committee gives its probability."""
    scoring, link, n_outputs = model.scoring, model.link, model.n_outputs
    slope = link.scale / link.divisor
    if model.classes is None:
        values, enclose = partial(_prediction, scoring), partial(_enclose_prediction, scoring)
        return Score("prediction", values, enclose, [(0, NO_OUTPUT)], None if link.inverse else slope)
    is_decision = isinstance(scoring.rule, Decision)
    as_probability &= link.has_probabilities
    as_probability |= is_decision or model.scores_are_probabilities
    response = response_of(scoring, model.kind, as_probability)
    name = "probability" if as_probability else "raw score"
    values, enclose = partial(_value, response, target), partial(_enclose, response, target)
    if is_decision:
        return Score(
            name, values, enclose, _axes_of(response.ranking, target, len(model.classes), n_outputs), None
        )
    if as_probability and link.squash == "softmax":
        axes = [(target, other) for other in range(n_outputs) if other != target]
        return Score(name, values, enclose, axes, None)
    axis = (target, NO_OUTPUT) if n_outputs > 1 else (0, NO_OUTPUT) if target else (NO_OUTPUT, 0)
    return Score(name, values, enclose, [axis], None if as_probability and link.squash != "none" else slope)


def both_ways(n_outputs: int) -> list[Axis]:
    """Each sum, and its negative."""
    return [axis for output in range(n_outputs) for axis in ((output, NO_OUTPUT), (NO_OUTPUT, output))]


def _axes_of(response: Response, target: int, n_classes: int, n_outputs: int) -> list[Axis]:
    far = np.full((1, n_outputs), _FAR)
    terms = response.terms(np.eye(n_classes)[target], -far, far)
    if n_classes > 2 or any(term.plus == term.minus for term in terms):  # any sum may matter, either way
        return both_ways(n_outputs)
    ends = np.array([-_FAR, _FAR])
    return [(t.plus, t.minus) if np.diff(t.highest(ends, ends))[0] >= 0 else (t.minus, t.plus) for t in terms]


def _value(response: Response, target: int, sums: Floats) -> Floats:
    return response.values(sums)[:, target].astype(np.float64)


def _enclose(response: Response, target: int, low: Floats, high: Floats) -> Interval:
    least, most = response.enclose(low, high)
    return least[:, target].astype(np.float64), most[:, target].astype(np.float64)


def _prediction(scoring: Scoring, sums: Floats) -> Floats:
    return scoring.link.predictions(sums.astype(scoring.base.dtype))[:, 0].astype(np.float64)


def _enclose_prediction(scoring: Scoring, low: Floats, high: Floats) -> Interval:
    link = scoring.link
    if link.inverse is None:
        return _prediction(scoring, low), _prediction(scoring, high)
    least, most = link.enclose(link.scores(low), link.scores(high), scoring.base.dtype)
    return least[:, 0], most[:, 0]
