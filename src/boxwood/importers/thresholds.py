"""A cut on a classifier's probability or score, in place of its own rule for the label."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit

from boxwood.errors import ModelError
from boxwood.model.decision import Decision
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.scoring import Cut, Rule
from boxwood.model.tree_model import TreeModel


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


def with_stated_threshold(model: Model, threshold: float, estimator: Any) -> Model:
    """For `load_model(threshold=)`: the second class is predicted if its probability is at least that."""
    cut = with_threshold(model, threshold, 1, on_probability=True)
    if (library := model.library) is not None:
        probabilities = getattr(estimator, "predict_proba", None)
        if probabilities is None and isinstance(model, NetworkModel):
            probabilities = library.scores
        elif probabilities is None:  # a Booster, whose scores are checked bit for bit
            probabilities = partial(_from_scores, model, library.scores)
        library = replace(library, predict=partial(_labels, probabilities, threshold, model.classes))
        if isinstance(model, TreeModel) and isinstance(model.scoring.rule, Decision):
            library = replace(library, scores=probabilities)
    return replace(cut, library=library, stated=(*model.stated, f"threshold={threshold}"))


def _from_scores(model: Model, scores: Any, rows: Any) -> Any:
    unscaled = replace(model.link, divisor=1.0, scale=1.0, bias=0.0)
    return unscaled.probabilities(np.reshape(scores(rows), (np.shape(rows)[0], -1)))


def _labels(probabilities: Any, threshold: float, classes: Any, rows: Any) -> Any:
    return classes[(np.asarray(probabilities(rows))[:, -1] >= threshold).astype(np.intp)]
