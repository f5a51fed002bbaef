"""Stacking under a linear model, and VotingRegressor: weighted sums of what their members give."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.objects import LINEAR_MODELS
from boxwood.importers.outputs import Output
from boxwood.importers.sklearn.committees import decided, kind_of, members_of, named_as
from boxwood.importers.sklearn.linear import Coefficients, coefficients_of
from boxwood.model.decision import Decision, response_of
from boxwood.model.merge import merge
from boxwood.model.model import Library
from boxwood.model.responses import Member, Scores
from boxwood.model.scoring import Link, Scoring
from boxwood.model.stacking import Squashed, Stacked
from boxwood.model.tree_model import TreeModel


def import_stacking_classifier(wrapper: Any, hints: Hints) -> TreeModel:
    final, n_classes = _final_model(wrapper), len(wrapper.classes_)
    methods = wrapper.stack_method_
    if isinstance(wrapper._label_encoder, list) or "predict" in methods:
        raise ModelError("a StackingClassifier is supported for one target, over probabilities or scores")
    models = members_of(wrapper, wrapper.estimators_, n_classes, hints)
    merged, outputs = merge(kind_of(wrapper, models), models)
    members = [
        Member(response_of(model.scoring, model.kind, method == "predict_proba"), sums)
        for model, method, sums in zip(models, methods, outputs, strict=True)
    ]
    n_scores, weights, bias = len(final.bias), final.weights.astype(np.float64), final.bias
    if n_classes == 2:  # only each member's second class is passed on, and the first's score is the negative
        weights, bias = np.multiply.outer(weights[0], [[0, -1], [0, 1]]), bias * [-1, 1]
    else:
        weights = weights.reshape(n_classes, len(models), n_classes).swapaxes(0, 1)
    scores = Stacked(members, weights, bias, final.roundoff)
    squash = Scores(Scoring(np.zeros(n_scores, final.weights.dtype), final.link, None), as_probabilities=True)
    probabilities = Squashed(scores, squash, n_scores) if final.link.has_probabilities else None
    cut: dict[str, Any] = {"threshold": 0.0, "inclusive": False} if n_classes == 2 else {}
    decision = Decision(scores, n_classes, probabilities, scores, is_exact=False, **cut)
    return decided(wrapper, merged, decision, wrapper.decision_function)


def import_stacking_regressor(wrapper: Any, hints: Hints) -> TreeModel:
    final = _final_model(wrapper)
    scores = wrapper.predict if final.link.inverse is None else partial(_before_the_link, wrapper)
    return _weighted_sum(wrapper, final, scores, hints)


def import_voting_regressor(wrapper: Any, hints: Hints) -> TreeModel:
    given = wrapper._weights_not_none
    weights = np.ones(len(wrapper.estimators_)) if given is None else np.asarray(given, dtype=np.float64)
    if not weights.sum():
        raise ModelError("a VotingRegressor's weights must not add up to zero")
    mean = Coefficients(weights[None] / weights.sum(), np.zeros(1), Link(), 0.0)
    return _weighted_sum(wrapper, mean, wrapper.predict, hints)


def _final_model(wrapper: Any) -> Coefficients:
    final, kind = wrapper.final_estimator_, type(wrapper).__name__
    if not (type(final).__module__.startswith("sklearn.") and type(final).__name__ in LINEAR_MODELS.split()):
        raise ModelError(f"a {kind} is supported under a linear model, not under a {type(final).__name__}")
    if wrapper.passthrough:
        raise ModelError(f"a {kind} with passthrough=True is not supported")
    return coefficients_of(final, Output())


def _before_the_link(wrapper: Any, rows: Any) -> Any:
    return wrapper.final_estimator_._linear_predictor(wrapper.transform(rows))


def _weighted_sum(wrapper: Any, final: Coefficients, scores: Any, hints: Hints) -> TreeModel:
    """All the members' leaves and terms add to one sum, which is the library's but for rounding."""
    models = members_of(wrapper, wrapper.estimators_, 0, hints)
    if linked := [model.kind for model in models if model.link.inverse is not None]:
        raise ModelError(f"a {type(wrapper).__name__} is not supported over a {linked[0]} with a link")
    merged, outputs = merge(kind_of(wrapper, models), models)
    weights = final.weights[0].astype(np.float64)
    factors = np.zeros(merged.n_outputs)
    factors[[sums.start for sums in outputs]] = weights * [m.link.scale / m.link.divisor for m in models]
    bias = float(final.bias[0] + weights @ [np.ravel(model.link.bias)[0] for model in models])

    trees = merged.trees
    of_leaf = np.repeat(factors[trees.outputs], np.diff([*trees.first_leaf, len(trees.values)]))
    trees = replace(trees, values=trees.values * of_leaf[:, None], outputs=np.zeros_like(trees.outputs))
    # The library adds the members' predictions in float32 if they all are that.
    is_narrow = all(model.scoring.in_float32.all() for model in models) or final.weights.dtype == np.float32
    is_narrow |= any(_has_float32_terms(model) for model in models)
    roundoff = (len(models) + 4) * float(np.finfo(np.float32 if is_narrow else np.float64).eps)
    doubt = np.abs(weights) @ _errors_of(models, roundoff) + roundoff * (abs(bias) + bool(final.link.inverse))
    base = np.array([factors @ merged.scoring.base + bias])
    terms = [replace(term, errors=term.errors + roundoff * np.abs(term.weights)) for term in merged.terms]
    return replace(
        named_as(wrapper, merged),
        trees=trees,
        scoring=Scoring(base, final.link, None, fixed_order=False, doubt=np.array([doubt])),
        terms=tuple(term.times(factors[:, None]) for term in terms),
        library=Library(wrapper.predict, scores),
    )


def _has_float32_terms(model: TreeModel) -> bool:
    return any((term.errors > 1e-9 * np.abs(term.weights)).any() for term in model.terms)


def _errors_of(models: Sequence[TreeModel], roundoff: float) -> Floats:
    """How far rounding can move each member's prediction, apart from its terms."""
    errors = []
    for model in models:
        scoring, link = model.scoring, model.link
        largest = np.maximum.reduceat(np.abs(model.trees.values[:, 0]), model.trees.first_leaf)
        partial_sums = abs(float(scoring.base[0])) + np.cumsum(largest)
        added = partial_sums.sum() if scoring.fixed_order else len(largest) * partial_sums[-1]
        of_the_sum = float(np.finfo(scoring.base.dtype).eps) * added + roundoff * partial_sums[-1]
        of_the_sum += np.max(scoring.doubt)
        errors.append(of_the_sum * link.scale / link.divisor + roundoff * np.abs(link.bias).max())
    return np.array(errors)
