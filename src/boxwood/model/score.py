"""One number that a model gives: a class's score or probability, or a regressor's prediction."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.errors import ModelError
from boxwood.model.columns import Unseen
from boxwood.model.decision import Decision, Grades, response_of
from boxwood.model.floats import last_true
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.responses import Interval, Response, Scores
from boxwood.model.scoring import NO_OUTPUT, Scoring
from boxwood.model.tree_model import TreeModel

Axis = tuple[int, int]
"""`sum[plus] - sum[minus]`."""
_FAR, _FARTHEST = 1e6, 1e30
_SQUASH_ULPS = 64
_BEYOND_ROUNDING = 1e-3


class Score(NamedTuple):
    """Both functions take rows x the model's sums."""

    name: str
    values: Callable[[Floats], Floats]
    enclose: Callable[[Floats, Floats], Interval]
    axes: list[Axis]
    """The score rises only if one of these does."""
    slope: float | None
    """If the score is a line in its one axis."""
    response: Response | None = None
    """Set if the score needs more than one axis. It is then this response's value for the class `target`."""
    target: int = 0
    n_classes: int = 2
    rules: Sequence[Any] = ()
    """If given, they take the place of cutoffs, and a margin's lead is the position of its rule."""

    def reaching(self, sign: int, levels: Floats, n_outputs: int) -> tuple[int, int, Floats]:
        """Return the parts of a margin that reaches zero wherever `sign * score >= sign * level`.

        With a `response`, it is one for `cutoff`.
        """
        if self.response is not None:
            return (1, 0, levels) if sign > 0 else (0, 1, -levels)
        plus, minus = self.axes[0]
        along = (
            (np.arange(n_outputs) == plus) * 1.0
            if plus != NO_OUTPUT
            else -1.0 * (np.arange(n_outputs) == minus)
        )

        def falls_short(leads: Floats) -> Bools:
            sums = np.outer(sign * leads.clip(-_FARTHEST, _FARTHEST), along)
            least, most = self.enclose(sums, sums)
            return np.asarray(most < levels if sign > 0 else least > levels)

        leads = np.nextafter(last_true(falls_short, len(levels)), np.inf)
        leads = np.minimum(leads, _FARTHEST)  # terms may go further than was tried
        return (plus, minus, leads) if sign > 0 else (minus, plus, leads)

    def cutoff(self, plus: int, lead: float) -> Grades:
        """Return the rule by which the class `plus` displaces the other, where such a margin reaches zero."""
        assert self.response is not None
        if self.rules:
            return cast(Grades, self.rules[int(lead)])
        cut = lead if plus else np.nextafter(-lead, np.inf)
        return Grades(
            self.response, 2, positive=self.target, cuts=(np.float64(cut),), n_values=self.n_classes
        )


def scored_classes(model: Model) -> int:
    """Return how many classes have a score. Grades are cut from the second of two probabilities."""
    assert model.classes is not None
    return 2 if model.has_grades else len(model.classes)


def probability_of(model: Model, target: int) -> Score:
    if isinstance(model, NetworkModel):
        return _network_score(model, target)
    assert isinstance(model, TreeModel)
    score = score_of(model, target, as_probability=model.link.squash != "none")
    if score.name != "probability":
        raise ModelError(f"this {model.kind} gives no probabilities")
    return score


def gives_probabilities(model: Model) -> bool:
    try:
        return model.classes is not None and probability_of(model, 0) is not None
    except ModelError:
        return False


def replayed(model: Model, score: Score, rows: Floats, unseen: Unseen | None) -> Floats:
    """Return each encoded row's score, from the user's own object wherever that gives it."""
    if model.classes is None:
        return np.asarray(model.replay(rows, unseen))
    if not len(rows):
        return np.zeros(0)
    if model.library is None:
        return score.values(model.sums(rows))
    if isinstance(model, NetworkModel):
        squashed = model.replay_scores(rows, unseen).astype(np.float64)
        return np.asarray(
            (squashed if squashed.shape[1] > 1 else np.hstack([1 - squashed, squashed]))[:, score.target]
        )
    mirrored = score.values(model.sums(rows))
    own = model.replay_probabilities(rows, unseen) if score.name == "probability" else None
    if own is None:
        values, differs = mirrored, model.contradicts(rows, unseen)
    else:
        values = own[:, score.target]
        differs = model.beyond_doubt(rows, np.abs(values - mirrored) > _BEYOND_ROUNDING)
    if differs.any():
        raise model.contradiction(int(differs.argmax()))
    return values


