"""A cut on a classifier's probability or score, in place of its own rule for the label."""

import numbers
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from boxwood.errors import InputError, ModelError
from boxwood.model.decision import Decision, Grades, response_of
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.responses import Calibrated
from boxwood.model.scoring import Cut, Rule
from boxwood.model.tree_model import TreeModel

_MOST_CUTS = 100


def with_threshold(model: Model, threshold: Any, positive: int, *, on_probability: bool) -> Model:
    """The class `positive` is predicted if its probability or score is at least the threshold."""
    if model.classes is None or len(model.classes) != 2:
        raise ModelError(f"a threshold needs exactly two classes, which this {model.kind} does not have")
    if isinstance(model, NetworkModel):
        is_logistic = model.link.squash == "sigmoid"
        if model.n_outputs > 1 or (on_probability and not (is_logistic and 0 < threshold < 1)):
            raise ModelError(f"a threshold needs one logistic output, which this {model.kind} does not have")
        score = logit(threshold) / model.link.steepness if on_probability else threshold
        return replace(model, cut=float(score * (2 * positive - 1)))
    assert isinstance(model, TreeModel)
    scoring, rule = model.scoring, model.scoring.rule
    if isinstance(rule, Decision):
        if (response := rule.probabilities if on_probability else rule.scores) is None:
            raise ModelError(f"a {model.kind} has no such response to put a threshold on")
        cut: Rule = replace(rule, response=response, threshold=threshold, positive=positive, inclusive=True)
        return replace(model, scoring=replace(scoring, rule=cut))
    is_vote = len(scoring.base) == 2 and scoring.link.squash == "none"
    has_one_score = len(scoring.base) == 1 and (scoring.link.squash == "sigmoid" or not on_probability)
    if not (has_one_score or (is_vote and on_probability)):
        raise ModelError(
            f"a threshold is supported for forests and logistic objectives, not this {model.kind}"
        )
    if not on_probability and "LGBM" in model.kind and scoring.link.divisor != 1:
        raise ModelError("a threshold on the decision_function of boosting_type='rf' is not supported")
    if not isinstance(threshold, np.generic):  # NumPy rounds a Python float to the scores' precision
        threshold = scoring.base.dtype.type(threshold)
    on: Any = "probability" if on_probability else "score"
    cut = Cut(float(threshold), True, on, positive if is_vote else 0, positive, positive == 0 and not is_vote)
    return replace(model, scoring=replace(scoring, rule=cut))


def read_cuts(threshold: Any) -> float | tuple[float, ...]:
    """Return one cut, or several in order."""
    cuts = list(threshold) if pd.api.types.is_list_like(threshold, allow_sets=False) else [threshold]
    if not (cuts and all(isinstance(cut, numbers.Real) and 0 < float(cut) < 1 for cut in cuts)):
        raise InputError(
            f"threshold must be a probability between 0 and 1, or a list of them, not {threshold!r}"
        )
    if (np.diff(cuts) <= 0).any() or len(cuts) > _MOST_CUTS:
        raise InputError(f"threshold must list up to {_MOST_CUTS} cuts from the lowest up, not {threshold!r}")
    return tuple(map(float, cuts)) if np.ndim(threshold) else float(threshold)


def with_stated_threshold(model: Model, threshold: float | tuple[float, ...], estimator: Any) -> Model:
    """For `load_model(threshold=)`, which cuts the second class's probability.

    From one cut up, that class is predicted. With a list, the label is the number of cuts that it reaches.
    """
    cuts = threshold if isinstance(threshold, tuple) else (threshold,)
    cut = with_threshold(model, cuts[0], 1, on_probability=True)
    if isinstance(threshold, tuple):
        assert model.classes is not None
        first, second = model.classes.tolist()
        cut = replace(
            _graded(model, cut, cuts) if cuts[1:] else cut,
            classes=np.arange(len(cuts) + 1),
            graded_classes=(first, second),
            notes=(*model.notes, f"The grades are cut from the probability of the class {second!r}."),
        )
    if (library := model.library) is not None:
        probabilities = getattr(estimator, "predict_proba", None)
        if probabilities is None and isinstance(model, NetworkModel):
            probabilities = library.scores
        elif probabilities is None:  # a Booster, whose scores are checked bit for bit
            probabilities = partial(_from_scores, model, library.scores)
        library = replace(library, predict=partial(_labels, probabilities, cuts, cut.classes))
        if isinstance(cut, TreeModel) and isinstance(cut.scoring.rule, Decision):
            library = replace(library, scores=probabilities)
    return replace(
        cut, library=library, stated=(*model.stated, f"threshold={np.asarray(threshold).tolist()}")
    )


def _graded(model: Model, at_the_first_cut: Model, cuts: tuple[float, ...]) -> Model:
    if isinstance(at_the_first_cut, NetworkModel):
        return replace(
            at_the_first_cut, further_cuts=tuple((logit(cuts[1:]) / model.link.steepness).tolist())
        )
    assert isinstance(model, TreeModel)
    response = response_of(model.scoring, model.kind, as_probabilities=True)
    response = (
        Calibrated(response, [None])
        if model.scores_are_probabilities and not isinstance(model.scoring.rule, Decision)
        else response
    )
    is_exact = getattr(model.scoring.rule, "is_exact", True)
    rule = Grades(response, len(cuts) + 1, probabilities=response, is_exact=is_exact, cuts=cuts)
    return replace(model, scoring=replace(model.scoring, rule=rule))


def _from_scores(model: Model, scores: Any, rows: Any) -> Any:
    unscaled = replace(model.link, divisor=1.0, scale=1.0, bias=0.0)
    return unscaled.probabilities(np.reshape(scores(rows), (np.shape(rows)[0], -1)))


def _labels(probabilities: Any, cuts: tuple[float, ...], classes: Any, rows: Any) -> Any:
    second = np.asarray(probabilities(rows))[:, -1]
    return classes[np.sum([second >= cut for cut in cuts], axis=0)]