def prediction_of(model: Model) -> Score:
    scoring = model.scoring if isinstance(model, TreeModel) else Scoring(np.zeros(1), model.link, None)
    values, enclose, link = partial(_prediction, scoring), partial(_enclose_prediction, scoring), model.link
    return Score(
        "prediction", values, enclose, [(0, NO_OUTPUT)], None if link.inverse else link.scale / link.divisor
    )


def _network_score(model: NetworkModel, target: int) -> Score:
    squash, n_outputs = model.link.squash, model.n_outputs
    if squash == "none" or (squash == "softmax" and n_outputs > 2):
        raise ModelError(
            f"a network's probability needs a sigmoid or two classes, which this {model.kind} lacks"
        )
    response = Scores(Scoring(np.zeros(n_outputs), model.link, None), as_probabilities=True)
    axis = (target, 1 - target) if squash == "softmax" else _axis_of(target, n_outputs)
    room = _SQUASH_ULPS * float(np.finfo(model.network.precision).eps)
    return Score(
        "probability",
        partial(_value, response, target),
        partial(_loosely, response, target, room),
        [axis],
        None,
        target=target,
    )


def _axis_of(target: int, n_outputs: int) -> Axis:
    return (target, NO_OUTPUT) if n_outputs > 1 else (0, NO_OUTPUT) if target else (NO_OUTPUT, 0)


def _loosely(response: Response, target: int, room: float, low: Floats, high: Floats) -> Interval:
    least, most = _enclose(response, target, low, high)
    return np.maximum(least - room, 0), np.minimum(most + room, 1)


def score_of(model: TreeModel, target: int, *, as_probability: bool = False) -> Score:
    """In the units of `score_ranges`. A calibrated model or a committee gives its probability."""
    scoring, link, n_outputs = model.scoring, model.link, model.n_outputs
    slope = link.scale / link.divisor
    if model.classes is None:
        return prediction_of(model)
    is_decision = isinstance(scoring.rule, Decision)
    as_probability &= link.has_probabilities
    as_probability |= is_decision or model.scores_are_probabilities
    response = response_of(scoring, model.kind, as_probability)
    name = "probability" if as_probability else "raw score"
    values, enclose = partial(_value, response, target), partial(_enclose, response, target)
    if is_decision:
        count, several_sums = scored_classes(model), response if response.only_output is None else None
        axes = _axes_of(response.ranking, target, count, n_outputs)
        return Score(name, values, enclose, axes, None, several_sums, target, count)
    if as_probability and link.squash == "softmax":
        axes = [(target, other) for other in range(n_outputs) if other != target]
        return Score(name, values, enclose, axes, None, response, target, n_outputs)
    axis = _axis_of(target, n_outputs)
    return Score(
        name,
        values,
        enclose,
        [axis],
        None if as_probability and link.squash != "none" else slope,
        target=target,
    )


def squash_rounding(model: TreeModel, score: Score) -> float:
    """Return how far the library's own `exp` may move a difference of two probabilities."""
    if score.name != "probability" or score.slope is not None:
        return 0.0
    precision = np.float32 if model.link.may_be_float32 else model.scoring.base.dtype
    return _SQUASH_ULPS * float(np.finfo(precision).eps)


def both_ways(n_outputs: int) -> list[Axis]:
    """Each sum, and its negative."""
    return [axis for output in range(n_outputs) for axis in ((output, NO_OUTPUT), (NO_OUTPUT, output))]


def _axes_of(response: Response, target: int, n_classes: int, n_outputs: int) -> list[Axis]:
    far = np.full((1, n_outputs), _FAR)
    if response.only_output is not None and n_classes == 2:
        rises = np.diff(response.values(np.vstack([-far, far]))[:, target])[0] >= 0
        return [(response.only_output, NO_OUTPUT)[:: 1 if rises else -1]]  # type: ignore[list-item]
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
